use super::half::{define_blocks, mma};
use super::{Access, Grid, Mainloop, WantsVectors};
use crate::gemm::arch::{Arch, ComputeUnit, WARPGROUP_SIZE};
use crate::gemm::contraction::{Contraction, A, B, COLUMNS, K, OUT};
use crate::gemm::cost::{step_cycles, Cost, Cycles};
use crate::gemm::source;
use crate::gemm::stream_k::STREAM_K_H;
use crate::gemm::tile::Tile;
use crate::runtime::{DeviceProperties, Launch, Plan, Program, Source};
use crate::tensor::DataType;

macro_rules! source {
    ($name:literal, $mainloop:literal) => {
        Source {
            name: $name,
            parts: &[
                include_str!("../epilogue/staging.h"),
                include_str!("../epilogue/half.h"),
                include_str!("../epilogue/half_tile.h"),
                STREAM_K_H,
                include_str!("loader.h"),
                include_str!("multistage_loads.h"),
                include_str!($mainloop),
                include_str!("multistage.cl"),
            ],
        }
    };
}

static IN_STEPS: Source = source!("multistage_gemm", "multistage_steps.h");
static IN_SLICES: Source = source!("multistage_gemm_in_slices", "multistage_slices.h");

const TILES: [Tile; 7] = [
    Tile::new(128, 256, 64, 256, 4),
    Tile::new(256, 128, 64, 256, 4),
    Tile::new(128, 128, 64, 128, 3),
    Tile::new(256, 64, 64, 256, 2),
    Tile::new(64, 128, 64, 128, 2),
    Tile::new(128, 64, 64, 128, 2),
    Tile::new(64, 64, 64, 128, 4),
];

/// For GPUs that lack the local memory for some of those: these fit 163 KiB, 99 KiB, and 48 KiB.
const SHALLOW_TILES: [Tile; 4] = [
    Tile::new(128, 256, 64, 256, 3),
    Tile::new(256, 128, 64, 256, 3),
    Tile::new(128, 128, 64, 128, 2),
    Tile::new(64, 64, 64, 128, 2),
];

/// Of the loop in slices, for each work-item, with offsets of 64 bits.
const TABLE_BYTES: usize = 48;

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

/// Whether the tile has the loop in slices, for operands that it reads in vectors.
fn has_slices(tile: &Tile, device: &DeviceProperties) -> bool {
    let is_large = tile.rows * tile.columns == 128 * tile.threads && tile.stages > 2;
    is_large && Arch::of(device).mma.as_ref().is_some_and(|mma| mma.has_slices)
}

fn is_in_slices(c: &Contraction, tile: &Tile, device: &DeviceProperties) -> bool {
    has_slices(tile, device) && accesses(c).iter().all(|it| it.width > 1)
}

fn occupancy(tile: &Tile, device: &DeviceProperties) -> usize {
    let stages = tile.stages * (tile.rows + tile.columns) * 128;
    let staged_sums = tile.rows * (tile.columns + 8) * size_of::<f32>();
    let tables = if has_slices(tile, device) { tile.threads * TABLE_BYTES } else { 0 };
    source::occupancy(
        device,
        tile.threads,
        tile.rows * tile.columns / tile.threads + 64,
        stages.max(staged_sums) + tables,
    )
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

    fn takes_stream_k(&self, c: &Contraction, tile: &Tile, device: &DeviceProperties) -> bool {
        is_in_slices(c, tile, device)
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
        let is_scattered = |operand: usize| c.nearest(operand, operand).min(c.nearest(operand, K)) > 1;
        let is_strided = c.indices.iter().flatten().any(|mode| mode.moves.iter().any(|it| it.abs() > 1));
        let per_line = |operand: usize| match accesses(c)[operand].width {
            8 => 2.9,
            4 => 3.5,
            // Each of a filter's elements then comes from a sector of its own.
            _ if operand == c.channels && is_scattered(operand) => 28.0,
            // A stride leaves part of each sector unused.
            _ if is_strided || is_scattered(operand) => 15.0,
            _ => 10.0,
        };
        let [a, b] = accesses(c);
        let loading = tile.rows as f64 * per_line(A) + tile.columns as f64 * per_line(B);
        // `mma.sync` loads its fragments through the same pipe as the copies: 64 columns and some rows for each warp.
        let fragment_lines = tile.threads / 32 * 64 + tile.rows * tile.columns / 64;
        let is_direct = Arch::of(device).mma.as_ref().is_some_and(|mma| mma.tma.is_some());
        let (step, step_alone) = if is_in_slices(c, tile, device) {
            // Its warps hide their own waits, but for a few where each is alone with its tensor core.
            let step = arithmetic + 0.1 * loading;
            (step, if tile.threads == WARPGROUP_SIZE { 1.25 * step } else { step })
        } else {
            let step = step_cycles(arithmetic, if is_direct { loading } else { 0.5 * loading + fragment_lines as f64 });
            (step, 1.15 * step + 60.0)
        };
        let per_store = if c.store_width() == 1 { 0.18 } else { 0.028 * c.tensors[OUT].data_type.bytes() as f64 };
        let ends = 120.0 + area * per_store;
        let waiting = if a.width == 1 || b.width == 1 { 1850.0 } else { 1800.0 / (tile.stages - 1) as f64 };
        Cost {
            occupancy: occupancy(tile, device),
            busy: Cycles { step, ends },
            alone: Cycles { step: step_alone.max(waiting + 0.5 * step), ends: 2200.0 + 2.0 * ends },
            start: 0.0,
        }
    }

    fn build_time(&self) -> f64 {
        0.35
    }

    fn program(&self, c: &Contraction, tile: &Tile, device: &DeviceProperties) -> Program {
        let mma = mma(c.tensors[A].data_type, device).expect("it takes them");
        let is_in_slices = is_in_slices(c, tile, device);
        let own = if is_in_slices { &IN_SLICES } else { &IN_STEPS };
        let program = tile
            .define(source::mma_program(own, mma, occupancy(tile, device), &[tile.columns]))
            .flag("IN_SLICES", is_in_slices);
        let program = Access::define(accesses(c), program).flag("B_OVERLAPS", b_overlaps(c));
        define_blocks(c, program, tile, 2 * tile.rows / tile.threads, COLUMNS)
    }

    fn launch(&self, program: Program, _: &Contraction, tile: &Tile, grid: Grid, _: &mut Plan) -> Launch {
        program.launch(self.entry(), grid.tiles, tile.threads).value(grid.stream)
    }
}
