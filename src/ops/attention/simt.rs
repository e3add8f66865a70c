//! The tiles of `simt.cl`.

use super::pass::{Kind, Pass, Tile, SHARED, SOFTMAX_H};
use crate::gemm::arch::{ComputeUnit, SIMT_H};
use crate::runtime::{Buffer, BufferOffset, DeviceProperties, Launch, Program, Source};

static SOURCE: Source =
    Source { name: "attention_simt", parts: &[SIMT_H, include_str!("simt.h"), SOFTMAX_H, include_str!("simt.cl")] };

const MOST_GROUPS: usize = 1 << 16;

/// With flags from the kernel for matrix units, it does nothing unless one is set.
pub fn launch(pass: &Pass, device: &DeviceProperties, leaked: Option<(BufferOffset, usize)>) -> Launch {
    let fits = |side: &usize| {
        (side / 4).pow(2) <= device.max_group_size
            && (side + 20) * (side + 4) * size_of::<f32>() <= device.local_memory_bytes
    };
    let side = [64, 32, 16, 8].into_iter().find(fits).unwrap_or(4);
    let has_registers = ComputeUnit::of(device).item_registers >= 128;
    let cut = |slices: usize| pass.sizes.map(|size| size.div_ceil(slices).next_multiple_of(side));
    let slices = (1..)
        .find(|&slices| pass.written(cut(slices)) <= side * if has_registers { 4 } else { 2 })
        .expect("one piece each");
    let item_rows =
        if has_registers && side == 64 && pass.kind != Kind::Keys && pass.written(cut(slices)) <= 128 { 8 } else { 4 };
    let tile = Tile { rows: side, columns: side, slices, widths: cut(slices), threads: side * side / (4 * item_rows) };
    let program = Program::new(&SOURCE)
        .after(&SHARED)
        .define("TILE_K", side.min(16))
        .define("ITEM_M", item_rows)
        .define("ITEM_N", 4);
    let groups = pass.units(&tile).min(if leaked.is_some() { 2 * device.compute_units } else { MOST_GROUPS });
    let (flags, count) = leaked.unwrap_or((Buffer::Null.into(), 0));
    pass.launch(program, "attention_simt", &tile, groups).location(flags).value(count as u32)
}
