//! NVIDIA's GPUs from Ampere on, through `mma.sync` and `cp.async`.

use super::{headers, simt, Arch, ComputeUnit, Loads, Mma};
use crate::runtime::{DeviceProperties, MatrixUnits};
use crate::tensor::DataType;

pub static ARCH: Arch = Arch {
    serves: |device| device.matrix_units != MatrixUnits::Off && device.compute_capability >= Some((8, 0)),
    compute_unit,
    mma: Some(MMA),
    common_kernels: &[],
};

pub(super) const MMA: Mma = Mma {
    source: headers!("sm80", "m16n8.h", "ptx.h", "sm80.h"),
    types: &[DataType::Float, DataType::Half, DataType::BFloat16, DataType::Int8],
    share_of_peak: |data_type| 2.0 / data_type.bytes() as f64,
    loads: Loads::Asynchronous,
    has_slices: true,
    tma: None,
    has_been_run: |device| device.compute_capability == Some((9, 0)) && device.matrix_units == MatrixUnits::Best,
    define: |program, _, _| program,
};

/// The driver reports only the 48 KiB of local memory that a kernel argument may take.
pub fn compute_unit(device: &DeviceProperties) -> ComputeUnit {
    let (mma, local_kib) = match device.compute_capability {
        Some((7, 5)) => (512.0, 64),
        Some((8, 0)) => (1024.0, 164),
        Some((8, 7)) => (256.0, 164),
        Some((9 | 10, _)) => (1024.0, 228),
        _ => (256.0, 100),
    };
    ComputeUnit { mma, local_bytes: local_kib << 10, ..simt::compute_unit(device) }
}
