//! Checks a candidate's output against a trusted candidate's, on data of our own: the caller's may be zeros or NaN.

use super::ranking::Entry;
use super::request::{Request, Workspace};
use super::solvers::Algorithm;
use crate::error::{Error, Failure, Result};
use crate::ops::common::seeded::seeded;
use crate::runtime::Mem;
use crate::runtime::{Call, Engine, Ready};
use crate::tensor::{DataType, Tensor};

/// Past this estimate the fallback would dominate the search, and the default choice is trusted instead.
const FALLBACK_MICROSECONDS: f64 = 3e6;

pub struct Verifier<'a> {
    request: &'a Request<'a>,
    workspace: Workspace,
    buffers: [Mem; 3],
    trusted: Vec<u8>,
    /// The root mean square of the trusted output.
    typical: f64,
}

impl<'a> Verifier<'a> {
    /// `entries` are in the order of their estimates. Its buffers are temporaries of the engine.
    pub fn new(engine: &mut Engine, request: &'a Request, workspace: Workspace, entries: &[Entry]) -> Result<Self> {
        let (device, mut buffers) = (engine.device(), [Mem::NULL; 3]);
        for (i, tensor) in request.tensors.into_iter().enumerate() {
            buffers[i] = seeded(engine, tensor, i)?;
        }
        let fallback = Entry::fallback(&request.problem, &device);
        let affordable = FALLBACK_MICROSECONDS.min(engine.search_limit.as_secs_f64() * 1e6 / 20.0);
        let mut prepare = |entry: &Entry| engine.prepare(entry.plan(&device, Some(Workspace::ROLE.into())));
        let stand_ins = if fallback.microseconds > affordable { entries } else { &[] };
        let trusted = stand_ins
            .iter()
            .filter(|entry| is_exact(entry))
            .find_map(|entry| prepare(entry).ok())
            .map_or_else(|| prepare(&fallback), Ok)?;

        let mut verifier = Self { request, workspace, buffers, trusted: Vec::new(), typical: 0.0 };
        verifier.trusted = verifier.output_of(engine, &trusted)?;
        let squares: f64 = verifier.values(&verifier.trusted).filter(|v| v.is_finite()).map(|v| v * v).sum();
        verifier.typical = (squares / verifier.output().count() as f64).sqrt();
        Ok(verifier)
    }

    fn output(&self) -> &Tensor {
        self.request.tensors[self.request.output]
    }

    fn values<'b>(&self, bytes: &'b [u8]) -> impl Iterator<Item = f64> + 'b {
        let data_type = self.output().data_type();
        bytes.chunks_exact(data_type.bytes()).map(move |element| data_type.decode(element))
    }

    /// The buffer starts as NaN, so that an element that is not written shows, as does a write into a gap.
    fn output_of(&self, engine: &mut Engine, ready: &Ready) -> Result<Vec<u8>> {
        let (output, mut bytes) = (self.buffers[self.request.output], Vec::new());
        let no_memory = |error| Error::new(Failure::AllocFailed, format_args!("a host copy of the output: {error}"));
        bytes.try_reserve_exact(self.output().bytes()).map_err(no_memory)?;
        bytes.resize(self.output().bytes(), 0xff);
        engine.queue().fill(output, 0, bytes.len(), 0xff)?;
        let operands = self.request.operands(self.buffers, self.workspace);
        let call = Call { operands: &operands, scalars: &[("alpha", 1f32.into()), ("beta", 0f32.into())] };
        engine.measure(ready, &call, 1)?;
        engine.queue().read(output, 0, &mut bytes)?;
        Ok(bytes)
    }

    /// The first disagreement with the trusted output, in words.
    pub fn difference(&self, engine: &mut Engine, entry: &Entry, ready: &Ready) -> Result<Option<String>> {
        let bytes = self.output_of(engine, ready)?;
        if bytes == self.trusted {
            return Ok(None);
        }
        // Rounding errors add up like a random walk, and may also tip the rounding to a 16-bit type.
        let rounded_terms = if is_exact(entry) { 0 } else { self.request.problem.terms() };
        let tolerance = match self.output().data_type() {
            DataType::Float => 1.0 / 32768.0 + 3.0 * f64::from(f32::EPSILON) * (rounded_terms as f64).sqrt(),
            DataType::Half => 1.0 / 512.0,
            DataType::BFloat16 => 1.0 / 64.0,
            _ => 0.0,
        };
        let agree = |got: f64, want: f64| {
            got == want
                || (got.is_nan() && want.is_nan())
                || (got - want).abs() <= tolerance * (want.abs() + self.typical)
        };
        let mut pairs = self.values(&bytes).zip(self.values(&self.trusted)).enumerate();
        let first = pairs.find(|&(_, (got, want))| !agree(got, want));
        Ok(first.map(|(offset, (got, want))| format!("the element at offset {offset} is {got}, but must be {want}")))
    }
}

/// On the seeded data, which Winograd's transforms turn into numbers that round.
fn is_exact(entry: &Entry) -> bool {
    entry.solver.algorithm != Algorithm::Winograd
}
