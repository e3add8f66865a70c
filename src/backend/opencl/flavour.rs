//! The OpenCL flavour: tensors are `cl_mem`s, and work goes to the caller's command queue.

use std::ffi::c_void;
use std::ptr::{null, null_mut};
use std::sync::Arc;

use super::api::*;
use super::context::Context;
use super::device::{self, Device};
use super::error::{check, create};
use super::queue::{CommandQueue, Event};
use super::{icd, info};
use crate::backend::{
    self, assembler, nvvm, DeviceProperties, Dispatch, Flavour, Kernel, Location, Mem, Module, Order, PtxEdits,
    RawQueue,
};
use crate::error::{Error, Failure, Result};

pub const FLAVOUR: Flavour = Flavour {
    name: "OpenCL",
    has_pointers: false,
    memory: "a cl_mem",
    advice: "no OpenCL device is available; install a GPU's OpenCL driver, or PoCL to run on the CPU",
};

pub fn devices() -> Result<Vec<backend::Device>> {
    device::list(|device| Ok(Box::new(Queue::new(Context::new(device)?.into())?)))
}

/// OpenCL has no current device.
pub fn current_queue() -> Result<Option<Box<dyn backend::Queue>>> {
    Ok(None)
}

/// Takes a reference of our own to a caller's queue, and to its context.
///
/// # Safety
/// `raw` is null, a live queue, or points to memory that is no OpenCL object.
pub unsafe fn queue_on(raw: RawQueue) -> Result<Option<Box<dyn backend::Queue>>> {
    const CALL: &str = "clGetCommandQueueInfo";
    if raw.is_null() {
        return Err(Error::new(Failure::BadParm, "is null, but must be a cl_command_queue"));
    }
    let retain = || {
        icd::require_object(raw)?;
        let query = |name| move |size, to, got| clGetCommandQueueInfo(raw, name, size, to, got);
        let device = Device(info::value(CALL, query(CL_QUEUE_DEVICE))?);
        let properties = info::value(CALL, query(CL_QUEUE_PROPERTIES))?;
        let context = Arc::new(Context::retained(info::value(CALL, query(CL_QUEUE_CONTEXT))?, device)?);
        check("clRetainCommandQueue", clRetainCommandQueue(raw))?;
        Ok(Queue { commands: CommandQueue { raw, properties }, shared: context.clone(), context })
    };
    Ok(Some(Box::new(retain().map_err(|error| no_object("cl_command_queue", error))?)))
}

/// A query has failed on what must be an object of this type.
fn no_object(type_name: &str, error: Error) -> Error {
    match error.failure {
        Failure::AllocFailed | Failure::NotInitialized => error,
        _ => Error::new(Failure::BadParm, format_args!("must be a {type_name}, but {error}")),
    }
}

fn mem_info<T: Copy + Default>(mem: cl_mem, name: cl_mem_info) -> Result<T> {
    info::value("clGetMemObjectInfo", |size, to, got| unsafe { clGetMemObjectInfo(mem, name, size, to, got) })
}

fn locate(mem: cl_mem) -> Result<(Location, cl_context)> {
    unsafe { icd::require_object(mem) }?;
    let (bytes, parent) = (mem_info(mem, CL_MEM_SIZE)?, mem_info::<cl_mem>(mem, CL_MEM_ASSOCIATED_MEMOBJECT)?);
    let (whole, offset) = if parent.is_null() { (mem, 0) } else { (parent, mem_info(mem, CL_MEM_OFFSET)?) };
    let location = match mem_info::<usize>(whole, CL_MEM_HOST_PTR)? {
        0 => Location { allocation: whole.addr(), offset, bytes },
        address => Location { allocation: 0, offset: address + offset, bytes },
    };
    Ok((location, mem_info(mem, CL_MEM_CONTEXT)?))
}

impl backend::Context for Context {
    fn identity(&self) -> [usize; 2] {
        self.identity()
    }

    fn raw(&self) -> *mut c_void {
        self.raw
    }

    fn properties(&self) -> Result<DeviceProperties> {
        self.device.properties()
    }

    fn compile(&self, source: &str, edits: Option<PtxEdits>) -> Result<Box<dyn Module>> {
        self.compile(source, edits)
    }

    /// The driver compiles one program at a time, but takes PTX. It also has the last word on any failure.
    fn compile_in_parallel(
        &self,
        source: &str,
        edits: Option<PtxEdits>,
        (major, minor): (u32, u32),
    ) -> Result<Box<dyn Module>> {
        let compiled = nvvm::get(&[]).ok().and_then(|it| it.compile(source, &format!("sm_{major}{minor}")).ok());
        let Some((ptx, log)) = compiled else { return self.compile(source, edits) };
        let ptx = edits.map_or(Ok(ptx.clone()), |edits| edits.apply(&ptx))?;
        // It takes a cubin too. These are the options of its own assembler, which are known only for Hopper.
        let assembler = if (major, minor) == (9, 0) { assembler::get(&[]) } else { None };
        let cubin = assembler.and_then(|it| {
            it.assemble(&ptx, "sm_90a", &[c"--reserve-null-pointer", c"-pic=false"])
                .inspect_err(|error| log::info!("{error}"))
                .ok()
        });
        let loaded = cubin.and_then(|it| self.load_with_log(&it, log.clone()).ok());
        loaded.map_or_else(|| self.load_with_log(ptx.as_bytes(), log), Ok)
    }

