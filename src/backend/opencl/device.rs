//! Platforms and devices.

use std::ptr::null_mut;

use parking_lot::Mutex;

use super::api::*;
use super::error::check;
use super::info;
use crate::backend::{self, require_same_process, DeviceClass, DeviceProperties, MatrixUnits, Queue};
use crate::error::Result;

/// Of NVIDIA's drivers.
const FIRST_WITH_TENSOR_MAPS: u32 = 555;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Platform(pub cl_platform_id);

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

/// Every device of every platform. A platform that fails is left out, unless no other has a device.
pub fn list(open: fn(Device) -> Result<Box<dyn Queue>>) -> Result<Vec<backend::Device>> {
    // Some implementations set themselves up in the first query, and not safely from two threads.
    static DISCOVERY: Mutex<()> = Mutex::new(());
    require_same_process()?; // a forked child may find the lock taken
    let _alone = DISCOVERY.lock();
    let (mut listed, mut failure) = (Vec::new(), None);
    for (number, platform) in Platform::all()?.into_iter().enumerate() {
        let describe = |(index, device): (usize, Device)| {
            let (properties, open) = (device.properties()?, Box::new(move || open(device)));
            Ok(backend::Device { position: (number, index), properties, is_current: false, open })
        };
        match platform.devices().and_then(|all| all.into_iter().enumerate().map(describe).collect::<Result<Vec<_>>>()) {
            Ok(devices) => listed.extend(devices),
            Err(error) => {
                log::warn!("OpenCL platform {number} is left out: {error}");
                failure = Some(error);
            }
        }
    }
    failure.filter(|_| listed.is_empty()).map_or(Ok(listed), Err)
}

impl Platform {
    pub fn all() -> Result<Vec<Self>> {
        require_same_process()?;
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

    pub fn text(self, name: cl_platform_info) -> Result<String> {
        info::text("clGetPlatformInfo", |size, to, got| unsafe { clGetPlatformInfo(self.0, name, size, to, got) })
    }
}

impl Device {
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

    pub fn properties(self) -> Result<DeviceProperties> {
        let uint = |name| self.number::<u32>(name);
        let bytes = |name| self.number::<u64>(name).map(|bytes| usize::try_from(bytes).unwrap_or(usize::MAX));
        let extensions = self.text(CL_DEVICE_EXTENSIONS)?;
        let has = |extension| extensions.split_whitespace().any(|name| name == extension);
        let kind: cl_device_type = self.number(CL_DEVICE_TYPE)?;
        let is_gpu = kind & CL_DEVICE_TYPE_GPU != 0;
        let platform = self.platform()?.text(CL_PLATFORM_NAME)?;

        let compute_capability = if has("cl_nv_device_attribute_query") && platform.contains("NVIDIA") {
            Some((uint(CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV)?, uint(CL_DEVICE_COMPUTE_CAPABILITY_MINOR_NV)?))
        } else {
            None
        };
        let simd_width = match (compute_capability, is_gpu) {
            (Some(_), _) => uint(CL_DEVICE_WARP_SIZE_NV)?,
            (None, true) if has("cl_amd_device_attribute_query") => uint(CL_DEVICE_WAVEFRONT_WIDTH_AMD)?,
            (None, true) => 32,
            (None, false) => uint(CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT)?,
        };
        let longest_group = self.sizes(CL_DEVICE_MAX_WORK_ITEM_SIZES)?.first().copied().unwrap_or(1);
        let (device_version, language_version) =
            (self.text(CL_DEVICE_VERSION)?, self.text(CL_DEVICE_OPENCL_C_VERSION)?);
        let (reported_name, driver_version) = (self.text(CL_DEVICE_NAME)?, self.text(CL_DRIVER_VERSION)?);
        let needs = [
            (uint(CL_DEVICE_AVAILABLE)? != 0, "its driver reports it as unavailable"),
            (uint(CL_DEVICE_COMPILER_AVAILABLE)? != 0, "it has no compiler"),
            (version(&device_version).min(version(&language_version)) >= (1, 2), "it lacks OpenCL 1.2"),
            (self.text(CL_DEVICE_PROFILE)? == "FULL_PROFILE" || has("cles_khr_int64"), "it lacks 64-bit integers"),
            (uint(CL_DEVICE_ENDIAN_LITTLE)? != 0, "it is big-endian"),
        ];
        Ok(DeviceProperties {
            raw: self.0.addr(),
            toolchain: format!("{platform}|{device_version}|{driver_version}|"),
            has_tensor_maps: version(&driver_version).0 >= FIRST_WITH_TENSOR_MAPS,
            platform,
            vendor: self.text(CL_DEVICE_VENDOR)?,
            name: DeviceProperties::canonical_name(&reported_name).to_owned(),
            reported_name,
            device_version,
            driver_version,
            language_version,
            is_gpu,
            unusable: needs.into_iter().find(|(is_met, _)| !is_met).map(|(_, why)| why),
            clock_mhz: uint(CL_DEVICE_MAX_CLOCK_FREQUENCY)? as usize,
            compute_units: uint(CL_DEVICE_MAX_COMPUTE_UNITS)?.max(1) as usize,
            global_memory_bytes: bytes(CL_DEVICE_GLOBAL_MEM_SIZE)?,
            max_allocation_bytes: bytes(CL_DEVICE_MAX_MEM_ALLOC_SIZE)?,
            cache_bytes: bytes(CL_DEVICE_GLOBAL_MEM_CACHE_SIZE)?,
            local_memory_bytes: bytes(CL_DEVICE_LOCAL_MEM_SIZE)?,
            max_group_size: self.number::<usize>(CL_DEVICE_MAX_WORK_GROUP_SIZE)?.min(longest_group).max(1),
            // AMD's runtime refuses 2^32 whatever its address bits.
            max_launch_size: (u32::MAX >> 32u32.saturating_sub(uint(CL_DEVICE_ADDRESS_BITS)?.max(1))) as usize,
            max_image3d_width: self.number(CL_DEVICE_IMAGE3D_MAX_WIDTH)?,
            simd_width: simd_width.max(1) as usize,
            has_double: has("cl_khr_fp64"),
            compute_capability,
            class: if !is_gpu && kind & CL_DEVICE_TYPE_CPU != 0 { DeviceClass::Cpu } else { DeviceClass::Gpu },
            matrix_units: MatrixUnits::Best,
            allows_tf32: false,
            allows_flushing: false,
        })
    }
}

/// From a text such as "OpenCL 1.2 CUDA" or "OpenCL C 3.0".
fn version(text: &str) -> (u32, u32) {
    let mut numbers = text.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse().ok());
    (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0))
}
