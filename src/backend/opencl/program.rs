//! Programs, their builds and their kernels.

use std::ffi::{CStr, CString};
use std::ptr::null_mut;

use opencl_sys::*;

use super::error::{check, create, Error, Result};
use super::{info, Context, Device, Mem};

#[derive(Debug)]
pub struct Program {
    raw: cl_program,
    device: Device,
}

// SAFETY: OpenCL's calls on a program are thread-safe, and the program keeps its context alive.
unsafe impl Send for Program {}
unsafe impl Sync for Program {}

#[derive(Debug)]
pub struct Kernel(cl_kernel);

impl Program {
    pub fn from_source(context: &Context, device: Device, source: &str) -> Result<Self> {
        let raw = create("clCreateProgramWithSource", |code| unsafe {
            clCreateProgramWithSource(context.raw(), 1, &source.as_ptr().cast(), &source.len(), code)
        })?;
        Ok(Self { raw, device })
    }

    pub fn from_binary(context: &Context, device: Device, binary: &[u8]) -> Result<Self> {
        let raw = create("clCreateProgramWithBinary", |code| unsafe {
            clCreateProgramWithBinary(context.raw(), 1, &device.0, &binary.len(), &binary.as_ptr(), null_mut(), code)
        })?;
        Ok(Self { raw, device })
    }

    pub fn build(self, options: &CStr) -> Result<Self> {
        match unsafe { clBuildProgram(self.raw, 1, &self.device.0, options.as_ptr(), None, null_mut()) } {
            CL_SUCCESS => Ok(self),
            code => Err(Error::Build { code, log: self.log().unwrap_or_else(|error| error.to_string()) }),
        }
    }

    pub fn device(&self) -> Device {
        self.device
    }

    pub fn log(&self) -> Result<String> {
        info::text("clGetProgramBuildInfo", |size, to, got| unsafe {
            clGetProgramBuildInfo(self.raw, self.device.0, CL_PROGRAM_BUILD_LOG, size, to, got)
        })
    }

    pub fn binary(&self) -> Result<Vec<u8>> {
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

    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        let name = CString::new(name).expect("kernel names are literals");
        create("clCreateKernel", |code| unsafe { clCreateKernel(self.raw, name.as_ptr(), code) }).map(Kernel)
    }
}

impl Kernel {
    pub(super) fn raw(&self) -> cl_kernel {
        self.0
    }

    fn limit<T: bytemuck::Pod + Default>(&self, device: Device, name: cl_kernel_work_group_info) -> Result<T> {
        info::value("clGetKernelWorkGroupInfo", |size, to, got| unsafe {
            clGetKernelWorkGroupInfo(self.0, device.0, name, size, to, got)
        })
    }

    pub fn max_group_size(&self, device: Device) -> Result<usize> {
        self.limit(device, CL_KERNEL_WORK_GROUP_SIZE)
    }

    pub fn local_bytes(&self, device: Device) -> Result<usize> {
        self.limit::<u64>(device, CL_KERNEL_LOCAL_MEM_SIZE).map(|bytes| bytes as usize)
    }

    pub fn set_bytes(&self, index: usize, value: &[u8]) -> Result<()> {
        check("clSetKernelArg", unsafe { clSetKernelArg(self.0, index as u32, value.len(), value.as_ptr().cast()) })
    }

    pub fn set_buffer(&self, index: usize, mem: Mem) -> Result<()> {
        let raw = mem.raw();
        check("clSetKernelArg", unsafe {
            clSetKernelArg(self.0, index as u32, size_of::<cl_mem>(), (&raw const raw).cast())
        })
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        unsafe { clReleaseProgram(self.raw) };
    }
}

impl Drop for Kernel {
    fn drop(&mut self) {
        unsafe { clReleaseKernel(self.0) };
    }
}
