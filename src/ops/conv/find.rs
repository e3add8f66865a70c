//! Find: times a few candidates, or in a search checks and times them all, and records what it saw.

use indicatif::{ProgressBar, ProgressStyle};

use super::choice::Choice;
use super::listing::Listing;
use super::loan::Loan;
use super::problem::Problem;
use super::ranking::{self, Entry};
use super::request::{Request, Workspace};
use super::results::{Outcome, Record};
use super::verifier::Verifier;
use crate::cl::Mem;
use crate::error::{Error, Failure, Result};
use crate::runtime::settings::{self, FindEnforce, FindMode};
use crate::runtime::{tuning, Call, Engine, Plan, Ready};

/// Find times this many of the lowest estimates, if they are `CLOSE` to the lowest, and the best of each algorithm that
/// is a `CONTENDER`. Each further candidate is likely to cost a build.
const SHORTLIST: usize = 5;
const CLOSE: f64 = 1.2;
const CONTENDER: f64 = 1.6;

/// Candidates are timed in turns, so that a drifting clock treats them alike, and each keeps its best turn.
const TURNS: usize = 3;
const TURN_MICROSECONDS: f64 = 2e3;
const MOST_RUNS_IN_A_TURN: f64 = 32.0;
/// A candidate gets no further turn once it is this far behind the best, or has had this much time.
const HOPELESS: f64 = 1.5;
const ENOUGH_MICROSECONDS: f64 = 3e5;

/// Candidates that a search builds side by side, between two steps of its progress bar.
const SEARCH_BATCH: usize = 8;

pub struct Find<'a> {
    pub request: &'a Request<'a>,
    pub buffers: [Mem; 3],
    pub workspace: Workspace,
    pub exhaustive: bool,
}

