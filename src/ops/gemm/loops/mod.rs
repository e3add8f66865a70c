//! The main loops, one for each class of device. Each lists its tiles and says what one of them costs.

mod boxes;
mod cpu;
mod half;
mod pipeline;
mod portable;
mod tensor_cores;
mod tf32;

use std::fmt;

use super::contraction::{Contraction, A, B, DEPTH, OUT, ROWS};
use crate::runtime::{DeviceFacts, Launch, Place, Plan, Program};
use crate::tensor::DataType;

pub use cpu::Cpu;
pub use half::Half;
pub use pipeline::Pipeline;
pub use portable::Portable;
pub use tf32::{Tf32, LEAST_PREPARED_ROWS};

/// A loop's source: the shared parts, then its own files.
macro_rules! source {
    ($name:literal, $($file:literal),+) => {
        $crate::runtime::Source {
            name: $name,
            parts: &[
                $crate::ops::common::TYPES_H,
                $crate::ops::common::PREDICATE_H,
                $crate::ops::common::index::INDEX_H,
                $crate::ops::activation::ACTIVATION_H,
                $crate::ops::common::epilogue::EPILOGUE_H,
                $crate::ops::gemm::CONTRACTION_H,
                $(include_str!($file)),+
            ],
        }
    };
}
pub(super) use source;

/// One work-group's share of the output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tile {
    pub rows: usize,
    pub columns: usize,
    /// The depth of one step.
    pub depth: usize,
    pub threads: usize,
    pub stages: usize,
}

impl Tile {
    const fn new(rows: usize, columns: usize, depth: usize, threads: usize, stages: usize) -> Self {
        Self { rows, columns, depth, threads, stages }
    }

    fn define(&self, program: Program) -> Program {
        program.define("THREADS", self.threads).define("TILE_M", self.rows).define("TILE_N", self.columns)
    }
}

impl fmt::Display for Tile {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}x{}x{}-t{}-s{}", self.rows, self.columns, self.depth, self.threads, self.stages)
    }
}

/// Clock cycles of a compute unit.
#[derive(Clone, Copy, Debug)]
pub struct Cycles {
    pub step: f64,
    /// Before the first step and after the last.
    pub ends: f64,
}

#[derive(Clone, Copy, Debug)]
pub struct Cost {
    /// Work-groups that a compute unit holds at once.
    pub resident: usize,
    /// For how long a work-group keeps the unit's scarcest resource busy.
    pub busy: Cycles,
    /// How long a work-group takes with the unit to itself.
    pub alone: Cycles,
    /// Cycles that pass once in a launch, where a work-group takes several tiles.
    pub start: f64,
}

#[derive(Clone, Copy)]
pub struct Grid<'a> {
    pub device: &'a DeviceFacts,
    /// Of all groups and splits.
    pub tiles: usize,
    /// Where `Loop::prepared_bytes` lie.
    pub prepared: Place,
}

pub trait Loop: Sync {
    fn entry(&self) -> &'static str;

    /// True if the loop wants A and B exchanged. Most store vectors along the columns.
    fn wants_transposed(&self, c: &Contraction) -> bool {
        c.stored_index() == ROWS
    }

    /// Whether the loop is for this device and type.
    fn takes(&self, data_type: DataType, device: &DeviceFacts) -> bool;

    /// The tiles that fit the device.
    fn tiles(&self, c: &Contraction, device: &DeviceFacts) -> Vec<Tile>;

    /// For a kernel that few of a network's layers would share, the part of its time that it must gain to pay for its
    /// build.
    fn surcharge(&self, _: &Contraction, _: &Tile, _: &DeviceFacts) -> f64 {
        0.0
    }

    /// Rows, columns and depth, with any gaps that the loop leaves in them. `None` if it cannot take this product.
    fn padded_counts(&self, c: &Contraction, _: &Tile) -> Option<[usize; 3]> {
        Some(c.counts())
    }

    fn cost(&self, c: &Contraction, tile: &Tile, device: &DeviceFacts) -> Cost;

    fn program(&self, c: &Contraction, tile: &Tile, device: &DeviceFacts) -> Program;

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
    along_depth: bool,
    width: usize,
}

impl Access {
    /// With the widest of the vectors that the loop has along the depth, or along the outer index.
    fn of(c: &Contraction, operand: usize, along_depth_widths: &[usize], along_outer_widths: &[usize]) -> Self {
        let along_depth = c.runs_along_depth(operand);
        let (index, widths) = if along_depth { (DEPTH, along_depth_widths) } else { (operand, along_outer_widths) };
        Self { along_depth, width: c.vector_width(operand, index, widths) }
    }

    fn define(accesses: [Self; 2], program: Program) -> Program {
        program
            .flag("A_ALONG_DEPTH", accesses[A].along_depth)
            .define("A_VEC", accesses[A].width)
            .flag("B_ALONG_DEPTH", accesses[B].along_depth)
            .define("B_VEC", accesses[B].width)
    }
}

/// The defines of `epilogue.h`, which stores `width` elements at a time along an index.
pub(super) fn define_stores(c: &Contraction, program: Program, index: usize, width: usize) -> Program {
    let program = c.epilogue.define(program, c.tensors[OUT].data_type);
    program.define("OUT_VEC", width).flag("OUT_ALONG_CHANNELS", index == c.channels && width > 1)
}
