//! The handle.

use std::ffi::c_void;

use super::arg;
use super::status::{guard, miopenStatus_t};
use crate::backend::{self, Allocator, Queue};
use crate::error::{require, Result};
use crate::ops::common::copy::copy_tensor;
use crate::ops::numerics;
use crate::runtime::{choice, settings, Engine, Handle, Hooks};

/// A device, a queue, and the kernels built for them. Threads may share one: their calls take turns. In a process
/// that was forked after its parent made a handle, calls that need a device give `miopenStatusNotInitialized`.
pub type miopenHandle_t = *mut Handle;

/// The header's preamble defines it for each flavour.
/// cbindgen:ignore
pub type miopenAcceleratorQueue_t = *mut c_void;

/// Returns device memory of at least `sizeBytes`. Anything else gives `miopenStatusAllocFailed`.
pub type miopenAllocatorFunction = Option<unsafe extern "C" fn(context: *mut c_void, sizeBytes: usize) -> *mut c_void>;

/// Takes back device memory that no queued work of the library uses any more.
pub type miopenDeallocatorFunction = Option<unsafe extern "C" fn(context: *mut c_void, memory: *mut c_void)>;

pub(super) fn new_handle(queue: Box<dyn Queue>) -> Result<Handle> {
    let scans = settings::get().check_numerics != 0;
    let execute = if scans { numerics::execute_and_scan } else { Engine::execute_uninspected };
    Handle::new(queue, Hooks { execute, copy: copy_tensor, agrees: crate::ops::common::probe::agrees })
}

/// The release of MIOpen whose interface this library offers. Any pointer may be null.
#[no_mangle]
pub unsafe extern "C" fn miopenGetVersion(major: *mut usize, minor: *mut usize, patch: *mut usize) -> miopenStatus_t {
    guard("miopenGetVersion", || {
        arg::optional_out("major", major).set(3);
        arg::optional_out("minor", minor).set(5);
        arg::optional_out("patch", patch).set(1);
        Ok(())
    })
}

/// Makes a handle on the device that `MIOPEN_DEVICE` names, or else on a GPU, or else on a CPU. With OpenCL that is the
/// first GPU, with a new context and queue. With HIP it is the thread's current one, with the default stream.
#[no_mangle]
pub unsafe extern "C" fn miopenCreate(handle: *mut miopenHandle_t) -> miopenStatus_t {
    guard("miopenCreate", || {
        arg::out("handle", handle)?.set_object(new_handle(choice::open(None)?)?);
        Ok(())
    })
}

/// Makes a handle on the caller's queue or stream. An OpenCL queue is retained, may be out of order, and may lack
/// profiling. A null stream is the default one.
#[no_mangle]
pub unsafe extern "C" fn miopenCreateWithStream(
    handle: *mut miopenHandle_t,
    stream: miopenAcceleratorQueue_t,
) -> miopenStatus_t {
    guard("miopenCreateWithStream", || {
        let handle = arg::out("handle", handle)?;
        let queue = backend::queue_on(arg::value("stream", stream)).and_then(|queue| match queue {
            Some(queue) => Ok(queue),
            None if stream.is_null() => choice::open(None),
            None => choice::open(None)?.redirected(stream),
        });
        handle.set_object(new_handle(queue.map_err(|error| error.blaming("stream"))?)?);
        Ok(())
    })
}

/// Releases the handle's queue and kernels. It waits only for work that uses the handle's scratch memory, and
/// with OpenCL only if that is from the caller's allocator.
#[no_mangle]
pub unsafe extern "C" fn miopenDestroy(handle: miopenHandle_t) -> miopenStatus_t {
    guard("miopenDestroy", || {
        // A forked child's exit handlers may come here. What the handle holds is the parent's to release.
        if !handle.is_null() && backend::require_same_process().is_err() {
            arg::value("handle", handle);
            return Ok(());
        }
        arg::destroy("handle", handle)
    })
}

/// Moves the handle to another queue or stream. It does not wait. An OpenCL queue may be of another context or
/// device; a stream may not.
#[no_mangle]
pub unsafe extern "C" fn miopenSetStream(handle: miopenHandle_t, streamID: miopenAcceleratorQueue_t) -> miopenStatus_t {
    guard("miopenSetStream", || {
        let handle = arg::object("handle", handle)?;
        if arg::value("streamID", streamID) == handle.raw_queue() {
            return backend::require_same_process();
        }
        handle.set_queue(|queue| queue.redirected(streamID).map_err(|error| error.blaming("streamID")))
    })
}

/// The handle's queue. It is not retained for the caller, who must not release it.
#[no_mangle]
pub unsafe extern "C" fn miopenGetStream(
    handle: miopenHandle_t,
    streamID: *mut miopenAcceleratorQueue_t,
) -> miopenStatus_t {
    guard("miopenGetStream", || {
        let handle = arg::object("handle", handle)?;
        arg::out("streamID", streamID)?.set(handle.raw_queue());
        Ok(())
    })
}

/// Sets the callbacks through which the library gets and returns its scratch memory. A null callback means the
/// runtime's plain call. With a null `allocatorContext`, OpenCL's callbacks receive the handle's `cl_context`.
#[no_mangle]
pub unsafe extern "C" fn miopenSetAllocator(
    handle: miopenHandle_t,
    allocator: miopenAllocatorFunction,
    deallocator: miopenDeallocatorFunction,
    allocatorContext: *mut c_void,
) -> miopenStatus_t {
    guard("miopenSetAllocator", || {
        let handle = arg::object("handle", handle)?;
        let (allocate, free) = (arg::value("allocator", allocator), arg::value("deallocator", deallocator));
        let context = arg::value("allocatorContext", allocatorContext);
        require!(
            allocate.is_some() || context.is_null(),
            "allocatorContext",
            "is set, but must be null when allocator is"
        );
        handle.with(|engine| {
            engine.set_allocator(Allocator::new(allocate, free, context));
            Ok(())
        })
    })
}

/// The device time, in milliseconds, of all kernels of the latest profiled call.
#[no_mangle]
pub unsafe extern "C" fn miopenGetKernelTime(handle: miopenHandle_t, time: *mut f32) -> miopenStatus_t {
    guard("miopenGetKernelTime", || {
        let handle = arg::object("handle", handle)?;
        arg::out("time", time)?.set(handle.with(|engine| Ok(engine.kernel_milliseconds))?);
        Ok(())
    })
}

/// While profiling is on, each call waits for its kernels and times them. A queue without profiling gives times of 0.
#[no_mangle]
pub unsafe extern "C" fn miopenEnableProfiling(handle: miopenHandle_t, enable: bool) -> miopenStatus_t {
    guard("miopenEnableProfiling", || {
        arg::object("handle", handle)?.with(|engine| {
            engine.profiling = arg::value("enable", enable);
            Ok(())
        })
    })
}
