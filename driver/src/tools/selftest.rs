//! `selftest`: a report on this device, for a bug report.

use std::fmt::Write;

use miopen_rs::DeviceInfo;
use serde_json::json;

use super::list::{Entry, List};
use super::profile::outcome;
use crate::device::Device;
use crate::failure::Result;
use crate::session::{giga_rate, print, Report};

/// Every family, on ragged shapes.
const CHECKED: &str = include_str!("selftest.txt");

/// Each with a flag that takes a batch size, which is smaller on a CPU.
const TIMED: [(&str, usize); 9] = [
    ("convfp16 -c 256 -H 28 -W 28 -k 256 -y 3 -x 3 -p 1 -q 1 -I NHWC -O NHWC -f NHWC -n", 16),
    ("convbfp16 -c 512 -H 28 -W 28 -k 256 -y 1 -x 1 -F 1 -n", 64),
    ("conv -c 128 -H 28 -W 28 -k 128 -y 3 -x 3 -p 1 -q 1 -F 1 -n", 32),
    ("convfp16 -c 96 -H 56 -W 56 -k 96 -g 96 -y 7 -x 7 -p 3 -q 3 -I NHWC -O NHWC -f NHWC -F 1 -n", 32),
    ("gemmfp16 -m 2048 -k 2048 -n", 2048),
    ("gemm -m 2048 -k 2048 -n", 1024),
    ("attentionfp16 --heads 4 --queries 1024 --head_size 64 -F 1 -n", 16),
    ("bnormfp16 -c 128 -H 56 -W 56 -m 1 -F 1 -s 1 -L NHWC -n", 64),
    ("layernormbfp16 --length 1024 -F 1 -n", 16384),
];
const ON_A_CPU: usize = 16;

/// Those that change what runs. Others may hold paths.
const SETTINGS: [&str; 3] = ["MIOPEN_DEVICE_CLASS", "MIOPEN_ALLOW_TF32", "MIOPEN_ALLOW_FLUSHING"];

pub fn run(json: bool) -> Result<bool> {
    let device = Device::open()?;
    let shrink = if device.info.is_gpu { 1 } else { ON_A_CPU };
    let timed: String = TIMED.iter().map(|(command, batch)| format!("{command} {} -i 5\n", batch / shrink)).collect();
    let list = List::parse(&format!("{CHECKED}{timed}"), |_| ());
    let reports = list.each(|entry| entry.invocation.run(&device, false));
    let passed = list.bad_lines.is_empty() && reports.iter().all(|it| it.passed);
    let rows: Vec<_> = list.entries.iter().zip(&reports).collect();
    let report = without_home(&describe(&device, &rows)?);
    print(if json { json!({"passed": passed, "report": report}).to_string() } else { report });
    Ok(passed)
}

fn describe(device: &Device, rows: &[(&Entry, &Report)]) -> Result<String> {
    let DeviceInfo { name, platform, compute_units, clock_mhz, device_version, driver_version, .. } = &device.info;
    let mut text = format!(
        "## Self-test of miopen-rs {}\n\n{name} ({platform}; {device_version}; driver {driver_version}), \
         {compute_units} compute units at {clock_mhz} MHz\n",
        env!("CARGO_PKG_VERSION")
    );
    let mut line = |line: std::fmt::Arguments| _ = writeln!(text, "{line}");
    for name in SETTINGS {
        std::env::var(name).iter().for_each(|value| line(format_args!("{name}={value}")));
    }
    let passed = rows.iter().filter(|(_, report)| report.passed).count();
    line(format_args!("\n{passed} of {} commands verify.", rows.len()));
    for (entry, report) in rows.iter().filter(|(_, report)| !report.passed) {
        let wrong =
            report.checks.iter().filter(|it| !it.passed).map(|it| format!("{} is off by {:.3e}", it.name, it.error));
        line(format_args!(
            "- FAILED `{}`: {}",
            entry.text,
            Vec::from_iter(report.errors.iter().cloned().chain(wrong)).join("; ")
        ));
    }
    if let Some(refusal) = miopen_rs::first_refusal() {
        line(format_args!("\nThe first kernel that gave way to another:\n```\n{refusal}\n```"));
    }
    line(format_args!(
        "\n| Command | Stage | Check | ms | TFLOP/s | Of the peak | GB/s | Solver |\n|---|---|---|--:|--:|--:|--:|---|"
    ));
    for (entry, report) in &rows[rows.len().saturating_sub(TIMED.len())..] {
        let peak = device.handle.peak_teraflops(entry.invocation.data_type)?;
        for stage in &report.stages {
            let (ms, solver) = (stage.min_kernel_ms, stage.solver.as_deref().unwrap_or(""));
            let (rate, bytes) = (giga_rate(stage.flops, ms) / 1e3, giga_rate(stage.bytes as f64, ms));
            let arithmetic =
                if stage.flops > 0.0 { format!("{rate:.3} | {:.0}%", 100.0 * rate / peak) } else { " |".into() };
            line(format_args!(
                "| `{}` | {} | {} | {ms:.3} | {arithmetic} | {bytes:.0} | {solver} |",
                entry.text,
                stage.name,
                outcome(report)
            ));
        }
    }
    Ok(text)
}

/// A message may name a file, and a home folder its user.
fn without_home(text: &str) -> String {
    match std::env::var("HOME") {
        Ok(home) if home.len() > 1 => text.replace(&home, "~"),
        _ => text.into(),
    }
}
