//! A context, with the one device of it that is used.

use std::ffi::{c_void, CStr};
use std::ptr::null_mut;

use super::api::*;
use super::device::Device;
use super::error::{check, create};
use super::program::Program;
use crate::backend::{Module, PtxEdits};
use crate::error::Result;

pub const BUILD_OPTIONS: &CStr = c"-cl-std=CL1.2";

pub struct Context {
    pub raw: cl_context,
    pub device: Device,
}

// SAFETY: OpenCL's calls on a context are thread-safe.
unsafe impl Send for Context {}
unsafe impl Sync for Context {}

impl Context {
    pub fn new(device: Device) -> Result<Self> {
        const NONE: *mut c_void = null_mut();
        let raw = create("clCreateContext", |code| unsafe { clCreateContext(NONE, 1, &device.0, NONE, NONE, code) })?;
        Ok(Self { raw, device })
    }

    /// # Safety
    /// `raw` is a live context that has the device.
    #[cfg_attr(feature = "hip", allow(dead_code))]
    pub unsafe fn retained(raw: cl_context, device: Device) -> Result<Self> {
        check("clRetainContext", clRetainContext(raw)).map(|()| Self { raw, device })
    }

    pub fn identity(&self) -> [usize; 2] {
        [self.raw.addr(), self.device.0.addr()]
    }

    pub fn compile(&self, source: &str, edits: Option<PtxEdits>) -> Result<Box<dyn Module>> {
        let raw = create("clCreateProgramWithSource", |code| unsafe {
            clCreateProgramWithSource(self.raw, 1, &source.as_ptr(), &source.len(), code)
        })?;
        let built = Program::build(raw, self.device, BUILD_OPTIONS, String::new())?;
        let Some(edits) = edits else { return Ok(built) };
        self.load(edits.apply(&String::from_utf8_lossy(&built.binary()?))?.as_bytes())
    }

    pub fn load(&self, binary: &[u8]) -> Result<Box<dyn Module>> {
        self.load_with_log(binary, String::new())
    }

    pub fn load_with_log(&self, binary: &[u8], compiler_log: String) -> Result<Box<dyn Module>> {
        let raw = create("clCreateProgramWithBinary", |code| unsafe {
            clCreateProgramWithBinary(self.raw, 1, &self.device.0, &binary.len(), &binary.as_ptr(), null_mut(), code)
        })?;
        Program::build(raw, self.device, BUILD_OPTIONS, compiler_log)
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        unsafe { clReleaseContext(self.raw) };
    }
}
