//! What solvers may know about a device.

use opencl_sys::*;

use super::settings::{self, ForcedClass};
use crate::backend::opencl as cl;

/// Which family of inner loops suits the device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeviceClass {
    /// Few wide cores: one work-item to a group, long vector loops, no barriers.
    Cpu,
    /// Many lanes: neighbouring work-items touch neighbouring addresses and share local memory.
    Gpu,
}

/// Which matrix instructions kernels may use, where the device has any.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MatrixUnits {
    Best,
    /// Only those that a warp issues and waits for.
    Synchronous,
    /// Plain OpenCL C stands in for them, so that the kernels round them can be tested anywhere.
    Emulated,
    Off,
}

#[derive(Clone, Debug)]
pub struct DeviceProperties {
    pub platform: String,
    pub vendor: String,
    /// The canonical name: one for each architecture, where drivers have several.
    pub name: String,
    pub device_version: String,
    pub driver_version: String,
    pub language_version: String,
    pub is_gpu: bool,
    /// Why the library cannot run on it.
    pub unusable: Option<&'static str>,
    pub clock_mhz: usize,
    pub compute_units: usize,
    pub global_memory_bytes: usize,
    pub max_allocation_bytes: usize,
    pub cache_bytes: usize,
    pub local_memory_bytes: usize,
    /// The most work-items in a one-dimensional work-group.
    pub max_group_size: usize,
    /// The most work-items in a launch.
    pub max_launch_size: usize,
    pub max_image3d_width: usize,
    /// Lanes in a GPU's warp or wavefront, or floats in a CPU's vector. A hint for speed, never for correctness.
    pub simd_width: usize,
    pub has_double: bool,
    /// Present on NVIDIA's own OpenCL, where kernels may hold inline PTX.
    pub compute_capability: Option<(u32, u32)>,
    pub class: DeviceClass,
    pub matrix_units: MatrixUnits,
    /// The user accepts float32 products of values rounded to TF32.
    pub allows_tf32: bool,
}

impl DeviceProperties {
    pub fn query(device: cl::Device) -> cl::Result<Self> {
        let uint = |name| device.number::<u32>(name);
        let bytes = |name| device.number::<u64>(name).map(|bytes| usize::try_from(bytes).unwrap_or(usize::MAX));
        let extensions = device.text(CL_DEVICE_EXTENSIONS)?;
        let has = |extension| extensions.split_whitespace().any(|name| name == extension);
        let kind: cl_device_type = device.number(CL_DEVICE_TYPE)?;
        let is_gpu = kind & CL_DEVICE_TYPE_GPU != 0;
        let platform = device.platform()?.name()?;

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
        let forced = settings::get().device_class;
        let class = match forced {
            Some(ForcedClass::Cpu) => DeviceClass::Cpu,
            None if !is_gpu && kind & CL_DEVICE_TYPE_CPU != 0 => DeviceClass::Cpu,
            _ => DeviceClass::Gpu,
        };
        let matrix_units = match forced {
            None => MatrixUnits::Best,
            Some(ForcedClass::Mma) => MatrixUnits::Synchronous,
            Some(ForcedClass::EmulatedTensorCores) => MatrixUnits::Emulated,
            Some(ForcedClass::Cpu | ForcedClass::Gpu) => MatrixUnits::Off,
        };
        let longest_group = device.sizes(CL_DEVICE_MAX_WORK_ITEM_SIZES)?.first().copied().unwrap_or(1);
        let (device_version, language_version) =
            (device.text(CL_DEVICE_VERSION)?, device.text(CL_DEVICE_OPENCL_C_VERSION)?);
        let needs = [
            (uint(CL_DEVICE_AVAILABLE)? != 0, "its driver reports it as unavailable"),
            (uint(CL_DEVICE_COMPILER_AVAILABLE)? != 0, "it has no compiler"),
            (version(&device_version).min(version(&language_version)) >= (1, 2), "it lacks OpenCL 1.2"),
            (device.text(CL_DEVICE_PROFILE)? == "FULL_PROFILE" || has("cles_khr_int64"), "it lacks 64-bit integers"),
            (uint(CL_DEVICE_ENDIAN_LITTLE)? != 0, "it is big-endian"),
        ];
        Ok(Self {
            platform,
            vendor: device.text(CL_DEVICE_VENDOR)?,
            name: canonical_name(&device.text(CL_DEVICE_NAME)?).to_owned(),
            device_version,
            driver_version: device.text(CL_DRIVER_VERSION)?,
            language_version,
            is_gpu,
            unusable: needs.into_iter().find(|(is_met, _)| !is_met).map(|(_, why)| why),
            clock_mhz: uint(CL_DEVICE_MAX_CLOCK_FREQUENCY)? as usize,
            compute_units: uint(CL_DEVICE_MAX_COMPUTE_UNITS)?.max(1) as usize,
            global_memory_bytes: bytes(CL_DEVICE_GLOBAL_MEM_SIZE)?,
            max_allocation_bytes: bytes(CL_DEVICE_MAX_MEM_ALLOC_SIZE)?,
            cache_bytes: bytes(CL_DEVICE_GLOBAL_MEM_CACHE_SIZE)?,
            local_memory_bytes: bytes(CL_DEVICE_LOCAL_MEM_SIZE)?,
            max_group_size: device.number::<usize>(CL_DEVICE_MAX_WORK_GROUP_SIZE)?.min(longest_group).max(1),
            // AMD's runtime refuses 2^32 whatever its address bits.
            max_launch_size: (u32::MAX >> 32u32.saturating_sub(uint(CL_DEVICE_ADDRESS_BITS)?.max(1))) as usize,
            max_image3d_width: device.number(CL_DEVICE_IMAGE3D_MAX_WIDTH)?,
            simd_width: simd_width.max(1) as usize,
            has_double: has("cl_khr_fp64"),
            compute_capability,
            class,
            matrix_units,
            allows_tf32: settings::get().allow_tf32,
        })
    }

    /// The folder name under which this device's data is stored.
    pub fn storage_name(&self) -> String {
        let name: String = self.name.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect();
        format!("{name}_{}", self.compute_units)
    }

    /// The work-group size for a kernel with no special needs: a power of two, and 1 on a CPU.
    pub fn group_size(&self) -> usize {
        match self.class {
            DeviceClass::Cpu => 1,
            DeviceClass::Gpu => 1 << self.max_group_size.min(256).ilog2(),
        }
    }
}

/// From a text such as "OpenCL 1.2 CUDA" or "OpenCL C 3.0".
fn version(text: &str) -> (u32, u32) {
    let mut numbers = text.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse().ok());
    (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0))
}

fn canonical_name(name: &str) -> &str {
    // AMD's newer drivers append features, as in "gfx900:xnack-".
    let name = if name.starts_with("gfx") { name.split(':').next().unwrap_or(name) } else { name };
    match name {
        "Fiji" | "Ellesmere" | "Baffin" | "RacerX" | "Polaris10" | "Polaris11" | "Tonga" | "gfx800" | "gfx802"
        | "gfx804" => "gfx803",
        "Vega10" | "gfx901" => "gfx900",
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use super::canonical_name;

    #[test]
    fn names_are_canonical() {
        for name in "Fiji Ellesmere Baffin RacerX Polaris10 Polaris11 Tonga gfx800 gfx802 gfx803 gfx804".split(' ') {
            assert_eq!(canonical_name(name), "gfx803");
        }
        for name in ["Vega10", "gfx901", "gfx900:xnack-"] {
            assert_eq!(canonical_name(name), "gfx900");
        }
        assert_eq!(canonical_name("NVIDIA H200"), "NVIDIA H200");
    }
}
