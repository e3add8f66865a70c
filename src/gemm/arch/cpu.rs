//! A CPU with two vector FMA units in each core.

use super::{simt, Arch, ComputeUnit};
use crate::runtime::{DeviceClass, DeviceProperties};

pub const CPU_H: &str = include_str!("cpu.h");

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

pub fn width(device: &DeviceProperties) -> usize {
    if device.simd_width >= 16 {
        16
    } else {
        8
    }
}

/// The rows and columns of the block of accumulators.
pub fn block(device: &DeviceProperties) -> [usize; 2] {
    [width(device) * 3 / 4, width(device) * 2]
}
