//! The architectures of `fragments.h` in plain OpenCL C, for tests.

use super::{cdna, headers, rdna, sm75, Arch, ComputeUnit, Mma};
use crate::runtime::{DeviceProperties, Layout, MatrixUnits, Program};

macro_rules! emulated {
    ($layout:ident, $real:expr, $name:literal, [$($file:literal),+], $define:expr) => {
        Arch {
            serves: |device| device.matrix_units == MatrixUnits::EmulatedFragments(Layout::$layout),
            compute_unit,
            mma: Some(Mma { source: headers!($name, $($file,)+ "emulated_fragments.h", "fragments.h"), define: |program, _, _| $define(program), ..$real }),
            common_kernels: &[],
        }
    };
}

fn isa(program: Program, name: &str) -> Program {
    program.define("EMULATED_ISA", name)
}

pub static TURING: Arch = emulated!(Turing, sm75::MMA, "emulated_sm75", ["sm75.h"], |it| isa(it, "TURING_ISA"));
pub static CDNA: Arch = emulated!(Cdna, cdna::MMA, "emulated_cdna", ["amd.h", "cdna.h"], |it| isa(it, "CDNA_ISA"));
pub static RDNA_3: Arch =
    emulated!(Rdna3, rdna::MMA_3, "emulated_rdna", ["amd.h", "rdna.h"], |it| isa(it, "RDNA3_ISA").define("RDNA", 3));
pub static RDNA_4: Arch =
    emulated!(Rdna4, rdna::MMA_4, "emulated_rdna", ["amd.h", "rdna.h"], |it| isa(it, "RDNA4_ISA").define("RDNA", 4));
/// RDNA 4's header on RDNA 3's instruction.
pub static WRONG: Arch =
    emulated!(Wrong, rdna::MMA_4, "emulated_rdna", ["amd.h", "rdna.h"], |it| isa(it, "RDNA3_ISA").define("RDNA", 4));

fn compute_unit(device: &DeviceProperties) -> ComputeUnit {
    ComputeUnit { mma: 4096.0, ..rdna::compute_unit(device) }
}
