//! Find's policy: which candidates to time, when to search them all, and what to report.

use std::time::{Duration, Instant};

use super::choice::Choice;
use super::listing::Listing;
use super::ranking::{self, Entry};
use super::request::{Request, Workspace};
use super::results::{Outcome, Record};
use super::solvers::Algorithm;
use super::trial::{time, Trial};
use super::verifier::Verifier;
use crate::error::{Error, Failure, Result};
use crate::gemm::arch::Mma;
use crate::gemm::cost::with_compile_time_penalty;
use crate::runtime::settings::{self, FindEnforce, FindMode};
use crate::runtime::Mem;
use crate::runtime::{tuning, Call, DeviceProperties, Engine, Progress};

/// Find times this many of the lowest estimates, if they are `CLOSE` to the lowest, and the best of each algorithm that
/// is a `CONTENDER`. Each further candidate is likely to cost a build.
const SHORTLIST: usize = 5;
const CLOSE: f64 = 1.2;
const CONTENDER: f64 = 1.4;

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

    fn mode(&self, engine: &Engine) -> FindMode {
        match engine.find_enforce() {
            FindEnforce::None => self.request.find_mode,
            _ => FindMode::Normal,
        }
    }

    fn attempt(&self, engine: &mut Engine) -> Result<Vec<Entry>> {
        let (problem, settings) = (&self.request.problem, settings::get());
        let operands = self.request.operands(self.buffers, self.workspace);
        let call = Call { operands: &operands, scalars: &[("alpha", 1f32.into()), ("beta", 0f32.into())] };
        engine.check(&call)?;
        engine.kernel_milliseconds = 0.0;
        let mut entries = ranking::fitting(problem, &engine.device(), self.workspace.bytes)?;
        if engine.find_enforce() == FindEnforce::DbClean {
            tuning::remove(&engine.device(), &problem.to_string());
        }
        if engine.find_enforce() == FindEnforce::DbClean || settings.disable_find_db {
            Record::of(engine, problem).clear();
        }
        let mut record = Record::of(engine, problem).clone();
        let tuned = entries.iter().filter(|entry| !entry.is_fallback()).count();
        let preferred = if self.request.deterministic { 1 } else { tuned.max(1) };
        if self.mode(engine) != FindMode::Fast && self.try_out(engine, &call, &entries, preferred, &mut record)? {
            record.store(&engine.device());
            *Record::of(engine, problem) = record.clone();
            Choice::forget(engine, problem);
            Listing::forget_all(engine);
        }

        // If all have failed, the fault was not theirs.
        let any_works = entries.iter().any(|entry| works(&record, entry));
        entries
            .retain(|entry| works(&record, entry) || !(any_works || entry.outcome_in(&record) == Some(Outcome::Wrong)));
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
        let problem = &self.request.problem;
        let retries = record.forgive();
        let is_timed = |record: &Record, entry: &Entry| matches!(entry.outcome_in(record), Some(Outcome::Timed { .. }));
        let is_settled =
            |entry: &Entry| !matches!(entry.outcome_in(record), None | Some(Outcome::Timed { verified: false, .. }));
        let searches = match engine.find_enforce() {
            _ if preferred[0].is_fallback() => false,
            // A search that ran out of time would do so again.
            FindEnforce::None if engine.search_limit < Duration::MAX => self.exhaustive && !is_settled(&preferred[0]),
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
        } else if self.mode(engine) != FindMode::Normal && is_answered {
            log::info!("Find uses the stored results for {problem}");
            return Ok(false);
        } else {
            let mut trials = Trial::build(engine, &shortlist(preferred, record, self.mode(engine), &engine.device()))?;
            time(engine, call, &mut trials)?;
            trials.iter().for_each(|trial| trial.note(problem, record));
        }
        // Only if none of those works: the others, one by one, down to the fallback.
        for entry in entries {
            if entries.iter().any(|entry| is_timed(record, entry)) {
                break;
            }
            if entry.outcome_in(record).is_none() || entry.is_fallback() {
                let mut trials = Trial::build(engine, &[entry])?;
                time(engine, call, &mut trials)?;
                trials[0].note(problem, record);
            }
        }
        Ok(true)
    }

    /// Under a time limit, it takes the candidates one by one, and stops while the next is still likely to fit.
    fn search(&self, engine: &mut Engine, call: &Call, entries: &[Entry], record: &mut Record) -> Result<()> {
        let (problem, limit, started) = (&self.request.problem, engine.search_limit, Instant::now());
        let progress = Progress::new("search", problem.to_string(), entries.len());
        let mut trials: Vec<Trial> = Vec::new();
        engine.with_temporaries(|engine| {
            let verifier = Verifier::new(engine, self.request, self.workspace, entries)?;
            let mut longest_step = limit.min(Duration::from_secs(10)) / 5;
            for batch in entries.chunks(if limit < Duration::MAX { 1 } else { SEARCH_BATCH }) {
                let (step, left) = (Instant::now(), limit.saturating_sub(started.elapsed()));
                let timing: Duration = trials.iter().map(Trial::time_still_needed).sum();
                if !trials.is_empty() && left < longest_step * 3 / 2 + timing {
                    log::info!("the search has run out of time after {} of {} candidates", trials.len(), entries.len());
                    break;
                }
                for mut trial in Trial::build(engine, &batch.iter().collect::<Vec<_>>())? {
                    trial.verify(engine, &verifier, problem)?;
                    trial.start_timing(engine, call)?;
                    trials.push(trial);
                }
                longest_step = longest_step.max(step.elapsed());
                progress.advance(batch.len());
            }
            Ok(())
        })?;
        time(engine, call, &mut trials)?;
        trials.iter().for_each(|trial| trial.note(problem, record));
        Ok(())
    }
}

/// As far as is known.
fn works(record: &Record, entry: &Entry) -> bool {
    !matches!(entry.outcome_in(record), Some(Outcome::Failed | Outcome::Unbuilt | Outcome::Wrong))
}

/// `entries` are in the order of their estimates.
pub(super) fn shortlist<'a>(
    entries: &'a [Entry],
    record: &Record,
    mode: FindMode,
    device: &DeviceProperties,
) -> Vec<&'a Entry> {
    let sound: Vec<&Entry> = entries.iter().filter(|entry| entry.outcome_in(record) != Some(Outcome::Wrong)).collect();
    let wants_all = mode == FindMode::Normal;
    let is_wanted = |&(rank, entry): &(usize, &&Entry)| {
        let leads_its_kind = sound[..rank].iter().all(|better| better.solver.algorithm != entry.solver.algorithm);
        // An old time must not compete with new ones.
        let was_timed = matches!(entry.outcome_in(record), Some(Outcome::Timed { .. }));
        // Runners-up are many, so even those that build quickly pay the whole penalty.
        let estimate = with_compile_time_penalty(entry.candidate.microseconds, entry.candidate.builds.ceil());
        let is_within = |factor: f64| rank == 0 || estimate <= factor * sound[0].microseconds;
        // On a GPU that we have never timed, the estimates may not even tell the better main loop.
        let leads_its_loop = entry.solver.algorithm == Algorithm::ImplicitGemm
            && sound[..rank].iter().all(|better| better.solver.id != entry.solver.id);
        wants_all
            || was_timed
            || (leads_its_loop && Mma::is_untried(device))
            || (rank < SHORTLIST && is_within(CLOSE))
            || (leads_its_kind && is_within(CONTENDER))
    };
    sound.iter().enumerate().filter(is_wanted).map(|(_, entry)| *entry).collect()
}
