//! Safe wrappers over the library's C interface, and over the OpenCL calls that move data.
//!
//! They are safe because each object owns its pointer, each host array has the length that is passed with it, and the
//! library checks every device buffer against its descriptor.
#![allow(unsafe_code)]

use std::ffi::{c_char, c_int, c_void, CStr};
use std::mem::MaybeUninit;
use std::path::PathBuf;
use std::ptr::{null, null_mut};

use opencl_sys as cl;
use serde::Serialize;
use MIOpen::capi::conv::{descriptor as conv, find, immediate, run, solution};
use MIOpen::capi::ext::{self, device::miopenExtDeviceInfo_t};
use MIOpen::capi::fusion::{arguments, plan};
use MIOpen::capi::rnn::{descriptor as rnn, passes, sizes};
use MIOpen::capi::status::miopenStatus_t;
use MIOpen::capi::{activation, batch_norm, ctc, dropout, handle, lrn, pooling, reduce, softmax, tensor, tensor_op};

use crate::failure::{Failure, Result};
use crate::host::{Host, Layout, Order, Type};

/// Turns a value into the C argument that stands for it.
trait Argument<C> {
    fn pass(self) -> C;
}

/// An array that the library fills.
struct Outputs<'a, T>(&'a mut [T]);

macro_rules! arguments {
    ($([$($generic:tt)*] |$value:ident: $rust:ty| -> $c:ty $body:block)+) => {
        $(impl<$($generic)*> Argument<$c> for $rust {
            fn pass(self) -> $c {
                let $value = self;
                $body
            }
        })+
    };
}

arguments! {
    [] |flag: bool| -> bool { flag }
    [] |number: f32| -> f32 { number }
    [] |number: f64| -> f64 { number }
    [] |number: u64| -> u64 { number }
    [] |size: usize| -> usize { size }
    [] |size: usize| -> u32 { size as u32 }
    [] |size: usize| -> c_int { size.try_into().unwrap_or(-1) }
    [E] |value: usize| -> MaybeUninit<E> { unsafe { std::mem::transmute_copy(&(value as c_int)) } }
    [E] |data_type: Type| -> MaybeUninit<E> { (data_type as usize).pass() }
    [T] |object: &Object| -> *mut T { object.raw.cast() }
    [T] |pointer: *mut c_void| -> *mut T { pointer.cast() }
    [] |pointer: *mut c_void| -> *const c_void { pointer }
    [] |buffer: &Buffer| -> *mut c_void { buffer.raw }
    [] |buffer: &Buffer| -> *const c_void { buffer.raw }
    [] |array: Option<&Array>| -> *mut c_void { array.map_or(null_mut(), |array| array.buffer.raw) }
    [] |array: Option<&Array>| -> *const c_void { array.map_or(null(), |array| array.buffer.raw) }
    [] |scalar: &f32| -> *const c_void { std::ptr::from_ref(scalar).cast() }
    [] |scalar: &f32| -> *mut c_void { std::ptr::from_ref(scalar).cast_mut().cast() }
    [] |numbers: &Vec<c_int>| -> *const c_int { numbers.as_ptr() }
    [T] |descriptors: &Vec<*mut c_void>| -> *const *mut T { descriptors.as_ptr().cast() }
    [T] |output: &mut T| -> *mut T { output }
    [T] |outputs: Outputs<'_, T>| -> *mut T { outputs.0.as_mut_ptr() }
}

/// Calls an export. `[array]` stands for two arguments, the array's descriptor and its buffer, and `{buffer}` for the
/// buffer and its size.
macro_rules! call {
    ($function:path; $($rest:tt)*) => { call!(@$function, [] $($rest)*) };
    (@$function:path, [$($done:expr),*]) => {{
        let function = $function;
        check(unsafe { function($(Argument::pass($done)),*) })
    }};
    (@$function:path, [$($done:expr),*] [$array:expr] $(, $($rest:tt)*)?) => {
        call!(@$function, [$($done,)* &$array.descriptor.0, &$array.buffer] $($($rest)*)?)
    };
    (@$function:path, [$($done:expr),*] {$buffer:expr} $(, $($rest:tt)*)?) => {
        call!(@$function, [$($done,)* $buffer, $buffer.bytes] $($($rest)*)?)
    };
    (@$function:path, [$($done:expr),*] $next:expr $(, $($rest:tt)*)?) => {
        call!(@$function, [$($done,)* $next] $($($rest)*)?)
    };
}

/// Calls an export whose last argument receives the result.
macro_rules! query {
    ($function:path; $($rest:tt)*) => {{
        let mut result = unsafe { std::mem::zeroed() };
        call!($function; $($rest)* &mut result).map(|()| result)
    }};
}

/// Calls a `Create` export, whose first argument receives the object.
macro_rules! create {
    ($create:path, $destroy:path; $($rest:tt)*) => {{
        let mut raw = null_mut();
        let destroy: fn(*mut c_void) = |raw| _ = call!($destroy; raw);
        call!($create; &mut raw, $($rest)*).map(|()| Object { raw: raw.cast(), destroy })
    }};
}

const ONE: &f32 = &1.0;
const ZERO: &f32 = &0.0;
const NOTHING: *mut c_void = null_mut();

fn check(status: miopenStatus_t) -> Result<()> {
    if status == miopenStatus_t::miopenStatusSuccess {
        return Ok(());
    }
    Err(Failure::Library { status: status as i32, message: text(ext::diagnostics::miopenExtGetLastError()) })
}

fn check_cl(call: &str, code: cl::cl_int) -> Result<()> {
    match code {
        cl::CL_SUCCESS => Ok(()),
        cl::CL_MEM_OBJECT_ALLOCATION_FAILURE | cl::CL_OUT_OF_HOST_MEMORY => {
            Err(Failure::Resource(format!("{call}: the tensors do not fit the device's memory")))
        }
        _ => Err(Failure::Resource(format!("{call} failed with OpenCL error {code}"))),
    }
}

