//! The host's side of `shifting.cl`.

use num_integer::gcd;

use super::channels_last::Copied;
use crate::kernel::index::{needs_64_bits, Divisor, TensorIterator, INDEX_H};
use crate::kernel::TYPES_H;
use crate::ops::conv::problem::SpatialAxis;
use crate::runtime::{BufferOffset, DeviceProperties, Launch, Program, Source};

static SOURCE: Source = Source { name: "shift_rows", parts: &[TYPES_H, INDEX_H, include_str!("shifting.cl")] };

const ITERATOR_RANK: usize = 4;

pub fn launch(device: &DeviceProperties, copied: &Copied, axis: SpatialAxis, workspace: BufferOffset) -> Launch {
    let Copied { lengths, to_lengths, from, to, .. } = copied;
    let rows = TensorIterator::in_memory_order(&lengths[..4], &[&to.strides[..4], &from.strides[..4]]);
    let (width, threads) = (gcd(axis.output, 4), device.group_size());
    let reach = rows.reach() + to_lengths[4].max((lengths[4] + 2 * axis.pad) * from.strides[4].max(1));
    Program::new(&SOURCE)
        .define("THREADS", threads)
        .define("VEC", width)
        .define("ITERATOR_RANK", ITERATOR_RANK)
        .flag("INDEX_64", needs_64_bits(reach))
        .launch("shift_rows", (rows.count() * axis.output / width).div_ceil(threads), threads)
        .bytes(rows.argument(ITERATOR_RANK))
        .value(Divisor::new(axis.output / width))
        .value([axis.input, axis.filter, axis.pad, axis.stride, axis.dilation, from.strides[4]].map(|it| it as u64))
        .location(workspace.after(copied.offset))
        .buffer(copied.role())
}
