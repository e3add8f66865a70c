//! Find for callers that need not bring buffers or a workspace.

use super::choice::{Choice, SolverHint, WorkspaceLimit};
use super::find::Find;
use super::ranking::{self, Entry};
use super::request::{Request, Workspace};
use crate::error::Result;
use crate::ops::common::seeded::seeded;
use crate::runtime::{Engine, Mem, Reuse};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Order {
    #[default]
    Time,
    Workspace,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Search {
    pub tuning: bool,
    pub order: Order,
    pub workspace_limit: Option<usize>,
    pub workspace: Option<(Mem, usize)>,
}

impl Search {
    /// One entry for each solver that Find has tried, in order. `buffers` are x, w and y, or null where none is lent.
    pub fn run(&self, engine: &mut Engine, request: &Request, mut buffers: [Mem; 3]) -> Result<Vec<Entry>> {
        let device = engine.device();
        let limit = self.workspace_limit.unwrap_or(usize::MAX).min(device.max_allocation_bytes);
        let needed = ranking::workspace_bytes(&ranking::fitting(&request.problem, &device, limit)?);
        // If no kernel builds, say so before taking and filling gigabytes.
        Choice::new(request, SolverHint::Best, WorkspaceLimit::Workspace(needed)).ready(engine)?;
        let mut entries = engine.with_temporaries(|engine| {
            for (i, buffer) in buffers.iter_mut().enumerate().filter(|(_, buffer)| buffer.is_null()) {
                // Inputs are filled, because a CPU is slow on the subnormal numbers in uninitialised memory.
                *buffer = match i == request.output {
                    true => engine.temporary(request.tensors[i].bytes(), Reuse::Never)?,
                    false => seeded(engine, request.tensors[i], i)?,
                };
            }
            let (mem, bytes) = match self.workspace {
                Some((mem, bytes)) => (mem, bytes.min(limit)),
                None => (engine.temporary(needed, Reuse::Never)?, needed),
            };
            let workspace = Workspace::new("the preallocated workspace", mem, bytes);
            Find { request, buffers, workspace, exhaustive: self.tuning }.run(engine)
        })?;
        if self.order == Order::Workspace {
            entries.sort_by_key(|entry| entry.candidate.workspace_bytes);
        }
        Ok(ranking::first_of_each(entries, |solver| solver.id))
    }
}
