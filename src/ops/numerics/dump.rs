//! `MIOPEN_DUMP_TENSOR_PATH`: a convolution's tensors as the files that MIOpenDriver reads.

use crate::error::Result;
use crate::ops::conv::request::Workspace;
use crate::runtime::{logging, settings, Call, Engine};
use crate::tensor::Tensor;

/// Writes the three tensors, if the call is a convolution and a prefix is set, and logs the command that replays it.
pub fn dump_convolution(engine: &Engine, call: &Call) -> Result<()> {
    let is_convolution = call.operands.iter().any(|operand| operand.role == Workspace::ROLE)
        && call.operands.iter().take(3).all(|operand| ["x", "w", "y"].contains(&operand.role));
    let Some(prefix) = settings::get().tensor_dump_prefix.as_ref().filter(|_| is_convolution) else { return Ok(()) };
    // Operands come in the order x, w, y, whatever a transposed convolution makes of their roles.
    let names = match call.operands.iter().position(|operand| operand.is_output) {
        Some(0) => ["dx", "w", "dy"],
        Some(1) => ["x", "dw", "dy"],
        _ => ["x", "w", "y"],
    };
    let mut inputs = String::new();
    for ((operand, name), flag) in call.operands.iter().zip(names).zip(["--in_data", "--weights", "--dout_data"]) {
        let Some(tensor) = operand.tensor else { continue };
        let mut bytes = vec![0; tensor.bytes()];
        if !bytes.is_empty() {
            engine.queue().read(operand.mem, 0, &mut bytes)?;
        }
        let mut file = prefix.clone().into_os_string();
        file.push(format!("_{name}.bin"));
        if let Err(error) = std::fs::write(&file, without_gaps(tensor, bytes)) {
            log::warn!("MIOPEN_DUMP_TENSOR_PATH: cannot write {}: {error}", file.display());
            return Ok(());
        }
        log::info!("wrote {name} to {}", file.display());
        if !operand.is_output {
            let file = file.to_string_lossy();
            inputs += &format!(" {flag} {}", shlex::try_quote(&file).expect("a setting holds no null"));
        }
    }
    if let Some(command) = logging::current_command() {
        log::warn!("to replay the call: {command}{inputs}");
    }
    Ok(())
}

/// A driver command keeps a named layout, and takes any other view as packed.
fn without_gaps(tensor: &Tensor, bytes: Vec<u8>) -> Vec<u8> {
    if tensor.is_packed() || tensor.named_layout().is_some() {
        return bytes;
    }
    let size = tensor.data_type().bytes();
    let offset = |index: usize| {
        let step = |(offset, rest), (length, stride)| (offset + rest % length * stride, rest / length);
        tensor.axes().rev().fold((0, index), step).0
    };
    (0..tensor.count()).flat_map(|index| &bytes[offset(index) * size..][..size]).copied().collect()
}
