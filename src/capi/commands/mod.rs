//! The MIOpenDriver command that reproduces each call, for `MIOPEN_ENABLE_LOGGING_CMD` and the kernel dump.
//!
//! Flags come in MIOpen's order. Those that MIOpen leaves out follow at the end, and only when they are needed.

mod conv;
mod layers;
mod sequence;
mod transformer;

use std::fmt::{Display, Write};

pub(super) use conv::{convolution, Caller};
pub(super) use layers::{activation, batch_norm, gemm, lrn, pooling, reduction, softmax, NormPass};
pub(super) use sequence::{ctc, dropout, rnn, RnnPass};
pub(super) use transformer::{attention, group_norm, layer_norm};

use crate::runtime::logging;
use crate::tensor::{DataType, Layout, Tensor};

/// A base argument and its flags.
struct Line(String);

impl Line {
    fn new(base: &str, data_type: DataType) -> Self {
        let suffix = match data_type {
            DataType::Half => "fp16",
            DataType::BFloat16 => "bfp16",
            DataType::Double => "fp64",
            DataType::Int8 | DataType::Int8x4 => "int8",
            DataType::Float | DataType::Int32 | DataType::Int64 => "",
        };
        Self(format!("{base}{suffix}"))
    }

    fn flag(mut self, name: &str, value: impl Display) -> Self {
        _ = write!(self.0, " {name} {value}");
        self
    }

    fn optional(self, name: &str, value: Option<impl Display>) -> Self {
        value.into_iter().fold(self, |line, value| line.flag(name, value))
    }

    /// Pairs the values with the last of the names, so that a 2-D call drops the flag for depth.
    fn flags<T: Display>(self, names: &[&str], values: impl IntoIterator<Item = T>) -> Self {
        let values: Vec<T> = values.into_iter().collect();
        let names = &names[names.len().saturating_sub(values.len())..];
        names.iter().zip(values).fold(self, |line, (name, value)| line.flag(name, value))
    }

    fn image(self, tensor: &Tensor) -> Self {
        self.flags(&["-n", "-c", "-H", "-W"], as_image(tensor))
    }
}

/// `line` runs only if a setting needs it.
fn log(line: impl FnOnce() -> Line) {
    logging::command(None, || line().0);
}

/// A tensor of any rank as N, C, H and W.
fn as_image(tensor: &Tensor) -> [usize; 4] {
    let lengths = tensor.lengths();
    let length = |axis: usize| lengths.get(axis).copied().unwrap_or(1);
    let last = lengths.len().max(4) - 1;
    [length(0), length(1), (2..last).map(length).product(), length(last)]
}

/// The name of the tensor's layout, if it has one other than the default.
fn layout_name(tensor: &Tensor) -> Option<&'static str> {
    match tensor.named_layout()? {
        Layout::Nhwc => Some("NHWC"),
        Layout::Ndhwc => Some("NDHWC"),
        Layout::Chwn | Layout::ChwnC4 | Layout::ChwnC8 => Some("CHWN"),
        _ => None,
    }
}

fn joined<T: Display>(values: impl IntoIterator<Item = T>, separator: &str) -> String {
    values.into_iter().map(|value| value.to_string()).collect::<Vec<_>>().join(separator)
}

/// The value of `--forw` for one pass.
fn pass(is_backward: bool) -> u8 {
    1 + u8::from(is_backward)
}
