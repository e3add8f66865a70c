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

/// One element on the host.
impl DataType {
    pub fn encode(self, value: f32) -> Vec<u8> {
        match self {
            Self::Half => half::f16::from_f32(value).to_ne_bytes().into(),
            Self::BFloat16 => half::bf16::from_f32(value).to_ne_bytes().into(),
            Self::Float => value.to_ne_bytes().into(),
            Self::Double => f64::from(value).to_ne_bytes().into(),
            Self::Int64 => (value as i64).to_ne_bytes().into(),
            Self::Int32 => (value as i32).to_ne_bytes().into(),
            Self::Int8 | Self::Int8x4 => (value as i8).to_ne_bytes().into(),
        }
    }

    pub fn decode(self, bytes: &[u8]) -> f64 {
        use bytemuck::pod_read_unaligned as read;
        match self {
            Self::Half => half::f16::from_bits(read(bytes)).into(),
            Self::BFloat16 => half::bf16::from_bits(read(bytes)).into(),
            Self::Float => read::<f32>(bytes).into(),
            Self::Double => read(bytes),
            Self::Int32 => read::<i32>(bytes).into(),
            Self::Int64 => read::<i64>(bytes) as f64,
            Self::Int8 | Self::Int8x4 => read::<i8>(bytes).into(),
        }
    }
}
