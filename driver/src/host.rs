//! Tensors in host memory: element types, layouts and values.

use half::{bf16, f16};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use rayon::prelude::*;

use crate::failure::{Failure, Result};

pub use miopen_rs::DataType as Type;

/// What the references need to know of a type.
pub trait Format {
    /// The most by which storing `value` changes it. Devices may flush float's subnormal numbers to zero.
    fn rounding(self, value: f64) -> f64;
    /// Picks a limit on the mean error by type. bfloat16 has three bits fewer than half.
    fn limit(self, float: f64, half: f64) -> f64;
    fn lowest(self) -> f64;
    fn least_normal(self) -> f64;
    /// The value as this type stores it.
    fn rounded(self, value: f64) -> f64;
    fn decode(self, bytes: &[u8]) -> f64;
    fn encode(self, value: f64, bytes: &mut [u8]);
}

impl Format for Type {
    fn rounding(self, value: f64) -> f64 {
        let (epsilon, least) = match self {
            Self::Half => (f16::EPSILON.into(), f64::from(f16::MIN_POSITIVE_SUBNORMAL) / 2.0),
            Self::BFloat16 => (bf16::EPSILON.into(), f32::MIN_POSITIVE.into()),
            Self::Float => (f32::EPSILON.into(), f32::MIN_POSITIVE.into()),
            Self::Double => (f64::EPSILON, f64::MIN_POSITIVE),
            Self::Int64 | Self::Int32 | Self::Int8 | Self::Int8x4 => (0.0, 0.0),
        };
        f64::max(epsilon / 2.0 * value.abs(), least)
    }

    fn limit(self, float: f64, half: f64) -> f64 {
        match self {
            Self::Half => half,
            Self::BFloat16 => 8.0 * half,
            _ => float,
        }
    }

    fn lowest(self) -> f64 {
        match self {
            Self::Half => f16::MIN.into(),
            Self::BFloat16 => bf16::MIN.into(),
            _ => f32::MIN.into(),
        }
    }

    fn least_normal(self) -> f64 {
        match self {
            Self::Half => f16::MIN_POSITIVE.into(),
            _ => f32::MIN_POSITIVE.into(),
        }
    }

    fn rounded(self, value: f64) -> f64 {
        let bytes = &mut [0; 8][..self.bytes()];
        self.encode(value, bytes);
        self.decode(bytes)
    }

    fn decode(self, bytes: &[u8]) -> f64 {
        use bytemuck::pod_read_unaligned as read;
        match self {
            Self::Half => f16::from_bits(read(bytes)).into(),
            Self::BFloat16 => bf16::from_bits(read(bytes)).into(),
            Self::Float => read::<f32>(bytes).into(),
            Self::Double => read(bytes),
            Self::Int32 => read::<i32>(bytes).into(),
            Self::Int64 => read::<i64>(bytes) as f64,
            Self::Int8 | Self::Int8x4 => read::<i8>(bytes).into(),
        }
    }

    fn encode(self, value: f64, bytes: &mut [u8]) {
        match self {
            Self::Half => bytes.copy_from_slice(&f16::from_f64(value).to_ne_bytes()),
            Self::BFloat16 => bytes.copy_from_slice(&bf16::from_f64(value).to_ne_bytes()),
            Self::Float => bytes.copy_from_slice(&(value as f32).to_ne_bytes()),
            Self::Double => bytes.copy_from_slice(&value.to_ne_bytes()),
            Self::Int32 => bytes.copy_from_slice(&(value.round() as i32).to_ne_bytes()),
            Self::Int64 => bytes.copy_from_slice(&(value.round() as i64).to_ne_bytes()),
            Self::Int8 | Self::Int8x4 => bytes.copy_from_slice(&(value.round() as i8).to_ne_bytes()),
        }
    }
}

/// An order of axes in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    Packed,
    ChannelsLast,
    BatchLast,
}

