//! NVIDIA's Turing, through `mma.sync`. It has no `cp.async`.

use super::{headers, sm80, Arch, Loads, Mma};
use crate::runtime::{DeviceProperties, MatrixUnits};
use crate::tensor::DataType;

/// Words in the names of those chips that have no tensor cores, and run the instruction slowly.
const WITHOUT_TENSOR_CORES: &[&str] =
    &["GTX", "MX450", "MX550", "T400", "T500", "T550", "T600", "T1000", "T1200", "T2000"];

pub static ARCH: Arch = Arch { serves, compute_unit: sm80::compute_unit, mma: Some(MMA), common_kernels: &[] };

pub(super) const MMA: Mma = Mma {
    source: headers!("sm75", "ptx.h", "sm75.h", "fragments.h"),
    types: &[DataType::Half],
    share_of_peak: |_| 1.0,
    loads: Loads::ThroughRegisters { warp_size: 32, copies: 1 },
    has_slices: false,
    tma: None,
    has_been_run: |_| false,
    define: |program, _, _| program.flag("LACKS_CP_ASYNC", true),
};

fn serves(device: &DeviceProperties) -> bool {
    match device.matrix_units {
        MatrixUnits::Turing => device.compute_capability >= Some((7, 5)),
        MatrixUnits::Off => false,
        _ => {
            device.compute_capability == Some((7, 5))
                && !device.name.split(' ').any(|it| WITHOUT_TENSOR_CORES.contains(&it))
        }
    }
}
