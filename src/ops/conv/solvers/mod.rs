//! The ways to compute a convolution. A solver is a pure function of the problem and the device's properties.

mod depthwise;
pub mod fallback;
mod implicit_gemm;
mod lines;
pub mod padding;
mod winograd;

use std::sync::LazyLock;

use super::problem::Problem;
use crate::gemm::cost::with_compile_time_penalty;
use crate::gemm::mainloop::MAINLOOPS;
use crate::runtime::{BufferOffset, DeviceProperties, Plan};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Algorithm {
    Direct,
    Winograd,
    ImplicitGemm,
}

/// Why a solver does not take a problem, for the log.
pub type Declined = &'static str;

type Candidates = dyn Fn(&Problem, &DeviceProperties) -> Result<Vec<Candidate>, Declined> + Send + Sync;

pub struct Solver {
    /// Callers and stored results hold ids and names, so neither ever changes or is reused.
    pub id: u64,
    pub name: String,
    pub algorithm: Algorithm,
    /// Every configuration worth a trial, in any order. No tensor of the problem is empty.
    pub candidates: Box<Candidates>,
}

/// Appends a candidate's launches to a plan, given where its workspace starts.
pub type Append = Box<dyn Fn(&mut Plan, &DeviceProperties, BufferOffset)>;

/// One configuration of a solver.
pub struct Candidate {
    /// Unique within the solver, and the name under which it is stored.
    pub config: String,
    /// The cost model's estimate, comparable between solvers.
    pub microseconds: f64,
    /// The kernels that it needs and that few other layers would share.
    pub builds: f64,
    /// It needs the least local memory of its solver's kernels, so it may build where they do not.
    pub is_last_resort: bool,
    pub workspace_bytes: usize,
    pub append: Append,
}

impl Candidate {
    /// What candidates are ranked by until Find has timed them.
    pub fn penalised_microseconds(&self) -> f64 {
        with_compile_time_penalty(self.microseconds, self.builds)
    }
}

/// The tuned solvers.
pub static SOLVERS: LazyLock<Vec<Solver>> = LazyLock::new(|| {
    let others = [
        depthwise::solver(),
        winograd::small_tiles(),
        winograd::large_tiles(),
        implicit_gemm::rounding_solver(),
        winograd::row_tiles(),
    ];
    MAINLOOPS.iter().map(|&mainloop| implicit_gemm::solver(mainloop)).chain(others).collect()
});
