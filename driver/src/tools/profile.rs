//! `run FILE`: where a list's time goes.

use clap::ArgMatches;
use serde_json::json;

use super::list::{Entry, List};
use crate::device::Device;
use crate::failure::Result;
use crate::session::{giga_rate, print, Report};

pub fn run(options: &ArgMatches, json: bool) -> Result<bool> {
    let (list, device) = (List::load(options)?, Device::open()?);
    let reports = list.each(|entry| entry.invocation.run(&device, false));
    let weighted = |(entry, report): &(&Entry, &Report)| entry.count as f64 * report.kernel_ms();
    let mut rows: Vec<_> = list.entries.iter().zip(&reports).collect();
    let total: f64 = rows.iter().map(weighted).sum();
    let share = |row: &(&Entry, &Report)| if total > 0.0 { weighted(row) / total } else { 0.0 };
    if json {
        let object = |row: &(&Entry, &Report)| {
            let mut object = describe(row.0, row.1);
            object["share"] = share(row).into();
            object
        };
        return Ok(conclude_in_json(&list, &reports, &device, total, rows.iter().map(object).collect()));
    }

    rows.sort_by(|a, b| weighted(b).total_cmp(&weighted(a)));
    print(format_args!("Device: {}", device.info.name));
    print(" line  count    each ms   total ms   share   GFLOP/s     GB/s  check   command");
    for row @ (Entry { line, count, text, .. }, report) in &rows {
        let (each, all, percent) = (report.kernel_ms(), weighted(row), 100.0 * share(row));
        let flops: f64 = report.stages.iter().map(|stage| stage.flops).sum();
        let gflops = if flops > 0.0 { format!("{:.1}", giga_rate(flops, each)) } else { "-".to_owned() };
        let rate = giga_rate(report.stages.iter().map(|stage| stage.bytes as f64).sum(), each);
        let check = outcome(report);
        print(format_args!(
            "{line:5} {count:6} {each:10.4} {all:10.3} {percent:6.1}% {gflops:>9} {rate:8.1}  {check:7} {text}"
        ));
    }
    let calls: usize = list.entries.iter().map(|entry| entry.count).sum();
    print(format_args!("total {calls:6} {:10} {total:10.3}", ""));
    Ok(conclude(&list, &reports))
}

pub fn outcome(report: &Report) -> &'static str {
    match (report.passed, report.checks.is_empty()) {
        (false, _) => "FAILED",
        (true, true) => "-",
        (true, false) => "ok",
    }
}

pub fn describe(entry: &Entry, report: &Report) -> serde_json::Value {
    let mut object = json!(report);
    object["line"] = entry.line.into();
    object["command"] = entry.text.clone().into();
    object["count"] = entry.count.into();
    object["kernel_ms"] = report.kernel_ms().into();
    object
}

/// Prints the notes, names each failure, and returns whether there was none.
pub fn conclude(list: &List, reports: &[Report]) -> bool {
    for (entry, report) in list.entries.iter().zip(reports) {
        report.notes.iter().for_each(|note| print(format_args!("line {}: {note}", entry.line)));
    }
    let mut failures: Vec<(usize, String)> = list.bad_lines.iter().map(|bad| (bad.line, bad.error.clone())).collect();
    for (entry, report) in list.entries.iter().zip(reports) {
        let wrong = report.checks.iter().filter(|check| !check.passed).map(|check| check.describe_worst());
        failures.extend(wrong.chain(report.errors.clone()).map(|error| (entry.line, error.replace('\n', ": "))));
    }
    failures.sort_by_key(|(line, _)| *line);
    failures.iter().for_each(|(line, error)| print(format_args!("FAILED: line {line}: {error}")));
    failures.is_empty()
}

pub fn conclude_in_json(
    list: &List,
    reports: &[Report],
    device: &Device,
    total: f64,
    rows: Vec<serde_json::Value>,
) -> bool {
    let passed = list.bad_lines.is_empty() && reports.iter().all(|report| report.passed);
    let (device, bad_lines) = (&device.info.name, &list.bad_lines);
    print(json!({"passed": passed, "device": device, "total_ms": total, "commands": rows, "bad_lines": bad_lines}));
    passed
}
