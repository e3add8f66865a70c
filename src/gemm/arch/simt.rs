//! Any GPU, with no matrix instructions.

use super::{Arch, ComputeUnit};
use crate::runtime::DeviceProperties;

pub static ARCH: Arch = Arch { serves: |_| true, compute_unit, mma: None, common_kernels: &[] };

pub fn compute_unit(device: &DeviceProperties) -> ComputeUnit {
    let unknown = ComputeUnit {
        fma: 64.0,
        mma: 0.0,
        registers: 32 << 10,
        item_registers: 64,
        packs_halves: false,
        local_bytes: device.local_memory_bytes,
        cache_bytes: 128 << 10,
    };
    let nvidia = ComputeUnit { registers: 64 << 10, item_registers: 255, ..unknown };
    match device.compute_capability {
        Some((6, 0) | (7, _)) => nvidia,
        Some((8, 0)) => ComputeUnit { packs_halves: true, ..nvidia },
        Some((major, _)) => ComputeUnit { fma: 128.0, packs_halves: major >= 8, ..nvidia },
        // Intel counts each vector engine as a compute unit. It has seven threads of 128 registers of 8 lanes.
        None if device.vendor.contains("Intel") => ComputeUnit { fma: 8.0, registers: 7 << 10, ..unknown },
        None if device.name.starts_with("gfx") => ComputeUnit { registers: 64 << 10, ..unknown },
        None => unknown,
    }
}
