//! The answers to a problem's queries. They are kept on the handle, because frameworks ask before every call.

use std::sync::Arc;

use lru::LruCache;

use super::problem::Problem;
use super::ranking;
use super::results::KEPT_PROBLEMS;
use super::solvers::Solver;
use crate::error::{Error, Result};
use crate::runtime::Engine;

/// A solver's best candidate.
#[derive(Clone, Copy)]
pub struct Listed {
    pub solver: &'static Solver,
    pub milliseconds: f32,
    pub workspace_bytes: usize,
}

pub struct Listing {
    /// Enough for every candidate.
    pub workspace_bytes: usize,
    /// Immediate mode's solutions, best first.
    pub solutions: Vec<Listed>,
}

/// By problem and the `deterministic` attribute.
struct Listings(LruCache<(Problem, bool), Arc<Listing>>);

impl Default for Listings {
    fn default() -> Self {
        Self(LruCache::new(KEPT_PROBLEMS))
    }
}

impl Listing {
    pub fn of(engine: &mut Engine, problem: &Problem, deterministic: bool) -> Result<Arc<Self>> {
        let key = (problem.clone(), deterministic);
        if let Some(known) = engine.memo::<Listings>().0.get(&key) {
            return Ok(Arc::clone(known));
        }
        let entries = ranking::ranked(engine, problem, deterministic, engine.device().max_allocation_bytes)?;
        let workspace_bytes = ranking::workspace_bytes(&entries);
        let mut milliseconds = 0.0;
        let solutions = ranking::first_of_each(entries, |solver| solver.id).into_iter().map(|entry| {
            // Callers sort by time, so an estimate must not overtake what ranks before it.
            milliseconds = entry.milliseconds().max(milliseconds);
            Listed { solver: entry.solver, milliseconds, workspace_bytes: entry.candidate.workspace_bytes }
        });
        let listing = Arc::new(Self { workspace_bytes, solutions: solutions.collect() });
        engine.memo::<Listings>().0.put(key, Arc::clone(&listing));
        Ok(listing)
    }

    pub(super) fn forget_all(engine: &mut Engine) {
        engine.memo::<Listings>().0.clear();
    }
}

pub fn solution(engine: &mut Engine, problem: &Problem, deterministic: bool, id: u64) -> Result<Listed> {
    let name = &ranking::solver_by_id("solution_id", id)?.name;
    let unfit = || Error::bad_parm("solution_id", format!("is {id} ({name}), which is not a solution of {problem}"));
    let listing = Listing::of(engine, problem, deterministic)?;
    listing.solutions.iter().copied().find(|listed| listed.solver.id == id).ok_or_else(unfit)
}
