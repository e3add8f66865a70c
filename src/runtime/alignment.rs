//! Plans take every operand to start on an aligned address, but a pointer need only be aligned to its element. For a
//! call with such operands, a plan has a variant: its kernels access them element by element, or, where a kernel needs
//! aligned vectors to be fast at all, work on a copy in scratch memory.

use super::call::{Call, Operand};
use super::plan::{Arg, Buffer, BufferOffset, Launch, Plan};
use crate::backend::DeviceProperties;
use crate::tensor::{DataType, Tensor};

/// Gives the launch that copies a tensor's elements, and none of its gaps: to the first place from the second.
pub type Copier = fn(&DeviceProperties, &Tensor, [BufferOffset; 2]) -> Launch;

/// All of a call that its variant depends on, beside what its plan does.
pub type Key = Vec<(&'static str, usize)>;

/// The operands that are misaligned. Nearly always there are none.
pub fn key(call: &Call, alignment: usize) -> Key {
    let misaligned = call.operands.iter().filter(|operand| operand.bytes > 0 && !operand.mem.is_aligned(alignment));
    misaligned.map(|operand| (operand.role, operand.bytes)).collect()
}

pub fn variant(mut plan: Plan, call: &Call, key: &Key, device: &DeviceProperties, copy: Copier) -> Plan {
    let uses = |launch: &Launch, role| {
        launch.args.iter().any(|arg| matches!(arg, Arg::Buffer(Buffer::Operand(it)) if *it == role))
    };
    let (mut before, mut after) = (Vec::new(), Vec::new());
    for operand in call.operands.iter().filter(|operand| key.iter().any(|(role, _)| *role == operand.role)) {
        // Nothing tells what the elements of a buffer with no descriptor are, so it may not be aligned even to those.
        let needs_copy = |launch: &Launch| launch.program.needs_aligned || operand.tensor.is_none();
        if !plan.launches.iter().any(|launch| uses(launch, operand.role) && needs_copy(launch)) {
            continue;
        }
        let staged = plan.scratch(operand.bytes);
        for arg in plan.launches.iter_mut().flat_map(|launch| &mut launch.args) {
            if matches!(arg, Arg::Buffer(Buffer::Operand(role)) if *role == operand.role) {
                *arg = Arg::Staged(staged.offset);
            }
        }
        if !operand.is_workspace {
            let (tensor, skipped) = elements(operand);
            let [staged, own] = [staged, operand.role.into()].map(|start| start.after(skipped));
            before.push(copy(device, &tensor, [staged, own]));
            after.extend(operand.is_output.then(|| copy(device, &tensor, [own, staged])));
        }
    }
    plan.launches = before.into_iter().chain(plan.launches).chain(after).collect();
    for launch in plan.launches.iter_mut().filter(|launch| key.iter().any(|(role, _)| uses(launch, role))) {
        launch.program.defines.push(("MISALIGNED", "1".into()));
    }
    plan
}

/// What the operand holds, and the bytes before that.
fn elements(operand: &Operand) -> (Tensor, usize) {
    match operand.tensor {
        Some(tensor) => (tensor.clone(), operand.offset * tensor.data_type().bytes()),
        None => (Tensor::packed(operand.name, DataType::Int8, &[operand.bytes]).expect("it has been checked"), 0),
    }
}
