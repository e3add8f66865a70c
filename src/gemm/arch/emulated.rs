//! Hopper in plain OpenCL C, for tests.

use super::{headers, simt, sm80, Arch, ComputeUnit, Mma, Tma};
use crate::runtime::MatrixUnits;

pub static ARCH: Arch = Arch {
    serves: |device| device.matrix_units == MatrixUnits::Emulated,
    compute_unit: |device| ComputeUnit {
        mma: 2048.0,
        registers: 64 << 10,
        item_registers: 255,
        local_bytes: device.local_memory_bytes.min(228 << 10),
        ..simt::compute_unit(device)
    },
    mma: Some(Mma {
        source: headers!("emulated", "m16n8.h", "emulated.h"),
        tma: Some(Tma { has_producer_warps: false, has_tensor_maps: |_| true }),
        has_been_run: |_| true,
        ..sm80::MMA
    }),
    common_kernels: &[],
};
