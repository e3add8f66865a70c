//! `MIOPEN_CHECK_NUMERICS` and `MIOPEN_DUMP_TENSOR_PATH`: a call's tensors are scanned before and after it runs.

mod scan;

use super::conv::request::Workspace;
use crate::error::{Error, Failure, Result};
use crate::runtime::{settings, Call, Engine, Operand, Ready};
use crate::tensor::DataType;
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

/// Writes the three tensors, if the call is a convolution and a prefix is set.
fn dump_convolution(engine: &Engine, call: &Call) -> Result<()> {
    let is_convolution = call.operands.iter().any(|operand| operand.role == Workspace::ROLE)
        && call.operands.iter().take(3).all(|operand| ["x", "w", "y"].contains(&operand.role));
    let Some(prefix) = settings::get().tensor_dump_prefix.as_ref().filter(|_| is_convolution) else { return Ok(()) };
    // Operands come in the order x, w, y, whatever a transposed convolution makes of their roles.
    let names = match call.operands.iter().position(|operand| operand.is_output) {
        Some(0) => ["dx", "w", "dy"],
        Some(1) => ["x", "dw", "dy"],
        _ => ["x", "w", "y"],
    };
    for (operand, name) in call.operands.iter().zip(names) {
        let mut bytes = vec![0; operand.tensor.map_or(0, |tensor| tensor.bytes())];
        if !bytes.is_empty() {
            operand.mem.read(engine.queue(), 0, &mut bytes)?;
        }
        let mut file = prefix.clone().into_os_string();
        file.push(format!("_{name}.bin"));
        match std::fs::write(&file, bytes) {
            Ok(()) => log::info!("wrote {name} to {}", file.display()),
            Err(error) => log::warn!("MIOPEN_DUMP_TENSOR_PATH: cannot write {}: {error}", file.display()),
        }
    }
    Ok(())
}
