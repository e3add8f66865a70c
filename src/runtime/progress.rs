//! Shows how far a long job has come: as a bar on a terminal, and as plain lines in a log file.

use indicatif::{ProgressBar, ProgressStyle};

use super::logging;

pub struct Progress {
    job: &'static str,
    bar: ProgressBar,
}

impl Progress {
    pub fn new(job: &'static str, subject: String, steps: usize) -> Self {
        let style =
            ProgressStyle::with_template("MIOpen {prefix} {bar:20} {pos}/{len} {wide_msg}").expect("a constant");
        let bar = if log::log_enabled!(log::Level::Warn) { ProgressBar::new(0) } else { ProgressBar::hidden() };
        bar.set_length(steps as u64);
        let progress = Self { job, bar: bar.with_style(style).with_prefix(job).with_message(subject) };
        progress.advance(0);
        progress
    }

    pub fn advance(&self, steps: usize) {
        let Self { job, bar } = self;
        bar.inc(steps as u64);
        if bar.is_hidden() && log::log_enabled!(log::Level::Warn) {
            let (done, all) = (bar.position(), bar.length().unwrap_or(0));
            logging::unlevelled(format_args!("{job} {done}/{all} for {}", bar.message()));
        }
    }
}
