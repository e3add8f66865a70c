//! Runs any problem but a lone convolution. Each has one way to run.

use super::problem::{Id, Operator, Part, Pass};
use super::run::Run;
use super::{convolution, mha};
use crate::error::{Error, Failure, Result};
use crate::ops::activation::{self, Activation};
use crate::ops::batch_norm::{self, Kept, Normalisation, Statistics};
use crate::ops::tensor_op::{factor, Combination, Op};
use crate::ops::{reduce, softmax};
use crate::runtime::{Mem, Operand};

pub fn run(run: &mut Run) -> Result<()> {
    let (parts, is_forward) = (&run.problem.0[..], run.problem.0[0].pass == Pass::Forward);
    match (&parts[0].operator, &parts[1..]) {
        (Operator::Convolution(conv), rest) if is_forward && follow_convolution(rest) => {
            convolution::fused(run, conv, rest)
        }
        (Operator::BatchNorm { mode, updates_running }, []) => normalise(run, *mode, *updates_running, None),
        (
            Operator::BatchNorm { mode, updates_running },
            [Part { operator: Operator::Activation(function), pass, .. }],
        ) if (*pass == Pass::Forward) == (parts[0].pass != Pass::BackwardData) => {
            normalise(run, *mode, *updates_running, Some(*function))
        }
        (Operator::Activation(function), []) => activate(run, function, is_forward),
        (Operator::Bias, []) => bias(run, is_forward),
        (Operator::Softmax(descriptor), []) => softmax(run, descriptor, is_forward),
        (Operator::Attention(descriptor), []) => mha::run(run, descriptor.scale, is_forward),
        _ => {
            let found = Vec::from_iter(parts.iter().map(|part| (part.operator.family(), part.pass)));
            Err(Error::new(
                Failure::UnsupportedOp,
                format_args!("problem: {found:?} cannot be fused; these can: {FUSABLE}"),
            ))
        }
    }
}

const FUSABLE: &str = "a forward Convolution, [Bias], [Batchnorm inference], [Activation]; \
                       a Batchnorm and an Activation that go the same way";

fn follow_convolution(parts: &[Part]) -> bool {
    let mut order =
        [("Bias", Pass::Forward), ("Batchnorm", Pass::Inference), ("Activation", Pass::Forward)].into_iter();
    !parts.is_empty() && parts.iter().all(|part| order.any(|next| next == (part.operator.family(), part.pass)))
}

fn activate(run: &mut Run, function: &Activation, is_forward: bool) -> Result<()> {
    let x = run.input("miopenTensorActivationX", "x")?;
    let scalars = [("activation", function.scalar(x.data_type())), ("alpha", 1f32.into()), ("beta", 0f32.into())];
    if is_forward {
        let y = run.output("miopenTensorActivationY", "y", &["x"])?;
        return run.finish(&activation::Problem::forward(function.mode, &x, &y)?, &scalars);
    }
    let (y, dy) = (run.input("miopenTensorActivationY", "y")?, run.input("miopenTensorActivationDY", "dy")?);
    let dx = run.output("miopenTensorActivationDX", "dx", &["dy", "x", "y"])?;
    run.finish(&activation::Problem::backward(function.mode, &y, &dy, &x, &dx)?, &scalars)
}

/// Going backward, Y holds its gradient, and the bias gets its own.
fn bias(run: &mut Run, is_forward: bool) -> Result<()> {
    if !is_forward {
        let (dy, db) = (run.input("miopenTensorBiasY", "input")?, run.output("miopenTensorBias", "result", &[])?);
        let sum = reduce::Problem::bias_gradient(&dy, &db)?;
        return run.finish(&sum, &[("alpha", sum.scalar(1.0)), ("beta", sum.scalar(0.0))]);
    }
    let (x, bias, y) = (
        run.input("miopenTensorBiasX", "A")?,
        run.input("miopenTensorBias", "B")?,
        run.output("miopenTensorBiasY", "C", &["A"])?,
    );
    let [alpha1, alpha2, beta] =
        [("alpha1", 1.0), ("alpha2", 1.0), ("beta", 0.0)].map(|(name, value)| factor(name, value, y.data_type()));
    run.finish(&Combination::new(Op::Add, &x, &bias, &y)?, &[alpha1?, alpha2?, beta?])
}

fn softmax(run: &mut Run, it: &super::problem::Softmax, is_forward: bool) -> Result<()> {
    let scalars = [("alpha", it.alpha.into()), ("beta", it.beta.into())];
    if is_forward {
        let (x, y) = (run.input("miopenTensorSoftmaxX", "x")?, run.output("miopenTensorSoftmaxY", "y", &["x"])?);
        return run.finish(&softmax::Problem::forward(it.algorithm, it.mode, &x, &y)?, &scalars);
    }
    let (y, dy) = (run.input("miopenTensorSoftmaxY", "y")?, run.input("miopenTensorSoftmaxDY", "dy")?);
    let dx = run.output("miopenTensorSoftmaxDX", "dx", &["dy", "y"])?;
    run.finish(&softmax::Problem::backward(it.algorithm, it.mode, &y, &dy, &dx)?, &scalars)
}

