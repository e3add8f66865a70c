//! Lists a problem's candidates under the user's settings, and orders them by estimate and by what Find has timed.

use std::fmt::{self, Display};

use super::problem::{Direction, Problem};
use super::results::{Outcome, Record};
use super::solvers::fallback::{self, FALLBACK};
use super::solvers::{padding, Algorithm, Candidate, Declined, Solver, SOLVERS};
use crate::error::{Error, Result};
use crate::runtime::{settings, BufferOffset, DeviceProperties, Engine, Plan};
use crate::tensor::DataType;

const ONLY_SETTING: &str = "MIOPEN_DEBUG_FIND_ONLY_SOLVER";
const BAN_SETTING: &str = "MIOPEN_DEBUG_BAN_SOLVER";

/// A candidate, its solver, and what is known of its speed.
pub struct Entry {
    pub solver: &'static Solver,
    pub candidate: Candidate,
    outcome: Option<Outcome>,
    /// The measured time, or else the estimate corrected by a measured neighbour.
    pub microseconds: f64,
}

impl Entry {
    fn new(solver: &'static Solver, candidate: Candidate) -> Self {
        Self { solver, outcome: None, microseconds: candidate.penalised_microseconds(), candidate }
    }

    pub fn fallback(problem: &Problem, device: &DeviceProperties) -> Self {
        Self::new(&FALLBACK, fallback::candidate(problem, device))
    }

    pub fn is_fallback(&self) -> bool {
        self.solver.id == FALLBACK.id
    }

    pub fn outcome_in(&self, record: &Record) -> Option<Outcome> {
        record.outcome(self.solver.id, &self.candidate.config)
    }

    pub fn measured(&self) -> Option<f64> {
        match self.outcome {
            Some(Outcome::Timed { microseconds, .. }) => Some(microseconds),
            _ => None,
        }
    }

    pub fn milliseconds(&self) -> f32 {
        (self.microseconds / 1e3) as f32
    }

    /// If no workspace is given, it comes from the handle's scratch memory.
    pub fn plan(&self, device: &DeviceProperties, workspace: Option<BufferOffset>) -> Plan {
        let mut plan = Plan::default();
        let workspace = workspace.unwrap_or_else(|| plan.scratch(self.candidate.workspace_bytes));
        (self.candidate.append)(&mut plan, device, workspace);
        plan
    }
}

impl Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", self.solver.name, self.candidate.config)
    }
}

pub fn all_solvers() -> impl Iterator<Item = &'static Solver> {
    SOLVERS.iter().chain([&*FALLBACK])
}

pub fn solver_by_id(argument: &str, id: u64) -> Result<&'static Solver> {
    let unknown = || Error::bad_parm(argument, format_args!("is {id}, but must be one of {}", known_solvers()));
    all_solvers().find(|solver| solver.id == id).ok_or_else(unknown)
}

fn known_solvers() -> String {
    all_solvers().map(|solver| format!("{} ({})", solver.id, solver.name)).collect::<Vec<_>>().join(", ")
}

/// The items of a setting, each a solver with perhaps one of its configurations: `name`, `id` or `name:config`.
struct Selection<'a>(Vec<(u64, Option<&'a str>)>);

impl<'a> Selection<'a> {
    fn parse(setting: &str, items: &'a [String]) -> Result<Self> {
        let parse = |item: &'a String| {
            let (name, config) = item.split_once(':').map_or((&item[..], None), |(name, config)| (name, Some(config)));
            let is_named = |solver: &&Solver| {
                solver.name.eq_ignore_ascii_case(name) || settings::parse_number(name) == Some(solver.id)
            };
            let unknown =
                || Error::bad_parm(setting, format!("names {name:?}, but the solvers are {}", known_solvers()));
            Ok((all_solvers().find(is_named).ok_or_else(unknown)?.id, config))
        };
        Ok(Self(items.iter().map(parse).collect::<Result<_>>()?))
    }

    fn holds(&self, solver: &Solver, config: &str) -> bool {
        self.0.iter().any(|(id, only)| *id == solver.id && only.is_none_or(|only| only.eq_ignore_ascii_case(config)))
    }
}

fn offer(
    solver: &Solver,
    problem: &Problem,
    device: &DeviceProperties,
) -> std::result::Result<Vec<Candidate>, Declined> {
    let settings = settings::get();
    let (allowed, refusal) = match solver.algorithm {
        Algorithm::Direct => (settings.allow_direct, "MIOPEN_DEBUG_CONV_DIRECT is off"),
        Algorithm::Winograd => (settings.allow_winograd, "MIOPEN_DEBUG_CONV_WINOGRAD is off"),
        Algorithm::ImplicitGemm => (settings.allow_implicit_gemm, "MIOPEN_DEBUG_CONV_IMPLICIT_GEMM is off"),
    };
    if !allowed {
        return Err(refusal);
    }
    let is_integer = !DataType::FLOATS.contains(&problem.w.data_type);
    if solver.id != FALLBACK.id && is_integer && problem.direction != Direction::Forward {
        return Err("a transposed convolution of integers");
    }
    let candidates = (solver.candidates)(problem, device)?.into_iter();
    Ok(candidates.map(|c| if solver.id == FALLBACK.id { c } else { padding::left_out(problem, c) }).collect())
}

