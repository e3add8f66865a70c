use std::fmt;

use crate::runtime::Program;

/// One work-group's share of the output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tile {
    pub rows: usize,
    pub columns: usize,
    /// Of one step of the main loop.
    pub k: usize,
    pub threads: usize,
    pub stages: usize,
}

impl Tile {
    pub const fn new(rows: usize, columns: usize, k: usize, threads: usize, stages: usize) -> Self {
        Self { rows, columns, k, threads, stages }
    }

    pub fn define(&self, program: Program) -> Program {
        program.define("THREADS", self.threads).define("TILE_M", self.rows).define("TILE_N", self.columns)
    }
}

/// Part of a candidate's stored name.
impl fmt::Display for Tile {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}x{}x{}-t{}-s{}", self.rows, self.columns, self.k, self.threads, self.stages)
    }
}
