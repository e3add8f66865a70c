//! AMD's RDNA 3 and 4, through WMMA. The figures are from AMD's guides to its instruction sets.

use super::{headers, simt, Arch, ComputeUnit, Loads, Mma};
use crate::runtime::{DeviceProperties, MatrixUnits};
use crate::tensor::DataType;

pub static GFX11: Arch =
    Arch { serves: |device| is(device, "gfx11"), compute_unit, mma: Some(MMA_3), common_kernels: &[] };

pub static GFX12: Arch = Arch {
    serves: |device| is(device, "gfx120"),
    compute_unit: |device| ComputeUnit { mma: 1024.0, ..compute_unit(device) },
    mma: Some(MMA_4),
    common_kernels: &[],
};

pub(super) const MMA_3: Mma = Mma {
    source: headers!("rdna", "amd.h", "rdna.h", "fragments.h"),
    types: &[DataType::Half, DataType::BFloat16],
    share_of_peak: |_| 1.0,
    loads: Loads::ThroughRegisters { warp_size: 32, copies: 2 },
    has_slices: false,
    tma: None,
    has_been_run: |_| false,
    define: |program, _, _| program.define("RDNA", 3),
};

pub(super) const MMA_4: Mma = Mma {
    loads: Loads::ThroughRegisters { warp_size: 32, copies: 1 },
    define: |program, _, _| program.define("RDNA", 4),
    ..MMA_3
};

fn is(device: &DeviceProperties, family: &str) -> bool {
    device.matrix_units != MatrixUnits::Off && device.name.starts_with(family)
}

/// The larger chips have half as many registers again.
pub(super) fn compute_unit(device: &DeviceProperties) -> ComputeUnit {
    let is_large = ["gfx1100", "gfx1101", "gfx1151", "gfx1200", "gfx1201"].contains(&device.name.as_str());
    ComputeUnit {
        mma: 512.0,
        registers: if is_large { 192 << 10 } else { 128 << 10 },
        ..simt::rdna_compute_unit(device)
    }
}
