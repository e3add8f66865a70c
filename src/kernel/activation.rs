//! The host's side of `activation.h`.

use crate::runtime::Program;

pub const ACTIVATION_H: &str = include_str!("activation.h");

/// In the order of the numbers in `activation.h`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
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
}

impl Mode {
    /// Selects this mode in a program that holds `activation.h`.
    pub fn define(self, program: Program) -> Program {
        program.define("ACTIVATION", self as u8)
    }
}
