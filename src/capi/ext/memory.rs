use std::ffi::c_void;

use crate::capi::arg;
use crate::capi::handle::miopenHandle_t;
use crate::capi::status::{guard, miopenStatus_t};
use crate::error::{require, Result};
use crate::runtime::{Call, Engine, Mem, Operand};

/// Makes a buffer on the handle's device, so that a program needs no other interface. Its contents are undefined. With
/// 0 bytes the result is null.
#[no_mangle]
pub unsafe extern "C" fn miopenExtAllocate(
    handle: miopenHandle_t,
    bytes: usize,
    memory: *mut *mut c_void,
) -> miopenStatus_t {
    guard("miopenExtAllocate", || {
        let (handle, bytes) = (arg::object("handle", handle)?, arg::value("bytes", bytes));
        arg::out("memory", memory)?.set(handle.with(|engine| engine.allocate_for_caller(bytes))?.raw());
        Ok(())
    })
}

/// Frees a buffer from `miopenExtAllocate` once the handle's queued work has run. Null is allowed.
#[no_mangle]
pub unsafe extern "C" fn miopenExtFree(handle: miopenHandle_t, memory: *mut c_void) -> miopenStatus_t {
    guard("miopenExtFree", || {
        on_bytes(handle, memory, 0, 0, |_, _| Ok(()))?;
        if !memory.is_null() {
            let context = (*handle).with(|engine| Ok(engine.queue().context().clone()))?;
            context.free(Mem::from_raw(memory));
        }
        Ok(())
    })
}

/// Copies `bytes` from the host to `offset` bytes into any device buffer, after the handle's queued work. It waits.
#[no_mangle]
pub unsafe extern "C" fn miopenExtWrite(
    handle: miopenHandle_t,
    memory: *mut c_void,
    offset: usize,
    bytes: usize,
    from: *const c_void,
) -> miopenStatus_t {
    guard("miopenExtWrite", || {
        arg::value("from", from);
        on_bytes(handle, memory, arg::value("offset", offset), arg::value("bytes", bytes), |engine, mem| {
            require!(!from.is_null(), "from", "is null, but must point to {bytes} bytes");
            engine.queue().write(mem, offset, std::slice::from_raw_parts(from.cast(), bytes))
        })
    })
}

/// Copies `bytes` from `offset` bytes into any device buffer to the host, after the handle's queued work. It waits.
#[no_mangle]
pub unsafe extern "C" fn miopenExtRead(
    handle: miopenHandle_t,
    memory: *const c_void,
    offset: usize,
    bytes: usize,
    to: *mut c_void,
) -> miopenStatus_t {
    guard("miopenExtRead", || {
        arg::value("to", to);
        on_bytes(handle, memory, arg::value("offset", offset), arg::value("bytes", bytes), |engine, mem| {
            require!(!to.is_null(), "to", "is null, but must point to {bytes} bytes");
            engine.queue().read(mem, offset, std::slice::from_raw_parts_mut(to.cast(), bytes))
        })
    })
}

/// Sets `bytes` bytes, from `offset` bytes into any device buffer, to `value`. It does not wait.
#[no_mangle]
pub unsafe extern "C" fn miopenExtFill(
    handle: miopenHandle_t,
    memory: *mut c_void,
    offset: usize,
    bytes: usize,
    value: u8,
) -> miopenStatus_t {
    guard("miopenExtFill", || {
        arg::value("value", value);
        on_bytes(handle, memory, arg::value("offset", offset), arg::value("bytes", bytes), |engine, mem| {
            engine.queue().fill(mem, offset, bytes, value)
        })
    })
}

/// Waits until the handle's queued work has run.
#[no_mangle]
pub unsafe extern "C" fn miopenExtFinish(handle: miopenHandle_t) -> miopenStatus_t {
    guard("miopenExtFinish", || arg::object("handle", handle)?.with(|engine| engine.queue().finish()))
}

/// Checks that the buffer has these bytes, and calls `work` unless there are none.
unsafe fn on_bytes(
    handle: miopenHandle_t,
    memory: *const c_void,
    offset: usize,
    bytes: usize,
    work: impl FnOnce(&Engine, Mem) -> Result<()>,
) -> Result<()> {
    let (handle, mem) = (arg::object("handle", handle)?, arg::mem("memory", memory));
    let end = offset.saturating_add(bytes);
    require!(end <= isize::MAX as usize, "bytes", "is {bytes} at offset {offset}, but must end within 63 bits");
    handle.with(|engine| {
        engine.check(&Call { operands: &[Operand::bytes("memory", end, mem)], scalars: &[] })?;
        match bytes {
            0 => Ok(()),
            _ => work(engine, mem),
        }
    })
}
