//! Platforms and devices.

use std::ptr::null_mut;

use opencl_sys::*;

use super::error::{check, Result};
use super::info;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Platform(cl_platform_id);

/// A root device, or a sub-device that a context in use keeps alive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Device(pub(super) cl_device_id);

// SAFETY: device queries are thread-safe.
unsafe impl Send for Device {}
unsafe impl Sync for Device {}

/// Lists the ids of a `clGet…IDs` call; `none` is the code by which it says that there are none.
fn ids<T: Copy + Default>(
    call: &'static str,
    none: cl_int,
    get: impl Fn(u32, *mut T, *mut u32) -> cl_int,
) -> Result<Vec<T>> {
    let mut count = 0;
    let code = get(0, null_mut(), &mut count);
    if code == none || (code == CL_SUCCESS && count == 0) {
        return Ok(Vec::new());
    }
    check(call, code)?;
    let mut ids = vec![T::default(); count as usize];
    check(call, get(count, ids.as_mut_ptr(), null_mut())).map(|()| ids)
}

impl Platform {
    pub fn all() -> Result<Vec<Self>> {
        super::require_same_process()?;
        let ids = ids("clGetPlatformIDs", CL_PLATFORM_NOT_FOUND_KHR, |n, ids, count| unsafe {
            clGetPlatformIDs(n, ids, count)
        })?;
        Ok(ids.into_iter().map(Self).collect())
    }

    pub fn devices(self) -> Result<Vec<Device>> {
        let ids = ids("clGetDeviceIDs", CL_DEVICE_NOT_FOUND, |n, ids, count| unsafe {
            clGetDeviceIDs(self.0, CL_DEVICE_TYPE_ALL, n, ids, count)
        })?;
        Ok(ids.into_iter().map(Device).collect())
    }

    pub(super) fn raw(self) -> cl_platform_id {
        self.0
    }

    fn text(self, name: cl_platform_info) -> Result<String> {
        info::text("clGetPlatformInfo", |size, to, got| unsafe { clGetPlatformInfo(self.0, name, size, to, got) })
    }

    pub fn name(self) -> Result<String> {
        self.text(CL_PLATFORM_NAME)
    }

    pub(super) fn extensions(self) -> Result<String> {
        self.text(CL_PLATFORM_EXTENSIONS)
    }
}

impl Device {
    pub fn raw(self) -> cl_device_id {
        self.0
    }

    fn query(self, name: cl_device_info) -> impl info::Query {
        move |size, to, got| unsafe { clGetDeviceInfo(self.0, name, size, to, got) }
    }

    pub fn number<T: bytemuck::Pod + Default>(self, name: cl_device_info) -> Result<T> {
        info::value("clGetDeviceInfo", self.query(name))
    }

    pub fn sizes(self, name: cl_device_info) -> Result<Vec<usize>> {
        info::list("clGetDeviceInfo", self.query(name))
    }

    pub fn text(self, name: cl_device_info) -> Result<String> {
        info::text("clGetDeviceInfo", self.query(name))
    }

    pub fn platform(self) -> Result<Platform> {
        info::value("clGetDeviceInfo", self.query(CL_DEVICE_PLATFORM)).map(Platform)
    }
}
