use super::{define_stores, source, tensor_cores, Access, Cost, Cycles, Loop, Tile};
use crate::ops::gemm::contraction::{Contraction, A, B, DEPTH, ROWS};
use crate::runtime::{DeviceFacts, Program, Source, TensorCores};
use crate::tensor::DataType;

static SOURCE: Source = source!("tf32_product", "loader.h", "tensor_cores.h", "tf32.cl");

const TILES: [Tile; 3] =
    [Tile::new(128, 128, 32, 256, 3), Tile::new(64, 64, 32, 128, 2), Tile::new(64, 32, 32, 128, 2)];

/// In a shallower sum the split's own error, about an ulp in each product, would show beside the plain loop's.
pub(super) const LEAST_SPLIT_DEPTH: usize = 64;

/// Tensor cores on float32.
pub struct Tf32 {
    /// Three products for float32's accuracy, and not one.
    pub split: bool,
}

fn accesses(c: &Contraction, tile: &Tile) -> [Access; 2] {
    let has_room = tile.columns * tile.depth >= 16 * tile.threads;
    [
        Access::of(c, A, &[4], if c.is_windowed() { &[] } else { &[2] }),
        Access::of(c, B, &[4], if has_room { &[4] } else { &[] }),
    ]
}

impl Tf32 {
    fn parts(&self) -> usize {
        1 + usize::from(self.split)
    }

    fn resident(&self, tile: &Tile, device: &DeviceFacts) -> usize {
        let registers = self.parts() * (tile.columns / 2 + 16) + tile.columns * 32 / tile.threads + 56;
        let stage_bytes = tile.stages * self.parts() * tile.columns * 128;
        tensor_cores::resident(
            device,
            tile.threads,
            registers,
            stage_bytes.max((tile.rows + 4) * (tile.columns + 4) * 4),
        )
    }
}

impl Loop for Tf32 {
    fn entry(&self) -> &'static str {
        "tf32_product"
    }

    fn wants_transposed(&self, c: &Contraction) -> bool {
        c.pixels() != ROWS
    }

    fn takes(&self, data_type: DataType, device: &DeviceFacts) -> bool {
        data_type == DataType::Float && device.tensor_cores != TensorCores::None && (self.split || device.allows_tf32)
    }

    fn tiles(&self, c: &Contraction, device: &DeviceFacts) -> Vec<Tile> {
        let applies = !self.split || c.counts()[DEPTH] >= LEAST_SPLIT_DEPTH;
        TILES.into_iter().filter(|tile| applies && self.resident(tile, device) > 0).collect()
    }

    // The weights of a data gradient can be turned, and then it shares the forward pass's kernels.
    fn surcharge(&self, c: &Contraction, tile: &Tile, _: &DeviceFacts) -> f64 {
        let [a, b] = accesses(c, tile);
        if !b.along_depth && !a.along_depth && c.indices[ROWS].len() > 1 {
            0.4
        } else {
            0.0
        }
    }

    fn cost(&self, c: &Contraction, tile: &Tile, device: &DeviceFacts) -> Cost {
        let area = (tile.rows * tile.columns) as f64;
        let products = if self.split { 3.0 } else { 1.0 };
        let arithmetic = products * area * tile.depth as f64 / (tensor_cores::rate(device) / 2.0);
        let [a, b] = accesses(c, tile);
        let per_row = if a.width > 1 { 3.0 } else { 7.0 };
        let per_column = match b.width {
            // Each lane's element is in a cache line of its own.
            1 if !b.along_depth && c.nearest(B, B) > 4 => 30.0,
            1 => 7.5,
            _ => 4.0,
        };
        let step = 1.25 * arithmetic + 0.7 * (tile.rows as f64 * per_row + tile.columns as f64 * per_column);
        let ends = 400.0 + area * if c.store_width() > 1 { 0.16 } else { 0.3 };
        Cost {
            resident: self.resident(tile, device),
            busy: Cycles { step, ends },
            alone: Cycles { step: step.max(1400.0), ends: 3000.0 + ends },
            start: 0.0,
        }
    }

    fn program(&self, c: &Contraction, tile: &Tile, device: &DeviceFacts) -> Program {
        let (index, width) = (c.stored_index(), c.epilogue.store_width(4));
        let program =
            tensor_cores::define(tile.define(Program::new(&SOURCE)), device, self.resident(tile, device), tile.columns)
                .flag("SPLIT", self.split)
                .flag("OUT_ALONG_ROWS", index == ROWS);
        define_stores(c, Access::define(accesses(c, tile), program), index, width)
    }
}
