//! A CPU with two vector FMA units in each core.

use super::{simt, Arch, ComputeUnit};
use crate::runtime::DeviceClass;

pub static ARCH: Arch = Arch {
    serves: |device| device.class == DeviceClass::Cpu,
    compute_unit: |device| ComputeUnit {
        fma: 2.0 * device.simd_width as f64,
        cache_bytes: device.cache_bytes / 4 / device.compute_units,
        ..simt::compute_unit(device)
    },
    mma: None,
    common_kernels: &[],
};