/// The pointer is to a string of the library's.
fn text(pointer: *const c_char) -> String {
    unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into_owned()
}

/// A size that does not fit becomes -1, which the library refuses by name.
fn ints(sizes: &[usize]) -> Vec<c_int> {
    sizes.iter().map(|&size| size.pass()).collect()
}

fn sizes(ints: &[c_int]) -> Vec<usize> {
    ints.iter().map(|&int| int as usize).collect()
}

/// A number as C's `%g` writes it.
pub fn general(number: f64) -> String {
    let mut digits = [0; 32];
    unsafe { libc::snprintf(digits.as_mut_ptr(), digits.len(), c"%g".as_ptr(), number) };
    text(digits.as_ptr())
}

struct Object {
    raw: *mut c_void,
    destroy: fn(*mut c_void),
}

impl Drop for Object {
    fn drop(&mut self) {
        (self.destroy)(self.raw);
    }
}

// The library and its devices

pub fn version() -> Result<String> {
    let [mut major, mut minor, mut patch] = [0usize; 3];
    call!(handle::miopenGetVersion; &mut major, &mut minor, &mut patch)?;
    Ok(format!("{major}.{minor}.{patch}"))
}

/// The folders of compiled kernels and of tuning results.
pub fn cache_folders() -> Result<[Option<PathBuf>; 2]> {
    let [mut kernels, mut tuning] = [null::<c_char>(); 2];
    call!(ext::cache::miopenExtGetCacheFolders; &mut kernels, &mut tuning)?;
    Ok([kernels, tuning].map(|path| (!path.is_null()).then(|| text(path).into())))
}

#[derive(Serialize)]
pub struct DeviceInfo {
    pub name: String,
    pub platform: String,
    pub vendor: String,
    pub storage_name: String,
    pub device_version: String,
    pub driver_version: String,
    pub language_version: String,
    pub is_gpu: bool,
    pub available: bool,
    pub clock_mhz: usize,
    pub compute_units: usize,
    pub global_memory_bytes: usize,
    pub max_allocation_bytes: usize,
    pub cache_bytes: usize,
    pub local_memory_bytes: usize,
    pub max_work_group_size: usize,
    pub simd_width: usize,
}

impl DeviceInfo {
    fn read(fill: impl FnOnce(&mut miopenExtDeviceInfo_t, usize) -> Result<()>) -> Result<Self> {
        let mut info = unsafe { std::mem::zeroed() };
        fill(&mut info, size_of::<miopenExtDeviceInfo_t>())?;
        Ok(Self {
            name: text(info.name.as_ptr()),
            platform: text(info.platform.as_ptr()),
            vendor: text(info.vendor.as_ptr()),
            storage_name: text(info.storageName.as_ptr()),
            device_version: text(info.deviceVersion.as_ptr()),
            driver_version: text(info.driverVersion.as_ptr()),
            language_version: text(info.languageVersion.as_ptr()),
            is_gpu: info.isGpu,
            available: info.available,
            clock_mhz: info.clockMHz,
            compute_units: info.computeUnits,
            global_memory_bytes: info.globalMemoryBytes,
            max_allocation_bytes: info.maxAllocationBytes,
            cache_bytes: info.cacheBytes,
            local_memory_bytes: info.localMemoryBytes,
            max_work_group_size: info.maxWorkGroupSize,
            simd_width: info.simdWidth,
        })
    }

    pub fn all() -> Result<Vec<Self>> {
        let count = query!(ext::device::miopenExtGetDeviceCount;)? as usize;
        let read =
            |index: usize| Self::read(|info, size| call!(ext::device::miopenExtGetDeviceInfo; index, info, size));
        (0..count).map(read).collect()
    }

    /// The index of the device that `miopenCreate` takes.
    pub fn default_index() -> Result<usize> {
        let mut index = 0;
        check(unsafe { ext::device::miopenExtChooseDevice(null(), &mut index) })?;
        Ok(index as usize)
    }
}

pub struct Device {
    handle: Object,
    queue: cl::cl_command_queue,
    context: cl::cl_context,
    pub info: DeviceInfo,
}

// OpenCL's objects and the library's descriptors may be read from any thread.
unsafe impl Sync for Array {}

/// Null when it has no bytes.
pub struct Buffer {
    raw: cl::cl_mem,
    bytes: usize,
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if !self.raw.is_null() {
            unsafe { cl::clReleaseMemObject(self.raw) };
        }
    }
}

/// A tensor on the device.
pub struct Array {
    descriptor: TensorDescriptor,
    buffer: Buffer,
    /// What it held at first; no values, for an output.
    pub host: Host,
}

impl Array {
    pub fn layout(&self) -> &Layout {
        &self.host.layout
    }
}

pub struct TensorDescriptor(Object);

impl TensorDescriptor {
    pub fn new(layout: &Layout) -> Result<Self> {
        let object = create!(tensor::miopenCreateTensorDescriptor, tensor::miopenDestroyTensorDescriptor;)?;
        let (data_type, rank, lengths) = (layout.data_type, layout.lengths.len(), &ints(&layout.lengths));
        // By the values of miopenTensorLayout_t. A descriptor of int8x4 reads as packed.
        let named: usize = match (layout.order, layout.vector) {
            (Some(Order::Packed), vector) if vector == 1 || data_type == Type::Int8x4 => 0,
            (Some(Order::Packed), vector) => 2 + vector / 4,
            (Some(Order::BatchLast), 1) => 2,
            (Some(Order::BatchLast), vector) => 4 + vector / 4,
            (Some(Order::ChannelsLast), _) => [1, 8][usize::from(rank == 5)],
            (None, _) => {
                assert_eq!(layout.strides.len(), rank);
                let strides = &ints(&layout.strides);
                return call!(tensor::miopenSetTensorDescriptor; &object, data_type, rank, lengths, strides)
                    .map(|()| Self(object));
            }
        };
        call!(tensor::miopenSetNdTensorDescriptorWithLayout; &object, data_type, named, lengths, rank)?;
        Ok(Self(object))
    }
}

