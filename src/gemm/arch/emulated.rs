//! Hopper in plain OpenCL C, for tests.

use super::{headers, simt, Arch, ComputeUnit, Mma, Tma};
use crate::runtime::MatrixUnits;
use crate::tensor::DataType;

pub static ARCH: Arch = Arch {
    serves: |device| device.matrix_units == MatrixUnits::Emulated,
    compute_unit: |device| ComputeUnit {
        mma: 2048.0,
        registers: 64 << 10,
        local_bytes: device.local_memory_bytes.min(228 << 10),
        ..simt::compute_unit(device)
    },
    mma: Some(Mma {
        source: headers!("emulated", "m16n8.h", "emulated.h"),
        types: DataType::FLOATS,
        tma: Some(Tma { has_producer_warps: false, has_tensor_maps: |_| true }),
        define: |program, _, _| program,
    }),
    common_kernels: &[],
};