impl Order {
    /// The layout of this name for a tensor of this rank. An empty name means packed.
    pub fn named(name: &str, rank: usize) -> Option<Self> {
        match (name.trim().to_uppercase().as_str(), rank) {
            ("", _) | ("NCHW", 4) | ("NCDHW", 5) => Some(Self::Packed),
            ("NHWC", 4) | ("NDHWC", 5) => Some(Self::ChannelsLast),
            ("CHWN", 4) => Some(Self::BatchLast),
            _ => None,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Layout {
    pub data_type: Type,
    pub lengths: Vec<usize>,
    pub strides: Vec<usize>,
    /// Channel c lies at `c / vector * strides[1] + c % vector`.
    pub vector: usize,
    pub order: Option<Order>,
}

impl Layout {
    pub fn packed(data_type: Type, lengths: &[usize]) -> Self {
        Self::ordered(data_type, lengths, Order::Packed, 1)
    }

    pub fn ordered(data_type: Type, lengths: &[usize], order: Order, vector: usize) -> Self {
        let mut axes: Vec<usize> = (0..lengths.len()).collect();
        match order {
            Order::Packed => {}
            Order::ChannelsLast => axes[1..].rotate_left(1),
            Order::BatchLast => axes.rotate_left(1),
        }
        let (mut strides, mut next) = (lengths.to_vec(), vector);
        for &axis in axes.iter().rev() {
            strides[axis] = next;
            next = next.saturating_mul(if axis == 1 { lengths[1] / vector } else { lengths[axis] }.max(1));
        }
        Self { data_type, lengths: lengths.to_vec(), strides, vector, order: Some(order) }
    }

    pub fn count(&self) -> usize {
        self.lengths.iter().product()
    }

    /// The bytes from the first element to the last.
    pub fn bytes(&self) -> Result<usize> {
        let too_large = || Failure::Resource(format!("a tensor of lengths {:?} is too large", self.lengths));
        self.lengths.iter().try_fold(8usize, |count, &length| count.checked_mul(length)).ok_or_else(too_large)?;
        let span = if self.count() == 0 { 0 } else { self.offset(self.count() - 1) + 1 };
        span.checked_mul(self.data_type.bytes()).ok_or_else(too_large)
    }

    /// The position in memory of the element with this index in row-major order of the lengths.
    fn offset(&self, mut index: usize) -> usize {
        if self.order == Some(Order::Packed) && self.vector == 1 {
            return index;
        }
        let mut offset = 0;
        for (axis, (length, stride)) in self.lengths.iter().zip(&self.strides).enumerate().rev() {
            let (at, vector) = (index % length, if axis == 1 { self.vector } else { 1 });
            offset += at / vector * stride + at % vector;
            index /= length;
        }
        offset
    }

    pub fn coordinates(&self, mut index: usize) -> Vec<usize> {
        let mut coordinates = self.lengths.clone();
        for at in coordinates.iter_mut().rev() {
            (index, *at) = (index / *at, index % *at);
        }
        coordinates
    }
}

#[derive(Clone)]
pub struct Host {
    pub layout: Layout,
    /// Empty where nobody will look at the values.
    pub bytes: Vec<u8>,
}

impl Host {
    /// Uniform values that depend on the seed alone, not on the number of threads.
    pub fn random(layout: Layout, [low, high]: [f64; 2], seed: u64) -> Result<Self> {
        let (data_type, mut bytes) = (layout.data_type, vec![0; layout.bytes()?]);
        bytes.par_chunks_mut(1 << 16).enumerate().for_each(|(number, chunk)| {
            let mut generator = SmallRng::seed_from_u64(seed << 32 | number as u64);
            for element in chunk.chunks_exact_mut(data_type.bytes()) {
                data_type.encode(low + (high - low) * generator.random::<f64>(), element);
            }
        });
        Ok(Self { layout, bytes })
    }

    pub fn from_fn(layout: Layout, value: impl Fn(usize) -> f64) -> Result<Self> {
        let (size, mut bytes) = (layout.data_type.bytes(), vec![0; layout.bytes()?]);
        for index in 0..layout.count() {
            layout.data_type.encode(value(index), &mut bytes[layout.offset(index) * size..][..size]);
        }
        Ok(Self { layout, bytes })
    }

    /// The element with this index in row-major order of the lengths.
    pub fn get(&self, index: usize) -> f64 {
        let size = self.layout.data_type.bytes();
        self.layout.data_type.decode(&self.bytes[self.layout.offset(index) * size..][..size])
    }

    /// Tells how many elements are NaN or Inf, and which is the first.
    pub fn describe_non_finite(&self, name: &str) -> Option<String> {
        let bad = (0..self.layout.count()).into_par_iter().filter(|&index| !self.get(index).is_finite());
        let (first, count) = (bad.clone().min()?, bad.count());
        let (place, value, all) = (self.layout.coordinates(first), self.get(first), self.layout.count());
        Some(format!("{name}{place:?} is {value} ({count} of {all} elements are not finite)"))
    }

    pub fn to_vec(&self) -> Vec<f64> {
        (0..self.layout.count()).into_par_iter().map(|index| self.get(index)).collect()
    }
}
