//! Builds, checks and times candidates for Find.

use std::time::Duration;

use super::problem::Problem;
use super::ranking::Entry;
use super::request::Workspace;
use super::results::{Outcome, Record};
use super::verifier::Verifier;
use crate::error::{Error, Failure, Result};
use crate::runtime::{refusal_level, Call, Engine, Plan, Ready};

/// Candidates are timed in turns, so that a drifting clock treats them alike, and each keeps its best turn.
const TURNS: usize = 3;
const TURN_MICROSECONDS: f64 = 2e3;
const MOST_RUNS_IN_A_TURN: f64 = 32.0;
/// A candidate gets no further turn once it is this far behind the best, or has had this much time.
const HOPELESS: f64 = 1.5;
const ENOUGH_MICROSECONDS: f64 = 3e5;

pub struct Trial<'a> {
    entry: &'a Entry,
    /// Its kernels, or why it is out.
    state: std::result::Result<Ready, Outcome>,
    microseconds: f64,
    spent_microseconds: f64,
    verified: bool,
    /// It is out for a reason that may pass, such as a lack of resources.
    retry: bool,
}

impl<'a> Trial<'a> {
    pub fn build(engine: &mut Engine, entries: &[&'a Entry]) -> Result<Vec<Self>> {
        let device = engine.device();
        let plans: Vec<Plan> = entries.iter().map(|entry| entry.plan(&device, Some(Workspace::ROLE.into()))).collect();
        engine.build(&plans)?;
        let trial = |(&entry, plan): (&&'a Entry, Plan)| {
            let level = refusal_level(&plan);
            let (state, retry) = match engine.prepare(plan) {
                Ok(ready) => (Ok(ready), false),
                Err(error) if entry.is_fallback() || matches!(error.failure, Failure::GroupTooLarge(_)) => {
                    return Err(error)
                }
                Err(error) => (Err(left_out(entry, &error, Outcome::Unbuilt, level())), may_pass(&error)),
            };
            Ok(Self { entry, state, microseconds: f64::INFINITY, spent_microseconds: 0.0, verified: false, retry })
        };
        entries.iter().zip(plans).map(trial).collect()
    }

    /// A kernel that the device will not launch is out. Any other error ends the Find.
    fn attempt<T>(&mut self, work: impl FnOnce(&Ready) -> Result<T>) -> Result<Option<T>> {
        let Ok(ready) = &self.state else { return Ok(None) };
        match work(ready) {
            Err(error)
                if matches!(error.failure, Failure::KernelRefused | Failure::Runtime) && !self.entry.is_fallback() =>
            {
                (self.state, self.retry) =
                    (Err(left_out(self.entry, &error, Outcome::Failed, log::Level::Warn)), may_pass(&error));
                Ok(None)
            }
            result => result.map(Some),
        }
    }

    pub fn verify(&mut self, engine: &mut Engine, verifier: &Verifier, problem: &Problem) -> Result<()> {
        let entry = self.entry;
        if let Some(Some(difference)) = self.attempt(|ready| verifier.difference(engine, entry, ready))? {
            log::warn!("{entry} gives a wrong result and will not be used for {problem}: {difference}");
            self.state = Err(Outcome::Wrong);
        }
        self.verified = true;
        Ok(())
    }

    /// The first run is not timed, since some drivers compile in it. The second tells how many runs fill a turn.
    pub fn start_timing(&mut self, engine: &mut Engine, call: &Call) -> Result<()> {
        if self.microseconds.is_infinite() {
            self.attempt(|ready| engine.measure(ready, call, 1))?;
            self.measure(engine, call, 1.0)?;
        }
        Ok(())
    }

    /// At most, once its timing has started.
    pub fn time_still_needed(&self) -> Duration {
        let turns = TURNS as f64 * self.microseconds.max(TURN_MICROSECONDS);
        let is_running = self.state.is_ok() && self.spent_microseconds < ENOUGH_MICROSECONDS;
        Duration::from_secs_f64(if is_running { turns / 1e6 } else { 0.0 })
    }

    fn measure(&mut self, engine: &mut Engine, call: &Call, runs: f64) -> Result<()> {
        if let Some(milliseconds) = self.attempt(|ready| engine.measure(ready, call, runs as usize))? {
            self.microseconds = self.microseconds.min(milliseconds * 1e3);
            self.spent_microseconds += milliseconds * 1e3 * runs;
        }
        Ok(())
    }

    pub fn note(&self, problem: &Problem, record: &mut Record) {
        let Self { entry, microseconds, .. } = *self;
        let verified = self.verified || matches!(entry.outcome_in(record), Some(Outcome::Timed { verified: true, .. }));
        let timed = |_| {
            let (estimate, workspace) = (entry.candidate.microseconds, entry.candidate.workspace_bytes);
            log::info!(
                "timed {entry} estimate_us={estimate:.2} measured_us={microseconds:.2} workspace={workspace} \
                 for {problem}"
            );
            Outcome::Timed { microseconds, verified }
        };
        let outcome = self.state.as_ref().map_or_else(|out| *out, timed);
        record.set(entry.solver.id, &entry.candidate.config, outcome, self.retry);
    }
}

fn may_pass(error: &Error) -> bool {
    error.failure != Failure::KernelRefused
}

fn left_out(entry: &Entry, error: &Error, outcome: Outcome, level: log::Level) -> Outcome {
    log::log!(level, "{entry} does not run, and is left out: {error}");
    outcome
}

pub fn time(engine: &mut Engine, call: &Call, trials: &mut [Trial]) -> Result<()> {
    for trial in trials.iter_mut() {
        trial.start_timing(engine, call)?;
    }
    for turn in 0..TURNS {
        let running = trials.iter().filter(|trial| trial.state.is_ok());
        let best = running.map(|trial| trial.microseconds).fold(f64::INFINITY, f64::min);
        for trial in trials.iter_mut() {
            let is_close = trial.microseconds <= HOPELESS * best;
            let has_time = trial.spent_microseconds < ENOUGH_MICROSECONDS;
            if (is_close || turn == 0) && has_time {
                let runs = (TURN_MICROSECONDS / trial.microseconds).clamp(1.0, MOST_RUNS_IN_A_TURN).floor();
                trial.measure(engine, call, runs)?;
            }
        }
    }
    Ok(())
}
