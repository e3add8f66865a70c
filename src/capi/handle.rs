//! The handle.

use std::ffi::c_void;

use opencl_sys::cl_command_queue;

use super::arg;
use super::status::{guard, miopenStatus_t};
use crate::backend::opencl as cl;
use crate::error::{require, Error, Result};
use crate::ops::numerics;
use crate::runtime::{choice, settings, Handle};

/// A device, a queue, and the kernels built for them. Threads may share one: their calls take turns. In a process
/// that was forked after its parent made a handle, calls that need a device give `miopenStatusNotInitialized`.
pub type miopenHandle_t = *mut Handle;

/// The queue on which a handle's work is enqueued.
pub type miopenAcceleratorQueue_t = cl_command_queue;

/// Returns a `cl_mem` of at least `sizeBytes` in the handle's context. Anything else gives `miopenStatusAllocFailed`.
pub type miopenAllocatorFunction = Option<unsafe extern "C" fn(context: *mut c_void, sizeBytes: usize) -> *mut c_void>;

/// Takes back a `cl_mem` that no queued work of the library uses any more.
pub type miopenDeallocatorFunction = Option<unsafe extern "C" fn(context: *mut c_void, memory: *mut c_void)>;

unsafe fn queue(name: &str, raw: cl_command_queue) -> Result<cl::Queue> {
    require!(!arg::value(name, raw).is_null(), name, "is null, but must be a cl_command_queue");
    cl::Queue::retained(raw).map_err(|error| Error::bad_object(name, "cl_command_queue", error))
}

/// The scan is an operation, of which the runtime knows nothing, so a new handle gets it here.
pub(super) fn with_diagnostics(handle: Handle) -> Result<Handle> {
    handle.with(|engine| {
        engine.inspector = (settings::get().check_numerics != 0).then_some(numerics::execute_and_scan);
        Ok(())
    })?;
    Ok(handle)
}

/// The release of MIOpen whose interface this library offers. Any pointer may be null.
#[no_mangle]
pub unsafe extern "C" fn miopenGetVersion(major: *mut usize, minor: *mut usize, patch: *mut usize) -> miopenStatus_t {
    guard("miopenGetVersion", || {
        arg::optional_out("major", major).set(2);
        arg::optional_out("minor", minor).set(20);
        arg::optional_out("patch", patch).set(0);
        Ok(())
    })
}

/// Makes a handle with its own context and queue, on the device that `MIOPEN_DEVICE` names, or else on the first GPU
/// of any platform, or else on a CPU.
#[no_mangle]
pub unsafe extern "C" fn miopenCreate(handle: *mut miopenHandle_t) -> miopenStatus_t {
    guard("miopenCreate", || {
        arg::out("handle", handle)?.set_object(with_diagnostics(Handle::on_device(choice::choose(None)?.1)?)?);
        Ok(())
    })
}

/// Makes a handle on the caller's queue, which it retains. The queue may be out of order and may lack profiling.
#[no_mangle]
pub unsafe extern "C" fn miopenCreateWithStream(
    handle: *mut miopenHandle_t,
    stream: miopenAcceleratorQueue_t,
) -> miopenStatus_t {
    guard("miopenCreateWithStream", || {
        arg::out("handle", handle)?.set_object(with_diagnostics(Handle::on_queue(queue("stream", stream)?)?)?);
        Ok(())
    })
}

/// Releases the handle's queue and kernels. It waits only for work that uses memory from the caller's allocator.
#[no_mangle]
pub unsafe extern "C" fn miopenDestroy(handle: miopenHandle_t) -> miopenStatus_t {
    guard("miopenDestroy", || {
        // A forked child's exit handlers may come here. What the handle holds is the parent's to release.
        if !handle.is_null() && cl::require_same_process().is_err() {
            arg::value("handle", handle);
            return Ok(());
        }
        arg::destroy("handle", handle)
    })
}

/// Moves the handle to another queue, which may be of another context or device. It does not wait.
#[no_mangle]
pub unsafe extern "C" fn miopenSetStream(handle: miopenHandle_t, streamID: miopenAcceleratorQueue_t) -> miopenStatus_t {
    guard("miopenSetStream", || arg::object("handle", handle)?.set_queue(queue("streamID", streamID)?))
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

/// Sets the callbacks through which the library gets and returns its scratch memory. A null callback means the plain
/// OpenCL call. With a null `allocatorContext` the callbacks receive the handle's `cl_context`.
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
            engine.set_allocator(cl::Allocator::new(allocate, free, context));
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