impl Device {
    pub fn open() -> Result<Self> {
        let handle = create!(handle::miopenCreate, handle::miopenDestroy;)?;
        let (queue, mut context) = (query!(handle::miopenGetStream; &handle,)?, NOTHING);
        let (size, to) = (size_of::<cl::cl_context>(), (&raw mut context).cast());
        let code = unsafe { cl::clGetCommandQueueInfo(queue, cl::CL_QUEUE_CONTEXT, size, to, null_mut()) };
        check_cl("clGetCommandQueueInfo", code)?;
        let info =
            DeviceInfo::read(|info, size| call!(ext::device::miopenExtGetHandleDeviceInfo; &handle, info, size))?;
        Ok(Self { handle, queue, context, info })
    }

    pub fn enable_profiling(&self, enable: bool) -> Result<()> {
        call!(handle::miopenEnableProfiling; &self.handle, enable)
    }

    pub fn kernel_milliseconds(&self) -> Result<f64> {
        query!(handle::miopenGetKernelTime; &self.handle,).map(f64::from)
    }

    pub fn finish(&self) -> Result<()> {
        check_cl("clFinish", unsafe { cl::clFinish(self.queue) })
    }

    pub fn buffer(&self, bytes: usize) -> Result<Buffer> {
        let (most, mut code) = (self.info.max_allocation_bytes, 0);
        if bytes > most {
            return Err(Failure::Resource(format!(
                "a buffer needs {bytes} bytes, but the device allows at most {most}"
            )));
        }
        if bytes == 0 {
            return Ok(Buffer { raw: null_mut(), bytes });
        }
        let raw = unsafe { cl::clCreateBuffer(self.context, cl::CL_MEM_READ_WRITE, bytes, null_mut(), &mut code) };
        check_cl("clCreateBuffer", code).map(|()| Buffer { raw, bytes })
    }

    /// `values` is called only once the device has room.
    pub fn array(&self, layout: Layout, values: impl FnOnce(Layout) -> Result<Host>) -> Result<Array> {
        let (descriptor, buffer) = (TensorDescriptor::new(&layout)?, self.buffer(layout.bytes()?)?);
        let host = values(layout)?;
        let (bytes, from) = (host.bytes.len(), host.bytes.as_ptr().cast());
        if bytes > 0 {
            check_cl("clEnqueueWriteBuffer", unsafe {
                cl::clEnqueueWriteBuffer(self.queue, buffer.raw, cl::CL_TRUE, 0, bytes, from, 0, null(), null_mut())
            })?;
        }
        Ok(Array { descriptor, buffer, host })
    }

    pub fn output(&self, layout: Layout) -> Result<Array> {
        let array = self.array(layout, |layout| Ok(Host { layout, bytes: Vec::new() }))?;
        self.poison(&array).map(|()| array)
    }

    /// Sets every bit, which is NaN in each float type.
    pub fn poison(&self, array: &Array) -> Result<()> {
        let (Buffer { raw, bytes }, ones) = (&array.buffer, u64::MAX);
        if *bytes == 0 {
            return Ok(());
        }
        let (pattern, size) = ((&raw const ones).cast(), array.layout().data_type.bytes());
        check_cl("clEnqueueFillBuffer", unsafe {
            cl::clEnqueueFillBuffer(self.queue, *raw, pattern, size, 0, *bytes, 0, null(), null_mut())
        })
    }

    /// What the array holds now.
    pub fn fetch(&self, array: &Array) -> Result<Host> {
        let mut bytes = vec![0u8; array.buffer.bytes];
        let (raw, size, to) = (array.buffer.raw, bytes.len(), bytes.as_mut_ptr().cast());
        if size > 0 {
            check_cl("clEnqueueReadBuffer", unsafe {
                cl::clEnqueueReadBuffer(self.queue, raw, cl::CL_TRUE, 0, size, to, 0, null(), null_mut())
            })?;
        }
        Ok(Host { layout: array.layout().clone(), bytes })
    }
}

// Convolution

pub struct ConvolutionDescriptor(Object);

impl ConvolutionDescriptor {
    /// The geometry is the pads, the strides and the dilations. Output pads make it a transposed convolution.
    pub fn new(geometry: [&[usize]; 3], groups: usize, output_pads: Option<&[usize]>) -> Result<Self> {
        let object = create!(conv::miopenCreateConvolutionDescriptor, conv::miopenDestroyConvolutionDescriptor;)?;
        let (axes, [pads, strides, dilations]) = (shortest(geometry), &geometry.map(ints));
        let mode = usize::from(output_pads.is_some());
        call!(conv::miopenInitConvolutionNdDescriptor; &object, axes, pads, strides, dilations, mode)?;
        call!(conv::miopenSetConvolutionGroupCount; &object, groups)?;
        if let Some(pads) = output_pads {
            call!(conv::miopenSetTransposeConvNdOutputPadding; &object, pads.len(), &ints(pads))?;
        }
        Ok(Self(object))
    }

    pub fn output_lengths(&self, x: &TensorDescriptor, w: &TensorDescriptor) -> Result<Vec<usize>> {
        let (mut rank, mut lengths) = (0, [0; 8]);
        call!(conv::miopenGetConvolutionNdForwardOutputDim; &self.0, &x.0, &w.0, &mut rank, Outputs(&mut lengths))?;
        Ok(sizes(&lengths[..rank as usize]))
    }
}

