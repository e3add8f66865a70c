//! Built programs and their kernels.

use std::ffi::{CStr, CString};
use std::ptr::null_mut;

use super::api::*;
use super::device::Device;
use super::error::{check, create};
use super::info;
use crate::backend::{self, Module};
use crate::error::{Error, Failure, Result};

pub struct Program {
    raw: cl_program,
    device: Device,
    /// Of a compiler that ran outside the driver.
    compiler_log: String,
}

pub struct Kernel {
    pub raw: cl_kernel,
    device: Device,
}

// SAFETY: OpenCL's calls are thread-safe, but for those that set a kernel's arguments. Only an engine makes those, on
// kernels of its own, and only one thread at a time has it. A program keeps its context alive.
unsafe impl Send for Program {}
unsafe impl Sync for Program {}
unsafe impl Send for Kernel {}
unsafe impl Sync for Kernel {}

impl Program {
    /// Takes over the reference.
    pub fn build(raw: cl_program, device: Device, options: &CStr, compiler_log: String) -> Result<Box<dyn Module>> {
        let program = Self { raw, device, compiler_log };
        let code = unsafe { clBuildProgram(raw, 1, &device.0, options.as_ptr(), null_mut(), null_mut()) };
        let Err(error) = check("clBuildProgram", code) else { return Ok(Box::new(program)) };
        let failure = if error.failure == Failure::KernelRefused { error.failure } else { Failure::Runtime };
        Err(Error::new(failure, format_args!("{error}: {}", program.log())))
    }
}

impl Module for Program {
    fn log(&self) -> String {
        let log = info::text("clGetProgramBuildInfo", |size, to, got| unsafe {
            clGetProgramBuildInfo(self.raw, self.device.0, CL_PROGRAM_BUILD_LOG, size, to, got)
        });
        self.compiler_log.clone() + &log.unwrap_or_else(|error| error.to_string())
    }

    fn binary(&self) -> Result<Vec<u8>> {
        const CALL: &str = "clGetProgramInfo";
        let query = |name| move |size, to, got| unsafe { clGetProgramInfo(self.raw, name, size, to, got) };
        // The answers have an entry for each device of the context, not only for the one that was built for.
        let devices: Vec<cl_device_id> = info::list(CALL, query(CL_PROGRAM_DEVICES))?;
        let sizes: Vec<usize> = info::list(CALL, query(CL_PROGRAM_BINARY_SIZES))?;
        let mut binaries: Vec<Vec<u8>> = sizes.iter().map(|&size| vec![0; size]).collect();
        let mut pointers: Vec<*mut u8> = binaries.iter_mut().map(|binary| binary.as_mut_ptr()).collect();
        check(CALL, query(CL_PROGRAM_BINARIES)(size_of_val(&pointers[..]), pointers.as_mut_ptr().cast(), null_mut()))?;
        let ours = devices.into_iter().zip(binaries).find(|(device, _)| *device == self.device.0);
        Ok(ours.map(|(_, binary)| binary).unwrap_or_default())
    }

    fn kernel(&self, name: &str) -> Result<Box<dyn backend::Kernel>> {
        let name = CString::new(name).expect("kernel names are literals");
        let raw = create("clCreateKernel", |code| unsafe { clCreateKernel(self.raw, name.as_ptr(), code) })?;
        Ok(Box::new(Kernel { raw, device: self.device }))
    }
}

impl backend::Kernel for Kernel {
    fn limits(&self) -> Result<[usize; 2]> {
        const CALL: &str = "clGetKernelWorkGroupInfo";
        let query = |name| {
            move |size, to, got| unsafe { clGetKernelWorkGroupInfo(self.raw, self.device.0, name, size, to, got) }
        };
        let group_size = info::value(CALL, query(CL_KERNEL_WORK_GROUP_SIZE))?;
        Ok([group_size, info::value::<u64>(CALL, query(CL_KERNEL_LOCAL_MEM_SIZE))? as usize])
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        unsafe { clReleaseProgram(self.raw) };
    }
}

impl Drop for Kernel {
    fn drop(&mut self) {
        unsafe { clReleaseKernel(self.raw) };
    }
}
