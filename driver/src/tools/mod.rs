//! The base arguments that are not operations.

mod cache;
mod devices;
mod lines;
mod list;
mod prebuild;
mod profile;
mod selftest;
mod tune;

use std::path::PathBuf;

use clap::{value_parser, Arg, ArgMatches, Command};

use crate::failure::{Failure, Result};
use crate::session::print;

pub const NAMES: [&str; 5] = ["devices", "run", "tune", "cache", "selftest"];

fn parser() -> Command {
    let list = [
        Arg::new("FILE").required(true).value_parser(value_parser!(PathBuf)).help("Commands or a log; - is stdin"),
        Arg::new("verify").long("verify").short('V').value_parser(["0", "1"]).help("Replaces each command's -V"),
        Arg::new("iter").long("iter").short('i').value_parser(value_parser!(u32).range(1..)).help("Replaces each -i"),
    ];
    let clear = Command::new("clear").long_flag("clear").about("Deletes both kinds, or one");
    let jobs = Arg::new("jobs").long("jobs").short('j').value_parser(value_parser!(u16).range(1..));
    let build = Command::new("build")
        .about("Builds the kernels of a list's commands, or of typical layers, on all cores")
        .args([list[0].clone().required(false), jobs.help("Processes at a time")]);
    let tools = [
        Command::new("devices").about("Lists the devices, and marks the one in use"),
        Command::new("run").about("Runs each distinct command once, and shows where the time goes").args(&list),
        Command::new("tune").about("Searches for each convolution's fastest kernel, and stores it").args(&list),
        Command::new("cache")
            .about("Shows the stored kernels and tuning results")
            .subcommand(build)
            .subcommand(clear.arg(Arg::new("KIND").value_parser(cache::KINDS))),
        Command::new("selftest").about("Checks and times this device, and prints a report. It sends nothing anywhere"),
    ];
    Command::new("MIOpenDriver")
        .no_binary_name(true)
        .bin_name("MIOpenDriver")
        .subcommands(tools.map(|tool| tool.after_help("--json prints the result for machines.")))
}

/// Returns whether all went well.
pub fn run(words: &[String], json: bool) -> Result<bool> {
    let matches: ArgMatches = match parser().try_get_matches_from(words) {
        Ok(matches) => matches,
        Err(error) if error.use_stderr() => return Err(Failure::Usage(error.to_string().replacen("error: ", "", 1))),
        Err(help) => {
            print(help);
            return Ok(true);
        }
    };
    match matches.subcommand() {
        Some(("run", options)) => profile::run(options, json),
        Some(("tune", options)) => tune::run(options, json),
        Some(("cache", options)) => match options.subcommand_matches("build") {
            Some(options) => prebuild::run(options, json),
            None => cache::run(options, json).map(|()| true),
        },
        Some(("selftest", _)) => selftest::run(json),
        _ => devices::run(json).map(|()| true),
    }
}
