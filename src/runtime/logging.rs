//! Log lines on stderr, in MIOpen's format.

use std::cell::{Cell, RefCell};
use std::fmt::{Display, Write as _};
use std::io::Write;
use std::sync::Once;
use std::time::Instant;

use log::Level;
use parking_lot::Mutex;

use super::settings;

/// Records with this target are printed whatever the level, with the prefix alone.
const UNLEVELLED: &str = "miopen-unlevelled";

const DRIVER: &str = "./bin/MIOpenDriver";

thread_local! {
    /// The exported function that this thread is in.
    static FUNCTION: Cell<&'static str> = const { Cell::new("miopen") };
    /// The driver command of the call that this thread is in, kept only for the dumps of kernels and tensors.
    static COMMAND: RefCell<Option<String>> = const { RefCell::new(None) };
}

/// Names `function` in this thread's log lines from now on, and returns the name that it replaces.
pub fn enter(function: &'static str) -> &'static str {
    FUNCTION.replace(function)
}

pub fn needs_commands() -> bool {
    settings::get().log_commands || keeps_commands()
}

fn keeps_commands() -> bool {
    settings::get().dump_folder.is_some() || settings::get().tensor_dump_prefix.is_some()
}

/// Tells of the driver command that reproduces this call. `label` stands in the line for the function's name.
pub fn command(label: Option<&str>, arguments: impl FnOnce() -> String) {
    if !settings::get().log_commands {
        return remember_command(arguments);
    }
    let arguments = arguments();
    unlevelled(format_args!("Command [{}] {DRIVER} {arguments}", label.unwrap_or(FUNCTION.get())));
    remember_command(|| arguments);
}

pub fn remember_command(arguments: impl FnOnce() -> String) {
    if keeps_commands() {
        _ = COMMAND.try_with(|command| command.replace(Some(arguments())));
    }
}

/// The call has ended.
pub fn forget_command() {
    if keeps_commands() {
        _ = COMMAND.try_with(RefCell::take);
    }
}

/// The driver command of the call that this thread is in, if it has one and a dump is asked for.
pub fn current_command() -> Option<String> {
    COMMAND.try_with(|command| command.borrow().as_ref().map(|arguments| format!("{DRIVER} {arguments}"))).ok()?
}

/// The function that this thread is in, and its driver command if it has one.
pub(super) fn origin() -> String {
    format!("[{}]{}", FUNCTION.get(), current_command().map_or(String::new(), |command| format!(" {command}")))
}

/// A line that its own setting asked for, so that the log level does not apply.
pub fn unlevelled(line: impl Display) {
    log::error!(target: UNLEVELLED, "{line}");
}

/// `thread_id` gives the kernel's id of the calling thread.
pub fn start(thread_id: fn() -> i32) {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| {
        let settings = settings::get();
        let mut logger = env_logger::Builder::new();
        logger.filter_level(settings.log_level).filter_module(UNLEVELLED, log::LevelFilter::Error);
        logger.format(move |out, record| {
            let (function, text) = (FUNCTION.get(), record.args());
            let level = match record.level() {
                Level::Error if record.target() == UNLEVELLED => return writeln!(out, "{}{text}", prefix(thread_id)),
                Level::Error => return writeln!(out, "MIOpen Error: {function}: {text}"),
                Level::Warn => "Warning",
                Level::Info => "Info",
                Level::Debug => "Info2",
                Level::Trace => "Trace",
            };
            writeln!(out, "{}{level} [{function}] {text}", prefix(thread_id))
        });
        // This fails only in a Rust program that links us statically and has a logger, which then gets our lines.
        _ = logger.try_init();
        for (level, complaint) in &settings.complaints {
            log::log!(*level, "{complaint}");
        }
    });
}

fn prefix(thread_id: fn() -> i32) -> String {
    static PREVIOUS_LINE: Mutex<Option<Instant>> = Mutex::new(None);
    let settings = settings::get();
    let mut prefix = if settings.log_thread_ids { format!("{} ", thread_id()) } else { String::new() };
    _ = write!(prefix, "MIOpen({})", crate::backend::FLAVOUR.name);
    if settings.log_elapsed_time {
        let now = Instant::now();
        let elapsed = now - PREVIOUS_LINE.lock().replace(now).unwrap_or(now);
        _ = write!(prefix, "{:8.3}", elapsed.as_secs_f64() * 1e3);
    }
    prefix + ": "
}
