//! Fusion plans: chains of operations that run as one of the convolution's or batch normalisation's kernels.

pub mod arguments;
mod execute;

use super::activation;
use super::batch_norm;
use super::conv::descriptor::Convolution;
use crate::error::{require, Error, Failure, Result};
use crate::runtime::{settings, Engine};
use crate::tensor::Tensor;
use arguments::OperatorArgs;

/// Named as in `miopenCreateOp<kind>`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    ConvForward,
    BiasForward,
    BatchNormInference,
    BatchNormForward,
    BatchNormBackward,
    ActivationForward,
    ActivationBackward,
}

#[derive(Clone, Debug)]
pub enum Step {
    ConvForward { conv: Convolution, w: Tensor },
    BiasForward { bias: Tensor },
    BatchNormInference { mode: batch_norm::Mode, parameters: Tensor },
    BatchNormForward { mode: batch_norm::Mode, updates_running: bool },
    BatchNormBackward { mode: batch_norm::Mode },
    ActivationForward { mode: activation::Mode },
    ActivationBackward { mode: activation::Mode },
}

impl Step {
    pub fn kind(&self) -> Kind {
        match self {
            Self::ConvForward { .. } => Kind::ConvForward,
            Self::BiasForward { .. } => Kind::BiasForward,
            Self::BatchNormInference { .. } => Kind::BatchNormInference,
            Self::BatchNormForward { .. } => Kind::BatchNormForward,
            Self::BatchNormBackward { .. } => Kind::BatchNormBackward,
            Self::ActivationForward { .. } => Kind::ActivationForward,
            Self::ActivationBackward { .. } => Kind::ActivationBackward,
        }
    }
}

#[derive(Debug)]
pub struct FusionOp {
    pub position: usize,
    pub step: Step,
}

#[derive(Debug)]
pub struct FusionPlan {
    input: Tensor,
    is_vertical: bool,
    #[allow(clippy::vec_box)] // callers hold pointers to the operations
    ops: Vec<Box<FusionOp>>,
    is_compiled: bool,
}

const SUPPORTED: &str = "ConvForward, [BiasForward], [BatchNormInference], [ActivationForward]; BatchNormInference or \
                         BatchNormForward, then ActivationForward; BatchNormBackward, then ActivationBackward";

fn may_follow(previous: Option<Kind>, next: Kind) -> bool {
    use Kind::*;
    matches!(
        (previous, next),
        (None, ConvForward | BatchNormInference | BatchNormForward | BatchNormBackward)
            | (Some(ConvForward), BiasForward)
            | (Some(ConvForward | BiasForward), BatchNormInference)
            | (Some(ConvForward | BiasForward | BatchNormInference | BatchNormForward), ActivationForward)
            | (Some(BatchNormBackward), ActivationBackward)
    )
}

impl FusionPlan {
    pub fn new(input: &Tensor, is_vertical: bool) -> Self {
        Self { input: input.clone(), is_vertical, ops: Vec::new(), is_compiled: false }
    }

    pub fn ops(&self) -> impl ExactSizeIterator<Item = &FusionOp> + Clone {
        self.ops.iter().map(Box::as_ref)
    }

    fn kinds(&self) -> impl Iterator<Item = Kind> + Clone + '_ {
        self.ops().map(|op| op.step.kind())
    }

    /// True if the operations so far are a supported sequence or the start of one.
    fn is_in_order(&self) -> bool {
        [None]
            .into_iter()
            .chain(self.kinds().map(Some))
            .zip(self.kinds())
            .all(|(previous, next)| may_follow(previous, next))
    }

    fn unsupported(&self) -> Error {
        let kinds: Vec<Kind> = self.kinds().collect();
        Error::new(
            Failure::UnsupportedOp,
            format_args!("fusePlanDesc: {kinds:?} cannot be fused; these can: {SUPPORTED}"),
        )
    }

    /// Refuses a step whose descriptors do not fit those before it. One that is out of order is left for `compile`.
    pub fn push(&mut self, step: Step) -> Result<&FusionOp> {
        self.ops.push(Box::new(FusionOp { position: self.ops.len(), step }));
        if self.is_in_order() {
            self.check_descriptors().inspect_err(|_| drop(self.ops.pop()))?;
        }
        self.is_compiled = false;
        Ok(self.ops.last().expect("just added"))
    }

    /// MIOpen 2.1.0 reports an unsupported sequence as soon as it is made.
    pub fn report_disorder_early(&self) -> Result<()> {
        if settings::get().compat_2_1 && !self.is_in_order() {
            return Err(self.unsupported());
        }
        Ok(())
    }

    pub fn compile(&mut self, engine: &mut Engine) -> Result<()> {
        if !self.is_vertical {
            return Err(Error::new(
                Failure::UnsupportedOp,
                "fusePlanDesc: is horizontal, but only a vertical plan can run",
            ));
        }
        let is_whole = self.ops.len() >= 2 || self.kinds().eq([Kind::ConvForward]);
        if !(self.is_in_order() && is_whole) {
            return Err(self.unsupported());
        }
        self.build(engine)?;
        self.is_compiled = true;
        Ok(())
    }

    /// What must hold before a run, but for the output's descriptor and the buffers.
    fn check_run(&self, input: &Tensor, args: &OperatorArgs) -> Result<()> {
        require!(
            self.is_compiled,
            "fusePlanDesc",
            "is not compiled: call miopenCompileFusionPlan after the last CreateOp"
        );
        require!(input.lies_like(&self.input), "inputDesc", "is {input}, but the plan was made for {}", self.input);
        for FusionOp { position, step } in self.ops() {
            let kind = step.kind();
            require!(
                args.kind_at(*position) == Some(kind),
                "args",
                "has no values for operation {position}, a {kind:?}"
            );
        }
        Ok(())
    }
}
