//! What the batch norm exports share.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use super::arg::{self, CEnum};
use super::commands::{self, NormPass};
use super::handle::miopenHandle_t;
use super::operands::{Given, Operands};
use super::tensor::miopenTensorDescriptor_t;
use crate::error::Result;
use crate::ops::activation::Activation;
use crate::ops::activation::Mode::PassThrough;
use crate::ops::batch_norm::{Backward, Forward, Kept, Mode, Normalisation, Residual, Statistics};
use crate::ops::common::Argument;
use crate::runtime::{Handle, Operand};
use crate::tensor::Tensor;

/// What every call says of its layer, checked.
pub struct Layer<'a> {
    handle: &'a Handle,
    mode: Mode,
    input: Normalisation,
    x: &'a Tensor,
    parameters: &'a Tensor,
    statistics: &'a Tensor,
    activation: Activation,
    pub operands: Operands<'a>,
}

/// A descriptor under its name in the header.
type Named = (&'static str, miopenTensorDescriptor_t);

impl<'a> Layer<'a> {
    /// `others` describe the bias, the mean and the variance, where the call has those apart from the scale.
    pub unsafe fn new(
        handle: miopenHandle_t,
        bn_mode: MaybeUninit<impl CEnum<Meaning = Mode>>,
        x: Given,
        scale: Named,
        others: Option<[Named; 3]>,
    ) -> Result<Self> {
        let (handle, mode) = (arg::object("handle", handle)?, arg::enumeration("bn_mode", bn_mode)?);
        let (mut operands, parameters) = (Operands::default(), arg::tensor(scale.0, scale.1)?);
        operands.input(x)?;
        let (x, mut statistics) = (&*x.descriptor, parameters);
        let mut input = Normalisation::new(mode, ("xDesc", x), (scale.0, parameters))?;
        if let Some(others) = others {
            let [bias, mean, variance] =
                others.map(|(name, descriptor)| arg::tensor(name, descriptor).map(|it| (name, it)));
            let others = [bias?, mean?, variance?];
            (input, statistics) = (input.with_descriptors(others)?, others[1].1);
        }
        Ok(Self { handle, mode, input, x, parameters, statistics, activation: Activation::default(), operands })
    }

    pub fn with(self, activation: Activation) -> Self {
        Self { activation, ..self }
    }

    /// Each buffer comes with its name and its role.
    unsafe fn add(
        &mut self,
        tensor: &'a Tensor,
        buffers: &[(&'static str, &'static str, *const c_void)],
        kind: fn(Operand<'a>) -> Operand<'a>,
    ) {
        let operand = |&(name, role, pointer)| kind(Operand::input(name, tensor, arg::mem(name, pointer)).role(role));
        self.operands.0.extend(buffers.iter().map(operand));
    }

    pub unsafe fn train(
        mut self,
        output: Output,
        factor: f64,
        [mean, variance, saved_mean, saved_inverse]: [*mut c_void; 4],
    ) -> Result<()> {
        let results = [
            ("resultRunningMean", "mean", mean.cast_const()),
            ("resultRunningVariance", "variance", variance),
            ("resultSaveMean", "saved_mean", saved_mean),
            ("resultSaveInvVariance", "saved_inverse", saved_inverse),
        ];
        self.add(self.statistics, &results, |it| it.written(true).optional());
        let (saved, running) =
            (!saved_mean.is_null() && !saved_inverse.is_null(), !mean.is_null() && !variance.is_null());
        self.forward(
            output,
            NormPass::Training { saved, running },
            Statistics::Training,
            arg::value("expAvgFactor", factor),
        )
    }

    pub unsafe fn infer(mut self, output: Output, [mean, variance]: [*const c_void; 2]) -> Result<()> {
        self.add(
            self.statistics,
            &[("estimatedMean", "mean", mean), ("estimatedVariance", "variance", variance)],
            Operand::optional,
        );
        let estimated = !mean.is_null() && !variance.is_null();
        self.forward(
            output,
            NormPass::Inference { estimated },
            if estimated { Statistics::Estimated } else { Statistics::Batch },
            0.0,
        )
    }

    unsafe fn forward(mut self, output: Output, pass: NormPass, source: Statistics, factor: f64) -> Result<()> {
        let Output { y, residual, parameters: [scale, bias], blend: [alpha, beta], epsilon } = output;
        self.add(self.parameters, &[("bnScale", "scale", scale), ("bnBias", "bias", bias)], |it| it);
        let (y, epsilon) = (self.operands.in_place(y, &["x", "residual"])?, arg::value("epsilon", epsilon) as f32);
        let activation = ("activation", self.activation.scalar(self.x.data_type()));
        let scalars = [
            ("factor", (factor as f32).into()),
            ("epsilon", epsilon.into()),
            activation,
            ("alpha", alpha.into()),
            ("beta", beta.into()),
        ];
        commands::batch_norm(self.mode, self.x, pass);
        let forward = Forward::new(self.input, &y, source, self.activation.mode)?.adding(residual.as_deref())?;
        self.operands.run(self.handle, &forward, &scalars)
    }

    pub unsafe fn backward(
        mut self,
        gradients: Gradients,
        y: Option<Tensor>,
        residual: Option<Residual>,
    ) -> Result<()> {
        let Gradients { dy, dx, scale, bias, results, saved: [mean, inverse], blend, epsilon } = gradients;
        let (dy, dx) = (self.operands.input(dy)?, self.operands.in_place(dx, &["dy", "x"])?);
        self.add(self.parameters, &[("bnScale", "scale", scale)], |it| it);
        let kind = if self.activation.mode == PassThrough { Operand::optional } else { |it| it };
        self.add(self.parameters, bias.map(|bias| ("bnBias", "bias", bias)).as_slice(), kind);
        let results =
            [("resultBnScaleDiff", "scale_gradient", results[0]), ("resultBnBiasDiff", "bias_gradient", results[1])];
        self.add(self.parameters, &results, |it| it.written(true));
        self.add(
            self.statistics,
            &[("savedMean", "saved_mean", mean), ("savedInvVariance", "saved_inverse", inverse)],
            Operand::optional,
        );
        let scalars = [
            ("epsilon", (arg::value("epsilon", epsilon) as f32).into()),
            ("activation", self.activation.scalar(self.x.data_type())),
            ("alpha", blend[0].into()),
            ("beta", blend[1].into()),
            ("parameter_alpha", blend[2].into()),
            ("parameter_beta", blend[3].into()),
        ];
        let saved = !mean.is_null() && !inverse.is_null();
        commands::batch_norm(self.mode, self.x, NormPass::Backward { saved });
        let backward = Backward::new(self.input, &dy, &dx, Kept { has_statistics: saved, y }, self.activation.mode)?;
        let backward = residual.into_iter().try_fold(backward, Backward::adding)?;
        self.operands.run(self.handle, &backward, &scalars)
    }
}

/// The rest of a forward call's arguments.
pub struct Output {
    pub y: Given,
    pub residual: Option<Argument>,
    /// The scale and the bias.
    pub parameters: [*const c_void; 2],
    pub blend: [f32; 2],
    pub epsilon: f64,
}

impl Output {
    pub unsafe fn new(
        y: Given,
        parameters: [*const c_void; 2],
        [alpha, beta]: [*const c_void; 2],
        epsilon: f64,
    ) -> Result<Self> {
        Ok(Self {
            y,
            residual: None,
            parameters,
            blend: [arg::scalar("alpha", alpha)?, arg::scalar("beta", beta)?],
            epsilon,
        })
    }
}

/// The rest of a backward call's arguments.
pub struct Gradients {
    pub dy: Given,
    pub dx: Given,
    pub scale: *const c_void,
    pub bias: Option<*const c_void>,
    /// The gradients of the scale and the bias.
    pub results: [*const c_void; 2],
    pub saved: [*const c_void; 2],
    /// Alpha and beta for dx, and then for the results.
    pub blend: [f32; 4],
    pub epsilon: f64,
}

pub unsafe fn backward_blend(pointers: [*const c_void; 4]) -> Result<[f32; 4]> {
    let names = ["alphaDataDiff", "betaDataDiff", "alphaParamDiff", "betaParamDiff"];
    let [a, b, c, d] = std::array::from_fn(|i| arg::scalar(names[i], pointers[i]));
    Ok([a?, b?, c?, d?])
}
