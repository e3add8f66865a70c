use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum DataType {
    Half,
    #[default]
    Float,
    Int32,
    Int8,
    /// Bytes whose channels are interleaved in fours; a descriptor of this type still counts single bytes.
    Int8x4,
    BFloat16,
    Double,
    /// Only for indices and labels.
    Int64,
}

impl DataType {
    /// The types that every operation takes.
    pub const FLOATS: &'static [Self] = &[Self::Float, Self::Half, Self::BFloat16];
    /// Those on which some arithmetic is offered.
    pub const NUMBERS: &'static [Self] =
        &[Self::Float, Self::Half, Self::BFloat16, Self::Double, Self::Int32, Self::Int8, Self::Int8x4];

    pub fn bytes(self) -> usize {
        match self {
            Self::Int8 | Self::Int8x4 => 1,
            Self::Half | Self::BFloat16 => 2,
            Self::Float | Self::Int32 => 4,
            Self::Double | Self::Int64 => 8,
        }
    }

    /// The name by which kernels know the type (see `types.h`).
    pub fn kernel_name(self) -> &'static str {
        match self {
            Self::Half => "f16",
            Self::Float => "f32",
            Self::Int32 => "i32",
            Self::Int8 | Self::Int8x4 => "i8",
            Self::BFloat16 => "bf16",
            Self::Double => "f64",
            Self::Int64 => "i64",
        }
    }
}

impl fmt::Display for DataType {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "miopen{self:?}")
    }
}
