use std::ffi::{c_char, c_int, c_void, CStr};
use std::mem::MaybeUninit;

use crate::backend;
use crate::capi::arg;
use crate::capi::handle::{miopenHandle_t, new_handle};
use crate::capi::status::{guard, miopenStatus_t};
use crate::capi::tensor::miopenDataType_t;
use crate::error::{require, Result};
use crate::gemm::arch::peak_teraflops;
use crate::runtime::{choice, DeviceProperties};

/// The header's preamble defines it for each flavour.
/// cbindgen:ignore
pub type miopenExtDevice_t = *mut c_void;

/// A device's properties. Later releases add fields only at the end. Texts end in a null, and long ones are cut.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct miopenExtDeviceInfo_t {
    /// The `cl_device_id`; with HIP, a GPU's ordinal in its runtime.
    pub device: miopenExtDevice_t,
    pub platform: [c_char; 128],
    pub vendor: [c_char; 128],
    /// The canonical name: for example "gfx803" for Fiji and Polaris.
    pub name: [c_char; 128],
    /// The name of the folders that hold this device's kernels and tuning results.
    pub storageName: [c_char; 160],
    pub deviceVersion: [c_char; 128],
    pub driverVersion: [c_char; 128],
    pub languageVersion: [c_char; 128],
    pub isGpu: bool,
    pub available: bool,
    pub clockMHz: usize,
    pub computeUnits: usize,
    pub globalMemoryBytes: usize,
    pub maxAllocationBytes: usize,
    pub cacheBytes: usize,
    pub localMemoryBytes: usize,
    pub maxWorkGroupSize: usize,
    /// Lanes in a GPU's warp or wavefront, or floats in a CPU's vector.
    pub simdWidth: usize,
}

fn text<const N: usize>(text: &str) -> [c_char; N] {
    std::array::from_fn(|index| text.as_bytes().get(index).filter(|_| index < N - 1).map_or(0, |&byte| byte as c_char))
}

unsafe fn write_info(properties: &DeviceProperties, info: *mut miopenExtDeviceInfo_t, size: usize) -> Result<()> {
    let (out, known) = (arg::out("info", info)?, size_of::<miopenExtDeviceInfo_t>());
    require!(arg::value("infoSize", size) >= known, "infoSize", "is {size}, but must be at least {known}");
    out.set(miopenExtDeviceInfo_t {
        device: properties.raw as _,
        platform: text(&properties.platform),
        vendor: text(&properties.vendor),
        name: text(&properties.name),
        storageName: text(&properties.storage_name()),
        deviceVersion: text(&properties.device_version),
        driverVersion: text(&properties.driver_version),
        languageVersion: text(&properties.language_version),
        isGpu: properties.is_gpu,
        available: properties.unusable.is_none(),
        clockMHz: properties.clock_mhz,
        computeUnits: properties.compute_units,
        globalMemoryBytes: properties.global_memory_bytes,
        maxAllocationBytes: properties.max_allocation_bytes,
        cacheBytes: properties.cache_bytes,
        localMemoryBytes: properties.local_memory_bytes,
        maxWorkGroupSize: properties.max_group_size,
        simdWidth: properties.simd_width,
    });
    Ok(())
}

unsafe fn selector_text(selector: *const c_char) -> Option<String> {
    arg::value("selector", (!selector.is_null()).then(|| CStr::from_ptr(selector).to_string_lossy().into_owned()))
}

/// The number of devices on all platforms.
#[no_mangle]
pub unsafe extern "C" fn miopenExtGetDeviceCount(count: *mut c_int) -> miopenStatus_t {
    guard("miopenExtGetDeviceCount", || {
        arg::out("count", count)?.set(backend::devices()?.len() as c_int);
        Ok(())
    })
}

/// The properties of the device with this index. `infoSize` is `sizeof *info`.
#[no_mangle]
pub unsafe extern "C" fn miopenExtGetDeviceInfo(
    index: c_int,
    info: *mut miopenExtDeviceInfo_t,
    infoSize: usize,
) -> miopenStatus_t {
    guard("miopenExtGetDeviceInfo", || {
        let (index, devices) = (arg::at_least("index", index, 0)?, backend::devices()?);
        require!(
            index < devices.len(),
            "index",
            "is {index}, but must be below the number of devices, {}",
            devices.len()
        );
        write_info(&devices[index].properties, info, infoSize)
    })
}

/// The properties of the device that a handle runs on. `infoSize` is `sizeof *info`.
#[no_mangle]
pub unsafe extern "C" fn miopenExtGetHandleDeviceInfo(
    handle: miopenHandle_t,
    info: *mut miopenExtDeviceInfo_t,
    infoSize: usize,
) -> miopenStatus_t {
    guard("miopenExtGetHandleDeviceInfo", || {
        arg::object("handle", handle)?.with(|engine| write_info(&engine.device(), info, infoSize))
    })
}

/// The index of the device that `selector` names. It is written like `MIOPEN_DEVICE`: an index, "platform:device",
/// words from the platform's and device's names, or "spread". Null gives the device that `miopenCreate` takes.
#[no_mangle]
pub unsafe extern "C" fn miopenExtChooseDevice(selector: *const c_char, index: *mut c_int) -> miopenStatus_t {
    guard("miopenExtChooseDevice", || {
        arg::out("index", index)?.set(choice::choose(selector_text(selector).as_deref())?.0 as c_int);
        Ok(())
    })
}

/// Like `miopenCreate`, on the device that `selector` names (see `miopenExtChooseDevice`).
#[no_mangle]
pub unsafe extern "C" fn miopenExtCreateOnDevice(
    handle: *mut miopenHandle_t,
    selector: *const c_char,
) -> miopenStatus_t {
    guard("miopenExtCreateOnDevice", || {
        arg::out("handle", handle)?.set_object(new_handle(choice::open(selector_text(selector).as_deref())?)?);
        Ok(())
    })
}

/// Gives the most TFLOP/s that the handle's device could reach on products of this type, by its maker's figures and the
/// clock that it reports. For a device that the library does not know, it is a guess.
#[no_mangle]
pub unsafe extern "C" fn miopenExtGetPeakRate(
    handle: miopenHandle_t,
    dataType: MaybeUninit<miopenDataType_t>,
    teraflops: *mut f64,
) -> miopenStatus_t {
    guard("miopenExtGetPeakRate", || {
        let (handle, data_type) = (arg::object("handle", handle)?, arg::enumeration("dataType", dataType)?);
        handle.with(|engine| arg::set_each(["teraflops"], [teraflops], [peak_teraflops(&engine.device(), data_type)]))
    })
}
