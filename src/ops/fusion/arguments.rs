//! The buffers and scalars of a plan's operations, kept apart from the plan.

use super::{FusionOp, Kind};
use crate::ops::activation::{Activation, Mode};
use crate::runtime::Mem;

pub const MOST_BUFFERS: usize = 7;

impl Kind {
    /// The names of the buffers that its `SetOpArgs` call takes, in their order there.
    pub fn buffer_names(self) -> &'static [&'static str] {
        match self {
            Self::ConvForward => &["w"],
            Self::BiasForward => &["bias"],
            Self::BatchNormInference => &["bnScale", "bnBias", "estimatedMean", "estimatedVariance"],
            Self::BatchNormForward => {
                &["bnScale", "bnBias", "savedMean", "savedInvVariance", "runningMean", "runningVariance"]
            }
            Self::BatchNormBackward => {
                &["x", "bnScale", "bnBias", "resultBnScaleDiff", "resultBnBiasDiff", "savedMean", "savedInvVariance"]
            }
            Self::ActivationForward => &[],
            Self::ActivationBackward => &["y"],
        }
    }
}

/// One operation's arguments. Each kind uses only some fields.
#[derive(Clone, Copy, Debug, Default)]
pub struct Values {
    /// In the order of `Kind::buffer_names`.
    pub buffers: [Mem; MOST_BUFFERS],
    pub epsilon: f64,
    pub average_factor: f64,
    /// Its alpha, beta and gamma.
    pub activation: [f64; 3],
}

impl Values {
    pub(super) fn activation(&self, mode: Mode) -> Activation {
        let [alpha, beta, gamma] = self.activation;
        Activation { mode, alpha, beta, gamma }
    }
}

/// By the operation's position in its plan.
#[derive(Debug, Default)]
pub struct OperatorArgs(Vec<Option<(Kind, Values)>>);

impl OperatorArgs {
    pub fn set(&mut self, op: &FusionOp, values: Values) {
        self.0.resize(self.0.len().max(op.position + 1), None);
        self.0[op.position] = Some((op.step.kind(), values));
    }

    pub(super) fn kind_at(&self, position: usize) -> Option<Kind> {
        Some(self.0.get(position)?.as_ref()?.0)
    }

    /// Null buffers and zeros where none were set, which is enough to check descriptors and build kernels.
    pub(super) fn at(&self, position: usize) -> Values {
        self.0.get(position).copied().flatten().map(|(_, values)| values).unwrap_or_default()
    }
}