fn shortest(arrays: [&[usize]; 3]) -> usize {
    arrays.map(<[usize]>::len).into_iter().min().unwrap_or(0)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Forward,
    BackwardData,
    BackwardWeights,
}

pub struct Solution {
    pub id: u64,
    pub algorithm: usize,
    pub ms: f64,
    pub workspace: usize,
}

pub fn solver_name(id: u64) -> String {
    query!(ext::solvers::miopenExtGetSolverName; id,).map_or("unknown".to_owned(), text)
}

pub fn solver_algorithm(id: u64) -> Result<usize> {
    query!(solution::miopenGetSolverIdConvAlgorithm; id,).map(|algorithm| algorithm as usize)
}

/// x, w and y have their forward roles; the one that the direction computes is a gradient.
#[derive(Clone, Copy)]
pub struct ConvolutionCall<'a> {
    pub device: &'a Device,
    pub descriptor: &'a ConvolutionDescriptor,
    pub direction: Direction,
    pub x: &'a Array,
    pub w: &'a Array,
    pub y: &'a Array,
}

/// Calls the direction's one of three exports that start with the handle and the four descriptors.
macro_rules! describe {
    ($self:ident, $how:ident, $module:ident::{$forward:ident, $data:ident, $weights:ident}; $($rest:tt)*) => {{
        let (handle, convolution) = (&$self.device.handle, &$self.descriptor.0);
        let [x, w, y] = [$self.x, $self.w, $self.y].map(|array| &array.descriptor.0);
        match $self.direction {
            Direction::Forward => $how!($module::$forward; handle, w, x, convolution, y, $($rest)*),
            Direction::BackwardData => $how!($module::$data; handle, y, w, convolution, x, $($rest)*),
            Direction::BackwardWeights => $how!($module::$weights; handle, y, x, convolution, w, $($rest)*),
        }
    }};
}

impl ConvolutionCall<'_> {
    /// The two operands and the result, in the order of most exports.
    fn arrays(&self) -> [&Array; 3] {
        match self.direction {
            Direction::Forward => [self.x, self.w, self.y],
            Direction::BackwardData => [self.y, self.w, self.x],
            Direction::BackwardWeights => [self.y, self.x, self.w],
        }
    }

    pub fn result(&self) -> &Array {
        self.arrays()[2]
    }

    pub fn workspace_bytes(&self) -> Result<usize> {
        describe!(self, query, run::{
            miopenConvolutionForwardGetWorkSpaceSize,
            miopenConvolutionBackwardDataGetWorkSpaceSize,
            miopenConvolutionBackwardWeightsGetWorkSpaceSize
        };)
    }

    /// The fastest algorithm.
    pub fn find(&self, workspace: &Buffer, exhaustive: bool) -> Result<usize> {
        let export = match self.direction {
            Direction::Forward => find::miopenFindConvolutionForwardAlgorithm,
            Direction::BackwardData => find::miopenFindConvolutionBackwardDataAlgorithm,
            Direction::BackwardWeights => find::miopenFindConvolutionBackwardWeightsAlgorithm,
        };
        let ([a, b, result], mut count) = (self.arrays(), 0);
        let mut best: find::miopenConvAlgoPerf_t = unsafe { std::mem::zeroed() };
        call!(export; &self.device.handle, [a], [b], &self.descriptor.0, [result], 1, &mut count, &mut best,
            {workspace}, exhaustive)?;
        Ok(unsafe { std::mem::transmute_copy::<_, c_int>(&best.algorithm) } as usize)
    }

    pub fn run(&self, algorithm: usize, workspace: &Buffer) -> Result<()> {
        let (handle, convolution, [a, b, result]) = (&self.device.handle, &self.descriptor.0, self.arrays());
        macro_rules! run {
            ($export:path) => {
                call!($export; handle, ONE, [a], [b], convolution, algorithm, ZERO, [result], {workspace})
            };
        }
        match self.direction {
            Direction::Forward => run!(run::miopenConvolutionForward),
            Direction::BackwardData => run!(run::miopenConvolutionBackwardData),
            Direction::BackwardWeights => run!(run::miopenConvolutionBackwardWeights),
        }
    }

    /// Best first.
    pub fn solutions(&self) -> Result<Vec<Solution>> {
        let mut count = describe!(self, query, immediate::{
            miopenConvolutionForwardGetSolutionCount,
            miopenConvolutionBackwardDataGetSolutionCount,
            miopenConvolutionBackwardWeightsGetSolutionCount
        };)?;
        let mut found: Vec<immediate::miopenConvSolution_t> =
            (0..count).map(|_| unsafe { std::mem::zeroed() }).collect();
        describe!(self, call, immediate::{
            miopenConvolutionForwardGetSolution,
            miopenConvolutionBackwardDataGetSolution,
            miopenConvolutionBackwardWeightsGetSolution
        }; found.len(), &mut count, Outputs(&mut found))?;
        let solutions = found.iter().take(count).map(|solution| Solution {
            id: solution.solution_id,
            algorithm: solution.algorithm as usize,
            ms: solution.time.into(),
            workspace: solution.workspace_size,
        });
        Ok(solutions.collect())
    }

    pub fn solution_workspace_bytes(&self, id: u64) -> Result<usize> {
        describe!(self, query, immediate::{
            miopenConvolutionForwardGetSolutionWorkspaceSize,
            miopenConvolutionBackwardDataGetSolutionWorkspaceSize,
            miopenConvolutionBackwardWeightsGetSolutionWorkspaceSize
        }; id,)
    }

    pub fn compile(&self, id: u64) -> Result<()> {
        describe!(self, call, immediate::{
            miopenConvolutionForwardCompileSolution,
            miopenConvolutionBackwardDataCompileSolution,
            miopenConvolutionBackwardWeightsCompileSolution
        }; id)
    }

    pub fn run_solution(&self, id: u64, workspace: &Buffer) -> Result<()> {
        let export = match self.direction {
            Direction::Forward => immediate::miopenConvolutionForwardImmediate,
            Direction::BackwardData => immediate::miopenConvolutionBackwardDataImmediate,
            Direction::BackwardWeights => immediate::miopenConvolutionBackwardWeightsImmediate,
        };
        let [a, b, result] =
            if self.direction == Direction::Forward { [self.w, self.x, self.y] } else { self.arrays() };
        call!(export; &self.device.handle, [a], [b], &self.descriptor.0, [result], {workspace}, id)
    }
}

