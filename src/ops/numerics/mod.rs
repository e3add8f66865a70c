//! `MIOPEN_CHECK_NUMERICS` and `MIOPEN_DUMP_TENSOR_PATH`: a call's tensors are scanned before and after it runs.

mod dump;
mod scan;

use crate::error::{Error, Failure, Result};
use crate::runtime::{settings, Call, Engine, Operand, Ready};
use crate::tensor::DataType;
use dump::dump_convolution;
use scan::{scan, Findings};

// The bits of the setting.
const LOG_ALL: u64 = 0x01;
const LOG_BAD: u64 = 0x02;
const FAIL: u64 = 0x04;
const ABORT: u64 = 0x08;
const STATISTICS: u64 = 0x10;

fn is_set(bits: u64) -> bool {
    settings::get().check_numerics & bits != 0
}

/// Takes the place of `Engine::execute`. Under a setting that stops at a bad input, the call does not run.
pub fn execute_and_scan(engine: &mut Engine, ready: &Ready, call: &Call) -> Result<()> {
    let mut bad = scan_side(engine, call, false)?;
    if bad.is_empty() || !is_set(FAIL | ABORT) {
        engine.execute_uninspected(ready, call)?;
        bad.extend(scan_side(engine, call, true)?);
    }
    if bad.is_empty() {
        return Ok(());
    }
    dump_convolution(engine, call)?;
    let message = format!("MIOPEN_CHECK_NUMERICS: {}", bad.join("; "));
    if is_set(ABORT) {
        log::error!("{message}");
        std::process::abort();
    }
    if is_set(FAIL) {
        return Err(Error::new(Failure::Internal, message));
    }
    Ok(())
}

/// Scans the inputs or the outputs, and tells of each that holds a bad value.
fn scan_side(engine: &mut Engine, call: &Call, outputs: bool) -> Result<Vec<String>> {
    let mut bad = Vec::new();
    for &Operand { name, mem, tensor, offset, .. } in
        call.operands.iter().filter(|operand| operand.is_output == outputs)
    {
        let is_float = |data_type| data_type == DataType::Double || DataType::FLOATS.contains(&data_type);
        let Some(tensor) = tensor.filter(|it| is_float(it.data_type()) && !it.is_empty() && !mem.is_null()) else {
            continue;
        };
        let Findings { sum, absolute_sum, least, most, zeros, nans, infs } = scan(engine, tensor, mem, offset)?;
        let found = ["", "NaN", "Inf", "NaN and Inf"][(nans | infs << 1) as usize];
        if is_set(LOG_ALL) || (is_set(LOG_BAD) && !found.is_empty()) {
            let level = if found.is_empty() { log::Level::Info } else { log::Level::Warn };
            let side = if outputs { "OUTPUT" } else { "INPUT " };
            log::log!(level, "{side} ptr={:p} zeros={zeros} nans={nans} infs={infs}  {{{name}: {tensor}}}", mem.raw());
            if is_set(STATISTICS) {
                let [mean, absolute_mean] =
                    [sum, absolute_sum].map(|sum| sum / (tensor.count() * tensor.vector_width()) as f32);
                log::log!(level, "Stats: mean={mean:?} absmean={absolute_mean:?} min={least:?} max={most:?}");
            }
        }
        if !found.is_empty() {
            bad.push(format!("the {} {name} holds {found}", if outputs { "output" } else { "input" }));
        }
    }
    Ok(bad)
}
