use super::half::{define_blocks, mma};
use super::{Access, Mainloop, WantsVectors};
use crate::gemm::arch::{Arch, ComputeUnit};
use crate::gemm::contraction::{Contraction, A, B, COLUMNS, K, OUT};
use crate::gemm::cost::{step_cycles, Cost, Cycles};
use crate::gemm::source;
use crate::gemm::tile::Tile;
use crate::runtime::{DeviceProperties, Program, Source};
use crate::tensor::DataType;

static SOURCE: Source = Source {
    name: "multistage_gemm",
    parts: &[
        include_str!("../epilogue/staging.h"),
        include_str!("../epilogue/half.h"),
        include_str!("../epilogue/half_tile.h"),
        include_str!("loader.h"),
        include_str!("multistage.cl"),
    ],
};

const TILES: [Tile; 7] = [
    Tile::new(128, 256, 64, 256, 4),
    Tile::new(256, 128, 64, 256, 4),
    Tile::new(128, 128, 64, 128, 3),
    Tile::new(256, 64, 64, 256, 2),
    Tile::new(64, 128, 64, 128, 2),
    Tile::new(128, 64, 64, 128, 2),
    Tile::new(64, 64, 64, 128, 4),
];

/// For GPUs that lack the local memory for some of those: these fit 99 KiB, and 48 KiB.
const SHALLOW_TILES: [Tile; 2] = [Tile::new(128, 128, 64, 128, 2), Tile::new(64, 64, 64, 128, 2)];

const WIDTHS: &[usize] = &[8, 4];

/// Matrix units on half and bfloat16, with operands of any strides.
pub struct Multistage;

fn accesses(c: &Contraction) -> [Access; 2] {
    [A, B].map(|operand| Access::of(c, operand, WIDTHS, WIDTHS))
}

/// True for a window over few channels, whose neighbours share most of a run of vectors.
fn b_overlaps(c: &Contraction) -> bool {
    let Access { is_k_major, width } = accesses(c)[B];
    let [along, across] = if is_k_major { [K, COLUMNS] } else { [COLUMNS, K] };
    width == 8 && c.nearest(B, across) < c.indices[along][0].length
}

fn occupancy(tile: &Tile, device: &DeviceProperties) -> usize {
    let stages = tile.stages * (tile.rows + tile.columns) * 128;
    let staged_sums = tile.rows * (tile.columns + 8) * size_of::<f32>();
    source::occupancy(device, tile.threads, tile.rows * tile.columns / tile.threads + 64, stages.max(staged_sums))
}

impl Mainloop for Multistage {
    fn solver(&self) -> (u64, &'static str) {
        (4, "TensorCore")
    }

    fn wants_vectors(&self) -> WantsVectors {
        WantsVectors::Both
    }

    fn entry(&self) -> &'static str {
        "multistage_gemm"
    }

    fn takes(&self, data_type: DataType, device: &DeviceProperties) -> bool {
        mma(data_type, device).is_some()
    }

    fn counts_in_16_bits(&self) -> bool {
        true
    }

    fn tiles(&self, _: &Contraction, device: &DeviceProperties) -> Vec<Tile> {
        let fits = |tile: &Tile| occupancy(tile, device) > 0;
        let shallow = SHALLOW_TILES.into_iter().filter(|_| !TILES.iter().all(fits));
        TILES.into_iter().chain(shallow).filter(fits).collect()
    }

    fn padded_counts(&self, c: &Contraction, _: &Tile) -> Option<[usize; 3]> {
        // Single elements would be transposed, which only a true 16-bit type can be.
        (c.true_type.is_none() || accesses(c).iter().all(|it| it.is_k_major && it.width > 1)).then(|| c.counts())
    }

    fn cost(&self, c: &Contraction, tile: &Tile, device: &DeviceProperties) -> Cost {
        let area = (tile.rows * tile.columns) as f64;
        let arithmetic = 1.16 * area * tile.k as f64 / ComputeUnit::of(device).mma;
        let per_line = |operand: usize| match accesses(c)[operand].width {
            8 => 2.9,
            4 => 3.5,
            // Each of a filter's elements then comes from a sector of its own.
            _ if operand == c.channels && c.nearest(operand, operand).min(c.nearest(operand, K)) > 1 => 28.0,
            _ => 10.0,
        };
        let [a, b] = accesses(c);
        let loading = tile.rows as f64 * per_line(A) + tile.columns as f64 * per_line(B);
        // `mma.sync` loads its fragments through the same pipe as the copies: 64 columns and some rows for each warp.
        let fragment_lines = tile.threads / 32 * 64 + tile.rows * tile.columns / 64;
        let is_direct = Arch::of(device).mma.as_ref().is_some_and(|mma| mma.tma.is_some());
        let step = step_cycles(arithmetic, if is_direct { loading } else { 0.5 * loading + fragment_lines as f64 });
        let per_store = if c.store_width() == 1 { 0.18 } else { 0.028 * c.tensors[OUT].data_type.bytes() as f64 };
        let ends = 120.0 + area * per_store;
        let waiting = if a.width == 1 || b.width == 1 { 1850.0 } else { 1800.0 / (tile.stages - 1) as f64 };
        // As `IN_SLICES` in the kernel, whose warps hide their own waits.
        let is_in_slices =
            !is_direct && a.width.min(b.width) > 1 && tile.rows * tile.columns == 128 * tile.threads && tile.stages > 2;
        Cost {
            occupancy: occupancy(tile, device),
            busy: Cycles { step, ends },
            alone: Cycles {
                step: (if is_in_slices { step } else { 1.15 * step + 60.0 }).max(waiting + 0.5 * step),
                ends: 2200.0 + 2.0 * ends,
            },
            start: 0.0,
        }
    }

    fn build_time(&self) -> f64 {
        0.35
    }

    fn program(&self, c: &Contraction, tile: &Tile, device: &DeviceProperties) -> Program {
        let mma = mma(c.tensors[A].data_type, device).expect("it takes them");
        let program = tile.define(source::mma_program(&SOURCE, mma, occupancy(tile, device), &[tile.columns]));
        let program = Access::define(accesses(c), program).flag("B_OVERLAPS", b_overlaps(c));
        define_blocks(c, program, tile, 2 * tile.rows / tile.threads, COLUMNS)
    }
}