impl Device {
    pub fn add_bias(&self, bias: &Array, y: &Array) -> Result<()> {
        call!(tensor_op::miopenConvolutionForwardBias; &self.handle, ONE, [bias], ZERO, [y])
    }

    pub fn combine(&self, operation: usize, factors: [f32; 3], [a, b, c]: [&Array; 3]) -> Result<()> {
        call!(tensor_op::miopenOpTensor; &self.handle, operation, &factors[0], [a], &factors[1], [b], &factors[2], [c])
    }

    pub fn set_or_scale(&self, scales: bool, value: f64, y: &Array) -> Result<()> {
        let export = if scales { tensor_op::miopenScaleTensor } else { tensor_op::miopenSetTensor };
        let mut scalar = Host::from_fn(Layout::packed(y.layout().data_type, &[1]), |_| value)?;
        call!(export; &self.handle, [y], scalar.bytes.as_mut_ptr().cast::<c_void>())
    }

    pub fn sum_bias(&self, dy: &Array, db: &Array) -> Result<()> {
        call!(reduce::miopenConvolutionBackwardBias; &self.handle, ONE, [dy], ZERO, [db])
    }
}

// Activation, softmax, pooling and LRN. Backward calls take x, y, dy and dx, in that order.

#[derive(Clone, Copy)]
pub struct Activation {
    pub mode: usize,
    pub a: f64,
    pub b: f64,
    pub g: f64,
}

pub struct ActivationDescriptor(Object);

impl Activation {
    pub fn descriptor(self) -> Result<ActivationDescriptor> {
        use activation::*;
        let object = create!(miopenCreateActivationDescriptor, miopenDestroyActivationDescriptor;)?;
        call!(miopenSetActivationDescriptor; &object, self.mode, self.a, self.b, self.g)?;
        Ok(ActivationDescriptor(object))
    }
}

pub struct PoolingDescriptor(Object);

impl PoolingDescriptor {
    /// The geometry is the windows, the pads and the strides.
    pub fn new(mode: usize, geometry: [&[usize]; 3], index_type: usize, index_mode: usize) -> Result<Self> {
        let object = create!(pooling::miopenCreatePoolingDescriptor, pooling::miopenDestroyPoolingDescriptor;)?;
        let [windows, pads, strides] = &geometry.map(ints);
        call!(pooling::miopenSetNdPoolingDescriptor; &object, mode, shortest(geometry), windows, pads, strides)?;
        call!(pooling::miopenSetPoolingIndexType; &object, index_type)?;
        call!(pooling::miopenSetPoolingWorkSpaceIndexMode; &object, index_mode)?;
        Ok(Self(object))
    }

    pub fn output_lengths(&self, x: &Array) -> Result<Vec<usize>> {
        let mut lengths = vec![0; x.layout().lengths.len()];
        call!(pooling::miopenGetPoolingNdForwardOutputDim; &self.0, &x.descriptor.0, lengths.len(),
            Outputs(&mut lengths))?;
        Ok(sizes(&lengths))
    }

    pub fn workspace_bytes(&self, y: &Array) -> Result<usize> {
        query!(pooling::miopenPoolingGetWorkSpaceSizeV2; &self.0, &y.descriptor.0,)
    }
}

#[derive(Clone, Copy)]
pub struct Lrn {
    pub across_channels: bool,
    pub size: usize,
    pub alpha: f64,
    pub beta: f64,
    pub k: f64,
}

pub struct LrnDescriptor(Object);

impl Lrn {
    pub fn descriptor(self) -> Result<LrnDescriptor> {
        let object = create!(lrn::miopenCreateLRNDescriptor, lrn::miopenDestroyLRNDescriptor;)?;
        let mode = usize::from(self.across_channels);
        call!(lrn::miopenSetLRNDescriptor; &object, mode, self.size, self.alpha, self.beta, self.k)?;
        Ok(LrnDescriptor(object))
    }
}

impl Device {
    pub fn activation_forward(&self, function: &ActivationDescriptor, x: &Array, y: &Array) -> Result<()> {
        call!(activation::miopenActivationForward; &self.handle, &function.0, ONE, [x], ZERO, [y])
    }

    pub fn activation_backward(&self, function: &ActivationDescriptor, [x, y, dy, dx]: [&Array; 4]) -> Result<()> {
        call!(activation::miopenActivationBackward; &self.handle, &function.0, ONE, [y], [dy], [x], ZERO, [dx])
    }

    pub fn softmax_forward(&self, [algorithm, mode]: [usize; 2], blend: [f32; 2], x: &Array, y: &Array) -> Result<()> {
        call!(softmax::miopenSoftmaxForward_V2; &self.handle, &blend[0], [x], &blend[1], [y], algorithm, mode)
    }

    pub fn softmax_backward(
        &self,
        [algorithm, mode]: [usize; 2],
        blend: [f32; 2],
        [y, dy, dx]: [&Array; 3],
    ) -> Result<()> {
        call!(softmax::miopenSoftmaxBackward_V2; &self.handle, &blend[0], [y], [dy], &blend[1], [dx], algorithm, mode)
    }

