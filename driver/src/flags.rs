//! A command's flags: `--long VALUE` or `-s VALUE`, of which the last occurrence wins.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use clap::error::{ContextKind, ErrorKind};
use clap::{Arg, ArgAction};

use crate::failure::{Failure, Result};

/// Every size passes through a C `int`.
pub const LARGEST: usize = i32::MAX as usize;

#[derive(Clone, Copy)]
pub struct Flag {
    long: &'static str,
    short: Option<char>,
    alias: Option<&'static str>,
    default: &'static str,
    help: &'static str,
}

pub const fn flag(long: &'static str, short: char, default: &'static str, help: &'static str) -> Flag {
    Flag { short: Some(short), ..long_flag(long, default, help) }
}

pub const fn long_flag(long: &'static str, default: &'static str, help: &'static str) -> Flag {
    Flag { long, short: None, alias: None, default, help }
}

impl Flag {
    /// The long name in another release of MIOpen.
    pub const fn also(self, alias: &'static str) -> Self {
        Self { alias: Some(alias), ..self }
    }
}

/// Why there are no flags to run with.
pub enum Refusal {
    Help,
    Unknown(String),
    /// The list of flags follows this message.
    Malformed(String),
}

/// The value of each of a command's flags, by its long name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Flags(BTreeMap<&'static str, String>);

pub fn help(table: &[Flag]) -> String {
    let mut table = table.to_vec();
    table.sort_by_key(|flag| flag.short.unwrap_or(char::MAX));
    let rows = table.iter().map(|Flag { long, short, default, help, .. }| {
        let short = short.map_or(String::new(), |short| format!("-{short}"));
        let default = if default.is_empty() { String::new() } else { format!(" (Default={default})") };
        format!("\n      --{long:<22}{short:<6}{help}{default}")
    });
    rows.fold("MIOpen Driver Input Flags: \n".to_owned(), |text, row| text + &row)
}

