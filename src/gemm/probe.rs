//! A small GEMM that a matrix kernel can run in place of its own, so as to be compared with the portable one.

use super::contraction::{Contraction, Mode, Side, Window, A, B, COLUMNS, K, OUT, ROWS};
use super::tile::Tile;
use crate::runtime::{Buffer, Factor, Plan, Probe};
use crate::tensor::DataType;

/// Packed matrices that lie as those of `c` do, with a ragged tile at each edge, and steps enough to go round any ring.
pub fn small_like(c: &Contraction, tile: &Tile) -> Contraction {
    let counts = [tile.rows + 8, tile.columns + 8, 9 * tile.k + 8];
    let mut strides = [[0; 3]; 3];
    let nearest = [if c.is_k_major(A) { K } else { ROWS }, if c.is_k_major(B) { K } else { COLUMNS }, c.stored_index()];
    for (tensor, indices) in [(A, [ROWS, K]), (B, [COLUMNS, K]), (OUT, [ROWS, COLUMNS])] {
        indices
            .into_iter()
            .for_each(|it| strides[it][tensor] = if it == nearest[tensor] { 1 } else { counts[nearest[tensor]] });
    }
    let side = |(tensor, role): (usize, &'static str)| Side {
        location: role.into(),
        data_type: c.tensors[tensor].data_type,
        origin: 0,
        group_stride: 0,
    };
    Contraction {
        tensors: [(A, "a"), (B, "b"), (OUT, Probe::OUTPUT)].map(side),
        indices: [ROWS, COLUMNS, K].map(|it| [Mode::new(counts[it], strides[it])].into_iter().collect()),
        groups: 1,
        window: Window::default(),
        factors: [if c.stores_raw() { 1.0 } else { 1.0 / 32.0 }, 0.0].map(Factor::Constant),
        positions: 1,
        skip: Buffer::Null.into(),
        phases: Default::default(),
        ..*c
    }
}

pub fn of(small: &Contraction, plans: [Plan; 2]) -> Probe {
    let ([rows, columns, k], types) = (small.counts(), small.tensors.map(|side| side.data_type));
    let (bias, norm) = (small.epilogue.bias, small.epilogue.norm.map(|it| it.data_type));
    let vectors = [("bias", bias), ("scale", norm), ("shift", norm), ("mean", norm), ("variance", norm)];
    let vectors = vectors.map(|(role, data_type)| (role, data_type.unwrap_or(DataType::Float), rows.max(columns)));
    Probe {
        plans,
        inputs: [("a", types[A], rows * k), ("b", types[B], columns * k), ("z", types[OUT], 1)]
            .into_iter()
            .chain(vectors)
            .collect(),
        output: (types[OUT], rows * columns),
        // The epsilon makes every variance positive.
        scalars: vec![("epsilon", 4f32.into()), ("activation", [1f32, 2.0, 1.0, 0.0].into())],
        // The sums are exact.
        slack: 1.0 / 4096.0,
    }
}