    pub fn pooling_forward(
        &self,
        pool: &PoolingDescriptor,
        x: &Array,
        y: &Array,
        indices: Option<&Buffer>,
    ) -> Result<()> {
        let (raw, bytes) = indices.map_or((NOTHING, 0), |buffer| (buffer.raw, buffer.bytes));
        call!(pooling::miopenPoolingForward; &self.handle, &pool.0, ONE, [x], ZERO, [y], indices.is_some(), raw, bytes)
    }

    pub fn pooling_backward(
        &self,
        pool: &PoolingDescriptor,
        [x, y, dy, dx]: [&Array; 4],
        indices: &Buffer,
    ) -> Result<()> {
        call!(pooling::miopenPoolingBackward; &self.handle, &pool.0, ONE, [y], [dy], [x], ZERO, [dx], indices)
    }

    pub fn lrn_workspace(&self, y: &Array) -> Result<Buffer> {
        self.buffer(query!(lrn::miopenLRNGetWorkSpaceSize; &y.descriptor.0,)?.max(y.buffer.bytes))
    }

    pub fn lrn_forward(&self, lrn: &LrnDescriptor, x: &Array, y: &Array, scales: Option<&Buffer>) -> Result<()> {
        let raw = scales.map_or(NOTHING, |buffer| buffer.raw);
        call!(lrn::miopenLRNForward; &self.handle, &lrn.0, ONE, [x], ZERO, [y], scales.is_some(), raw)
    }

    pub fn lrn_backward(&self, lrn: &LrnDescriptor, [x, y, dy, dx]: [&Array; 4], scales: &Buffer) -> Result<()> {
        call!(lrn::miopenLRNBackward; &self.handle, &lrn.0, ONE, [y], [dy], [x], ZERO, [dx], scales)
    }
}

// Batch normalisation

#[derive(Clone, Copy)]
pub struct BatchNorm<'a> {
    pub spatial: bool,
    /// alpha and beta.
    pub factors: [f32; 2],
    pub epsilon: f64,
    pub x: &'a Array,
    pub scale: &'a Array,
    pub bias: &'a Array,
}

/// A mean, and a variance or an inverse deviation.
type Statistics<'a> = Option<[&'a Array; 2]>;

fn each<'a>(statistics: Statistics<'a>) -> [Option<&'a Array>; 2] {
    statistics.map_or([None; 2], |pair| pair.map(Some))
}

impl Device {
    pub fn batch_norm_training(
        &self,
        norm: &BatchNorm,
        y: &Array,
        momentum: f64,
        running: Statistics,
        saved: Statistics,
    ) -> Result<()> {
        let (BatchNorm { spatial, factors: [alpha, beta], epsilon, x, scale, bias }, running, saved) =
            (*norm, each(running), each(saved));
        call!(batch_norm::miopenBatchNormalizationForwardTraining; &self.handle, usize::from(spatial), &alpha, &beta,
            [x], [y], [scale], &bias.buffer, momentum, running[0], running[1], epsilon, saved[0], saved[1])
    }

    pub fn batch_norm_inference(&self, norm: &BatchNorm, y: &Array, estimates: Statistics) -> Result<()> {
        let (BatchNorm { spatial, factors: [alpha, beta], epsilon, x, scale, bias }, estimates) =
            (*norm, each(estimates));
        call!(batch_norm::miopenBatchNormalizationForwardInference; &self.handle, usize::from(spatial), &alpha, &beta,
            [x], [y], [scale], &bias.buffer, estimates[0], estimates[1], epsilon)
    }

    pub fn batch_norm_backward(&self, norm: &BatchNorm, gradients: [&Array; 4], saved: Statistics) -> Result<()> {
        let BatchNorm { spatial, factors: [alpha, beta], epsilon, x, scale, .. } = *norm;
        let ([dy, dx, dscale, dbias], saved) = (gradients, each(saved));
        call!(batch_norm::miopenBatchNormalizationBackward; &self.handle, usize::from(spatial), &alpha, &beta,
            ONE, ZERO, [x], [dy], [dx], [scale], &dscale.buffer, &dbias.buffer, epsilon, saved[0], saved[1])
    }
}

// Fusion

/// A vertical plan with its arguments. It borrows the arrays that they name.
pub struct FusionPlan<'a> {
    plan: Object,
    arguments: Object,
    device: &'a Device,
    x: &'a Array,
}

impl<'a> FusionPlan<'a> {
    pub fn new(device: &'a Device, x: &'a Array) -> Result<Self> {
        let plan = create!(plan::miopenCreateFusionPlan, plan::miopenDestroyFusionPlan; 0, &x.descriptor.0)?;
        let arguments = create!(arguments::miopenCreateOperatorArgs, arguments::miopenDestroyOperatorArgs;)?;
        Ok(Self { plan, arguments, device, x })
    }

    pub fn convolve(&self, convolution: &ConvolutionDescriptor, w: &'a Array) -> Result<()> {
        let mut step = null_mut();
        call!(plan::miopenCreateOpConvForward; &self.plan, &mut step, &convolution.0, &w.descriptor.0)?;
        call!(arguments::miopenSetOpArgsConvForward; &self.arguments, step.cast::<c_void>(), ONE, ZERO, &w.buffer)
    }

    pub fn add_bias(&self, bias: &'a Array) -> Result<()> {
        let mut step = null_mut();
        call!(plan::miopenCreateOpBiasForward; &self.plan, &mut step, &bias.descriptor.0)?;
        call!(arguments::miopenSetOpArgsBiasForward; &self.arguments, step.cast::<c_void>(), ONE, ZERO, &bias.buffer)
    }

