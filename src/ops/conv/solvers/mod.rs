//! The ways to compute a convolution. A solver is a pure function of the problem and the device's facts.

mod depthwise;
pub mod fallback;
mod implicit_gemm;
mod lines;
pub mod padding;
mod winograd;

use super::problem::Problem;
use crate::runtime::{DeviceFacts, Place, Plan};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Algorithm {
    Direct,
    Winograd,
    ImplicitGemm,
}

/// Why a solver does not take a problem, for the log.
pub type Declined = &'static str;

#[derive(Debug)]
pub struct Solver {
    /// Callers and stored results hold ids and names, so neither ever changes or is reused.
    pub id: u64,
    pub name: &'static str,
    pub algorithm: Algorithm,
    /// Every configuration worth a trial, in any order. No tensor of the problem is empty.
    pub candidates: fn(&Problem, &DeviceFacts) -> Result<Vec<Candidate>, Declined>,
}

/// Appends a candidate's launches to a plan, given the place of its workspace.
pub type Append = Box<dyn Fn(&mut Plan, &DeviceFacts, Place)>;

/// One configuration of a solver.
pub struct Candidate {
    /// Unique within the solver, and the name under which it is stored.
    pub config: String,
    /// The cost model's estimate, comparable between solvers.
    pub microseconds: f64,
    pub workspace_bytes: usize,
    pub append: Append,
}

impl Solver {
    /// The solver whose ban covers this one too. Users ban solver 7 to be rid of Winograd's method as a whole.
    pub fn banned_with(&self) -> &Self {
        if self.algorithm == Algorithm::Winograd {
            &winograd::SMALL_TILES
        } else {
            self
        }
    }
}

/// The tuned solvers.
pub static SOLVERS: &[Solver] = &[
    implicit_gemm::PORTABLE,
    implicit_gemm::CPU,
    implicit_gemm::HALF,
    implicit_gemm::PIPELINE,
    implicit_gemm::SPLIT_TF32,
    implicit_gemm::TF32,
    depthwise::SOLVER,
    winograd::SMALL_TILES,
    winograd::LARGE_TILES,
];