/// Every candidate that the settings allow, the lowest estimate first and the fallback last. There may be none.
fn candidates(problem: &Problem, device: &DeviceProperties) -> Result<Vec<Entry>> {
    let only = Selection::parse(ONLY_SETTING, &settings::get().only_solvers)?;
    let banned = Selection::parse(BAN_SETTING, &settings::get().banned_solvers)?;
    if [problem.x_lengths(), problem.w_lengths(), problem.y_lengths()].as_flattened().contains(&0) {
        return Ok(vec![Entry::fallback(problem, device)]);
    }
    let mut entries = Vec::new();
    for solver in all_solvers() {
        let offered = offer(solver, problem, device);
        for candidate in offered.inspect_err(|why| log::debug!("{} declines: {why}", solver.name)).unwrap_or_default() {
            let entry = Entry::new(solver, candidate);
            let Candidate { config, workspace_bytes, .. } = &entry.candidate;
            if !only.0.is_empty() && !only.holds(solver, config) {
                log::debug!("{entry} is left out by {ONLY_SETTING}");
            } else if banned.holds(solver, config) {
                log::debug!("{entry} is left out by {BAN_SETTING}");
            } else if *workspace_bytes > problem.tensor_bytes().saturating_mul(2) {
                log::debug!("{entry} is left out: its workspace of {workspace_bytes} bytes is over twice the tensors");
            } else {
                entries.push(entry);
            }
        }
    }
    entries.sort_by(|a, b| a.is_fallback().cmp(&b.is_fallback()).then(a.microseconds.total_cmp(&b.microseconds)));
    Ok(entries)
}

/// `candidates`, less those that need more workspace.
pub fn fitting(problem: &Problem, device: &DeviceProperties, workspace_bytes: usize) -> Result<Vec<Entry>> {
    let mut entries = candidates(problem, device)?;
    entries.retain(|entry| {
        let needed = entry.candidate.workspace_bytes;
        if needed > workspace_bytes {
            log::debug!(
                "{entry} is left out: it needs {needed} bytes of workspace, and {workspace_bytes} are on offer"
            );
        }
        needed <= workspace_bytes
    });
    Ok(entries)
}

/// Enough for each of them.
pub fn workspace_bytes(entries: &[Entry]) -> usize {
    entries.iter().map(|entry| entry.candidate.workspace_bytes).max().unwrap_or(0)
}

/// The candidates that fit, best first.
pub fn ranked(
    engine: &mut Engine,
    problem: &Problem,
    deterministic: bool,
    workspace_bytes: usize,
) -> Result<Vec<Entry>> {
    let mut entries = fitting(problem, &engine.device(), workspace_bytes)?;
    let record = Record::of(engine, problem);
    entries.retain(|entry| entry.outcome_in(record) != Some(Outcome::Wrong));
    Ok(if deterministic { entries } else { by_results(entries, record) })
}

/// Reorders entries that are in the order of their estimates.
///
/// Measured ones come before the rest. The exception is a candidate that the model likes more than any that was
/// measured: that Find did not have it, for lack of workspace, by a setting or in an older release. It competes with
/// its estimate, scaled by the model's error on the nearest measured one.
pub(super) fn by_results(mut entries: Vec<Entry>, record: &Record) -> Vec<Entry> {
    for entry in &mut entries {
        entry.outcome = entry.outcome_in(record);
    }
    let anchor = entries.iter().find_map(|entry| Some((entry.candidate.penalised_microseconds(), entry.measured()?)));
    let (anchor_estimate, anchor_time) = anchor.unwrap_or((1.0, 1.0));
    for entry in &mut entries {
        entry.microseconds =
            entry.measured().unwrap_or(entry.candidate.penalised_microseconds() * anchor_time / anchor_estimate);
    }
    let tier = |entry: &Entry| match entry.outcome {
        _ if entry.is_fallback() => 3,
        Some(Outcome::Failed | Outcome::Unbuilt) => 2,
        None if entry.candidate.penalised_microseconds() >= anchor_estimate => 1,
        _ => 0,
    };
    entries.sort_by(|a, b| tier(a).cmp(&tier(b)).then(a.microseconds.total_cmp(&b.microseconds)));
    entries
}

pub fn first_of_each<K: PartialEq>(entries: Vec<Entry>, kind: impl Fn(&Solver) -> K) -> Vec<Entry> {
    let mut firsts: Vec<Entry> = Vec::new();
    for entry in entries {
        if firsts.iter().all(|first| kind(first.solver) != kind(entry.solver)) {
            firsts.push(entry);
        }
    }
    firsts
}
