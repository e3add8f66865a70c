//! One command's run: its tensors, its timed stages, its checks, and the lines and the report that tell of them.

use std::fmt::Display;
use std::io::Write;
use std::path::Path;
use std::time::Instant;

use serde::Serialize;

use crate::device::{Array, Device};
use crate::failure::{Failure, Result};
use crate::flags::Flags;
use crate::host::{Host, Layout, Type};
use crate::real::Real;
use crate::verdict::Verdict;

/// The end of most lines that report a pass.
pub const VERIFIES: &str = "Verifies on CPU and GPU";

/// The range of generated values, unless an operation needs another.
pub const SIGNED: [f64; 2] = [-1.0, 1.0];

/// For results that are compared only element by element.
pub const NO_LIMIT: f64 = f64::INFINITY;

/// Prints a line. A reader that has gone, such as `head`, is no failure.
pub fn print(line: impl Display) {
    _ = writeln!(std::io::stdout(), "{line}");
}

/// A number as C's `%g` writes it.
pub fn general(number: f64) -> String {
    gpoint::GPoint(number).to_string()
}

#[derive(Clone, Default, Serialize)]
pub struct Report {
    pub passed: bool,
    pub stages: Vec<Stage>,
    pub checks: Vec<Verdict>,
    pub errors: Vec<String>,
    /// Where NaN and Inf are, and where they come from.
    pub notes: Vec<String>,
}

impl Report {
    pub fn kernel_ms(&self) -> f64 {
        self.stages.iter().fold(0.0, |sum, stage| sum + stage.kernel_ms)
    }
}

/// Times are in milliseconds. Averages leave out the first iteration when there are several.
#[derive(Clone, Default, Serialize)]
pub struct Stage {
    pub name: &'static str,
    pub solver: Option<String>,
    pub flops: f64,
    pub bytes: usize,
    pub iterations: usize,
    pub kernel_ms: f64,
    pub min_kernel_ms: f64,
    pub last_kernel_ms: f64,
    pub wall_ms: f64,
}

impl Stage {
    /// A stage that reads or writes each of these tensors once.
    pub fn over(name: &'static str, tensors: &[&Array]) -> Self {
        let bytes = tensors.iter().map(|array| array.layout().count() * array.layout().data_type.bytes()).sum();
        Self { name, bytes, ..Self::default() }
    }
}

/// Billions of `amount` in a second.
pub fn giga_rate(amount: f64, milliseconds: f64) -> f64 {
    if milliseconds > 0.0 {
        amount / milliseconds / 1e6
    } else {
        0.0
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pass {
    Forward,
    Backward,
}

impl Display for Pass {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{self:?}")
    }
}

pub struct Session<'a> {
    pub device: &'a Device,
    pub flags: &'a Flags,
    pub data_type: Type,
    pub verifies: bool,
    pub report: Report,
    /// Whether lines reach stdout.
    prints: bool,
    iterations: usize,
    prints_times: bool,
    prints_wall_times: bool,
    dumps: bool,
    seed: u64,
    /// Whether a data file holds NaN or Inf.
    has_non_finite_input: bool,
}

impl<'a> Session<'a> {
    pub fn new(device: &'a Device, flags: &'a Flags, data_type: Type, prints: bool) -> Result<Self> {
        let optional = |name| if flags.has(name) { flags.switch(name) } else { Ok(false) };
        let prints_times = flags.switch("time")?;
        device.handle.enable_profiling(prints_times || !prints)?;
        Ok(Self {
            device,
            flags,
            data_type,
            verifies: flags.switch("verify")?,
            report: Report::default(),
            prints,
            iterations: flags.positive("iter")?,
            prints_times,
            prints_wall_times: optional("wall")? && prints_times,
            dumps: optional("dump_output")?,
            seed: 0,
            has_non_finite_input: false,
        })
    }

    pub fn say(&self, line: impl Display) {
        if self.prints {
            print(line);
        }
    }

    pub fn say_time(&self, line: impl Display) {
        if self.prints_times {
            self.say(line);
        }
    }

    pub fn say_wall_time(&self, line: impl Display) {
        if self.prints_wall_times {
            self.say(line);
        }
    }

    fn note(&mut self, line: String) {
        self.say(&line);
        self.report.notes.push(line);
    }

    pub fn random(&mut self, layout: Layout, range: [f64; 2]) -> Result<Array> {
        self.seed += 1;
        self.device.array(layout, |layout| Host::random(layout, range, self.seed))
    }

    /// The leading bytes of the file that `flag` names, or random values if it names none.
    pub fn input(&mut self, flag: &str, layout: Layout, range: [f64; 2]) -> Result<Array> {
        let path = self.flags.text(flag);
        if path.is_empty() {
            return self.random(layout, range);
        }
        let array = self.device.array(layout, |layout| read_file(flag, path, layout))?;
        self.say(format_args!("Read data from input file {path}"));
        if let Some(found) = array.host.describe_non_finite(flag) {
            self.has_non_finite_input = true;
            self.note(format!("Input {path} is not finite: {found}"));
        }
        Ok(array)
    }

