//! Puts a GEMM kernel's source together: shared headers, the architecture's, and then an epilogue and a main loop.

use super::arch::{ComputeUnit, Mma};
use crate::kernel::activation::ACTIVATION_H;
use crate::kernel::index::INDEX_H;
use crate::kernel::{PREDICATE_H, TYPES_H};
use crate::runtime::{DeviceProperties, Program, Source};

pub(super) const CONTRACTION_H: &str = include_str!("contraction.h");

static SHARED: Source = Source {
    name: "gemm",
    parts: &[TYPES_H, PREDICATE_H, INDEX_H, ACTIVATION_H, super::epilogue::EPILOGUE_H, CONTRACTION_H],
};

/// Beside the stages: their alignment, the tables, and what the driver keeps for each work-group.
const OVERHEAD_BYTES: usize = 5 << 10;

pub fn program(own: &'static Source) -> Program {
    Program::new(own).after(&SHARED).needing_aligned_operands()
}

/// For a kernel that needs this occupancy, and passes these values of n to its MMAs.
pub fn mma_program(own: &'static Source, mma: &'static Mma, occupancy: usize, widths: &[usize]) -> Program {
    (mma.define)(program(own).after(&mma.source), occupancy, widths)
}

/// Work-groups of such a kernel that a compute unit holds at once; 0 if it does not fit.
pub fn occupancy(device: &DeviceProperties, threads: usize, item_registers: usize, stage_bytes: usize) -> usize {
    let unit = ComputeUnit::of(device);
    let by_registers = (unit.registers / (threads * item_registers)).max(1);
    usize::from(threads <= device.max_group_size) * by_registers.min(unit.local_bytes / (stage_bytes + OVERHEAD_BYTES))
}