impl Find<'_> {
    /// At least one entry, fastest first. Each was measured, unless the find mode is `FAST` and none is stored.
    pub fn run(&self, engine: &mut Engine) -> Result<Vec<Entry>> {
        engine.within_kernel_limits(|engine| self.attempt(engine))
    }

    fn attempt(&self, engine: &mut Engine) -> Result<Vec<Entry>> {
        let (problem, settings) = (&self.request.problem, settings::get());
        let operands = self.request.operands(self.buffers, self.workspace);
        let call = Call { operands: &operands, scalars: &[("alpha", 1f32.into()), ("beta", 0f32.into())] };
        engine.check(&call)?;
        engine.kernel_milliseconds = 0.0;
        let mut entries = ranking::fitting(problem, &engine.device(), self.workspace.bytes)?;
        if settings.find_enforce == FindEnforce::DbClean {
            tuning::remove(&engine.device(), &problem.to_string());
        }
        if settings.find_enforce == FindEnforce::DbClean || settings.disable_find_db {
            Record::of(engine, problem).clear();
        }
        let mut record = Record::of(engine, problem).clone();
        let tuned = entries.iter().filter(|entry| !entry.is_fallback()).count();
        let preferred = if self.request.deterministic { 1 } else { tuned.max(1) };
        if self.request.find_mode != FindMode::Fast && self.try_out(engine, &call, &entries, preferred, &mut record)? {
            record.store(&engine.device());
            *Record::of(engine, problem) = record.clone();
            Choice::forget(engine, problem);
            Listing::forget_all(engine);
        }

        // If all have failed, the fault was not theirs.
        let any_works = entries.iter().any(|entry| works(&record, entry));
        entries
            .retain(|entry| works(&record, entry) || !(any_works || outcome(&record, entry) == Some(Outcome::Wrong)));
        if self.request.deterministic {
            entries.truncate(1);
        }
        let mut entries = ranking::by_results(entries, &record);
        let Some(best) = entries.first() else {
            let why = "the MIOPEN_DEBUG_* settings and the workspace on offer leave no solver that runs";
            return Err(Error::new(Failure::UnsupportedOp, format_args!("{why} {problem}")));
        };
        let (best_time, best_is_fallback, best_is_measured) =
            (best.microseconds, best.is_fallback(), best.measured().is_some());
        entries.retain(|entry| {
            let is_estimated_contender = !best_is_measured && entry.microseconds <= CONTENDER * best_time;
            entry.is_fallback() == best_is_fallback && (entry.measured().is_some() || is_estimated_contender)
        });
        Ok(entries)
    }

    /// The best entry of each algorithm, up to `most`. From now on a call that names one of them gets it.
    pub fn algorithms(&self, engine: &mut Engine, most: usize) -> Result<Vec<Entry>> {
        let mut entries = ranking::first_of_each(self.run(engine)?, |solver| solver.algorithm);
        entries.truncate(most);
        let reported: Vec<_> = entries.iter().map(|entry| entry.solver.algorithm).collect();
        let record = Record::of(engine, &self.request.problem);
        if record.reported != reported {
            record.reported = reported;
            Choice::forget(engine, &self.request.problem);
        }
        Ok(entries)
    }

    /// Runs the trials that the settings and the record call for, on the first `preferred` entries; the others are
    /// the last resort. Returns false if none was needed.
    fn try_out(
        &self,
        engine: &mut Engine,
        call: &Call,
        entries: &[Entry],
        preferred: usize,
        record: &mut Record,
    ) -> Result<bool> {
        let Some(preferred) = entries.get(..preferred) else { return Ok(false) };
        let (problem, settings) = (&self.request.problem, settings::get());
        let retries = record.forgive();
        let is_timed = |record: &Record, entry: &Entry| matches!(outcome(record, entry), Some(Outcome::Timed { .. }));
        let is_settled =
            |entry: &Entry| !matches!(outcome(record, entry), None | Some(Outcome::Timed { verified: false, .. }));
        let searches = match settings.find_enforce {
            _ if preferred[0].is_fallback() => false,
            FindEnforce::None => self.exhaustive && !preferred.iter().all(is_settled),
            FindEnforce::DbUpdate => self.exhaustive,
            FindEnforce::Search => !preferred.iter().all(is_settled),
            FindEnforce::SearchDbUpdate => true,
            FindEnforce::DbClean => false,
        };
        // The record answers this Find if it has a time for the candidate that would run without it.
        let first_sound = preferred.iter().find(|entry| works(record, entry));
        let is_answered = !retries && first_sound.is_some_and(|entry| is_timed(record, entry));
        if searches {
            self.search(engine, call, preferred, record)?;
        } else if self.request.find_mode != FindMode::Normal && is_answered {
            log::info!("Find uses the stored results for {problem}");
            return Ok(false);
        } else {
            let mut trials = Trial::build(engine, &shortlist(preferred, record, self.request.find_mode))?;
            time(engine, call, &mut trials)?;
            trials.iter().for_each(|trial| trial.note(problem, record));
        }
        // Only if none of those works: the others, one by one, down to the fallback.
        for entry in entries {
            if entries.iter().any(|entry| is_timed(record, entry)) {
                break;
            }
            if outcome(record, entry).is_none() || entry.is_fallback() {
                let mut trials = Trial::build(engine, &[entry])?;
                time(engine, call, &mut trials)?;
                trials[0].note(problem, record);
            }
        }
        Ok(true)
    }

    fn search(&self, engine: &mut Engine, call: &Call, entries: &[Entry], record: &mut Record) -> Result<()> {
        let problem = &self.request.problem;
        let progress = Progress::new(problem, entries.len());
        let mut trials = Vec::new();
        Loan::during(engine, |engine, loan| {
            let verifier = Verifier::new(engine, loan, self.request, self.workspace, entries)?;
            for batch in entries.chunks(SEARCH_BATCH) {
                for mut trial in Trial::build(engine, &batch.iter().collect::<Vec<_>>())? {
                    trial.verify(engine, &verifier, problem)?;
                    trials.push(trial);
                }
                progress.advance(batch.len());
            }
            Ok(())
        })?;
        time(engine, call, &mut trials)?;
        trials.iter().for_each(|trial| trial.note(problem, record));
        Ok(())
    }
}

fn outcome(record: &Record, entry: &Entry) -> Option<Outcome> {
    record.outcome(entry.solver.id, &entry.candidate.config)
}

/// As far as is known.
fn works(record: &Record, entry: &Entry) -> bool {
    !matches!(outcome(record, entry), Some(Outcome::Failed | Outcome::Unbuilt | Outcome::Wrong))
}

