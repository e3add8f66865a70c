//! Chooses the candidate that a call runs, and keeps its plan on the handle.

use std::collections::HashSet;
use std::sync::{Arc, Once};

use super::problem::{Beta, Direction, Problem};
use super::ranking::{self, Entry};
use super::request::{Request, Workspace};
use super::results::Record;
use super::solvers::Algorithm;
use super::{likely, listing};
use crate::error::Result;
use crate::runtime::Mem;
use crate::runtime::{Call, Engine, Ready};

/// The fallback draws a warning on a problem of more operations than this.
const LARGE_FLOPS: f64 = 1e9;

/// Once this many of a solver's candidates have not built, only its last resort is tried.
const MOST_REFUSALS: usize = 3;

/// The formats in which a handle has built ahead for a network.
#[derive(Default)]
struct Foreseen(HashSet<likely::Format>);

/// What the caller would like to run. Each gives way to the best candidate if it cannot be had.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum SolverHint {
    Best,
    /// Counts only once Find has reported it: many programs pass a constant.
    Algorithm(Algorithm),
    /// It is an error if the solver does not take the problem.
    Solver(u64),
    /// A solver and one of its configurations.
    Config(u64, Arc<str>),
}

/// Where a candidate's workspace comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum WorkspaceLimit {
    /// The call's operand `Workspace::ROLE`, of this many bytes.
    Workspace(usize),
    /// The handle's own memory, up to this many bytes.
    Scratch(usize),
}

impl WorkspaceLimit {
    /// A workspace that is not aligned is of no use, but tells how much memory may be taken.
    pub fn of(workspace: Workspace, engine: &Engine) -> Self {
        match workspace.mem.is_aligned(engine.operand_alignment()) {
            true => Self::Workspace(workspace.bytes),
            false => Self::Scratch(workspace.bytes),
        }
    }
}

/// All that decides which plan a call runs.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Choice {
    pub problem: Problem,
    pub deterministic: bool,
    pub hint: SolverHint,
    pub workspace_limit: WorkspaceLimit,
}

impl Choice {
    pub fn new(request: &Request, hint: SolverHint, workspace_limit: WorkspaceLimit) -> Self {
        Self { problem: request.problem.clone(), deterministic: request.deterministic, hint, workspace_limit }
    }

    pub fn ready(&self, engine: &mut Engine) -> Result<Arc<Ready>> {
        engine.cached(self, |engine| engine.within_kernel_limits(|engine| self.prepare(engine)))
    }

    pub fn run(&self, engine: &mut Engine, call: &Call) -> Result<()> {
        engine.check(call)?;
        let ready = self.ready(engine)?;
        engine.execute(&ready, call)
    }

    /// Drops the plans that were chosen for the problem, whatever their epilogue.
    pub(super) fn forget(engine: &mut Engine, problem: &Problem) {
        let text = problem.to_string();
        engine.forget(|choice: &Self| choice.problem.axes == problem.axes && choice.problem.to_string() == text);
    }

    /// The candidates in the order in which they are tried.
    fn preferences(&self, engine: &mut Engine) -> Result<Vec<Entry>> {
        let bytes = match self.workspace_limit {
            WorkspaceLimit::Workspace(bytes) => bytes,
            WorkspaceLimit::Scratch(bytes) => bytes.min(engine.device().max_allocation_bytes / 2),
        };
        let mut entries = ranking::ranked(engine, &self.problem, self.deterministic, bytes)?;
        match &self.hint {
            SolverHint::Best => {}
            SolverHint::Algorithm(algorithm) => {
                if !self.deterministic && Record::of(engine, &self.problem).reported.contains(algorithm) {
                    entries.sort_by_key(|entry| entry.solver.algorithm != *algorithm || entry.is_fallback());
                }
            }
            SolverHint::Solver(id) => {
                listing::solution(engine, &self.problem, self.deterministic, *id)?;
                entries.sort_by_key(|entry| entry.solver.id != *id);
            }
            SolverHint::Config(id, config) => {
                entries.sort_by_key(|entry| (entry.solver.id != *id, entry.candidate.config != **config));
            }
        }
        Ok(entries)
    }

    fn prepare(&self, engine: &mut Engine) -> Result<Ready> {
        let (device, problem) = (engine.device(), &self.problem);
        let mut entries = self.preferences(engine)?;
        if entries.is_empty() {
            log::warn!(
                "the MIOPEN_DEBUG_* settings and the workspace leave no solver for {problem}, so the fallback runs"
            );
            entries.push(Entry::fallback(problem, &device));
        }
        let workspace = matches!(self.workspace_limit, WorkspaceLimit::Workspace(_)).then(|| Workspace::ROLE.into());
        let first = entries[0].plan(&device, workspace);
        engine.build_ahead(&first, |engine| {
            let is_new = likely::Format::of(problem).filter(|&it| engine.memo::<Foreseen>().0.insert(it));
            let problems = likely::gradients(problem).chain(is_new.into_iter().flat_map(likely::Format::network));
            problems
                .filter_map(|it| Some(ranking::fitting(&it, &device, usize::MAX).ok()?.first()?.plan(&device, None)))
                .collect()
        })?;
        let is_tried = |&(rank, entry): &(usize, &Entry)| {
            let mut earlier = entries[..rank].iter().filter(|earlier| earlier.solver.id == entry.solver.id);
            earlier.clone().count() < MOST_REFUSALS
                || (entry.candidate.is_last_resort && !earlier.any(|it| it.candidate.is_last_resort))
        };
        let others =
            entries.iter().enumerate().skip(1).filter(is_tried).map(|(_, it)| (it, it.plan(&device, workspace)));
        let (entry, ready) = engine.prepare_first([(&entries[0], first)].into_iter().chain(others).map(Ok))?;
        self.announce(entry);
        Ok(ready)
    }

    fn announce(&self, entry: &Entry) {
        static WARNED: Once = Once::new();
        let (problem, source) = (&self.problem, if entry.measured().is_some() { "measured" } else { "estimated" });
        log::info!("chose {entry} ({source} {:.2} us) for {problem}", entry.microseconds);
        let was_asked_for =
            matches!(self.hint, SolverHint::Solver(id) | SolverHint::Config(id, _) if id == entry.solver.id);
        if entry.is_fallback() && !was_asked_for && problem.flops() > LARGE_FLOPS {
            WARNED.call_once(|| {
                log::warn!("no tuned solver takes {problem}, so the slow fallback runs; MIOPEN_LOG_LEVEL=6 shows why");
            });
        }
    }
}

/// out = alpha * convolution + beta * out.
pub fn run(
    engine: &mut Engine,
    request: &Request,
    hint: SolverHint,
    buffers: [Mem; 3],
    workspace: Workspace,
    [alpha, beta]: [f32; 2],
) -> Result<()> {
    let scalars = [("alpha", alpha.into()), ("beta", beta.into())];
    let call = Call { operands: &request.operands(buffers, workspace), scalars: &scalars };
    let mut choice = Choice::new(request, hint, WorkspaceLimit::of(workspace, engine));
    choice.problem.beta = match beta {
        _ if choice.problem.direction == Direction::Forward => Beta::Zero,
        0.0 => Beta::Zero,
        1.0 => Beta::One,
        _ => Beta::Any,
    };
    choice.run(engine, &call)
}