    /// The parameters are the scale, the bias, the mean and the variance.
    pub fn normalise(&self, spatial: bool, parameters: &'a [Array; 4], epsilon: f64) -> Result<()> {
        let (mut step, descriptor) = (null_mut(), &parameters[0].descriptor.0);
        let [scale, bias, mean, variance] = parameters.each_ref().map(|array| &array.buffer);
        call!(plan::miopenCreateOpBatchNormInference; &self.plan, &mut step, usize::from(spatial), descriptor)?;
        call!(arguments::miopenSetOpArgsBatchNormInference; &self.arguments, step.cast::<c_void>(), ONE, ZERO,
            scale, bias, mean, variance, epsilon)
    }

    pub fn activate(&self, Activation { mode, a, b, g }: Activation) -> Result<()> {
        let mut step = null_mut();
        call!(plan::miopenCreateOpActivationForward; &self.plan, &mut step, mode)?;
        call!(arguments::miopenSetOpArgsActivForward; &self.arguments, step.cast::<c_void>(), ONE, ZERO, a, b, g)
    }

    pub fn compile(&self) -> Result<()> {
        call!(plan::miopenCompileFusionPlan; &self.device.handle, &self.plan)
    }

    pub fn run(&self, y: &Array) -> Result<()> {
        call!(plan::miopenExecuteFusionPlan; &self.device.handle, &self.plan, [self.x], [y], &self.arguments)
    }
}

// Matrix products

pub struct Gemm {
    pub by_columns: bool,
    /// Of A and of B.
    pub transposes: [bool; 2],
    /// alpha and beta.
    pub factors: [f32; 2],
}

impl Device {
    /// Each array is a batch of op(A), op(B) or C without gaps: its lengths are the batch, the rows and the columns.
    pub fn gemm(&self, gemm: &Gemm, [a, b, c]: [&Array; 3]) -> Result<()> {
        let Gemm { by_columns, transposes, factors: [alpha, beta] } = *gemm;
        let [batch, m, n] = [0, 1, 2].map(|axis| c.layout().lengths[axis]);
        let k = a.layout().lengths[2];
        let leading = |rows: usize, columns, transposed| if by_columns != transposed { rows } else { columns }.max(1);
        let [lda, ldb, ldc] = [leading(m, k, transposes[0]), leading(k, n, transposes[1]), leading(m, n, false)];
        call!(ext::gemm::miopenExtGemm; &self.handle, c.layout().data_type, by_columns, transposes[0], transposes[1],
            m, n, k, alpha, &a.buffer, 0, lda, m * k, &b.buffer, 0, ldb, k * n, beta, &c.buffer, 0, ldc, m * n, batch)
    }
}

// Reductions

pub struct Reduction<'a> {
    descriptor: Object,
    device: &'a Device,
    input: &'a Array,
    output: &'a Array,
    workspace: Buffer,
    /// Empty unless the reduction yields indices.
    pub indices: Array,
}

impl<'a> Reduction<'a> {
    /// The options are the operation, the type to compute in, NaN propagation, and whether indices are wanted.
    pub fn new(device: &'a Device, options: [usize; 4], input: &'a Array, output: &'a Array) -> Result<Self> {
        let descriptor =
            create!(reduce::miopenCreateReduceTensorDescriptor, reduce::miopenDestroyReduceTensorDescriptor;)?;
        call!(reduce::miopenSetReduceTensorDescriptor; &descriptor, options[0], options[1], options[2], options[3], 0)?;
        let (handle, a, c) = (&device.handle, &input.descriptor.0, &output.descriptor.0);
        let workspace = device.buffer(query!(reduce::miopenGetReductionWorkspaceSize; handle, &descriptor, a, c,)?)?;
        let index_bytes = query!(reduce::miopenGetReductionIndicesSize; handle, &descriptor, a, c,)?;
        let indices = device.output(Layout::packed(Type::Int32, &[index_bytes / 4]))?;
        Ok(Self { descriptor, device, input, output, workspace, indices })
    }

    pub fn run(&self, mut factors: [f32; 2]) -> Result<()> {
        let mut doubles = factors.map(f64::from);
        let [alpha, beta]: [*mut c_void; 2] = match self.input.layout().data_type {
            Type::Double => doubles.each_mut().map(|factor| std::ptr::from_mut(factor).cast()),
            _ => factors.each_mut().map(|factor| std::ptr::from_mut(factor).cast()),
        };
        let (indices, workspace) = (&self.indices.buffer, &self.workspace);
        call!(reduce::miopenReduceTensor; &self.device.handle, &self.descriptor, {indices}, {workspace},
            alpha, [self.input], beta, [self.output])
    }
}

// Dropout and CTC

pub struct Dropout {
    descriptor: Object,
    /// Six words for each generator.
    pub states: Array,
}

impl Dropout {
    pub fn new(device: &Device, rate: f32, seed: u64, use_mask: bool) -> Result<Self> {
        let bytes = query!(dropout::miopenDropoutGetStatesSize; &device.handle,)?;
        let states = device.output(Layout::packed(Type::Int32, &[bytes / 4]))?;
        let descriptor = create!(dropout::miopenCreateDropoutDescriptor, dropout::miopenDestroyDropoutDescriptor;)?;
        let buffer = &states.buffer;
        call!(dropout::miopenSetDropoutDescriptor; &descriptor, &device.handle, rate, {buffer}, seed,
            use_mask, false, 0)?;
        Ok(Self { descriptor, states })
    }

    pub fn run(&self, device: &Device, backward: bool, from: &Array, to: &Array, mask: &Array) -> Result<()> {
        let export = if backward { dropout::miopenDropoutBackward } else { dropout::miopenDropoutForward };
        let mask = &mask.buffer;
        call!(export; &device.handle, &self.descriptor, &from.descriptor.0, [from], [to], {mask})
    }
}

pub struct Ctc {
    pub blank: usize,
    pub applies_softmax: bool,
    /// For each sample.
    pub labels: Vec<Vec<usize>>,
    pub steps: Vec<usize>,
}

