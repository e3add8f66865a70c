//! The HIP flavour on a CPU: tensors are the caller's own host memory, and a call has finished when it returns.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::Arc;

use parking_lot::Mutex;

use super::api::{self, CL_DEVICE_TYPE, CL_DEVICE_TYPE_CPU};
use super::context::Context;
use super::device::{self, Device};
use super::queue::CommandQueue;
use crate::backend::extents;
use crate::backend::{
    self, Allocator, DeviceProperties, Dispatch, Event, Kernel, Location, Mem, Module, Order, PtxEdits, RawQueue,
};
use crate::error::{Error, Failure, Result};

/// OpenCL 2.0's.
const CL_DEVICE_SVM_CAPABILITIES: u32 = 0x1053;
const CL_DEVICE_SVM_FINE_GRAIN_BUFFER: u64 = 2;

/// The CPUs. Their kernels run on this process's threads, so any address will do as a pointer to shared virtual memory.
pub fn devices() -> Result<Vec<backend::Device>> {
    api::load()?;
    let mut devices = device::list(|device| Ok(Box::new(Queue::new(shared_context(device)?)?)))?;
    devices.retain_mut(|listed| {
        let device = Device(listed.properties.raw as _);
        let sharing = device.number::<u64>(CL_DEVICE_SVM_CAPABILITIES).unwrap_or(0);
        if sharing & CL_DEVICE_SVM_FINE_GRAIN_BUFFER == 0 {
            listed.properties.unusable = Some("it cannot share the host's memory");
        }
        device.number::<u64>(CL_DEVICE_TYPE).is_ok_and(|kind| kind & CL_DEVICE_TYPE_CPU != 0)
    });
    Ok(devices)
}

/// One for each device, so that all handles share their builds.
fn shared_context(device: Device) -> Result<Arc<Context>> {
    static CONTEXTS: Mutex<Vec<Arc<Context>>> = Mutex::new(Vec::new());
    let mut contexts = CONTEXTS.lock();
    if contexts.iter().all(|context| context.device != device) {
        contexts.push(Context::new(device)?.into());
    }
    Ok(Arc::clone(contexts.iter().find(|context| context.device == device).expect("just added")))
}

fn is_mapped(address: usize) -> bool {
    let page = rustix::param::page_size();
    let failed = unsafe { libc::msync((address / page * page) as _, 1, libc::MS_ASYNC) } != 0;
    !(failed && std::io::Error::last_os_error().raw_os_error() == Some(libc::ENOMEM))
}

impl backend::Context for Context {
    fn identity(&self) -> [usize; 2] {
        self.identity()
    }

    fn raw(&self) -> *mut c_void {
        null_mut()
    }

    fn properties(&self) -> Result<DeviceProperties> {
        // No buffer of OpenCL's is made, so its limit on one does not hold.
        let properties = self.device.properties()?;
        Ok(DeviceProperties {
            max_allocation_bytes: properties.global_memory_bytes,
            max_image3d_width: i32::MAX as usize,
            ..properties
        })
    }

    fn compile(&self, source: &str, edits: Option<PtxEdits>) -> Result<Box<dyn Module>> {
        self.compile(source, edits)
    }

    fn load(&self, binary: &[u8]) -> Result<Box<dyn Module>> {
        self.load(binary)
    }

    fn allocate(&self, bytes: usize) -> Result<Mem> {
        let mut raw = null_mut();
        if unsafe { libc::posix_memalign(&mut raw, Allocator::ALIGNMENT, bytes) } != 0 {
            return Err(Error::new(Failure::AllocFailed, format_args!("the host has no room for {bytes} bytes")));
        }
        Ok(extents::add(raw, bytes))
    }

    unsafe fn free(&self, mem: Mem) {
        extents::remove(mem);
        libc::free(mem.raw());
    }

    fn waits_to_free(&self) -> bool {
        false
    }

    fn locate(&self, mem: Mem, needed: usize) -> Result<Location> {
        let start = mem.raw().addr();
        let bytes = match extents::left_after(mem) {
            Some(bytes) => bytes,
            None if needed == 0 || [0, needed - 1].iter().all(|&at| start.checked_add(at).is_some_and(is_mapped)) => {
                needed
            }
            None => {
                let why = format_args!(
                    "is {start:#x}, but must be {needed} bytes of host memory, since the handle is a CPU's"
                );
                return Err(Error::new(Failure::BadParm, why));
            }
        };
        Ok(Location { allocation: 0, offset: start, bytes })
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
}

impl backend::Queue for Queue {
    fn raw(&self) -> RawQueue {
        null_mut()
    }

    fn context(&self) -> &Arc<dyn backend::Context> {
        &self.shared
    }

    unsafe fn redirected(&self, raw: RawQueue) -> Result<Box<dyn backend::Queue>> {
        Err(Error::new(Failure::BadParm, format_args!("is {raw:p}, but must be null, since the handle is a CPU's")))
    }

    fn for_timing(&self) -> Result<Box<dyn backend::Queue>> {
        Ok(Box::new(Self::new(Arc::clone(&self.context))?))
    }

    fn order(&self) -> Result<Order> {
        Ok(Order { queue: 0, capture: None })
    }

    fn launch(&self, kernel: &dyn Kernel, launch: Dispatch, is_timed: bool) -> Result<Option<Box<dyn Event>>> {
        self.commands.launch(kernel, launch, is_timed)
    }

    fn end_call(&self) -> Result<()> {
        self.finish()
    }

    fn fence(&self) -> Result<Option<Box<dyn Event>>> {
        Ok(None)
    }

    fn finish(&self) -> Result<()> {
        self.commands.finish()
    }

    fn write(&self, mem: Mem, offset: usize, from: &[u8]) -> Result<()> {
        unsafe { mem.after(offset).raw().cast::<u8>().copy_from(from.as_ptr(), from.len()) };
        Ok(())
    }

    fn read(&self, mem: Mem, offset: usize, to: &mut [u8]) -> Result<()> {
        unsafe { mem.after(offset).raw().cast::<u8>().copy_to(to.as_mut_ptr(), to.len()) };
        Ok(())
    }

    fn upload(&self, mem: Mem, from: &[u8]) -> Result<()> {
        self.write(mem, 0, from)
    }

    fn fill(&self, mem: Mem, offset: usize, bytes: usize, value: u8) -> Result<()> {
        unsafe { mem.after(offset).raw().cast::<u8>().write_bytes(value, bytes) };
        Ok(())
    }
}
