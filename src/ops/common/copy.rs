//! Copies, blends and fills between views with any strides and types. Values pass through float.

use super::elementwise::{self, Vectors, ELEMENTWISE_H};
use super::transpose::{self, Change};
use super::View;
use crate::kernel::index::{TensorIterator, INDEX_H};
use crate::kernel::TYPES_H;
use crate::runtime::{BufferOffset, DeviceProperties, Factor, Launch, Program, Source};
use crate::tensor::{DataType, Tensor};

static SOURCE: Source = Source { name: "copy", parts: &[TYPES_H, INDEX_H, ELEMENTWISE_H, include_str!("copy.cl")] };

/// `to = from`. Between views of one type other than Double, every value arrives exactly.
pub fn copy(device: &DeviceProperties, lengths: &[usize], to: &View, from: &View) -> Launch {
    // One kernel serves the types of one size: their bits survive these types' conversions, and a NaN stays a NaN.
    let carrier = |view: &View| match view.data_type {
        DataType::Half if to.data_type == from.data_type => View { data_type: DataType::BFloat16, ..view.clone() },
        DataType::Int32 if to.data_type == from.data_type => View { data_type: DataType::Float, ..view.clone() },
        _ => view.clone(),
    };
    launch(device, lengths, &carrier(to), &carrier(from), Change::None).value(1f32).value(0f32)
}

/// A copy of floats that tensor cores take as the nearest TF32 numbers.
pub fn copy_for_tf32(device: &DeviceProperties, lengths: &[usize], to: &View, from: &View) -> Launch {
    launch(device, lengths, to, from, Change::RoundForTf32).value(1f32).value(0f32)
}

/// Every element of a tensor, to the first place from the second.
pub fn copy_tensor(device: &DeviceProperties, tensor: &Tensor, places: [BufferOffset; 2]) -> Launch {
    // Eight bytes go as two floats.
    let (data_type, words) = match tensor.data_type() {
        DataType::Double | DataType::Int64 => (DataType::Float, 2),
        DataType::Int8x4 => (DataType::Int8, 1),
        other => (other, 1),
    };
    let axes = tensor.axes().chain([(tensor.vector_width(), 1)]).map(|(length, stride)| (length, stride * words));
    let (lengths, strides): (Vec<_>, Vec<_>) = axes.chain([(words, 1)]).unzip();
    let merged = TensorIterator::in_memory_order(&lengths, &[&strides]).axes;
    let (lengths, strides): (Vec<_>, Vec<_>) = merged.iter().rev().map(|axis| (axis.length, axis.strides[0])).unzip();
    let [to, from] = places.map(|place| View::new(place, data_type, &strides));
    copy(device, &lengths, &to, &from)
}

/// `to = alpha * from + beta * to`; with beta 0, `to` is not read. The views are the same or do not overlap.
pub fn blend(
    device: &DeviceProperties,
    lengths: &[usize],
    to: &View,
    from: &View,
    alpha: impl Into<Factor>,
    beta: impl Into<Factor>,
) -> Launch {
    beta.into().append_to(alpha.into().append_to(launch(device, lengths, to, from, Change::Blend)))
}

fn launch(device: &DeviceProperties, lengths: &[usize], to: &View, from: &View, change: Change) -> Launch {
    transpose::launch(device, lengths, to, from, change).unwrap_or_else(|| {
        let program = change.define(program(to)).define("FROM", from.data_type.kernel_name()).flag("FILL", false);
        elementwise::launch_with(Vectors::Ragged, program, "copy", device, lengths, &[to.clone(), from.clone()])
    })
}

/// `to = value`.
pub fn fill(device: &DeviceProperties, lengths: &[usize], to: &View, value: impl Into<Factor>) -> Launch {
    let (program, views) = (program(to).flag("FILL", true), std::slice::from_ref(to));
    value.into().append_to(elementwise::launch_with(Vectors::Ragged, program, "fill", device, lengths, views))
}

fn program(to: &View) -> Program {
    Program::new(&SOURCE).define("TO", to.data_type.kernel_name())
}
