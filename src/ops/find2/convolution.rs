//! Problems that start with a convolution.

use super::problem::{FindProblem, Id, Operator, Part, Pass};
use super::run::{Run, Supplied};
use crate::error::Result;
use crate::ops::batch_norm::Normalisation;
use crate::ops::conv::choice::SolverHint;
use crate::ops::conv::descriptor::{logical_lengths, Convolution};
use crate::ops::conv::fused::{Fused, Input};
use crate::ops::conv::problem::Direction;
use crate::ops::conv::request::{Names, Request};
use crate::tensor::Tensor;

pub const IDS: [Id; 3] = ["miopenTensorConvolutionX", "miopenTensorConvolutionW", "miopenTensorConvolutionY"];

pub fn request<'a>(problem: &'a FindProblem, supplied: &Supplied<'a>) -> Option<Result<Request<'a>>> {
    let [Part { operator: Operator::Convolution(conv), pass, .. }] = &problem.0[..] else { return None };
    let direction = match pass {
        Pass::BackwardData => Direction::BackwardData,
        Pass::BackwardWeights => Direction::BackwardWeights,
        _ => Direction::Forward,
    };
    let [x, w, y] = IDS.map(|id| supplied.descriptor(problem, id));
    Some(x.and_then(|x| Request::new(conv, direction, [x, w?, y?], Names { descriptors: IDS, buffers: IDS })))
}

/// `rest` is a bias, a batch norm's inference and an activation, each optional, in this order.
pub fn fused(run: &mut Run, conv: &Convolution, rest: &[Part]) -> Result<()> {
    let output = match rest[rest.len() - 1].operator {
        Operator::Bias => "miopenTensorBiasY",
        Operator::BatchNorm { .. } => "miopenTensorBatchnormY",
        _ => "miopenTensorActivationY",
    };
    let (ids, x, w) = ([IDS[0], IDS[1], output], run.any_descriptor(IDS[0])?, run.any_descriptor(IDS[1])?);
    // As in MIOpen, the output need not be described: it is then like the convolution's, or else packed.
    let packed = Tensor::packed(output, x.data_type(), &conv.output_lengths([IDS[0], IDS[1]], x, w)?)?;
    let y = run.any_descriptor(output).or_else(|_| run.any_descriptor(IDS[2])).unwrap_or(&packed);
    let mut fused =
        Fused::new(Request::new(conv, Direction::Forward, [x, w, y], Names { descriptors: ids, buffers: ids })?, 1.0);
    for part in rest {
        match part.operator {
            Operator::Bias => {
                let (name, tensor) = ("miopenTensorBias", run.descriptor("miopenTensorBias")?);
                fused.add_bias(name, Input { name, tensor, mem: run.buffer(name, tensor)? })?;
            }
            Operator::BatchNorm { mode, .. } => {
                let ids = [
                    "miopenTensorBatchnormScale",
                    "miopenTensorBatchnormBias",
                    "miopenTensorBatchnormEstimatedMean",
                    "miopenTensorBatchnormEstimatedVariance",
                ];
                let tensor = run.descriptor(ids[0])?;
                Normalisation::new(
                    mode,
                    (output, &Tensor::packed(output, y.data_type(), &logical_lengths(y))?),
                    (ids[0], tensor),
                )?;
                let [scale, bias, mean, variance] = ids.map(|name| {
                    let own = run.descriptor(name).unwrap_or(tensor);
                    own.require_like(name, tensor).and(run.buffer(name, own)).map(|mem| Input {
                        name,
                        tensor: own,
                        mem,
                    })
                });
                fused.add_norm(
                    [scale?, bias?, mean?, variance?],
                    run.scalar("miopenScalarBatchnormEpsilon", 1e-5)? as f32,
                );
            }
            Operator::Activation(activation) => fused.add_activation(activation),
            _ => unreachable!("the caller has checked the order"),
        }
    }
    let buffers = [run.buffer(ids[0], x)?, run.buffer(ids[1], w)?, run.buffer(output, y)?];
    fused.run(run.engine, SolverHint::Best, buffers, run.workspace)
}