impl Ctc {
    /// Returns the call that computes the losses and the gradients.
    pub fn prepare<'a>(
        &self,
        device: &'a Device,
        algorithm: usize,
        [scores, losses, gradients]: [&'a Array; 3],
    ) -> Result<impl Fn() -> Result<()> + 'a> {
        assert!([self.labels.len(), self.steps.len()] == [scores.layout().lengths[1]; 2]);
        let descriptor = create!(ctc::miopenCreateCTCLossDescriptor, ctc::miopenDestroyCTCLossDescriptor;)?;
        call!(ctc::miopenSetCTCLossDescriptor; &descriptor, scores.layout().data_type, self.blank,
            self.applies_softmax)?;
        let (labels, steps) = (ints(&self.labels.concat()), ints(&self.steps));
        let lengths = ints(&self.labels.iter().map(Vec::len).collect::<Vec<_>>());
        let workspace = device
            .buffer(query!(ctc::miopenGetCTCLossWorkspaceSize; &device.handle, &scores.descriptor.0,
            &gradients.descriptor.0, &labels, &lengths, &steps, algorithm, &descriptor,)?)?;
        Ok(move || {
            let workspace = &workspace;
            call!(ctc::miopenCTCLoss; &device.handle, [scores], &labels, &lengths, &steps, &losses.buffer, [gradients],
                algorithm, &descriptor, {workspace})
        })
    }
}

// RNN

/// With the values of `miopenRNNMode_t`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cell {
    Relu,
    Tanh,
    Lstm,
    Gru,
}

pub struct RnnShape {
    pub data_type: Type,
    pub cell: Cell,
    pub layers: usize,
    pub directions: usize,
    pub inputs: usize,
    pub hidden: usize,
    /// For each step.
    pub batches: Vec<usize>,
    pub has_bias: bool,
    pub skips_input: bool,
}

/// The hidden state and the cell state, or their gradients.
pub type States<'a> = &'a [Array; 2];

pub struct Rnn<'a> {
    descriptor: Object,
    device: &'a Device,
    /// Each step's descriptor of x and of y, which `x` and `y` point to.
    _steps: [Vec<TensorDescriptor>; 2],
    x: Vec<*mut c_void>,
    y: Vec<*mut c_void>,
    workspace: Buffer,
    reserve: Buffer,
}

impl<'a> Rnn<'a> {
    pub fn new(device: &'a Device, shape: &RnnShape, algorithm: usize, dropout: Option<&'a Dropout>) -> Result<Self> {
        let RnnShape { data_type, cell, layers, directions, inputs, hidden, .. } = *shape;
        let descriptor = create!(rnn::miopenCreateRNNDescriptor, rnn::miopenDestroyRNNDescriptor;)?;
        let dropout = dropout.map_or(NOTHING, |dropout| dropout.descriptor.raw);
        call!(rnn::miopenSetRNNDescriptor_V2; &descriptor, hidden, layers, dropout, usize::from(shape.skips_input),
            directions - 1, cell as usize, usize::from(shape.has_bias), algorithm, data_type)?;
        let describe = |width| -> Result<Vec<_>> {
            shape
                .batches
                .iter()
                .map(|&batch| TensorDescriptor::new(&Layout::packed(data_type, &[batch, width])))
                .collect()
        };
        let steps = [describe(inputs)?, describe(directions * hidden)?];
        let [x, y]: [Vec<_>; 2] = steps.each_ref().map(|steps| steps.iter().map(|step| step.0.raw).collect());
        let handle = &device.handle;
        let workspace = device.buffer(query!(sizes::miopenGetRNNWorkspaceSize; handle, &descriptor, x.len(), &x,)?)?;
        let reserve =
            device.buffer(query!(sizes::miopenGetRNNTrainingReserveSize; handle, &descriptor, x.len(), &x,)?)?;
        Ok(Self { descriptor, device, _steps: steps, x, y, workspace, reserve })
    }

    pub fn forward(&self, trains: bool, [x, w, y]: [&Array; 3], [hx, cx]: States, [hy, cy]: States) -> Result<()> {
        let (handle, steps, workspace, reserve) = (&self.device.handle, self.x.len(), &self.workspace, &self.reserve);
        match trains {
            true => {
                call!(passes::miopenRNNForwardTraining; handle, &self.descriptor, steps, &self.x, &x.buffer, [hx], [cx],
                [w], &self.y, &y.buffer, [hy], [cy], {workspace}, {reserve})
            }
            false => {
                call!(passes::miopenRNNForwardInference; handle, &self.descriptor, steps, &self.x, &x.buffer,
                    [hx], [cx], [w], &self.y, &y.buffer, [hy], [cy], {workspace})
            }
        }
    }

    /// The states are the initial ones, the gradients of the final ones, and the gradients of the initial ones.
    pub fn backward_data(&self, [w, y, dy, dx]: [&Array; 4], states: [States; 3]) -> Result<()> {
        let ([[hx, cx], [dhy, dcy], [dhx, dcx]], workspace, reserve) = (states, &self.workspace, &self.reserve);
        call!(passes::miopenRNNBackwardData; &self.device.handle, &self.descriptor, self.x.len(), &self.y, &y.buffer,
            &self.y, &dy.buffer, [dhy], [dcy], [w], [hx], [cx], &self.x, &dx.buffer, [dhx], [dcx],
            {workspace}, {reserve})
    }

    pub fn backward_weights(&self, [x, hx, y, dw]: [&Array; 4]) -> Result<()> {
        let (workspace, reserve) = (&self.workspace, &self.reserve);
        call!(passes::miopenRNNBackwardWeights; &self.device.handle, &self.descriptor, self.x.len(), &self.x, &x.buffer,
            [hx], &self.y, &y.buffer, [dw], {workspace}, {reserve})
    }
}