    /// An output starts as NaN, so that a missed write fails, unless `beta` makes it an input too.
    pub fn blended_output(&mut self, layout: Layout, beta: f32) -> Result<Array> {
        if beta == 0.0 {
            self.device.output(layout)
        } else {
            self.random(layout, SIGNED)
        }
    }

    /// Runs one pass of the command. A failure is reported and does not stop later passes.
    pub fn pass(&mut self, pass: Pass, body: impl FnOnce(&mut Self) -> Result<()>) {
        let Err(failure) = body(self) else { return };
        if !matches!(failure, Failure::Library { .. }) {
            self.say(&failure);
        }
        self.say(format_args!("Run{pass}GPU() FAILED, rc = {:#x}", failure.code()));
        self.report.errors.push(failure.to_string());
    }

    /// Times `call`. The outputs are those of its first iteration, since later ones may build on them.
    pub fn measure<const N: usize>(
        &mut self,
        mut stage: Stage,
        outputs: [&Array; N],
        call: impl Fn() -> miopen_rs::Result<()>,
    ) -> Result<(Stage, [Host; N])> {
        let mut results = outputs.map(|array| Host { layout: array.layout().clone(), bytes: Vec::new() });
        stage.iterations = (self.iterations - 1).max(1);
        stage.min_kernel_ms = f64::INFINITY;
        for iteration in 0..self.iterations {
            let started = Instant::now();
            call()?;
            self.device.handle.finish()?;
            let wall_ms = started.elapsed().as_secs_f64() * 1e3;
            stage.last_kernel_ms = self.device.handle.kernel_milliseconds()?.into();
            stage.min_kernel_ms = stage.min_kernel_ms.min(stage.last_kernel_ms);
            if iteration > 0 || self.iterations == 1 {
                stage.kernel_ms += stage.last_kernel_ms / stage.iterations as f64;
                stage.wall_ms += wall_ms / stage.iterations as f64;
            }
            if iteration == 0 && (self.verifies || self.dumps) {
                for (result, array) in results.iter_mut().zip(outputs) {
                    *result = array.fetch()?;
                }
            }
        }
        self.report.stages.push(stage.clone());
        Ok((stage, results))
    }

    /// Checks every element, prints the verdict's line, and names the worst element of a failure.
    pub fn verify(
        &mut self,
        name: &str,
        result: &Host,
        limit: f64,
        reference: impl Fn(usize) -> Real + Sync,
        line: impl FnOnce(&Verdict) -> String,
    ) {
        let verdict = self.judge(name, result, limit, reference);
        self.say(line(&verdict));
        self.record(verdict, result);
    }

    pub fn judge(&self, name: &str, result: &Host, limit: f64, reference: impl Fn(usize) -> Real + Sync) -> Verdict {
        Verdict::new(name, result, limit, self.has_non_finite_input, reference)
    }

    pub fn record(&mut self, verdict: Verdict, result: &Host) {
        if !verdict.passed {
            self.say(verdict.describe_worst());
        } else if let Some(found) =
            (verdict.non_finite_elements > 0).then(|| result.describe_non_finite(&verdict.name)).flatten()
        {
            let cause = match self.has_non_finite_input {
                true => "they come from the inputs, and the reference has them too".to_owned(),
                false => format!("the inputs are finite, but the exact result overflows {:?}", result.layout.data_type),
            };
            self.note(format!("Output is not finite: {found}; {cause}"));
        }
        self.report.checks.push(verdict);
    }

    /// Under `--dump_output`, writes `dump_<name>.bin`.
    pub fn dump(&mut self, name: &str, values: &Host) {
        if self.dumps {
            self.write_file(Path::new(&format!("dump_{name}.bin")), values);
        }
    }

    /// The same for a reference, in the layout of the result that it is for.
    pub fn dump_reference(&mut self, name: &str, like: &Host, data_type: Type, value: impl Fn(usize) -> Real) {
        let layout = Layout { data_type, ..like.layout.clone() };
        if let Some(Ok(values)) = self.dumps.then(|| Host::from_fn(layout, |index| value(index).value)) {
            self.dump(name, &values);
        }
    }

    pub fn write_file(&mut self, path: &Path, values: &Host) {
        let Err(error) = std::fs::write(path, &values.bytes) else {
            return self.say(format_args!("Wrote output to file {}", path.display()));
        };
        let message = format!("Could not open file {} for writing\n{error}", path.display());
        self.say(&message);
        self.report.errors.push(message);
    }
}

fn read_file(flag: &str, path: &str, layout: Layout) -> Result<Host> {
    use std::io::Read;
    let (needed, mut bytes) = (layout.bytes()?, Vec::new());
    let read = std::fs::File::open(path).and_then(|file| file.take(needed as u64).read_to_end(&mut bytes));
    match read {
        Ok(found) if found == needed => Ok(Host { layout, bytes }),
        Ok(found) => Err(Failure::Resource(format!(
            "--{flag}: {path} has {found} bytes, but {:?} elements of type {:?} need {needed}",
            layout.lengths, layout.data_type
        ))),
        Err(error) => Err(Failure::Resource(format!("Could not open file {path} for reading\n--{flag}: {error}"))),
    }
}
