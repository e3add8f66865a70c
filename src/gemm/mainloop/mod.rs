//! The main loops. Each says which architectures and types it takes, lists its tiles, and gives their cost.

mod cpu;
mod cut;
mod double_buffered;
mod half;
mod multistage;
mod patch;
mod simt;
mod tensor_map;
mod tf32;
mod warp_specialized;

use super::contraction::{Contraction, A, B, K, ROWS};
use super::cost::Cost;
use super::stream_k::StreamK;
use super::tile::Tile;
use crate::runtime::{BufferOffset, DeviceProperties, Launch, Plan, Program};
use crate::tensor::DataType;

pub const PIPELINE_H: &str = include_str!("pipeline.h");

/// Each is also a solver for convolutions.
pub static MAINLOOPS: &[&dyn Mainloop] = &[
    &simt::Simt,
    &cpu::Cpu,
    &multistage::Multistage,
    &warp_specialized::WarpSpecialized,
    &tf32::Tf32 { is_3x: true },
    &tf32::Tf32 { is_3x: false },
    &double_buffered::DoubleBuffered,
];

pub static PORTABLE: &dyn Mainloop = &simt::Simt;

#[derive(Clone, Copy)]
pub struct Grid<'a> {
    pub device: &'a DeviceProperties,
    /// Of all groups and splits.
    pub tiles: usize,
    /// The first so many have a work-group each. Only a loop that `takes_tails` gets any.
    pub long_tiles: usize,
    /// Only a loop that `takes_stream_k` gets one. `tiles` then counts the work-groups.
    pub stream: StreamK,
    /// Where `Mainloop::prepared_bytes` lie.
    pub prepared: BufferOffset,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WantsVectors {
    Neither,
    Weights,
    Both,
}

pub trait Mainloop: Sync {
    /// Its solver's id, and the end of that solver's name. Callers and stored results hold both, so neither changes.
    fn solver(&self) -> (u64, &'static str);

    fn entry(&self) -> &'static str;

    /// True if the loop wants A and B exchanged. Most store vectors along the columns.
    fn wants_transposed(&self, c: &Contraction) -> bool {
        c.stored_index() == ROWS
    }

    /// Whether the loop is for this device and type.
    fn takes(&self, data_type: DataType, device: &DeviceProperties) -> bool;

    fn uses_matrix_units(&self) -> bool {
        true
    }

    fn counts_in_16_bits(&self) -> bool {
        false
    }

    /// Otherwise TF32 that is counted in 16 bits must have been rounded beforehand.
    fn rounds_to_tf32(&self) -> bool {
        false
    }

    /// Whether it knows `Contraction::in_halves`.
    fn takes_halves(&self) -> bool {
        false
    }

    fn takes_phases(&self) -> bool {
        false
    }

    fn takes_tails(&self) -> bool {
        false
    }

    fn takes_stream_k(&self, _: &Contraction, _: &Tile, _: &DeviceProperties) -> bool {
        false
    }

    /// The K at whose multiples a split may start.
    fn split_unit(&self, _: &Contraction, tile: &Tile) -> usize {
        tile.k
    }

    /// The tiles that fit the device.
    fn tiles(&self, c: &Contraction, device: &DeviceProperties) -> Vec<Tile>;

    /// The operands that it reads so much faster in aligned vectors that a repacked copy can pay for itself.
    fn wants_vectors(&self) -> WantsVectors {
        WantsVectors::Neither
    }

    /// Rows, columns and K, with any gaps that the loop leaves in them. `None` if it cannot take this GEMM.
    fn padded_counts(&self, c: &Contraction, _: &Tile) -> Option<[usize; 3]> {
        Some(c.counts())
    }

    fn cost(&self, c: &Contraction, tile: &Tile, device: &DeviceProperties) -> Cost;

    /// Of one kernel, relative to most.
    fn build_time(&self) -> f64 {
        1.0
    }

    fn program(&self, c: &Contraction, tile: &Tile, device: &DeviceProperties) -> Program;

    /// True if it is built only for the widest class of indices.
    fn serves_every_class(&self) -> bool {
        false
    }

    /// The workspace for a form of B that a launch of its own prepares.
    fn prepared_bytes(&self, _: &Contraction, _: &Tile) -> usize {
        0
    }

    /// The launch, with any arguments before `CONTRACTION_PARAMETERS`. What must come first goes into the plan.
    fn launch(&self, program: Program, _: &Contraction, tile: &Tile, grid: Grid, _: &mut Plan) -> Launch {
        program.launch(self.entry(), grid.tiles, tile.threads)
    }
}

/// How a loop reads an operand.
#[derive(Clone, Copy)]
struct Access {
    is_k_major: bool,
    width: usize,
}

impl Access {
    /// With the widest of the vectors that the loop has along K, or along the outer index.
    fn of(c: &Contraction, operand: usize, along_k_widths: &[usize], along_outer_widths: &[usize]) -> Self {
        let is_k_major = c.is_k_major(operand);
        let (index, widths) = if is_k_major { (K, along_k_widths) } else { (operand, along_outer_widths) };
        Self { is_k_major, width: c.vector_width(operand, index, widths) }
    }

    fn define(accesses: [Self; 2], program: Program) -> Program {
        program
            .flag("A_K_MAJOR", accesses[A].is_k_major)
            .define("A_VEC", accesses[A].width)
            .flag("B_K_MAJOR", accesses[B].is_k_major)
            .define("B_VEC", accesses[B].width)
    }
}
