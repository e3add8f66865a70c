//! `cache build`: fills the kernel cache ahead of time. Each command gets a process, since NVIDIA's compiler builds one
//! kernel at a time in each.

use std::io::{self, Write};
use std::process::{Command, Stdio};

use clap::ArgMatches;
use rayon::prelude::*;
use serde_json::json;

use super::list::{BadLine, Entry, List, Progress};
use crate::device::Device;
use crate::failure::{require, Failure, Result};
use crate::session::print;

/// Layers whose kernels many others share.
const TYPICAL: &str = include_str!("typical.txt");

/// Of the device's memory, for a process's context and tensors.
const JOB_BYTES: usize = 2 << 30;

/// The kernels that run without Find, or after a stored one; and those that Find times. Times taken beside other
/// processes must not be stored.
const PASSES: [(&str, &str); 2] = [("MIOPEN_FIND_MODE", "fast"), ("MIOPEN_DEBUG_DISABLE_FIND_DB", "1")];

fn typical() -> List {
    let forms = ["", "fp16", "bfp16"].into_iter().flat_map(|suffix| ["NCHW", "NHWC"].map(|layout| (suffix, layout)));
    // Neighbours need different kernels, so that two processes seldom build the same.
    let commands = TYPICAL.lines().flat_map(|line| {
        forms.clone().map(|(suffix, layout)| {
            let line = line.replace("{layouts}", "-I {layout} -O {layout} -f {layout}");
            line.replace("{type}", suffix).replace("{layout}", layout) + "\n"
        })
    });
    List::parse(&commands.collect::<String>(), |_| ())
}

fn run_apart(entry: &Entry) -> io::Result<()> {
    for (name, value) in &PASSES[..if entry.invocation.command.name == "conv" { 2 } else { 1 }] {
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["run", "-", "-V", "0", "-i", "1"]).env(name, value).env_remove("MIOPEN_FIND_ENFORCE");
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        child.stdin.take().expect("it is piped").write_all(entry.text.as_bytes())?;
        let output = child.wait_with_output()?;
        let [out, log] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
        log.lines().filter(|line| line.starts_with("MIOpen(")).for_each(|line| eprintln!("{line}"));
        if !output.status.success() {
            let why = out.lines().find_map(|line| line.strip_prefix("FAILED: "));
            return Err(io::Error::other(why.map_or(output.status.to_string(), |it| it.replacen("line 1: ", "", 1))));
        }
    }
    Ok(())
}

pub fn run(options: &ArgMatches, json: bool) -> Result<bool> {
    let mut list = if options.contains_id("FILE") { List::read(options, |_| ())? } else { typical() };
    require!(
        miopen_rs::cache_folders()?[0].is_some(),
        "there is no cache to fill: set HOME or MIOPEN_CUSTOM_CACHE_DIR"
    );
    let (before, device) = (super::cache::kernel_count()?, Device::open()?.info);
    let most = rayon::current_num_threads().min((device.global_memory_bytes / JOB_BYTES).max(1));
    let jobs = options.get_one::<u16>("jobs").map_or(most, |&jobs| jobs.into());
    let pool = rayon::ThreadPoolBuilder::new().num_threads(jobs).build();
    let (pool, progress) = (pool.map_err(|error| Failure::Resource(error.to_string()))?, Progress::new(&list));
    let fails = |entry: &&Entry| progress.on(entry, || run_apart(entry).is_err());
    let failed: Vec<&Entry> = pool.install(|| list.entries.iter().par_bridge().filter(fails).collect());
    // Alone, a command has all of the device's memory.
    let again =
        |entry: &Entry| run_apart(entry).err().map(|error| BadLine { line: entry.line, error: error.to_string() });
    list.bad_lines.extend(failed.into_iter().filter_map(again));
    list.bad_lines.sort_by_key(|it| it.line);
    drop(progress);

    let (passed, kernels) = (list.bad_lines.is_empty(), super::cache::kernel_count()?);
    require!(kernels > 0 || !passed, "the cache is still empty: it cannot be written, or MIOPEN_DISABLE_CACHE is set");
    let added = kernels.saturating_sub(before);
    if json {
        print(json!({"passed": passed, "device": device.name, "added": added, "bad_lines": list.bad_lines}));
    } else {
        list.bad_lines.iter().for_each(|BadLine { line, error }| print(format_args!("FAILED: line {line}: {error}")));
        print(format_args!("{}: {added} kernels added to the cache", device.name));
    }
    Ok(passed)
}
