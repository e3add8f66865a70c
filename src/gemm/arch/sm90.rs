//! NVIDIA's Hopper, through `wgmma` and TMA.

use super::{headers, sm80, Arch, ComputeUnit, Mma, Shapes, Tma};
use crate::gemm::tile::Tile;
use crate::runtime::{MatrixUnits, Program};

pub static ARCH: Arch = Arch {
    serves: |device| device.matrix_units == MatrixUnits::Best && device.compute_capability == Some((9, 0)),
    compute_unit: |device| ComputeUnit { mma: 2048.0, ..sm80::compute_unit(device) },
    mma: Some(Mma {
        source: headers!("sm90", "m16n8.h", "ptx.h", "sm90.h", "sm90_tma.h", "sm90_steps.h"),
        tma: Some(Tma { has_producer_warps: true, has_tensor_maps: |device| device.has_tensor_maps }),
        has_slices: false,
        define,
        ..sm80::MMA
    }),
    common_kernels: &[
        (Tile::new(128, 200, 64, 384, 5), Shapes::Any),
        (Tile::new(64, 128, 64, 384, 8), Shapes::Any),
        (Tile::new(128, 128, 64, 384, 6), Shapes::Any),
        (Tile::new(64, 256, 64, 384, 5), Shapes::Any),
        (Tile::new(128, 256, 64, 384, 4), Shapes::Any),
        (Tile::new(256, 128, 64, 256, 4), Shapes::KMajorA(4)),
        (Tile::new(128, 256, 32, 256, 4), Shapes::MMajorA),
        (Tile::new(192, 128, 32, 384, 4), Shapes::MMajorA),
        (Tile::new(128, 128, 32, 256, 4), Shapes::MMajorA),
        (Tile::new(128, 128, 32, 256, 4), Shapes::KMajorA(1)),
        (Tile::new(192, 64, 32, 384, 4), Shapes::MMajorA),
        (Tile::new(64, 64, 32, 128, 3), Shapes::MMajorA),
        (Tile::new(128, 128, 32, 256, 3), Shapes::KMajorA(4)),
        (Tile::new(64, 64, 32, 128, 2), Shapes::KMajorA(4)),
        (Tile::new(64, 32, 32, 128, 2), Shapes::KMajorA(4)),
    ],
};

fn define(program: Program, occupancy: usize, widths: &[usize]) -> Program {
    let flags = [
        ("USES_N32", 32),
        ("USES_N64", 64),
        ("USES_N96", 96),
        ("USES_N112", 112),
        ("USES_N128", 128),
        ("USES_N200", 200),
        ("USES_N256", 256),
    ];
    flags.iter().fold(program.for_sm90a(occupancy), |program, (name, n)| program.flag(name, widths.contains(n)))
}
