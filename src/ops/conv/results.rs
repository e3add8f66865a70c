//! What Find has learnt of each problem: on disk for every process, and on the handle for this one.

use std::num::NonZeroUsize;

use lru::LruCache;
use serde::{Deserialize, Serialize};

use super::problem::Problem;
use super::solvers::Algorithm;
use crate::runtime::{tuning, DeviceProperties, Engine};

pub const KEPT_PROBLEMS: NonZeroUsize = NonZeroUsize::new(4096).unwrap();

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// `verified` once a search has checked its output.
    Timed { microseconds: f64, verified: bool },
    /// It did not launch.
    Failed,
    /// Never stored: the next process may have a sound compiler, and a call gives way by itself where it has not.
    #[serde(skip)]
    Unbuilt,
    /// A search found its output wrong.
    Wrong,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Trial {
    solver: u64,
    config: String,
    outcome: Outcome,
    /// The failure may pass, so the next Find tries again.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    retry: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Record {
    /// For a person who reads the file.
    problem: String,
    trials: Vec<Trial>,
    /// The algorithms that Find has reported on this handle.
    #[serde(skip)]
    pub reported: Vec<Algorithm>,
}

struct Records(LruCache<String, Record>);

impl Default for Records {
    fn default() -> Self {
        Self(LruCache::new(KEPT_PROBLEMS))
    }
}

impl Record {
    /// The handle's record, which starts as the stored one.
    pub fn of<'a>(engine: &'a mut Engine, problem: &Problem) -> &'a mut Self {
        let (device, text) = (engine.device(), problem.to_string());
        engine.memo::<Records>().0.get_or_insert_mut(text.clone(), || {
            let stored: Self = tuning::load(&device, &text).unwrap_or_default();
            Self { problem: text, ..stored }
        })
    }

    pub fn outcome(&self, solver: u64, config: &str) -> Option<Outcome> {
        self.trials.iter().find(|trial| trial.solver == solver && trial.config == config).map(|trial| trial.outcome)
    }

    pub fn set(&mut self, solver: u64, config: &str, outcome: Outcome, retry: bool) {
        self.trials.retain(|trial| trial.solver != solver || trial.config != config);
        self.trials.push(Trial { solver, config: config.to_owned(), outcome, retry });
    }

    /// Forgets the failures that may have passed. Returns false if there were none.
    pub fn forgive(&mut self) -> bool {
        let before = self.trials.len();
        self.trials.retain(|trial| !trial.retry);
        self.trials.len() < before
    }

    pub fn store(&self, device: &DeviceProperties) {
        let mut lasting = self.clone();
        lasting.trials.retain(|trial| trial.outcome != Outcome::Unbuilt);
        tuning::store(device, &self.problem, &lasting);
    }

    pub fn clear(&mut self) {
        self.trials.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_without_retry_marks_opens_whole_and_is_written_back_alike() {
        let stored = concat!(
            r#"{"problem":"p","trials":[{"solver":5,"config":"b","outcome":"failed"},"#,
            r#"{"solver":2,"config":"a","outcome":{"timed":{"microseconds":41.5,"verified":true}}}]}"#
        );
        let mut record: Record = serde_json::from_str(stored).unwrap();
        assert!(!record.forgive());
        assert_eq!(serde_json::to_string(&record).unwrap(), stored);
    }
}
