//! The host's side of `activation.h`.

use crate::runtime::Program;

pub const ACTIVATION_H: &str = include_str!("activation.h");

/// In the order of the numbers in `activation.h`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub enum Mode {
    #[default]
    PassThrough,
    Logistic,
    Tanh,
    Relu,
    SoftRelu,
    Abs,
    Power,
    ClippedRelu,
    LeakyRelu,
    Elu,
    Clamp,
    Gelu,
    GeluTanh,
    Silu,
    HardSwish,
}

impl Mode {
    pub fn gradient_reads_y(self) -> bool {
        matches!(self, Self::Logistic | Self::Tanh | Self::Power | Self::Elu)
    }

    /// Selects this mode in a program that holds `activation.h`.
    pub fn define(self, program: Program) -> Program {
        program.define("ACTIVATION", self as u8)
    }
}