impl Flags {
    pub fn parse(table: &[Flag], words: &[String]) -> std::result::Result<Self, Refusal> {
        let arguments = table.iter().map(|flag| {
            let argument = Arg::new(flag.long).long(flag.long).short(flag.short).aliases(flag.alias);
            argument.default_value(flag.default).allow_hyphen_values(true)
        });
        let help = Arg::new("help").long("help").short('h').short_alias('?').action(ArgAction::Help);
        let parser = clap::Command::new("MIOpenDriver").no_binary_name(true).disable_help_flag(true);
        let parser = parser.args_override_self(true).args(arguments).arg(help);
        let mut found =
            parser.try_get_matches_from(words.iter().map(|word| with_plain_dashes(word))).map_err(refusal)?;
        Ok(Self(table.iter().map(|flag| (flag.long, found.remove_one(flag.long).unwrap_or_default())).collect()))
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// Does nothing if the command lacks the flag.
    pub fn set(&mut self, name: &str, value: impl ToString) {
        if let Some(old) = self.0.get_mut(name) {
            *old = value.to_string();
        }
    }

    pub fn text(&self, name: &str) -> &str {
        &self.0[name]
    }

    pub fn bad(&self, name: &str, needed: impl std::fmt::Display) -> Failure {
        Failure::Usage(format!("--{name} is {:?}, but must be {needed}", self.text(name)))
    }

    pub fn integer(&self, name: &str) -> Result<i64> {
        match self.text(name).trim() {
            "" => Ok(0),
            text => text.parse().map_err(|_| self.bad(name, "a whole number")),
        }
    }

    pub fn switch(&self, name: &str) -> Result<bool> {
        Ok(self.integer(name)? != 0)
    }

    /// One of the library's enums, whose values count up from 0, and for our own from 100.
    pub fn enumeration<T>(&self, name: &str, from_value: fn(usize) -> Option<T>) -> Result<T> {
        let count = (0..).map_while(from_value).count();
        let ours = (100..).map_while(from_value).count();
        let needed = format!(
            "from 0 to {}{}",
            count - 1,
            if ours > 0 { format!(", or from 100 to {}", 99 + ours) } else { String::new() }
        );
        usize::try_from(self.integer(name)?).ok().and_then(from_value).ok_or_else(|| self.bad(name, needed))
    }

    pub fn within(&self, name: &str, range: RangeInclusive<usize>) -> Result<usize> {
        let number = usize::try_from(self.integer(name)?).ok().filter(|number| range.contains(number));
        number.ok_or_else(|| self.bad(name, format_args!("from {} to {}", range.start(), range.end())))
    }

    pub fn size(&self, name: &str) -> Result<usize> {
        self.within(name, 0..=LARGEST)
    }

    pub fn positive(&self, name: &str) -> Result<usize> {
        self.within(name, 1..=LARGEST)
    }

    /// The values of the last `count` of three flags, which are for depth, height and width.
    pub fn spatial(&self, names: [&str; 3], count: usize, least: usize) -> Result<Vec<usize>> {
        names[3 - count..].iter().map(|name| self.within(name, least..=LARGEST)).collect()
    }

    pub fn real(&self, name: &str) -> Result<f32> {
        let number = self.text(name).trim().parse().ok().filter(|number: &f32| number.is_finite());
        number.ok_or_else(|| self.bad(name, "a finite number, written with a decimal point"))
    }

    pub fn list(&self, name: &str) -> Result<Vec<usize>> {
        let text = self.text(name);
        sizes(text, if text.contains(',') { ',' } else { ' ' })
            .ok_or_else(|| self.bad(name, "whole numbers from 0 up, with commas between them"))
    }

    /// A list whose last value repeats until there are `count`.
    pub fn list_of(&self, name: &str, count: usize) -> Result<Vec<usize>> {
        let mut list = self.list(name)?;
        list.resize(count, list[list.len() - 1]);
        Ok(list)
    }

    /// The position of the value among `choices`. `complaint` is MIOpen's text, which scripts may look for.
    pub fn choice(&self, name: &str, choices: &[&str], complaint: &str) -> Result<usize> {
        let position = choices.iter().position(|choice| choice.eq_ignore_ascii_case(self.text(name).trim()));
        position.ok_or_else(|| {
            Failure::Usage(format!("{complaint}: {}", self.bad(name, format_args!("one of {}", choices.join(", ")))))
        })
    }
}

/// Word processors and web pages turn the hyphens that start a flag, one or two, into one dash.
pub fn with_plain_dashes(word: &str) -> String {
    let rest = word.trim_start_matches(['-', '‐', '‑', '‒', '–', '—', '−']);
    if word[..word.len() - rest.len()].is_ascii() {
        return word.to_owned();
    }
    let is_long = rest.len() > 1 && rest.bytes().take(2).all(|letter| letter.is_ascii_alphabetic() || letter == b'_');
    format!("{}{rest}", if is_long { "--" } else { "-" })
}

/// At least one size. A separator may also follow the last.
pub fn sizes(text: &str, separator: char) -> Option<Vec<usize>> {
    let items = text.trim().trim_end_matches(separator).split(separator);
    items.map(|item| item.trim().parse().ok().filter(|&size| size <= LARGEST)).collect()
}

fn refusal(error: clap::Error) -> Refusal {
    let word = error.get(ContextKind::InvalidArg).map(ToString::to_string).unwrap_or_default();
    match (error.kind(), word.strip_prefix("--"), word.strip_prefix('-')) {
        (ErrorKind::DisplayHelp, ..) => Refusal::Help,
        (ErrorKind::UnknownArgument, Some(long), _) => Refusal::Unknown(format!("Long Name: {long} Not Found !")),
        (ErrorKind::UnknownArgument, _, Some(short)) => Refusal::Unknown(format!("Input Flag: {short} Not Found !")),
        (ErrorKind::UnknownArgument, ..) => Refusal::Malformed(format!("Illegal input flag\n{word:?} follows no flag")),
        _ => Refusal::Malformed(format!("{} needs a value", word.split(' ').next().unwrap_or_default())),
    }
}

/// The words as one line that reads back the same.
pub fn command_line(words: &[String]) -> String {
    let quoted = |word: &String| match word.contains(char::is_whitespace) {
        true => shlex::try_quote(word).map_or(word.clone(), String::from),
        false => word.clone(),
    };
    words.iter().map(quoted).collect::<Vec<_>>().join(" ")
}