fn normalise(run: &mut Run, mode: batch_norm::Mode, updates_running: bool, fused: Option<Activation>) -> Result<()> {
    const SCALE: Id = "miopenTensorBatchnormScale";
    let (pass, function, x) =
        (run.problem.0[0].pass, fused.unwrap_or_default(), run.descriptor("miopenTensorBatchnormX")?);
    run.input("miopenTensorBatchnormX", "x")?;
    // A tensor that is not described is like x, or like the scale.
    let scale = run.descriptor(SCALE)?;
    let described = |id| (id, run.descriptor(id).unwrap_or(scale));
    let mean = described(if pass == Pass::Inference {
        "miopenTensorBatchnormEstimatedMean"
    } else {
        "miopenTensorBatchnormSavedMean"
    });
    let input = Normalisation::new(mode, ("miopenTensorBatchnormX", x), (SCALE, scale))?.with_descriptors([
        described("miopenTensorBatchnormBias"),
        mean,
        mean,
    ])?;
    let mean = mean.0;
    let add = |run: &mut Run<'_>, id: Id, role, is_used: bool, is_output: bool| {
        let like = run
            .descriptor(if id.contains("Scale") || id.contains("Bias") { SCALE } else { mean })
            .or(run.descriptor(SCALE))?;
        if !is_used {
            run.operands.push(Operand::bytes(id, 0, Mem::NULL).role(role));
            return Ok(());
        }
        run.descriptor(id).unwrap_or(like).require_like(id, like)?;
        run.add(id, like, |it| it.role(role).written(is_output)).map(drop)
    };
    let mut data = |id, role, inputs: Option<&'static [&'static str]>| {
        run.add(id, run.descriptor(id).unwrap_or(x), |it| {
            it.role(role).written(inputs.is_some()).in_place_of(inputs.unwrap_or_default())
        })
    };
    let (dy, out) = match (pass, fused) {
        (Pass::BackwardData, _) => {
            let dx = if fused.is_some() { "miopenTensorActivationDX" } else { "miopenTensorBatchnormDX" };
            (Some(data("miopenTensorBatchnormDY", "dy", None)?), data(dx, "dx", Some(&["dy", "x"]))?)
        }
        (_, Some(_)) => (None, data("miopenTensorActivationY", "y", Some(&["x"]))?),
        (_, None) => (None, data("miopenTensorBatchnormY", "y", Some(&["x"]))?),
    };
    add(run, SCALE, "scale", true, false)?;
    add(run, "miopenTensorBatchnormBias", "bias", dy.is_none() || fused.is_some(), false)?;
    let saved =
        [("miopenTensorBatchnormSavedMean", "saved_mean"), ("miopenTensorBatchnormSavedVariance", "saved_inverse")];
    let has_saved = saved.iter().all(|(id, _)| run.has(id));
    saved
        .into_iter()
        .try_for_each(|(id, role)| add(run, id, role, has_saved && pass != Pass::Inference, dy.is_none()))?;
    let epsilon = if dy.is_some() && has_saved { 0.0 } else { run.scalar("miopenScalarBatchnormEpsilon", 1e-5)? };
    let factor = if pass == Pass::Forward && updates_running {
        run.scalar("miopenScalarBatchnormExpAvgFactor", 0.1)?
    } else {
        0.0
    };
    let numbers = [
        ("epsilon", epsilon),
        ("factor", factor),
        ("alpha", 1.0),
        ("beta", 0.0),
        ("parameter_alpha", 1.0),
        ("parameter_beta", 0.0),
    ];
    let scalars = Vec::from_iter(
        numbers
            .map(|(name, value)| (name, (value as f32).into()))
            .into_iter()
            .chain([("activation", function.scalar(x.data_type()))]),
    );
    if let Some(dy) = dy {
        add(run, "miopenTensorBatchnormScaleDiff", "scale_gradient", true, true)?;
        add(run, "miopenTensorBatchnormBiasDiff", "bias_gradient", true, true)?;
        return run.finish(
            &batch_norm::Backward::new(input, &dy, &out, Kept { has_statistics: has_saved, y: None }, function.mode)?,
            &scalars,
        );
    }
    let (statistics, pair) = match pass {
        Pass::Inference => {
            (Statistics::Estimated, ["miopenTensorBatchnormEstimatedMean", "miopenTensorBatchnormEstimatedVariance"])
        }
        _ => (Statistics::Training, ["miopenTensorBatchnormRunningMean", "miopenTensorBatchnormRunningVariance"]),
    };
    let is_used = pass == Pass::Inference || updates_running;
    pair.into_iter()
        .zip(["mean", "variance"])
        .try_for_each(|(id, role)| add(run, id, role, is_used, pass == Pass::Forward))?;
    run.finish(&batch_norm::Forward::new(input, &out, statistics, function.mode)?, &scalars)
}
