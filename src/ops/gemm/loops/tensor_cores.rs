//! The host's side of `tensor_cores.h`.

use crate::runtime::{DeviceFacts, Program, TensorCores};

/// Beside the stages: their alignment, the tables, and what the driver keeps for each work-group.
const OVERHEAD_BYTES: usize = 5 << 10;

/// What a compute unit really has. NVIDIA's driver reports only the 48 KiB that a kernel argument may take.
fn local_bytes(device: &DeviceFacts) -> usize {
    match device.compute_capability {
        Some((8, 0 | 7)) => 164 << 10,
        Some((9 | 10, _)) => 228 << 10,
        Some(_) => 100 << 10,
        None => device.local_memory_bytes.min(228 << 10),
    }
}

/// Work-groups that a compute unit holds at once; 0 if the tile does not fit.
pub fn resident(device: &DeviceFacts, threads: usize, registers: usize, stage_bytes: usize) -> usize {
    if threads > device.max_group_size {
        return 0;
    }
    (65536 / (threads * registers)).max(1).min(local_bytes(device) / (stage_bytes + OVERHEAD_BYTES))
}

/// Multiply-adds of 16-bit numbers, with float sums, in a compute unit's cycle. TF32 has half as many.
pub fn rate(device: &DeviceFacts) -> f64 {
    match (device.tensor_cores, device.compute_capability) {
        (TensorCores::Wgmma | TensorCores::Emulated, _) => 2048.0,
        (_, Some((8, 0) | (9 | 10, _))) => 1024.0,
        _ => 256.0,
    }
}

/// `span` is the columns that a warpgroup multiplies.
pub fn define(program: Program, device: &DeviceFacts, resident: usize, span: usize) -> Program {
    let is_hopper = device.tensor_cores == TensorCores::Wgmma;
    let program = program
        .define("SPAN", span)
        .flag("WGMMA", is_hopper)
        .flag("EMULATED", device.tensor_cores == TensorCores::Emulated);
    if is_hopper {
        program.for_sm90a(resident)
    } else {
        program
    }
}
