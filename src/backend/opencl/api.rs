//! OpenCL's functions. The HIP flavour loads them at run time, since a GPU there needs no OpenCL.
#![allow(clippy::too_many_arguments, dead_code)] // each flavour uses only some

use std::ffi::{c_char, c_void};

pub use opencl_sys::*;

#[cfg(not(feature = "hip"))]
macro_rules! api {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty;)+) => {
        #[link(name = "OpenCL")]
        extern "C" {
            $(pub fn $name($($argument: $type),*) -> $result;)+
        }
    };
}

#[cfg(feature = "hip")]
macro_rules! api {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty;)+) => {
        crate::backend::library::functions!(Table, "": $(fn $name($($type),*) -> $result;)+);
        static TABLE: std::sync::OnceLock<crate::error::Result<Table>> = std::sync::OnceLock::new();

        /// Comes before any other function.
        pub fn load() -> crate::error::Result<()> {
            let advice = "install the OpenCL loader and PoCL (Debian: ocl-icd-libopencl1 and pocl-opencl-icd)";
            let open = || Table::load(&crate::backend::library::Library::open(&["libOpenCL.so.1"], &[], advice)?);
            TABLE.get_or_init(open).as_ref().map(drop).map_err(Clone::clone)
        }

        $(pub unsafe fn $name($($argument: $type),*) -> $result {
            (TABLE.get().and_then(|table| table.as_ref().ok()).expect("loaded first").$name)($($argument),*)
        })+
    };
}

type Object = *mut c_void;
type Code = *mut cl_int;
type Size = *mut usize;
type Events = *const cl_event;
type Callback = Option<extern "C" fn(cl_event, cl_int, *mut c_void)>;

api! {
    fn clGetPlatformIDs(room: u32, ids: *mut Object, count: *mut u32) -> cl_int;
    fn clGetDeviceIDs(platform: Object, kind: cl_device_type, room: u32, ids: *mut Object, count: *mut u32) -> cl_int;
    fn clGetPlatformInfo(of: Object, name: u32, size: usize, to: Object, got: Size) -> cl_int;
    fn clGetDeviceInfo(of: Object, name: u32, size: usize, to: Object, got: Size) -> cl_int;
    fn clGetCommandQueueInfo(of: Object, name: u32, size: usize, to: Object, got: Size) -> cl_int;
    fn clGetMemObjectInfo(of: Object, name: u32, size: usize, to: Object, got: Size) -> cl_int;
    fn clGetProgramInfo(of: Object, name: u32, size: usize, to: Object, got: Size) -> cl_int;
    fn clGetEventInfo(of: Object, name: u32, size: usize, to: Object, got: Size) -> cl_int;
    fn clGetEventProfilingInfo(of: Object, name: u32, size: usize, to: Object, got: Size) -> cl_int;
    fn clGetProgramBuildInfo(of: Object, device: Object, name: u32, size: usize, to: Object, got: Size) -> cl_int;
    fn clGetKernelWorkGroupInfo(of: Object, device: Object, name: u32, size: usize, to: Object, got: Size) -> cl_int;

    fn clCreateContext(list: Object, count: u32, devices: *const Object, notify: Object, data: Object, code: Code) -> Object;
    fn clCreateCommandQueue(context: Object, device: Object, properties: u64, code: Code) -> Object;
    fn clCreateBuffer(context: Object, flags: u64, bytes: usize, host: Object, code: Code) -> Object;
    fn clCreateProgramWithSource(context: Object, count: u32, texts: *const *const u8, sizes: *const usize, code: Code) -> Object;
    fn clCreateProgramWithBinary(
        context: Object, count: u32, devices: *const Object, sizes: *const usize, binaries: *const *const u8,
        codes: Code, code: Code
    ) -> Object;
    fn clBuildProgram(
        program: Object, count: u32, devices: *const Object, options: *const c_char, notify: Object, data: Object
    ) -> cl_int;
    fn clCreateKernel(program: Object, name: *const c_char, code: Code) -> Object;

    fn clRetainContext(context: Object) -> cl_int;
    fn clRetainCommandQueue(queue: Object) -> cl_int;
    fn clReleaseContext(context: Object) -> cl_int;
    fn clReleaseCommandQueue(queue: Object) -> cl_int;
    fn clReleaseMemObject(mem: Object) -> cl_int;
    fn clReleaseProgram(program: Object) -> cl_int;
    fn clReleaseKernel(kernel: Object) -> cl_int;
    fn clReleaseEvent(event: Object) -> cl_int;

    fn clSetKernelArg(kernel: Object, index: u32, size: usize, value: *const c_void) -> cl_int;
    fn clSetKernelArgSVMPointer(kernel: Object, index: u32, pointer: *const c_void) -> cl_int;
    fn clEnqueueNDRangeKernel(
        queue: Object, kernel: Object, rank: u32, offset: *const usize, global: *const usize, local: *const usize,
        count: u32, after: Events, event: *mut Object
    ) -> cl_int;
    fn clEnqueueReadBuffer(
        queue: Object, mem: Object, waits: u32, offset: usize, bytes: usize, to: *mut u8,
        count: u32, after: Events, event: *mut Object
    ) -> cl_int;
    fn clEnqueueWriteBuffer(
        queue: Object, mem: Object, waits: u32, offset: usize, bytes: usize, from: *const u8,
        count: u32, after: Events, event: *mut Object
    ) -> cl_int;
    fn clEnqueueFillBuffer(
        queue: Object, mem: Object, pattern: *const u8, width: usize, offset: usize, bytes: usize,
        count: u32, after: Events, event: *mut Object
    ) -> cl_int;
    fn clEnqueueBarrierWithWaitList(queue: Object, count: u32, after: Events, event: *mut Object) -> cl_int;
    fn clEnqueueMarkerWithWaitList(queue: Object, count: u32, after: Events, event: *mut Object) -> cl_int;
    fn clSetEventCallback(event: Object, when: cl_int, callback: Callback, data: Object) -> cl_int;
    fn clWaitForEvents(count: u32, events: Events) -> cl_int;
    fn clFlush(queue: Object) -> cl_int;
    fn clFinish(queue: Object) -> cl_int;
}
