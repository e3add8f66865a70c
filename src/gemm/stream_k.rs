//! The host's side of `stream_k.h`.

use bytemuck::{Pod, Zeroable};

use super::contraction::{rows_are_inner, Contraction};
use super::tile::Tile;
use crate::kernel::index::Divisor;

pub const STREAM_K_H: &str = include_str!("stream_k.h");

/// All zeros is no stream-K.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct StreamK {
    tile_steps: Divisor,
    share: Divisor,
    size: [Divisor; 2],
    tile_strides: [u32; 3],
    all_steps: u32,
}

impl StreamK {
    /// For work-groups that take `share` steps each. The output is stored along the columns.
    pub fn new(c: &Contraction, tile: &Tile, share: usize) -> Self {
        let [rows, columns, k] = c.counts();
        let [rows, columns, steps] = [rows.div_ceil(tile.rows), columns.div_ceil(tile.columns), k.div_ceil(tile.k)];
        let [down, across] = if rows_are_inner(rows, columns) { [1, rows] } else { [columns, 1] };
        Self {
            tile_steps: Divisor::new(steps),
            share: Divisor::new(share),
            size: [tile.rows, tile.columns].map(Divisor::new),
            tile_strides: [down, across, rows * columns].map(|it| it as u32),
            all_steps: (c.groups * rows * columns * steps) as u32,
        }
    }
}
