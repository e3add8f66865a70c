//! Activation functions.
//!
//! ```
//! use miopen_rs::activation::{Activation, Mode};
//!
//! let x = miopen_rs::Handle::new()?.tensor_from(&[3], &[-2f32, 0., 2.])?;
//! Activation { a: 0.25, ..Mode::LeakyRelu.into() }.forward(&x, &x)?;
//! assert_eq!(x.to_vec::<f32>()?, [-0.5, 0., 2.]);
//! # Ok::<(), miopen_rs::Error>(())
//! ```

use MIOpen::capi::activation::*;

use crate::ffi::{call, create, enumeration, Object};
use crate::{Output, Result, Tensor};

enumeration! {
    /// What an activation computes from x.
    Mode {
        /// x
        PassThrough = 0,
        /// 1 / (1 + exp(-x))
        Logistic = 1,
        /// b * tanh(a * x)
        Tanh = 2,
        /// max(x, 0)
        Relu = 3,
        /// log(1 + exp(x))
        SoftRelu = 4,
        /// abs(x)
        Abs = 5,
        /// pow(a + b * x, g)
        Power = 6,
        /// min(a, max(x, 0))
        ClippedRelu = 7,
        /// x if it is positive, else a * x
        LeakyRelu = 8,
        /// x if it is positive, else a * (exp(x) - 1)
        Elu = 9,
        /// max(a, min(b, x))
        Clamp = 10,
        /// x * (1 + erf(x / sqrt(2))) / 2
        Gelu = 100,
        /// The same, by way of tanh
        GeluTanh = 101,
        /// x / (1 + exp(-x))
        Silu = 102,
        /// x * min(max(x + 3, 0), 6) / 6
        HardSwish = 103,
    }
}

/// A mode and its parameters. From a bare mode, each parameter is 1.
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug)]
pub struct Activation {
    pub mode: Mode,
    pub a: f64,
    pub b: f64,
    pub g: f64,
}

impl From<Mode> for Activation {
    fn from(mode: Mode) -> Self {
        Self { mode, a: 1.0, b: 1.0, g: 1.0 }
    }
}

impl Activation {
    pub(crate) fn descriptor(&self) -> Result<Object> {
        let object = create!(miopenCreateActivationDescriptor, miopenDestroyActivationDescriptor;)?;
        call!(miopenSetActivationDescriptor; &object, self.mode, self.a, self.b, self.g).map(|()| object)
    }

    /// y may be x.
    pub fn forward<'a>(&self, x: &Tensor, y: impl Into<Output<'a>>) -> Result<()> {
        let (Output { tensor: y, alpha, beta }, descriptor) = (y.into(), self.descriptor()?);
        call!(miopenActivationForward; y.handle(), &descriptor, &alpha, [x], &beta, [y])
    }

    /// dx may be any of the others.
    pub fn backward<'a>(&self, x: &Tensor, y: &Tensor, dy: &Tensor, dx: impl Into<Output<'a>>) -> Result<()> {
        let (Output { tensor: dx, alpha, beta }, descriptor) = (dx.into(), self.descriptor()?);
        call!(miopenActivationBackward; dx.handle(), &descriptor, &alpha, [y], [dy], [x], &beta, [dx])
    }
}
