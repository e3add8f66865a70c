//! Reads the commands in a file: a hand-kept list, a shell script, or a program's raw log.

use std::collections::HashMap;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use clap::ArgMatches;
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;

use super::lines::{commands_in, logical_lines};
use crate::commands::{self, Invocation};
use crate::failure::{require, Failure, Result};
use crate::flags::{Flags, Refusal};

/// With fewer, the time of a command would be that of its first run.
const LEAST_ITERATIONS: i64 = 3;

/// A distinct command.
pub struct Entry {
    /// Where it first occurs.
    pub line: usize,
    pub text: String,
    /// How often it occurs, not counting the log's lines for Find.
    pub count: usize,
    pub invocation: Invocation,
}

/// A line that is meant as a command but is none.
#[derive(Serialize)]
pub struct BadLine {
    pub line: usize,
    pub error: String,
}

#[derive(Default)]
pub struct List {
    pub entries: Vec<Entry>,
    pub bad_lines: Vec<BadLine>,
}

impl List {
    /// Reads the file that the options of `run` or `tune` name, and applies the other options to each command.
    pub fn load(options: &ArgMatches) -> Result<Self> {
        Self::read(options, |flags| {
            if flags.integer("iter").is_ok_and(|iterations| (1..LEAST_ITERATIONS).contains(&iterations)) {
                flags.set("iter", LEAST_ITERATIONS);
            }
            options.get_one::<u32>("iter").into_iter().for_each(|value| flags.set("iter", value));
            options.get_one::<String>("verify").into_iter().for_each(|value| flags.set("verify", value));
        })
    }

    pub fn read(options: &ArgMatches, adjust: impl Fn(&mut Flags)) -> Result<Self> {
        let path = options.get_one::<PathBuf>("FILE").expect("there is one");
        let mut bytes = Vec::new();
        let read = match path == Path::new("-") {
            true => std::io::stdin().read_to_end(&mut bytes),
            false => std::fs::File::open(path).and_then(|mut file| file.read_to_end(&mut bytes)),
        };
        read.map_err(|error| {
            Failure::Resource(format!("Could not open file {} for reading: {error}", path.display()))
        })?;
        let list = Self::parse(&encoding_rs::UTF_8.decode(&bytes).0, adjust);
        require!(
            !list.entries.is_empty() || !list.bad_lines.is_empty(),
            "{} holds no driver command. A program logs its own on stderr under MIOPEN_ENABLE_LOGGING_CMD=1",
            path.display()
        );
        Ok(list)
    }

    pub fn parse(text: &str, adjust: impl Fn(&mut Flags)) -> Self {
        let mut list = Self::default();
        let (mut by_text, mut by_meaning) = (HashMap::new(), HashMap::new());
        let lines = logical_lines(text);
        let found = lines.iter().flat_map(|(line, text)| commands_in(text).into_iter().map(|found| (*line, found)));
        for (line, (prefix, command)) in found {
            // The log does not say in its flags which pass of a pooling ran.
            let passes = [("[miopenPoolingForward]", " -F 1"), ("[miopenPoolingBackward]", " -F 2")];
            let command =
                command.to_owned() + passes.iter().find(|(name, _)| prefix.contains(name)).map_or("", |it| it.1);
            let position = by_text.entry(command).or_insert_with_key(|command| {
                let (text, mut invocation) =
                    read_command(command).map_err(|error| list.bad_lines.push(BadLine { line, error })).ok()?;
                adjust(&mut invocation.flags);
                ["time", "wall"].into_iter().for_each(|name| invocation.flags.set(name, 0));
                let meaning = (invocation.command.name, invocation.data_type, invocation.flags.clone());
                Some(*by_meaning.entry(meaning).or_insert_with(|| {
                    list.entries.push(Entry { line, text, count: 0, invocation });
                    list.entries.len() - 1
                }))
            });
            if let Some(position) = *position {
                list.entries[position].count += usize::from(!prefix.contains("[LogCmdFindConvolution]"));
            }
        }
        list.drop_searches_that_ran();
        list
    }

    /// A Find that no run of the same problem follows counts as one run.
    fn drop_searches_that_ran(&mut self) {
        let ran: Vec<_> = self.entries.iter().filter(|entry| entry.count > 0).map(Entry::problem).collect();
        self.entries.retain(|entry| entry.count > 0 || !ran.contains(&entry.problem()));
        self.entries.iter_mut().for_each(|entry| entry.count = entry.count.max(1));
    }

    pub fn each<T>(&self, mut work: impl FnMut(&Entry) -> T) -> Vec<T> {
        let progress = Progress::new(self);
        self.entries.iter().map(|entry| progress.on(entry, || work(entry))).collect()
    }
}

/// A bar on a terminal, and else a line on stderr for each entry.
pub struct Progress {
    bar: ProgressBar,
    begun: AtomicUsize,
}

impl Progress {
    pub fn new(list: &List) -> Self {
        let style =
            ProgressStyle::with_template("{bar:24} {pos}/{len} {elapsed} {wide_msg}").expect("a valid template");
        let bar = ProgressBar::new(list.entries.len() as u64).with_style(style);
        bar.enable_steady_tick(std::time::Duration::from_millis(250));
        Self { bar, begun: AtomicUsize::new(0) }
    }

