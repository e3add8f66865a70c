//! MIOpen's attention problem, whose factors and dropout lie in device memory.

use super::problem::Id;
use super::run::Run;
use crate::error::Result;
use crate::ops::attention::{Attention, Causal, Scaled, ScaledBackward, ScaledForward};
use crate::ops::common::Argument;

fn optional(run: &mut Run, id: Id, is_output: bool) -> Result<Option<Argument>> {
    run.has(id).then(|| run.add(id, run.descriptor(id)?, |it| it.written(is_output))).transpose()
}

fn each<const N: usize>(run: &mut Run, ids: [Id; N], is_output: bool) -> Result<[Option<Argument>; N]> {
    let all = ids.into_iter().map(|id| optional(run, id, is_output)).collect::<Result<Vec<_>>>()?;
    Ok(all.try_into().expect("one for each"))
}

pub fn run(run: &mut Run, scale: f32, is_forward: bool) -> Result<()> {
    let [q, k, v] = ["miopenTensorMhaQ", "miopenTensorMhaK", "miopenTensorMhaV"].map(|id| run.input(id, id));
    let causal =
        if run.scalar("miopenTensorMhaMask", 0.0).unwrap_or(0.0) == 0.0 { Causal::No } else { Causal::FromStart };
    let scaled = Scaled {
        attention: Attention::new([q?, k?, v?], optional(run, "miopenTensorMhaBias", false)?, causal, scale)?,
        factors: each(
            run,
            [
                "miopenTensorMhaDescaleQ",
                "miopenTensorMhaDescaleK",
                "miopenTensorMhaDescaleV",
                "miopenTensorMhaDescaleS",
                "miopenTensorMhaScaleS",
            ],
            false,
        )?,
        dropout: each(
            run,
            ["miopenTensorMhaDropoutProbability", "miopenTensorMhaDropoutSeed", "miopenTensorMhaDropoutOffset"],
            false,
        )?,
    };
    let scalars = [("scale", scale.into())];
    if is_forward {
        let [stats, peaks] =
            [["miopenTensorMhaM", "miopenTensorMhaZInv"], ["miopenTensorMhaAmaxO", "miopenTensorMhaAmaxS"]]
                .map(|ids| each(run, ids, true));
        let (o, factor) = (run.output("miopenTensorMhaO", "o", &[])?, optional(run, "miopenTensorMhaScaleO", false)?);
        return run.finish(&ScaledForward { scaled, o, factor, stats: stats?, peaks: peaks? }.checked()?, &scalars);
    }
    let [o, d_o, greatest, inverse] =
        ["miopenTensorMhaO", "miopenTensorMhaDO", "miopenTensorMhaM", "miopenTensorMhaZInv"]
            .map(|id| run.input(id, id));
    let [dq, dk, dv] =
        ["miopenTensorMhaDQ", "miopenTensorMhaDK", "miopenTensorMhaDV"].map(|id| run.output(id, id, &[]));
    let factors = [
        "miopenTensorMhaDescaleO",
        "miopenTensorMhaDescaleDO",
        "miopenTensorMhaDescaleDS",
        "miopenTensorMhaScaleDS",
        "miopenTensorMhaScaleDQ",
        "miopenTensorMhaScaleDK",
        "miopenTensorMhaScaleDV",
    ];
    let backward = ScaledBackward {
        scaled,
        outputs: [o?, d_o?],
        stats: [greatest?, inverse?],
        gradients: [dq?, dk?, dv?],
        factors: each(run, factors, false)?,
        peaks: each(
            run,
            ["miopenTensorMhaAmaxDQ", "miopenTensorMhaAmaxDK", "miopenTensorMhaAmaxDV", "miopenTensorMhaAmaxDS"],
            true,
        )?,
    };
    run.finish(&backward.checked()?, &scalars)
}
