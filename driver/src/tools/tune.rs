//! `tune FILE`: an exhaustive Find for each convolution of a list. The library stores the winners.

use clap::ArgMatches;

use super::list::{Entry, List};
use super::profile::{conclude, conclude_in_json, describe, outcome};
use crate::commands::Invocation;
use crate::device::Device;
use crate::failure::Result;
use crate::session::{print, Report};

pub fn run(options: &ArgMatches, json: bool) -> Result<bool> {
    let (mut list, device) = (List::load(options)?, Device::open()?);
    let distinct = list.entries.len();
    list.entries.retain(|entry| entry.invocation.command.name == "conv");
    let run_with = |entry: &Entry, changes: [(&str, &str); 2]| {
        let mut flags = entry.invocation.flags.clone();
        changes.into_iter().for_each(|(name, value)| flags.set(name, value));
        Invocation { flags, ..entry.invocation }.run(&device, false)
    };
    let results = list.each(|entry| {
        let before = run_with(entry, [("solution", "0"), ("verify", "0")]).kernel_ms();
        (before, run_with(entry, [("solution", "-1"), ("search", "1")]))
    });
    let (times_before, reports): (Vec<f64>, Vec<Report>) = results.into_iter().unzip();
    let rows = || list.entries.iter().zip(&times_before).zip(&reports);
    let total_before: f64 = rows().map(|((entry, before), _)| entry.count as f64 * before).sum();
    let total: f64 = rows().map(|((entry, _), report)| entry.count as f64 * report.kernel_ms()).sum();
    if json {
        let objects = rows().map(|((entry, &before), report)| {
            let mut object = describe(entry, report);
            object["kernel_ms_before"] = before.into();
            object
        });
        return Ok(conclude_in_json(&list, &reports, &device, total, objects.collect()));
    }

    let times = |before: f64, after: f64| {
        format!("{before:10.4} {after:10.4} {:7.2}x", if after > 0.0 { before / after } else { 1.0 })
    };
    print(format_args!("Device: {}", device.info.name));
    print(" line  count  before ms   after ms speed-up  check   command");
    for ((Entry { line, count, text, .. }, &before), report) in rows() {
        print(format_args!("{line:5} {count:6} {}  {:7} {text}", times(before, report.kernel_ms()), outcome(report)));
    }
    print(format_args!("total {:6} {}", "", times(total_before, total)));
    if distinct > list.entries.len() {
        print(format_args!(
            "Only convolutions are tuned; {} other commands were left out.",
            distinct - list.entries.len()
        ));
    }
    Ok(conclude(&list, &reports))
}
