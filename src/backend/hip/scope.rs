//! Makes a device current on the thread for the length of some calls.

use std::ffi::c_int;
use std::ptr::null_mut;

use super::runtime::{Raw, Runtime, Vendor};
use crate::error::Result;

#[derive(Clone, Copy)]
pub struct Scope {
    pub runtime: &'static Runtime,
    pub ordinal: c_int,
    /// CUDA's context.
    pub cuda: usize,
}

impl Scope {
    /// Runs `work` with this current on the thread, and then puts back what was.
    pub fn within<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        enter(self.runtime, self.ordinal, self.cuda as Raw, work)
    }

    pub fn beside_capture<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.within(|| self.runtime.beside_capture(work))
    }
}

/// 0 where the thread has chosen none, as in CUDA's runtime.
pub fn current_ordinal(runtime: &Runtime) -> Result<c_int> {
    let mut ordinal = 0;
    match &runtime.vendor {
        Vendor::Amd(hip) => runtime.check("hipGetDevice", unsafe { (hip.GetDevice)(&mut ordinal) })?,
        Vendor::Nvidia(_) if current_cuda(runtime)?.is_null() => {}
        Vendor::Nvidia(cuda) => runtime.check("cuCtxGetDevice", unsafe { (cuda.CtxGetDevice)(&mut ordinal) })?,
    }
    Ok(ordinal)
}

/// Null on AMD.
pub fn current_cuda(runtime: &Runtime) -> Result<Raw> {
    let (Vendor::Nvidia(cuda), mut raw) = (&runtime.vendor, null_mut()) else { return Ok(null_mut()) };
    runtime.check("cuCtxGetCurrent", unsafe { (cuda.CtxGetCurrent)(&mut raw) }).map(|()| raw)
}

fn enter<T>(runtime: &Runtime, ordinal: c_int, raw: Raw, work: impl FnOnce() -> Result<T>) -> Result<T> {
    match &runtime.vendor {
        Vendor::Nvidia(cuda) if current_cuda(runtime)? != raw => {
            runtime.check("cuCtxPushCurrent", unsafe { (cuda.CtxPushCurrent_v2)(raw) })?;
            let outcome = work();
            runtime.check("cuCtxPopCurrent", unsafe { (cuda.CtxPopCurrent_v2)(&mut null_mut()) }).and(outcome)
        }
        Vendor::Nvidia(_) => work(),
        Vendor::Amd(hip) => {
            let previous = current_ordinal(runtime)?;
            let set = |to| {
                if previous == ordinal {
                    Ok(())
                } else {
                    runtime.check("hipSetDevice", unsafe { (hip.SetDevice)(to) })
                }
            };
            set(ordinal)?;
            let outcome = work();
            set(previous).and(outcome)
        }
    }
}
