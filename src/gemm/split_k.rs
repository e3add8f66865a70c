//! Split-K: slices of K go to work-groups of their own, and their partial sums are added in a fixed order.

use bytemuck::Zeroable;

use super::contraction::{Contraction, Side, COLUMNS, K, OUT, ROWS};
use super::source;
use super::stream_k::{StreamK, STREAM_K_H};
use crate::runtime::{Buffer, BufferOffset, DeviceClass, DeviceProperties, Launch, Source};
use crate::tensor::DataType;

static SOURCE: Source = Source { name: "reduce_split_k", parts: &[STREAM_K_H, include_str!("split_k.cl")] };

/// The GEMM that writes plain float sums, packed in the output's order, for `reduce_split_k`.
pub(super) fn into_parts(c: &Contraction, parts: BufferOffset) -> Contraction {
    let mut c = c.clone();
    let mut stride = 1;
    for index in if c.stored_index() == ROWS { [ROWS, COLUMNS] } else { [COLUMNS, ROWS] } {
        for mode in &mut c.indices[index] {
            mode.strides[OUT] = stride as isize;
            stride *= mode.length;
        }
    }
    c.tensors[OUT] = Side { location: parts, data_type: DataType::Float, origin: 0, group_stride: stride };
    c.unscaled()
}

pub fn finish_without_k(c: &Contraction, device: &DeviceProperties) -> Launch {
    reduce_split_k(c, device, Buffer::Null.into(), 0, StreamK::zeroed())
}

/// Adds `count` parts into the output, or under stream-K at most so many.
pub(super) fn reduce_split_k(
    c: &Contraction,
    device: &DeviceProperties,
    parts: BufferOffset,
    count: usize,
    stream: StreamK,
) -> Launch {
    const CPU_RUN: usize = 1024;
    const LONGEST_GPU_RUN: usize = 8;
    let mut c = if c.stored_index() == ROWS { c.clone().transposed() } else { c.clone() };
    c.indices[K].clear();
    let fills_halves = count == 0 && c.tensors[OUT].data_type.bytes() == 2;
    let width = c.vector_width(OUT, COLUMNS, if fills_halves { &[8, 4] } else { &[4] });
    let (threads, vectors) = (device.group_size(), c.outputs() / width);
    let run = if device.class == DeviceClass::Cpu {
        CPU_RUN
    } else {
        (vectors / (device.compute_units * 4096)).clamp(1, LONGEST_GPU_RUN)
    };
    let spare = device.compute_units * 1024 / vectors.max(1);
    let sharers = 1usize << spare.min(count / 4).min(threads / 8).max(1).ilog2();
    let program = c.define_for_output(source::program(&SOURCE), count.max(1) * c.outputs());
    let launch = c
        .define_stores(program.define("THREADS", threads), COLUMNS, width)
        .launch("reduce_split_k", vectors.div_ceil(threads / sharers * run), threads)
        .value(c.argument([1; 3], c.counts(), 0).counting_elements(c.counts()))
        .location(c.skip)
        .location(parts)
        .value(stream)
        .value(count as u32)
        .value(vectors as u64)
        .value(sharers as u32)
        .value(run as u32);
    c.epilogue.append_to(launch, c.tensors[OUT].location, c.factors, c.positions)
}