    pub fn on<T>(&self, entry: &Entry, work: impl FnOnce() -> T) -> T {
        let number = self.begun.fetch_add(1, Ordering::Relaxed) + 1;
        if self.bar.is_hidden() {
            eprintln!("[{number}/{}] {}", self.bar.length().unwrap_or_default(), entry.text);
        }
        self.bar.set_message(entry.text.clone());
        let result = work();
        self.bar.inc(1);
        result
    }
}

impl Entry {
    /// What it computes, whichever solution does so.
    pub fn problem(&self) -> (&'static str, crate::host::Type, Flags) {
        let mut flags = self.invocation.flags.clone();
        flags.set("solution", "");
        (self.invocation.command.name, self.invocation.data_type, flags)
    }
}

/// The command's tidy text and its meaning. What a shell would take for a redirection is cut off.
fn read_command(command: &str) -> std::result::Result<(String, Invocation), String> {
    let mut words = shlex::split(command).ok_or("a quote is not closed")?;
    let redirects = |word: &String| word.trim_start_matches(['1', '2']).starts_with(['>', '<']);
    words.truncate(words.iter().position(redirects).unwrap_or(words.len()));
    words.retain(|word| word != "--json");
    let base = words.first().map_or("", String::as_str);
    let (command, data_type) = commands::find(base).ok_or_else(|| format!("Invalid Base Input Argument: {base}"))?;
    // A list checks every command that does not say otherwise, whatever its own default.
    match Flags::parse(&command.flags.concat(), &[&["--verify=1".to_owned()], &words[1..]].concat()) {
        Ok(flags) => Ok((crate::flags::command_line(&words), Invocation { command, data_type, flags })),
        Err(Refusal::Help) => Err("--help runs nothing".to_owned()),
        Err(Refusal::Unknown(message) | Refusal::Malformed(message)) => Err(message.replace('\n', ": ")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> (Vec<(String, usize)>, Vec<usize>) {
        let list = List::parse(text, |_| ());
        let entries = list.entries.into_iter().map(|entry| (entry.text, entry.count));
        (entries.collect(), list.bad_lines.iter().map(|bad| bad.line).collect())
    }

    #[test]
    fn every_way_to_keep_a_command_gives_the_same_one() {
        let spellings = [
            "conv -n 2 -c 4",
            "MIOpenDriver: conv -n 2 -c 4\r",
            "$ MIOPEN_LOG_LEVEL=5 \"/opt/my tools/MIOpenDriver\" conv -n 2 -c 4 2>&1 | tee log",
            "C:\\bin\\MIOpenDriver.exe\tconv  -n\u{a0}2 -c 4;",
            "[rank 0] 77 MIOpen(OpenCL)   0.120: Command [LogCmdConvolution] ./bin/MIOpenDriver conv -n 2 -c 4",
            "\x1b[32m./bin/MIOpenDriver conv -n 2 \\\n    -c 4\x1b[0m # it's the first layer",
            "- `MIOpenDriver conv -n 2 -c 4` is slow",
            "\"./bin/MIOpenDriver conv -n 2 -c 4\",3",
            "  3. conv --in_channels 4 --batchsize=2 -t 1",
            "conv –n 2 —in_channels 4",
            "“conv −n 2 -c 4”",
            "7,conv -n 2 -c 4",
            "cd build;conv -n 2 -c 4|tee log",
            "| first | conv -n 2 -c 4 | pool |",
            "srun sh -c 'conv -n 2 -c 4' &",
        ];
        assert_eq!(read(&spellings.join("\n\n")), (vec![("conv -n 2 -c 4".to_owned(), spellings.len())], vec![]));
    }

    #[test]
    fn a_line_may_hold_several_commands() {
        let texts = ["activ -n 2", "gemm", "pool -j a;b", "lrn -n 3"].map(|text| (text.to_owned(), 1));
        for joint in [" && ", "&&", "; ", ";", " || ", " & ", " >log 2>&1 && ", "; make -j 2 -C a -f b; "] {
            let commands = ["MIOpenDriver activ -n 2", "gemm", "./MIOpenDriver pool -j 'a;b'", "lrn -n 3; # ctc -n 1"];
            assert_eq!(read(&commands.join(joint)), (texts.to_vec(), vec![]), "{joint}");
        }
        assert_eq!(read("MIOpenDriver cnov && gemm; pool -n"), (vec![("gemm".to_owned(), 1)], vec![1, 1]));
    }

    #[test]
    fn other_lines_are_skipped_and_broken_commands_are_named() {
        let text = "set -e\n# MIOpenDriver conv -n 1\nconv took 3 ms\nMIOpenDriver cnov -n 1\npool -n\npool --size 3";
        assert_eq!(read(text), (vec![], vec![4, 5, 6]));
    }

    #[test]
    fn a_log_counts_runs_and_not_searches() {
        let line = |function, command| format!("MIOpen(OpenCL): Command [{function}] ./bin/MIOpenDriver {command}\n");
        let log = [
            line("LogCmdFindConvolution", "conv -n 1"),
            line("LogCmdFindConvolution", "conv -n 2"),
            line("LogCmdConvolution", "conv -n 1 -S 0"),
            line("miopenPoolingForward", "pool -n 1"),
            line("miopenPoolingBackward", "pool -n 1"),
        ];
        let texts = ["conv -n 2", "conv -n 1 -S 0", "pool -n 1 -F 1", "pool -n 1 -F 2"];
        assert_eq!(read(&log.concat()).0, texts.map(|text| (text.to_owned(), 1)));
    }
}
