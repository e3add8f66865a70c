//! Loaded code, and its kernels. None is ever unloaded, since a captured graph may hold its kernels for good.

use std::ffi::{c_int, CStr, CString};
use std::ptr::null_mut;

use super::binary::Traits;
use super::runtime::{call, Raw, Runtime, Vendor};
use super::scope::Scope;
use crate::backend;
use crate::error::{Error, Result};

// Options of the JIT compiler, and attributes of a function.
const ERROR_LOG: c_int = 5;
const ERROR_LOG_BYTES: c_int = 6;
const MAX_GROUP_SIZE: c_int = 0;
const STATIC_LOCAL_BYTES: c_int = 1;
const MAX_DYNAMIC_LOCAL_BYTES: c_int = 8;

pub struct Module {
    scope: Scope,
    raw: usize,
    /// HIP goes on reading it.
    binary: Vec<u8>,
    log: String,
    traits: Traits,
}

pub struct Kernel {
    runtime: &'static Runtime,
    pub raw: usize,
    pub dynamic_local_bytes: u32,
    /// It may start before the kernel in front of it has ended.
    pub overlaps: bool,
}

impl Module {
    pub fn load(scope: Scope, binary: Vec<u8>, log: String) -> Result<Box<dyn backend::Module>> {
        let (runtime, mut raw, mut errors) = (scope.runtime, null_mut(), [0u8; 4096]);
        let mut options = [ERROR_LOG, ERROR_LOG_BYTES];
        let mut values: [Raw; 2] = [errors.as_mut_ptr().cast(), (errors.len() - 1) as Raw];
        let count = if matches!(runtime.vendor, Vendor::Nvidia(_)) { options.len() as u32 } else { 0 };
        let (traits, image) = (Traits::of(&binary)?, binary.as_ptr());
        let load = || call!(runtime, load_module(&mut raw, image, count, options.as_mut_ptr(), values.as_mut_ptr()));
        scope.beside_capture(load).map_err(|error| {
            let errors = CStr::from_bytes_until_nul(&errors).unwrap_or_default().to_string_lossy();
            Error::new(error.failure, format_args!("{error} {errors}"))
        })?;
        Ok(Box::new(Self { scope, raw: raw.addr(), binary, log, traits }))
    }
}

impl backend::Module for Module {
    fn binary(&self) -> Result<Vec<u8>> {
        Ok(self.binary.clone())
    }

    fn log(&self) -> String {
        self.log.clone()
    }

    fn kernel(&self, name: &str) -> Result<Box<dyn backend::Kernel>> {
        let (runtime, name, mut raw) = (self.scope.runtime, CString::new(name).expect("a literal"), null_mut());
        self.scope.beside_capture(|| {
            call!(runtime, function(&mut raw, self.raw as Raw, name.as_ptr()))?;
            let Traits { dynamic_local_bytes, overlaps } = self.traits;
            if let (Vendor::Nvidia(cuda), bytes @ 1..) = (&runtime.vendor, dynamic_local_bytes) {
                let code = unsafe { (cuda.FuncSetAttribute)(raw, MAX_DYNAMIC_LOCAL_BYTES, bytes as c_int) };
                // The GPU has less local memory than that, so it never will run the kernel.
                runtime.check("cuFuncSetAttribute", code).map_err(|error| match code {
                    1 => Error::new(crate::error::Failure::KernelRefused, error),
                    _ => error,
                })?;
            }
            Ok(Box::new(Kernel { runtime, raw: raw.addr(), dynamic_local_bytes, overlaps: overlaps != 0 }) as _)
        })
    }
}

impl backend::Kernel for Kernel {
    fn limits(&self) -> Result<[usize; 2]> {
        let [group_size, local_bytes] = [MAX_GROUP_SIZE, STATIC_LOCAL_BYTES].map(|which| {
            let mut value = 0;
            call!(self.runtime, function_attribute(&mut value, which, self.raw as Raw)).map(|()| value as usize)
        });
        Ok([group_size?, local_bytes?])
    }
}
