use std::ffi::{c_char, CString};
use std::path::PathBuf;
use std::ptr::null;
use std::sync::Arc;

use MIOpen::capi::ext::cache::miopenExtGetCacheFolders;
use MIOpen::capi::ext::device::*;
use MIOpen::capi::ext::diagnostics::miopenExtGetFirstRefusal;
use MIOpen::capi::ext::memory::*;
use MIOpen::capi::ext::solvers::miopenExtSetSearchTimeLimit;
use MIOpen::capi::handle::*;

use crate::error::require;
use crate::ffi::{call, create, query, text, Object, Pointer, NULL};
use crate::{DataType, Result};

/// The release of MIOpen whose interface the library offers: major, minor and patch.
pub fn version() -> Result<[usize; 3]> {
    let [mut major, mut minor, mut patch] = [0; 3];
    call!(miopenGetVersion; &mut major, &mut minor, &mut patch).map(|()| [major, minor, patch])
}

/// Why the first kernel that this process could not use gave way to another.
pub fn first_refusal() -> Option<String> {
    Some(unsafe { text(miopenExtGetFirstRefusal()) }).filter(|it| !it.is_empty())
}

/// The folders of compiled kernels and of tuning results.
pub fn cache_folders() -> Result<[Option<PathBuf>; 2]> {
    let [mut kernels, mut tuning] = [null::<c_char>(); 2];
    call!(miopenExtGetCacheFolders; &mut kernels, &mut tuning)?;
    Ok([kernels, tuning].map(|path| (!path.is_null()).then(|| unsafe { text(path) }.into())))
}

/// A device's properties, as in `miopenExtDeviceInfo_t`.
#[allow(missing_docs)]
#[derive(Clone, Debug, serde::Serialize)]
#[non_exhaustive]
pub struct DeviceInfo {
    pub name: String,
    pub platform: String,
    pub vendor: String,
    /// The name of the folders that hold its kernels and tuning results.
    pub storage_name: String,
    pub device_version: String,
    pub driver_version: String,
    pub language_version: String,
    pub is_gpu: bool,
    pub available: bool,
    pub clock_mhz: usize,
    pub compute_units: usize,
    pub global_memory_bytes: usize,
    pub max_allocation_bytes: usize,
    pub cache_bytes: usize,
    pub local_memory_bytes: usize,
    pub max_work_group_size: usize,
    /// Lanes in a GPU's warp or wavefront, or floats in a CPU's vector.
    pub simd_width: usize,
}

impl DeviceInfo {
    fn read(fill: impl FnOnce(&mut miopenExtDeviceInfo_t, usize) -> Result<()>) -> Result<Self> {
        let mut info = unsafe { std::mem::zeroed() };
        fill(&mut info, size_of::<miopenExtDeviceInfo_t>())?;
        let text = |field: &[c_char]| unsafe { text(field.as_ptr()) };
        Ok(Self {
            name: text(&info.name),
            platform: text(&info.platform),
            vendor: text(&info.vendor),
            storage_name: text(&info.storageName),
            device_version: text(&info.deviceVersion),
            driver_version: text(&info.driverVersion),
            language_version: text(&info.languageVersion),
            is_gpu: info.isGpu,
            available: info.available,
            clock_mhz: info.clockMHz,
            compute_units: info.computeUnits,
            global_memory_bytes: info.globalMemoryBytes,
            max_allocation_bytes: info.maxAllocationBytes,
            cache_bytes: info.cacheBytes,
            local_memory_bytes: info.localMemoryBytes,
            max_work_group_size: info.maxWorkGroupSize,
            simd_width: info.simdWidth,
        })
    }

    /// Every device, by its index.
    pub fn all() -> Result<Vec<Self>> {
        let read = |index: usize| Self::read(|info, size| call!(miopenExtGetDeviceInfo; index, info, size));
        (0..query!(miopenExtGetDeviceCount;)? as usize).map(read).collect()
    }

    /// The index of the device that [`Handle::new`] takes.
    pub fn default_index() -> Result<usize> {
        Ok(query!(miopenExtChooseDevice; NULL,)? as usize)
    }
}

/// A device, a queue and the kernels built for them. Clones are the same handle, and threads take turns on it.
#[derive(Clone, Debug)]
pub struct Handle(Arc<Object>);

impl PartialEq for Handle {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Handle {
    /// On the device that `MIOPEN_DEVICE` names, or else the first GPU, or else a CPU.
    pub fn new() -> Result<Self> {
        Ok(Self(create!(miopenCreate, miopenDestroy;)?.into()))
    }

    /// On the device that an index, or words from its name, select.
    pub fn on_device(selector: &str) -> Result<Self> {
        require!(!selector.contains('\0'), "selector: is {selector:?}, but must hold no null character");
        let selector = CString::new(selector).expect("just checked");
        Ok(Self(create!(miopenExtCreateOnDevice, miopenDestroy; selector.as_c_str())?.into()))
    }

    pub(crate) fn object(&self) -> &Object {
        &self.0
    }

    /// Its device.
    pub fn info(&self) -> Result<DeviceInfo> {
        DeviceInfo::read(|info, size| call!(miopenExtGetHandleDeviceInfo; self.object(), info, size))
    }

    /// While profiling is on, each call waits for its kernels and times them.
    pub fn enable_profiling(&self, enable: bool) -> Result<()> {
        call!(miopenEnableProfiling; self.object(), enable)
    }

    /// For how long one exhaustive search may go on. Infinity lets it try every candidate.
    pub fn set_search_seconds(&self, seconds: f64) -> Result<()> {
        call!(miopenExtSetSearchTimeLimit; self.object(), seconds)
    }

    /// The most that the device could reach on products of this type.
    pub fn peak_teraflops(&self, data_type: DataType) -> Result<f64> {
        query!(miopenExtGetPeakRate; self.object(), data_type,)
    }

    /// The device time of the latest profiled call.
    pub fn kernel_milliseconds(&self) -> Result<f32> {
        query!(miopenGetKernelTime; self.object(),)
    }

    /// Waits until every queued call has run.
    pub fn finish(&self) -> Result<()> {
        call!(miopenExtFinish; self.object())
    }

    /// Device memory, whose contents are undefined.
    pub fn buffer(&self, bytes: usize) -> Result<Buffer> {
        let pointer = Pointer(query!(miopenExtAllocate; self.object(), bytes,)?);
        Ok(Buffer { handle: self.clone(), pointer, bytes })
    }
}

/// Device memory with no shape, such as a workspace.
#[derive(Debug)]
pub struct Buffer {
    handle: Handle,
    pointer: Pointer,
    bytes: usize,
}

impl Buffer {
    /// The handle that made it.
    pub fn handle(&self) -> &Handle {
        &self.handle
    }

    /// Its size.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub(crate) fn pointer(&self) -> Pointer {
        self.pointer
    }

    /// Overwrites its first bytes.
    pub fn write(&self, bytes: &[u8]) -> Result<()> {
        call!(miopenExtWrite; self.handle.object(), self.pointer, 0, bytes.len(), bytes)
    }

    /// Reads its first bytes, once every queued call has run.
    pub fn read(&self, bytes: &mut [u8]) -> Result<()> {
        call!(miopenExtRead; self.handle.object(), self.pointer, 0, bytes.len(), bytes)
    }

    /// Sets every byte.
    pub fn fill(&self, byte: u8) -> Result<()> {
        call!(miopenExtFill; self.handle.object(), self.pointer, 0, self.bytes, byte)
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        _ = call!(miopenExtFree; self.handle.object(), self.pointer);
    }
}
