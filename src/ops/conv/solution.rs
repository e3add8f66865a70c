//! Find 2.0: problems, options and solutions that belong to no handle.

use std::sync::Arc;

use super::choice::{self, Choice, SolverHint, WorkspaceLimit};
use super::descriptor::Convolution;
use super::find::Find;
use super::problem::Direction;
use super::ranking;
use super::request::{Names, Request, Workspace};
use super::seeded::seeded;
use crate::error::{require, Result};
use crate::runtime::Engine;
use crate::runtime::Mem;
use crate::runtime::Reuse;
use crate::tensor::Tensor;

/// The ids of x, w and y, which is all that the header calls them.
pub const TENSOR_IDS: [&str; 3] = ["miopenTensorConvolutionX", "miopenTensorConvolutionW", "miopenTensorConvolutionY"];

#[derive(Clone, Debug, PartialEq)]
pub struct FindProblem {
    pub conv: Convolution,
    pub direction: Direction,
    /// x, w and y; of rank 0 until set.
    pub tensors: [Tensor; 3],
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Order {
    #[default]
    Time,
    Workspace,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct FindOptions {
    pub tuning: bool,
    pub order: Order,
    pub workspace_limit: Option<usize>,
    pub workspace: Option<(Mem, usize)>,
    /// x, w and y; null where the caller lends none.
    pub buffers: [Mem; 3],
}

#[derive(Clone, Debug, PartialEq)]
pub struct Solution {
    pub problem: FindProblem,
    pub solver: u64,
    pub config: Arc<str>,
    pub milliseconds: f32,
    pub workspace_bytes: usize,
}

impl FindProblem {
    /// The request, with any tensor in `replacements` instead of the problem's own.
    pub fn request<'a>(&'a self, replacements: [Option<&'a Tensor>; 3]) -> Result<Request<'a>> {
        let tensors = [0, 1, 2].map(|i| replacements[i].unwrap_or(&self.tensors[i]));
        for (tensor, id) in tensors.into_iter().zip(TENSOR_IDS) {
            require!(tensor.rank() > 0, "problem", "has no descriptor for {id}, but needs all three");
        }
        Request::new(&self.conv, self.direction, tensors, Names { descriptors: TENSOR_IDS, buffers: TENSOR_IDS })
    }

    /// One solution for each solver that Find has tried, in the options' order.
    pub fn find(&self, engine: &mut Engine, options: &FindOptions) -> Result<Vec<Solution>> {
        let (request, device) = (self.request([None; 3])?, engine.device());
        let limit = options.workspace_limit.unwrap_or(usize::MAX).min(device.max_allocation_bytes);
        let needed = ranking::workspace_bytes(&ranking::fitting(&request.problem, &device, limit)?);
        // If no kernel builds, say so before taking and filling gigabytes.
        Choice::new(&request, SolverHint::Best, WorkspaceLimit::Workspace(needed)).ready(engine)?;
        let mut entries = engine.with_temporaries(|engine| {
            let mut buffers = options.buffers;
            for (i, buffer) in buffers.iter_mut().enumerate().filter(|(_, buffer)| buffer.is_null()) {
                // Inputs are filled, because a CPU is slow on the subnormal numbers in uninitialised memory.
                *buffer = match i == request.output {
                    true => engine.temporary(self.tensors[i].bytes(), Reuse::Never)?,
                    false => seeded(engine, &self.tensors[i], i)?,
                };
            }
            let (mem, bytes) = match options.workspace {
                Some((mem, bytes)) => (mem, bytes.min(limit)),
                None => (engine.temporary(needed, Reuse::Never)?, needed),
            };
            let workspace = Workspace::new("the preallocated workspace", mem, bytes);
            Find { request: &request, buffers, workspace, exhaustive: options.tuning }.run(engine)
        })?;
        if options.order == Order::Workspace {
            entries.sort_by_key(|entry| entry.candidate.workspace_bytes);
        }
        let solutions = ranking::first_of_each(entries, |solver| solver.id).into_iter().map(|entry| Solution {
            problem: self.clone(),
            solver: entry.solver.id,
            milliseconds: entry.milliseconds(),
            workspace_bytes: entry.candidate.workspace_bytes,
            config: entry.candidate.config.into(),
        });
        Ok(solutions.collect())
    }
}

impl Solution {
    /// Where its configuration does not apply (another device, other descriptors, less workspace), the next best runs.
    pub fn run(
        &self,
        engine: &mut Engine,
        descriptors: [Option<&Tensor>; 3],
        buffers: [Mem; 3],
        workspace: Workspace,
    ) -> Result<()> {
        let hint = SolverHint::Config(self.solver, Arc::clone(&self.config));
        choice::run(engine, &self.problem.request(descriptors)?, hint, buffers, workspace, [1.0, 0.0])
    }
}