    fn load(&self, binary: &[u8]) -> Result<Box<dyn Module>> {
        self.load(binary)
    }

    fn allocate(&self, bytes: usize) -> Result<Mem> {
        create("clCreateBuffer", |code| unsafe {
            Mem::from_raw(clCreateBuffer(self.raw, CL_MEM_READ_WRITE, bytes, null_mut(), code))
        })
    }

    unsafe fn free(&self, mem: Mem) {
        clReleaseMemObject(mem.raw());
    }

    fn waits_to_free(&self) -> bool {
        false
    }

    fn locate(&self, mem: Mem, _: usize) -> Result<Location> {
        match locate(mem.raw()).map_err(|error| no_object("cl_mem", error))? {
            (location, context) if context == self.raw => Ok(location),
            _ => Err(Error::new(Failure::BadParm, "belongs to another cl_context than the handle's")),
        }
    }
}

struct Queue {
    commands: CommandQueue,
    context: Arc<Context>,
    shared: Arc<dyn backend::Context>,
}

impl Queue {
    fn new(context: Arc<Context>) -> Result<Self> {
        Ok(Self { commands: CommandQueue::new(&context)?, shared: context.clone(), context })
    }

    fn flush(&self) -> Result<()> {
        check("clFlush", unsafe { clFlush(self.commands.raw) })
    }
}

extern "C" fn free_copy(_: cl_event, _: cl_int, copy: *mut c_void) {
    drop(unsafe { Box::<Vec<u8>>::from_raw(copy.cast()) });
}

impl backend::Queue for Queue {
    fn raw(&self) -> RawQueue {
        self.commands.raw
    }

    fn context(&self) -> &Arc<dyn backend::Context> {
        &self.shared
    }

    unsafe fn redirected(&self, raw: RawQueue) -> Result<Box<dyn backend::Queue>> {
        let queue = queue_on(raw)?.expect("null is refused");
        self.flush().map(|()| queue)
    }

    fn for_timing(&self) -> Result<Box<dyn backend::Queue>> {
        Ok(Box::new(Self::new(Arc::clone(&self.context))?))
    }

    fn order(&self) -> Result<Order> {
        Ok(Order { queue: self.raw().addr(), capture: None })
    }

    fn launch(&self, kernel: &dyn Kernel, launch: Dispatch, is_timed: bool) -> Result<Option<Box<dyn backend::Event>>> {
        self.commands.launch(kernel, launch, is_timed)
    }

    fn end_call(&self) -> Result<()> {
        self.commands.keep_order()
    }

    fn fence(&self) -> Result<Option<Box<dyn backend::Event>>> {
        let mut event = null_mut();
        check("clEnqueueMarkerWithWaitList", unsafe {
            clEnqueueMarkerWithWaitList(self.raw(), 0, null(), &mut event)
        })?;
        let event = Box::new(Event(event));
        // Or the work might never start.
        self.flush().map(|()| Some(event as _))
    }

    fn finish(&self) -> Result<()> {
        self.commands.finish()
    }

    fn write(&self, mem: Mem, offset: usize, from: &[u8]) -> Result<()> {
        self.commands.keep_order()?;
        check("clEnqueueWriteBuffer", unsafe {
            clEnqueueWriteBuffer(
                self.raw(),
                mem.raw(),
                CL_TRUE,
                offset,
                from.len(),
                from.as_ptr(),
                0,
                null(),
                null_mut(),
            )
        })?;
        self.finish()
    }

    fn read(&self, mem: Mem, offset: usize, to: &mut [u8]) -> Result<()> {
        self.commands.keep_order()?;
        check("clEnqueueReadBuffer", unsafe {
            clEnqueueReadBuffer(
                self.raw(),
                mem.raw(),
                CL_TRUE,
                offset,
                to.len(),
                to.as_mut_ptr(),
                0,
                null(),
                null_mut(),
            )
        })
    }

    /// OpenCL reads a copy, which lives until the write has ended.
    fn upload(&self, mem: Mem, from: &[u8]) -> Result<()> {
        self.commands.keep_order()?;
        let (copy, mut event) = (from.to_vec(), null_mut());
        check("clEnqueueWriteBuffer", unsafe {
            clEnqueueWriteBuffer(self.raw(), mem.raw(), CL_FALSE, 0, copy.len(), copy.as_ptr(), 0, null(), &mut event)
        })?;
        let (event, copy) = (Event(event), Box::into_raw(Box::new(copy)).cast());
        let code = unsafe { clSetEventCallback(event.0, CL_COMPLETE, Some(free_copy), copy) };
        check("clSetEventCallback", code).inspect_err(|_| {
            _ = backend::Event::wait(&event);
            free_copy(event.0, CL_COMPLETE, copy);
        })
    }

    fn fill(&self, mem: Mem, offset: usize, bytes: usize, value: u8) -> Result<()> {
        self.commands.keep_order()?;
        // Some implementations copy the pattern once for each time that it fits.
        let pattern = [value; 128];
        let width = 1 << (offset | bytes | pattern.len()).trailing_zeros();
        check("clEnqueueFillBuffer", unsafe {
            clEnqueueFillBuffer(self.raw(), mem.raw(), pattern.as_ptr(), width, offset, bytes, 0, null(), null_mut())
        })?;
        self.commands.keep_order()
    }
}
