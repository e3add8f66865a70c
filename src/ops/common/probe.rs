//! Runs a matrix kernel and the portable one on the user's device, and compares their results.

use super::seeded::seeded;
use crate::error::Result;
use crate::runtime::{Call, Engine, Operand, Probe, Reuse};
use crate::tensor::Tensor;

/// The two may round one value to different neighbours, in bfloat16.
const ROUNDING: f64 = 1.0 / 128.0;

pub fn agrees(engine: &mut Engine, probe: Probe) -> Result<bool> {
    let Probe { plans, inputs, output: (data_type, count), scalars, slack } = probe;
    let [ours, portable] = engine.with_temporaries(|engine| {
        let bytes = count * data_type.bytes();
        let output = engine.temporary(bytes, Reuse::Never)?;
        let mut operands = vec![Operand::bytes(Probe::OUTPUT, bytes, output)];
        for (seed, (role, data_type, count)) in inputs.into_iter().enumerate() {
            let tensor = Tensor::packed(role, data_type, &[count])?;
            operands.push(Operand::bytes(role, tensor.bytes(), seeded(engine, &tensor, seed)?));
        }
        let mut results = [vec![0; bytes], vec![0; bytes]];
        for (plan, result) in plans.into_iter().zip(&mut results) {
            let ready = engine.prepare(plan)?;
            engine.queue().write(output, 0, result)?;
            engine.execute_uninspected(&ready, &Call { operands: &operands, scalars: &scalars })?;
            engine.queue().read(output, 0, result)?;
        }
        Ok(results.map(|it| Vec::from_iter(it.chunks(data_type.bytes()).map(|bytes| data_type.decode(bytes)))))
    })?;
    let peak = portable.iter().filter(|it| it.is_finite()).fold(0.0, |peak, it| it.abs().max(peak));
    let is_near = |(a, b): (&f64, &f64)| {
        a == b || (a.is_nan() && b.is_nan()) || (a - b).abs() <= ROUNDING * b.abs().min(peak) + slack * peak
    };
    Ok(ours.iter().zip(&portable).all(is_near))
}
