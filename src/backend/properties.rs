//! What solvers may know about a device.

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
    EmulatedFragments(Layout),
    /// Only Turing's, on any GPU of NVIDIA's since.
    Turing,
    Off,
}

/// Whose matrix instruction is emulated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    Turing,
    Cdna,
    Rdna3,
    Rdna4,
    /// One that the kernels mistake for another, to test that such a fault is found.
    Wrong,
}

#[derive(Clone, Debug)]
pub struct DeviceProperties {
    /// The `cl_device_id`, or the ordinal of a GPU in its runtime.
    pub raw: usize,
    pub platform: String,
    pub vendor: String,
    /// The canonical name: one for each architecture, where drivers have several.
    pub name: String,
    pub reported_name: String,
    /// What a binary depends on beside its source.
    pub toolchain: String,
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
    /// MIOpen makes no more dropout states than this.
    pub max_image3d_width: usize,
    /// Lanes in a GPU's warp or wavefront, or floats in a CPU's vector. A hint for speed, never for correctness.
    pub simd_width: usize,
    pub has_double: bool,
    /// Present under NVIDIA's own driver, where kernels may hold inline PTX.
    pub compute_capability: Option<(u32, u32)>,
    /// Older drivers lack `tensormap.replace`, or count its strides in other units.
    pub has_tensor_maps: bool,
    pub class: DeviceClass,
    pub matrix_units: MatrixUnits,
    /// The user accepts float32 products of values rounded to TF32.
    pub allows_tf32: bool,
    /// The user accepts matrix units that take subnormal halves as 0.
    pub allows_flushing: bool,
}

impl DeviceProperties {
    pub fn canonical_name(name: &str) -> &str {
        // AMD's newer drivers append features, as in "gfx900:xnack-".
        let name = if name.starts_with("gfx") { name.split(':').next().unwrap_or(name) } else { name };
        match name {
            "Fiji" | "Ellesmere" | "Baffin" | "RacerX" | "Polaris10" | "Polaris11" | "Tonga" | "gfx800" | "gfx802"
            | "gfx804" => "gfx803",
            "Vega10" | "gfx901" => "gfx900",
            other => other,
        }
    }

    /// The folder name under which this device's data is stored.
    pub fn storage_name(&self) -> String {
        let name: String = self.name.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect();
        format!("{name}_{}", self.compute_units)
    }

    /// What a pointer must be aligned to for a kernel's widest access.
    pub fn operand_alignment(&self) -> usize {
        match self.class {
            DeviceClass::Cpu => 1,
            DeviceClass::Gpu if !self.is_gpu => 64,
            DeviceClass::Gpu if self.compute_capability >= Some((10, 0)) => 32,
            DeviceClass::Gpu => 16,
        }
    }

    /// The work-group size for a kernel with no special needs: a power of two, and 1 on a CPU.
    pub fn group_size(&self) -> usize {
        match self.class {
            DeviceClass::Cpu => 1,
            DeviceClass::Gpu => 1 << self.max_group_size.min(256).ilog2(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::DeviceProperties;

    #[test]
    fn names_are_canonical() {
        let canonical_name = DeviceProperties::canonical_name;
        for name in "Fiji Ellesmere Baffin RacerX Polaris10 Polaris11 Tonga gfx800 gfx802 gfx803 gfx804".split(' ') {
            assert_eq!(canonical_name(name), "gfx803");
        }
        for name in ["Vega10", "gfx901", "gfx900:xnack-"] {
            assert_eq!(canonical_name(name), "gfx900");
        }
        assert_eq!(canonical_name("NVIDIA H200"), "NVIDIA H200");
    }
}
