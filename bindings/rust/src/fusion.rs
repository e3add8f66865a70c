//! Chains of operations that run with no pass over memory between them.
//!
//! ```
//! use miopen_rs::activation::Mode;
//! use miopen_rs::conv::{Convolution, Geometry};
//!
//! let handle = miopen_rs::Handle::new()?;
//! let x = handle.tensor_from(&[1, 1, 1, 2], &[1f32, 3.])?;
//! let (w, bias) = (handle.tensor_from(&[1; 4], &[2f32])?, handle.tensor_from(&[1; 4], &[-4f32])?);
//! let mut plan = miopen_rs::fusion::Plan::new(x.descriptor())?;
//! plan.convolve(&Convolution::new(&Geometry::new(2))?, &w)?.add_bias(&bias)?.activate(Mode::Relu.into())?;
//! plan.compile(&handle)?;
//! let y = x.empty_like()?;
//! plan.run(&x, &y)?;
//! assert_eq!(y.to_vec::<f32>()?, [0., 2.]);
//! # Ok::<(), miopen_rs::Error>(())
//! ```

use std::marker::PhantomData;
use std::ptr::null_mut;

use MIOpen::capi::fusion::arguments::*;
use MIOpen::capi::fusion::plan::*;

use crate::activation::Activation;
use crate::batch_norm::{BatchNorm, Running};
use crate::conv::Convolution;
use crate::ffi::{call, create, Object, Pointer, NULL};
use crate::{Handle, Result, Tensor, TensorDescriptor};

/// A convolution, then any of a bias, a batch norm and an activation; or the last two alone. It borrows their tensors.
#[derive(Debug)]
pub struct Plan<'a> {
    plan: Object,
    arguments: Object,
    tensors: PhantomData<&'a Tensor>,
}

/// Creates an operation and sets its arguments.
macro_rules! append {
    ($self:ident, $create:path[$($shape:tt)*], $set:path[$($values:tt)*]) => {{
        let mut step = null_mut();
        call!($create; &$self.plan, &mut step, $($shape)*)?;
        call!($set; &$self.arguments, Pointer(step.cast()), NULL, NULL, $($values)*).map(|()| $self)
    }};
}

impl<'a> Plan<'a> {
    /// An empty chain for inputs like `x`.
    pub fn new(x: &TensorDescriptor) -> Result<Self> {
        let plan = create!(miopenCreateFusionPlan, miopenDestroyFusionPlan; 0, x.object())?;
        Ok(Self {
            plan,
            arguments: create!(miopenCreateOperatorArgs, miopenDestroyOperatorArgs;)?,
            tensors: PhantomData,
        })
    }

    /// Appends a convolution.
    pub fn convolve(&mut self, convolution: &Convolution, w: &'a Tensor) -> Result<&mut Self> {
        append!(self, miopenCreateOpConvForward[&convolution.object, w.described()],
            miopenSetOpArgsConvForward[w.pointer()])
    }

    /// Appends a bias of one value for each channel.
    pub fn add_bias(&mut self, bias: &'a Tensor) -> Result<&mut Self> {
        append!(self, miopenCreateOpBiasForward[bias.described()], miopenSetOpArgsBiasForward[bias.pointer()])
    }

    /// Appends a batch norm for inference.
    pub fn normalise(&mut self, norm: BatchNorm<'a>, running: Running<'a>) -> Result<&mut Self> {
        let [scale, bias, mean, variance] =
            [norm.scale, norm.bias, running.mean, running.variance].map(Tensor::pointer);
        append!(self, miopenCreateOpBatchNormInference[norm.mode, norm.scale.described()],
            miopenSetOpArgsBatchNormInference[scale, bias, mean, variance, norm.epsilon])
    }

    /// Appends an activation.
    pub fn activate(&mut self, Activation { mode, a, b, g }: Activation) -> Result<&mut Self> {
        append!(self, miopenCreateOpActivationForward[mode], miopenSetOpArgsActivForward[a, b, g])
    }

    /// Builds its kernels. A chain that cannot be fused gives `UnsupportedOp`.
    pub fn compile(&mut self, handle: &Handle) -> Result<()> {
        call!(miopenCompileFusionPlan; handle.object(), &self.plan)
    }

    /// Runs it, once it is compiled.
    pub fn run(&self, x: &Tensor, y: &Tensor) -> Result<()> {
        call!(miopenExecuteFusionPlan; y.handle(), &self.plan, [x], [y], &self.arguments)
    }
}
