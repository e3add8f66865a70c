//! MIOpenDriver: runs, verifies and times operations through the crate `miopen-rs`.
#![allow(non_snake_case)] // the program is named after the one that it replaces

mod commands;
mod device;
mod failure;
mod flags;
mod host;
mod real;
mod reference;
mod session;
mod tools;
mod verdict;

use std::process::ExitCode;

use serde_json::json;

use commands::Invocation;
use failure::Result;
use flags::Refusal;
use session::print;

fn main() -> ExitCode {
    let mut words: Vec<String> = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()).collect();
    let json = words.extract_if(.., |word| word == "--json").count() > 0;
    let passed = dispatch(&words, json).unwrap_or_else(|failure| {
        if json {
            print(json!({"passed": false, "errors": [failure.to_string()]}));
        } else {
            print(format_args!("FAILED: {failure}"));
        }
        false
    });
    ExitCode::from(u8::from(!passed))
}

fn usage() -> String {
    let bases: Vec<String> = commands::bases().map(|(name, ..)| name).collect();
    format!(
        "Usage: ./driver *base_arg* *other_args*\nSupported Base Arguments: {}, {}",
        bases.join(", "),
        tools::NAMES.join(", ")
    )
}

fn version() -> Result<String> {
    Ok(miopen_rs::version()?.map(|part| part.to_string()).join("."))
}

/// Returns whether all went well.
fn dispatch(words: &[String], json: bool) -> Result<bool> {
    failure::require!(!words.is_empty(), "Invalid Number of Input Arguments\n{}", usage());
    match words[0].as_str() {
        "-h" | "--help" | "-?" => print(usage()),
        "--version" if json => print(json!({"version": version()?})),
        "--version" => print(format_args!("MIOpen (version: {})", version()?)),
        name if tools::NAMES.contains(&name) => return tools::run(words, json),
        _ => return run_command(words, json),
    }
    Ok(true)
}

fn run_command(words: &[String], json: bool) -> Result<bool> {
    let Some((command, data_type)) = commands::find(&words[0]) else {
        return Err(failure::Failure::Usage(format!("Invalid Base Input Argument\n{}", usage())));
    };
    if !json {
        print(format_args!("MIOpenDriver {}", flags::command_line(words)));
    }
    let table = command.flags.concat();
    let flags = match flags::Flags::parse(&table, &words[1..]) {
        Ok(flags) => flags,
        Err(Refusal::Unknown(message) | Refusal::Malformed(message)) if json => {
            return Err(failure::Failure::Usage(message));
        }
        Err(refusal) => {
            print(match &refusal {
                Refusal::Help => flags::help(&table),
                Refusal::Unknown(message) => message.clone(),
                Refusal::Malformed(message) => format!("{message}\n{}", flags::help(&table)),
            });
            return Ok(matches!(refusal, Refusal::Help));
        }
    };
    let device = device::Device::open()?;
    let report = Invocation { command, data_type, flags }.run(&device, !json);
    if json {
        let mut object = json!(report);
        object["command"] = flags::command_line(words).into();
        object["device"] = device.info.name.clone().into();
        print(object);
    }
    Ok(report.passed)
}
