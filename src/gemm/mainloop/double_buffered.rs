use super::half::define_blocks;
use super::{Access, Mainloop, WantsVectors};
use crate::gemm::arch::{ComputeUnit, Loads, Mma};
use crate::gemm::contraction::{Contraction, A, B, COLUMNS};
use crate::gemm::cost::{Cost, Cycles};
use crate::gemm::source;
use crate::gemm::tile::Tile;
use crate::runtime::{DeviceProperties, Program, Source};
use crate::tensor::DataType;

static SOURCE: Source = Source {
    name: "double_buffered_gemm",
    parts: &[
        include_str!("../epilogue/staging.h"),
        include_str!("../epilogue/half.h"),
        include_str!("loader.h"),
        include_str!("double_buffered.cl"),
    ],
};

/// Rows, columns and work-items.
const SHAPES: [[usize; 3]; 9] = [
    [128, 256, 256],
    [256, 128, 256],
    [128, 128, 128],
    [128, 128, 256],
    [64, 128, 128],
    [128, 64, 128],
    [64, 64, 128],
    [32, 128, 128],
    [128, 32, 128],
];

/// Of a line, in a step.
const STEP_BYTES: usize = 64;
/// Of both operands' tables of K.
const TABLE_BYTES: usize = 4 << 10;
const INDEX_REGISTERS: usize = 30;

/// Matrix units whose operands pass through registers on their way to local memory.
pub struct DoubleBuffered;

/// What a tile's kernel is like.
struct Kernel {
    mma: &'static Mma,
    accesses: [Access; 2],
    /// A warp's rows and columns.
    warp: [usize; 2],
    warps: usize,
    /// A work-item's in each step.
    loads: usize,
    registers: usize,
    local_bytes: usize,
}

fn mma(data_type: DataType, device: &DeviceProperties) -> Option<(&'static Mma, usize, usize)> {
    let mma = Mma::of(device, data_type)?;
    let Loads::ThroughRegisters { warp_size, copies } = mma.loads else { return None };
    Some((mma, warp_size, copies))
}

impl Kernel {
    fn of(c: &Contraction, tile: &Tile, device: &DeviceProperties) -> Self {
        let data_type = c.tensors[A].data_type;
        let (mma, warp_size, copies) = mma(data_type, device).expect("it takes them");
        let accesses = [(A, tile.rows), (B, tile.columns)].map(|(operand, outer)| {
            // Vectors across K are transposed, and should still give each line 8 bytes.
            let (widths, is_narrow) = ([16 / data_type.bytes(), 4], outer * STEP_BYTES < 64 * tile.threads);
            Access::of(c, operand, &widths, &widths[usize::from(is_narrow)..])
        });
        let (warps, rows) =
            (tile.threads / warp_size, if tile.rows <= 64 { 32 } else { 64.max(tile.rows * warp_size / tile.threads) });
        let warp = [rows, tile.rows * tile.columns / warps / rows];
        let (mut loads, mut held) = (0, 0);
        for (access, outer) in accesses.iter().zip([tile.rows, tile.columns]) {
            let count = outer * tile.k / tile.threads / access.width;
            // Vectors along K each have a place to remember, and so has every second single element.
            let places = if access.is_k_major { count * access.width.min(2) } else { 2 + count };
            loads += count;
            held += count * (access.width * data_type.bytes()).div_ceil(4) + places;
        }
        let fragments = (rows / 16 + 1 + copies) * 256 / warp_size;
        let staging_bytes = warps * 16 * (warp[1] + 4) * size_of::<f32>();
        Self {
            mma,
            accesses,
            warp,
            warps,
            loads,
            registers: tile.rows * tile.columns / tile.threads + fragments + held + INDEX_REGISTERS,
            local_bytes: staging_bytes.max(2 * (tile.rows + tile.columns) * STEP_BYTES) + TABLE_BYTES,
        }
    }

    fn occupancy(&self, tile: &Tile, unit: &ComputeUnit) -> usize {
        (unit.registers / (tile.threads * self.registers)).min(unit.local_bytes / self.local_bytes).max(1)
    }
}

impl Mainloop for DoubleBuffered {
    fn solver(&self) -> (u64, &'static str) {
        (11, "DoubleBuffered")
    }

    fn wants_vectors(&self) -> WantsVectors {
        WantsVectors::Both
    }

    fn entry(&self) -> &'static str {
        "double_buffered_gemm"
    }

    fn takes(&self, data_type: DataType, device: &DeviceProperties) -> bool {
        mma(data_type, device).is_some()
    }

    fn tiles(&self, c: &Contraction, device: &DeviceProperties) -> Vec<Tile> {
        let (k, unit) = (STEP_BYTES / c.tensors[A].data_type.bytes(), ComputeUnit::of(device));
        let fits = |tile: &Tile| {
            let kernel = Kernel::of(c, tile, device);
            tile.threads <= device.max_group_size
                && kernel.registers <= unit.item_registers
                && kernel.local_bytes <= device.local_memory_bytes
        };
        SHAPES
            .into_iter()
            .map(|[rows, columns, threads]| Tile::new(rows, columns, k, threads, 2))
            .filter(fits)
            .collect()
    }

    fn cost(&self, c: &Contraction, tile: &Tile, device: &DeviceProperties) -> Cost {
        let (kernel, unit, area) =
            (Kernel::of(c, tile, device), ComputeUnit::of(device), (tile.rows * tile.columns) as f64);
        let arithmetic = area * tile.k as f64 / (unit.mma * (kernel.mma.share_of_peak)(c.tensors[A].data_type));
        let lines = kernel.warps * (kernel.warp[0] + kernel.warp[1]) + 2 * (tile.rows + tile.columns);
        let reading = (lines * STEP_BYTES) as f64 / unit.bank_bytes;
        let instructions = 50 + kernel.loads * if c.is_windowed() { 18 } else { 14 };
        let loading = (instructions * tile.threads) as f64 / unit.fma;
        let longest = arithmetic.max(reading).max(loading);
        let step = longest + 0.25 * (arithmetic + reading + loading - longest);
        let ends = 300.0 + area * if c.store_width() == 1 { 25.0 } else { 10.0 } / unit.fma;
        // A work-group of few warps leaves some of a compute unit's four SIMDs idle.
        let alone = step * 1.2 * (4.0 / kernel.warps as f64).max(1.0);
        Cost {
            occupancy: kernel.occupancy(tile, &unit),
            busy: Cycles { step, ends },
            alone: Cycles { step: alone.max(700.0), ends: 3000.0 + 2.0 * ends },
            start: 0.0,
        }
    }

    fn program(&self, c: &Contraction, tile: &Tile, device: &DeviceProperties) -> Program {
        let kernel = Kernel::of(c, tile, device);
        let program = tile.define(source::mma_program(&SOURCE, kernel.mma, 1, &[])).define("TILE_K", tile.k);
        let program =
            Access::define(kernel.accesses, program).define("WARP_M", kernel.warp[0]).define("WARP_N", kernel.warp[1]);
        define_blocks(c, program, tile, 1, COLUMNS)
    }
}
