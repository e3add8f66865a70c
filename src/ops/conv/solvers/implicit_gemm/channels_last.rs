//! The host's side of `channels_last.cl`.

use bytemuck::{Pod, Zeroable};

use crate::kernel::index::{needs_64_bits, Divisor, TensorIterator, INDEX_H};
use crate::kernel::TYPES_H;
use crate::ops::conv::problem::Storage;
use crate::runtime::{Buffer, BufferOffset, DeviceProperties, Launch, Program, Source};

static SOURCE: Source = Source { name: "channels_last", parts: &[TYPES_H, INDEX_H, include_str!("channels_last.cl")] };

const ITERATOR_RANK: usize = 4;
/// A work-item's share.
const CHANNELS: usize = 8;
const PIXELS: usize = 4;

/// Mirrors the kernel's `Copy`, after its iterator.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Fields {
    channel_blocks: Divisor,
    channel_stride: u64,
    lead: u64,
    channels: u32,
    copied_channels: u32,
    pad: u32,
    columns: u32,
    lane_bits: u32,
    channel_bits: u32,
    has_vectors: u32,
    groups: u32,
}

/// One tensor and its copy.
#[derive(Clone, Copy)]
pub struct Copied {
    /// 0 to 2, for x, w and y.
    pub tensor: usize,
    pub lengths: [usize; 5],
    /// With any channels and columns of zeros, `pad` of which are at the left.
    pub to_lengths: [usize; 5],
    pub pad: usize,
    pub from: Storage,
    pub to: Storage,
    pub offset: usize,
}

pub fn takes(copied: &Copied) -> bool {
    let channels = copied.to_lengths[1];
    copied.from.data_type.bytes() == 2 && (channels == 4 || channels.is_multiple_of(CHANNELS))
}

fn without_channels(all: [usize; 5]) -> [usize; 4] {
    [all[0], all[2], all[3], all[4]]
}

fn describe(copied: &Copied, threads: usize) -> (TensorIterator, Fields) {
    let Copied { lengths, to_lengths, from, to, pad, .. } = *copied;
    let has_margins = pad > 0 || to_lengths[4] > lengths[4];
    let strides = [without_channels(to.strides), without_channels(from.strides), [0, 0, 0, has_margins.into()]];
    let iterator =
        TensorIterator::in_memory_order(&without_channels(to_lengths), &strides.each_ref().map(|strides| &strides[..]));
    let (nearest, others) = iterator.axes.split_first().expect("a iterator has an axis");
    let alignment = others.iter().fold(nearest.length | from.strides[1], |all, axis| all | axis.strides[1]);
    let has_vectors = nearest.strides[..3] == [to_lengths[1], 1, 0]
        && lengths[1] == to_lengths[1]
        && alignment.is_multiple_of(PIXELS);
    // Each warp's loads and stores are then whole sectors of 32 bytes.
    let lane_bits: u32 = if has_vectors { 3 } else { 4 };
    let eights = to_lengths[1].div_ceil(CHANNELS);
    let channel_bits = eights.next_power_of_two().ilog2().min(3).min(threads.ilog2().saturating_sub(lane_bits));
    let channel_blocks = eights.div_ceil(1 << channel_bits);
    let fields = Fields {
        channel_blocks: Divisor::new(channel_blocks),
        channel_stride: from.strides[1] as u64,
        lead: (pad * from.strides[4]) as u64,
        channels: lengths[1] as u32,
        copied_channels: to_lengths[1] as u32,
        pad: pad as u32,
        columns: lengths[4] as u32,
        lane_bits,
        channel_bits,
        has_vectors: has_vectors.into(),
        groups: (channel_blocks * iterator.count().div_ceil(PIXELS * (threads >> channel_bits))) as u32,
    };
    (iterator, fields)
}

/// One launch for one or two copies that it `takes`.
pub fn launch(device: &DeviceProperties, copies: &[&Copied], workspace: BufferOffset) -> Launch {
    let threads = device.group_size();
    let described: Vec<(TensorIterator, Fields)> = copies.iter().map(|copied| describe(copied, threads)).collect();
    let reach = |(iterator, fields): &(TensorIterator, Fields)| {
        iterator.reach() + fields.copied_channels as usize * fields.channel_stride.max(1) as usize
    };
    let mut launch = Program::new(&SOURCE)
        .needing_aligned_operands()
        .define("THREADS", threads)
        .define("ITERATOR_RANK", ITERATOR_RANK)
        .flag("INDEX_64", described.iter().map(reach).any(needs_64_bits))
        .launch("channels_last", described.iter().map(|(_, fields)| fields.groups as usize).sum(), threads);
    for number in 0..2 {
        let (iterator, fields) = described.get(number).unwrap_or(&described[0]);
        let locations = copies.get(number).map(|copied| [workspace.after(copied.offset), copied.role().into()]);
        let [to, from] = locations.unwrap_or([Buffer::Null.into(); 2]);
        launch = launch
            .bytes([&iterator.argument(ITERATOR_RANK), bytemuck::bytes_of(fields)].concat())
            .location(to)
            .location(from);
    }
    launch
}
