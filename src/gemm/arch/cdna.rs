//! AMD's CDNA, through MFMA. The figures are from AMD's guides to its instruction sets, and its white papers.

use super::{headers, simt, Arch, ComputeUnit, Loads, Mma};
use crate::runtime::{DeviceProperties, MatrixUnits, Program};
use crate::tensor::DataType;

pub static GFX908: Arch = Arch {
    serves: |device| is(device, &["gfx908"]),
    compute_unit,
    mma: Some(Mma {
        share_of_peak: |data_type| match data_type {
            DataType::Half => 1.0,
            DataType::BFloat16 => 0.5,
            _ => 0.25,
        },
        define: |program, _, _| defined(program, false, false),
        ..MMA
    }),
    common_kernels: &[],
};

/// Its MFMA takes subnormal 16-bit numbers as 0. In half those are common, so half goes through that of float.
pub static GFX90A: Arch = Arch {
    serves: |device| is(device, &["gfx90a"]) && !device.allows_flushing,
    compute_unit,
    mma: Some(Mma {
        share_of_peak: |data_type| if data_type == DataType::BFloat16 { 1.0 } else { 0.25 },
        define: |program, _, _| defined(program, true, true),
        ..MMA
    }),
    common_kernels: &[],
};

pub static FLUSHING_GFX90A: Arch =
    Arch { serves: |device| is(device, &["gfx90a"]), compute_unit, mma: Some(MMA), common_kernels: &[] };

pub static GFX942: Arch = Arch {
    serves: |device| is(device, &["gfx940", "gfx941", "gfx942", "gfx950"]),
    compute_unit: |device| ComputeUnit { mma: 1024.0, ..compute_unit(device) },
    mma: Some(Mma { share_of_peak: |data_type| if data_type == DataType::Float { 0.125 } else { 1.0 }, ..MMA }),
    common_kernels: &[],
};

pub(super) const MMA: Mma = Mma {
    source: headers!("cdna", "amd.h", "cdna.h", "fragments.h"),
    types: DataType::FLOATS,
    share_of_peak: |data_type| if data_type == DataType::Float { 0.25 } else { 1.0 },
    loads: Loads::ThroughRegisters { warp_size: 64, copies: 1 },
    has_slices: false,
    tma: None,
    has_been_run: |_| false,
    define: |program, _, _| defined(program, true, false),
};

fn is(device: &DeviceProperties, names: &[&str]) -> bool {
    device.matrix_units != MatrixUnits::Off && names.contains(&device.name.as_str())
}

fn defined(program: Program, has_bf16_1k: bool, widens: bool) -> Program {
    program.flag("HAS_BF16_1K", has_bf16_1k).flag("WIDENS", widens)
}

/// Each of four SIMDs has 512 registers for each lane. Half of them can hold only accumulators.
pub(super) fn compute_unit(device: &DeviceProperties) -> ComputeUnit {
    ComputeUnit { mma: 512.0, registers: 128 << 10, ..simt::gcn_compute_unit(device) }
}
