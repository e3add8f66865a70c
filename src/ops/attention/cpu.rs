//! The tiles of `cpu.cl`.

use super::pass::{Pass, Tile, SHARED, SOFTMAX_H};
use crate::gemm::arch::cpu::{block, width, CPU_H};
use crate::ops::common::{copy, View};
use crate::ops::reduce::sum_into;
use crate::runtime::{Buffer, DeviceClass, DeviceProperties, Launch, Plan, Program, Source};
use crate::tensor::{packed_strides, DataType};

static SOURCE: Source =
    Source { name: "attention_cpu", parts: &[CPU_H, include_str!("cpu.h"), SOFTMAX_H, include_str!("cpu.cl")] };

/// A tile's resident operands and outputs should stay in the L2 cache.
const CACHED_BYTES: usize = 320 << 10;
const GROUPS_PER_UNIT: usize = 16;

struct Tiling {
    tile: Tile,
    pitches: [usize; 2],
    program: Program,
}

impl Tiling {
    /// `None` unless the device is a CPU with enough local memory.
    fn of(pass: &Pass, device: &DeviceProperties, adds_dq: bool) -> Option<Self> {
        let columns = if pass.sizes[0] + pass.sizes[1] <= 256 { 96 } else { 24 };
        let (width, [block_columns, block_rows]) = (width(device), block(device));
        // An odd number of vectors spreads a column over the cache's sets.
        let pitches = pass
            .sizes
            .map(|size| (size.next_multiple_of(32).next_multiple_of(block_columns).div_ceil(width) | 1) * width);
        let for_dq = usize::from(adds_dq) * (pitches[0] + width + columns);
        let row_bytes = (pitches[0] + usize::from(pass.is_backward()) * pitches[1] + pass.written(pitches) + for_dq)
            * size_of::<f32>();
        let step_bytes = columns * (pitches[0] + pitches[1] + 2 * block_rows + 3) * size_of::<f32>();
        let room =
            device.local_memory_bytes.checked_sub(step_bytes + 1024).filter(|_| device.class == DeviceClass::Cpu)?;
        let tile = |rows| Tile { rows, columns, slices: 1, widths: [0; 2], threads: 1 };
        let suits = |&rows: &usize| {
            rows * row_bytes <= room.min(CACHED_BYTES)
                && (rows == 32 || pass.units(&tile(rows)) >= 4 * device.compute_units)
        };
        let program = Program::new(&SOURCE)
            .after(&SHARED)
            .define("WIDTH", width)
            .define("HEAD_PITCH", pitches[0])
            .define("VALUE_PITCH", pitches[1])
            .flag("IS_MASKED", pass.attention.is_masked());
        Some(Self { tile: tile([256, 192, 128, 96, 64, 32].into_iter().find(suits)?), pitches, program })
    }
}

pub fn launch(pass: &Pass, device: &DeviceProperties) -> Option<Launch> {
    let Tiling { tile, program, .. } = Tiling::of(pass, device, false)?;
    let groups = pass.units(&tile).min(GROUPS_PER_UNIT * device.compute_units);
    Some(pass.launch(program, "attention_cpu", &tile, groups).location(Buffer::Null).value(0u64))
}

/// Makes dQ too in the pass over keys, and says whether it could.
pub fn append_with_dq(pass: &Pass, plan: &mut Plan, device: &DeviceProperties, dq: &View) -> bool {
    let Some(Tiling { tile, pitches, program }) = Tiling::of(pass, device, true).filter(|_| pass.dynamic.is_none())
    else {
        return false;
    };
    let heads: usize = pass.attention.k.lengths()[..2].iter().product();
    // The fewest that keep nine tenths of the cores busy.
    let is_even = |parts: &usize| 10 * heads * parts >= 9 * (heads * parts).next_multiple_of(device.compute_units);
    let parts = (1..).find(is_even).expect("one for each core would do").min(pass.units(&tile) / heads);
    let [padded, lengths] =
        [pitches[0], pass.sizes[0]].map(|size| [&[parts][..], &pass.attention.per_query(size)].concat());
    let strides = packed_strides(&padded);
    let sums = View::new(plan.scratch(parts * strides[0] * size_of::<f32>()), DataType::Float, &strides);
    plan.push(copy::fill(device, &padded, &sums, 0.0));
    let launch = pass.launch(program.flag("ADDS_DQ", true), "attention_cpu", &tile, heads * parts);
    plan.push(launch.location(sums.location).value(strides[0] as u64));
    let to = View::new(dq.location, dq.data_type, &[&[0][..], &dq.strides].concat());
    match parts {
        1 => plan.push(copy::copy(device, &lengths, &to, &sums)),
        _ => sum_into(plan, device, &lengths, &sums, &to, 0.0),
    }
    true
}
