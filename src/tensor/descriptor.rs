use std::fmt;

use arrayvec::ArrayVec;

use super::DataType;
use crate::error::{require, Error, Result};

pub const MAX_RANK: usize = 8;

/// One number for each axis.
pub type Dims = ArrayVec<usize, MAX_RANK>;

/// The type and arrangement of a tensor's elements. Its size in bytes fits 63 bits.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Tensor {
    data_type: DataType,
    pub(super) lengths: Dims,
    pub(super) strides: Dims,
    pub(super) channel_vector: Option<ChannelVector>,
    /// The last element's offset, if there is any. Every call asks for it.
    last: Option<usize>,
}

/// In the vector layouts, each element of the descriptor stands for `width` consecutive channels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct ChannelVector {
    pub width: u8,
    /// The axes read C, H, W, N and not N, C, H, W.
    pub batch_last: bool,
}

/// Strides with the last axis fastest. An empty axis counts as 1, and a product that overflows saturates.
pub fn packed_strides(lengths: &[usize]) -> Dims {
    (0..lengths.len()).map(|axis| lengths[axis + 1..].iter().fold(1usize, |p, &l| p.saturating_mul(l.max(1)))).collect()
}

impl Tensor {
    /// `argument` is blamed for a rank or size beyond the limits.
    pub fn new(argument: &str, data_type: DataType, lengths: &[usize], strides: &[usize]) -> Result<Self> {
        let rank = lengths.len();
        require!((1..=MAX_RANK).contains(&rank), argument, "the rank is {rank}, but must be from 1 to {MAX_RANK}");
        assert_eq!(rank, strides.len());
        let count = lengths.iter().try_fold(1usize, |count, &length| count.checked_mul(length.max(1)));
        let span = lengths.iter().zip(strides).try_fold(8usize, |span, (&length, &stride)| {
            span.checked_add(length.saturating_sub(1).checked_mul(stride)?)
        });
        let fits = |elements: Option<usize>| elements.is_some_and(|n| n <= isize::MAX as usize / data_type.bytes());
        require!(
            fits(count) && fits(span),
            argument,
            "lengths {lengths:?} give a size in bytes that overflows 63 bits"
        );
        let last = span.filter(|_| !lengths.contains(&0)).map(|span| span - 8);
        let (lengths, strides) = (lengths.iter().copied().collect(), strides.iter().copied().collect());
        Ok(Self { data_type, lengths, strides, channel_vector: None, last })
    }

    pub fn packed(argument: &str, data_type: DataType, lengths: &[usize]) -> Result<Self> {
        Self::new(argument, data_type, lengths, &packed_strides(&lengths[..lengths.len().min(MAX_RANK)]))
    }

    pub fn data_type(&self) -> DataType {
        self.data_type
    }

    /// 0 until the descriptor has been set.
    pub fn rank(&self) -> usize {
        self.lengths.len()
    }

    pub fn lengths(&self) -> &[usize] {
        &self.lengths
    }

    /// In elements.
    pub fn strides(&self) -> &[usize] {
        &self.strides
    }

    pub fn count(&self) -> usize {
        self.lengths.iter().product()
    }

    pub fn is_empty(&self) -> bool {
        self.lengths.contains(&0)
    }

    /// Channels in each element of a vector layout, and 1 for any other.
    pub fn vector_width(&self) -> usize {
        self.channel_vector.map_or(1, |vector| vector.width.into())
    }

    /// Elements from the first to the last, gaps included.
    pub fn span(&self) -> usize {
        self.last.map_or(0, |last| last + self.vector_width())
    }

    /// The least size of a buffer that holds the tensor.
    pub fn bytes(&self) -> usize {
        self.span() * self.data_type.bytes()
    }

    /// Each axis's length and stride.
    pub fn axes(&self) -> impl DoubleEndedIterator<Item = (usize, usize)> + '_ {
        self.lengths.iter().copied().zip(self.strides.iter().copied())
    }

    /// No gaps, and the last axis fastest.
    pub fn is_packed(&self) -> bool {
        self.axes().zip(packed_strides(&self.lengths)).all(|((length, stride), packed)| length <= 1 || stride == packed)
    }

    /// True if both put elements of one type at the same offsets. The stride of an axis of length 1 plays no part.
    pub fn lies_like(&self, other: &Tensor) -> bool {
        (self.data_type, &self.lengths, self.channel_vector) == (other.data_type, &other.lengths, other.channel_vector)
            && self.axes().zip(&other.strides).all(|((length, stride), &theirs)| length <= 1 || stride == theirs)
    }

    pub fn require_rank(&self, argument: &str, ranks: std::ops::RangeInclusive<usize>) -> Result<()> {
        let (rank, least, most) = (self.rank(), *ranks.start(), *ranks.end());
        if least == most {
            require!(rank == least, argument, "the rank is {rank}, but must be {least}");
        }
        require!(ranks.contains(&rank), argument, "the rank is {rank}, but must be from {least} to {most}");
        Ok(())
    }

    pub fn require_type(&self, argument: &str, allowed: &[DataType]) -> Result<()> {
        if allowed.contains(&self.data_type) {
            return Ok(());
        }
        let names: Vec<String> = allowed.iter().map(DataType::to_string).collect();
        Err(Error::bad_parm(
            argument,
            format_args!("the type is {}, but must be {}", self.data_type, names.join(" or ")),
        ))
    }

    pub fn require_plain_layout(&self, argument: &str) -> Result<()> {
        require!(self.channel_vector.is_none(), argument, "has a vector layout, which only convolutions take");
        Ok(())
    }

    pub fn require_lengths(&self, argument: &str, needed: &[usize]) -> Result<()> {
        require!(self.lengths() == needed, argument, "lengths are {:?}, but must be {needed:?}", self.lengths());
        Ok(())
    }

    /// Requires the type and lengths of `other`; the strides are free.
    pub fn require_like(&self, argument: &str, other: &Tensor) -> Result<()> {
        self.require_type(argument, &[other.data_type])?;
        self.require_lengths(argument, other.lengths())
    }
}

impl fmt::Display for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {:?} strides {:?}", self.data_type, self.lengths(), self.strides())
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