/// `entries` are in the order of their estimates.
pub(super) fn shortlist<'a>(entries: &'a [Entry], record: &Record, mode: FindMode) -> Vec<&'a Entry> {
    let sound: Vec<&Entry> = entries.iter().filter(|entry| outcome(record, entry) != Some(Outcome::Wrong)).collect();
    let wants_all = mode == FindMode::Normal;
    let is_wanted = |&(rank, entry): &(usize, &&Entry)| {
        let leads_its_kind = sound[..rank].iter().all(|better| better.solver.algorithm != entry.solver.algorithm);
        // An old time must not compete with new ones.
        let was_timed = matches!(outcome(record, entry), Some(Outcome::Timed { .. }));
        let is_within = |factor: f64| entry.microseconds <= factor * sound[0].microseconds;
        wants_all || was_timed || (rank < SHORTLIST && is_within(CLOSE)) || (leads_its_kind && is_within(CONTENDER))
    };
    sound.iter().enumerate().filter(is_wanted).map(|(_, entry)| *entry).collect()
}

struct Trial<'a> {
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
    fn build(engine: &mut Engine, entries: &[&'a Entry]) -> Result<Vec<Self>> {
        let device = engine.device();
        let plans: Vec<Plan> = entries.iter().map(|entry| entry.plan(&device, Some(Workspace::ROLE.into()))).collect();
        engine.build(&plans)?;
        let trial = |(&entry, plan): (&&'a Entry, Plan)| {
            let (state, retry) = match engine.prepare(plan) {
                Ok(ready) => (Ok(ready), false),
                Err(error) if entry.is_fallback() || matches!(error.failure, Failure::GroupTooLarge(_)) => {
                    return Err(error)
                }
                Err(error) => (Err(left_out(entry, &error, Outcome::Unbuilt)), may_pass(&error)),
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
                if matches!(error.failure, Failure::KernelRefused | Failure::OpenCl) && !self.entry.is_fallback() =>
            {
                (self.state, self.retry) = (Err(left_out(self.entry, &error, Outcome::Failed)), may_pass(&error));
                Ok(None)
            }
            result => result.map(Some),
        }
    }

    fn verify(&mut self, engine: &mut Engine, verifier: &Verifier, problem: &Problem) -> Result<()> {
        let entry = self.entry;
        if let Some(Some(difference)) = self.attempt(|ready| verifier.difference(engine, entry, ready))? {
            log::warn!("{entry} gives a wrong result and will not be used for {problem}: {difference}");
            self.state = Err(Outcome::Wrong);
        }
        self.verified = true;
        Ok(())
    }

    fn measure(&mut self, engine: &mut Engine, call: &Call, runs: f64) -> Result<()> {
        if let Some(milliseconds) = self.attempt(|ready| engine.measure(ready, call, runs as usize))? {
            self.microseconds = self.microseconds.min(milliseconds * 1e3);
            self.spent_microseconds += milliseconds * 1e3 * runs;
        }
        Ok(())
    }

    fn note(&self, problem: &Problem, record: &mut Record) {
        let Self { entry, microseconds, .. } = *self;
        let verified = self.verified || matches!(outcome(record, entry), Some(Outcome::Timed { verified: true, .. }));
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

fn left_out(entry: &Entry, error: &Error, outcome: Outcome) -> Outcome {
    log::warn!("{entry} does not run, and is left out: {error}");
    outcome
}

fn time(engine: &mut Engine, call: &Call, trials: &mut [Trial]) -> Result<()> {
    for trial in trials.iter_mut() {
        // The first run is not timed, since some drivers compile in it. The second tells how many runs fill a turn.
        trial.attempt(|ready| engine.measure(ready, call, 1))?;
        trial.measure(engine, call, 1.0)?;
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

/// A bar on a terminal, and plain lines in a log file.
struct Progress(ProgressBar);

impl Progress {
    fn new(problem: &Problem, candidates: usize) -> Self {
        let style = ProgressStyle::with_template("MIOpen search {bar:20} {pos}/{len} {wide_msg}").expect("a constant");
        let is_quiet = !log::log_enabled!(log::Level::Warn);
        let bar = if is_quiet { ProgressBar::hidden() } else { ProgressBar::new(0) };
        bar.set_length(candidates as u64);
        let progress = Self(bar.with_style(style).with_message(problem.to_string()));
        progress.advance(0);
        progress
    }

    fn advance(&self, candidates: usize) {
        let Self(bar) = self;
        bar.inc(candidates as u64);
        if bar.is_hidden() && log::log_enabled!(log::Level::Warn) {
            let (done, all) = (bar.position(), bar.length().unwrap_or(0));
            crate::runtime::logging::unlevelled(format_args!("search {done}/{all} for {}", bar.message()));
        }
    }
}
