//! Any GPU, with no matrix instructions.

use super::{Arch, ComputeUnit};
use crate::runtime::DeviceProperties;

pub static ARCH: Arch = Arch { serves: |_| true, compute_unit, mma: None, common_kernels: &[] };

fn unknown(device: &DeviceProperties) -> ComputeUnit {
    ComputeUnit {
        fma: 64.0,
        mma: 0.0,
        registers: 32 << 10,
        item_registers: 64,
        has_few_registers: false,
        packs_halves: false,
        local_bytes: device.local_memory_bytes,
        bank_bytes: 128.0,
        cache_bytes: 128 << 10,
    }
}

pub fn compute_unit(device: &DeviceProperties) -> ComputeUnit {
    let unknown = unknown(device);
    let nvidia = ComputeUnit { registers: 64 << 10, item_registers: 255, ..unknown };
    match device.compute_capability {
        Some((6, 0) | (7, _)) => nvidia,
        Some((8, 0)) => ComputeUnit { packs_halves: true, ..nvidia },
        Some((major, _)) => ComputeUnit { fma: 128.0, packs_halves: major >= 8, ..nvidia },
        // Intel counts each vector engine as a compute unit. It has seven threads of 128 registers of 8 lanes.
        None if device.vendor.contains("Intel") => {
            ComputeUnit { fma: 8.0, registers: 7 << 10, has_few_registers: true, ..unknown }
        }
        None if device.name.starts_with("gfx1") => rdna_compute_unit(device),
        None if device.name.starts_with("gfx") => gcn_compute_unit(device),
        None => unknown,
    }
}

/// Four SIMDs of 16 lanes, each with 256 registers for each lane of a wavefront.
pub fn gcn_compute_unit(device: &DeviceProperties) -> ComputeUnit {
    ComputeUnit { registers: 64 << 10, item_registers: 256, local_bytes: 64 << 10, ..unknown(device) }
}

/// The runtimes count a pair of compute units as one. It has four SIMDs of 32 lanes, and two sets of banks.
pub fn rdna_compute_unit(device: &DeviceProperties) -> ComputeUnit {
    ComputeUnit {
        fma: 128.0,
        registers: 128 << 10,
        local_bytes: 128 << 10,
        bank_bytes: 256.0,
        ..gcn_compute_unit(device)
    }
}
