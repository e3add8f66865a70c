//! One file for each operation: its flags, its calls, and the lines that scripts parse.

mod activ;
mod attention;
mod bnorm;
mod cba_infer;
mod conv;
mod ctc;
mod dropout;
mod gemm;
mod lrn;
mod norms;
mod pool;
mod reduce;
mod rnn;
mod shared;
mod softmax;
mod tensorop;

use crate::device::Device;
use crate::failure::{Failure, Result};
use crate::flags::{Flag, Flags};
use crate::host::Type;
use crate::session::{print, Report, Session};

pub struct Command {
    pub name: &'static str,
    /// Each type has its own base argument: the name and the type's suffix.
    pub types: &'static [Type],
    pub flags: &'static [&'static [Flag]],
    pub run: fn(&mut Session) -> Result<()>,
}

static COMMANDS: &[&Command] = &[
    &conv::COMMAND,
    &cba_infer::COMMAND,
    &pool::COMMAND,
    &lrn::COMMAND,
    &activ::COMMAND,
    &softmax::COMMAND,
    &bnorm::COMMAND,
    &rnn::COMMAND,
    &gemm::COMMAND,
    &ctc::COMMAND,
    &dropout::COMMAND,
    &tensorop::COMMAND,
    &reduce::COMMAND,
    &norms::LAYER,
    &norms::RMS,
    &norms::GROUP,
    &attention::COMMAND,
];

pub fn bases() -> impl Iterator<Item = (String, &'static Command, Type)> {
    let suffix = |data_type| match data_type {
        Type::Half => "fp16",
        Type::BFloat16 => "bfp16",
        Type::Double => "fp64",
        Type::Int8 => "int8",
        _ => "",
    };
    COMMANDS.iter().flat_map(move |&command| {
        command
            .types
            .iter()
            .map(move |&data_type| (format!("{}{}", command.name, suffix(data_type)), command, data_type))
    })
}

pub fn find(base: &str) -> Option<(&'static Command, Type)> {
    bases().find(|(name, ..)| name.eq_ignore_ascii_case(base)).map(|(_, command, data_type)| (command, data_type))
}

pub struct Invocation {
    pub command: &'static Command,
    pub data_type: Type,
    pub flags: Flags,
}

impl Invocation {
    pub fn run(&self, device: &Device, prints: bool) -> Report {
        let mut report = Report::default();
        let outcome = Session::new(device, &self.flags, self.data_type, prints).and_then(|mut session| {
            let outcome = (self.command.run)(&mut session);
            report = session.report;
            outcome
        });
        if let Err(failure) = outcome {
            let stopped = format!("AllocateBuffersAndCopy() FAILED, rc = {}", failure.code());
            match &failure {
                _ if !prints => {}
                Failure::Usage(message) => print(message),
                Failure::Resource(message) => print(format_args!("{message}\n{stopped}")),
                Failure::Library { .. } => print(stopped),
            }
            report.errors.push(failure.to_string());
        }
        report.passed = report.errors.is_empty() && report.checks.iter().all(|check| check.passed);
        report
    }
}
