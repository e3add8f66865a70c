//! The time that a depthwise kernel takes: the larger of its memory traffic and its instructions, roughly.

use super::geometry::Geometry;
use super::tiling::{Block, Sharing};
use crate::gemm::arch::Rates;
use crate::runtime::{DeviceClass, DeviceProperties};

/// Work-items that keep one of a GPU's compute units busy, for each of its lanes.
const ITEMS_PER_LANE: f64 = 3.0;

pub fn microseconds(g: &Geometry, block: &Block, sharing: &Sharing, device: &DeviceProperties, bytes: usize) -> f64 {
    let rates = Rates::of(device);
    let units = device.compute_units as f64;
    let groups = (sharing.channel_groups * sharing.slices) as f64;
    let (items, run) = (groups * block.group_size as f64, sharing.run as f64);
    let [rows, columns] = block.windows(g);
    let positions = (block.rows * block.columns) as f64;
    let lanes = block.lanes as f64;
    let products = positions * g.taps() as f64 / (g.period(1) * g.period(2)) as f64;
    let values = (rows.span() * columns.span()) as f64;
    let sweeps = g.sweeps() as f64;
    // With channels last, each of a GPU's lanes finds its taps in another line of the cache.
    let has_scattered_taps = block.along_channels && device.class == DeviceClass::Gpu;
    let per_tap = if g.is_weights() { 6.0 } else { 2.0 } + if has_scattered_taps { 7.0 } else { 0.0 };
    let taps = (g.taps() * block.channel_lanes()) as f64 * per_tap;
    let setup = taps + 40.0;

    let (arithmetic, filled) = if device.class == DeviceClass::Cpu {
        let cycles = sweeps * (0.6 * products + values * columns.step as f64 / block.columns as f64 + 40.0)
            + 3.0 * positions
            + 20.0;
        (items * (run * cycles + setup) / (units * rates.cycles), groups / units)
    } else if let Some(strip) = block.strip {
        // The steps whose lines lie in the padding multiply nothing.
        let (depth, lines) = (rows.span().div_ceil(rows.step), g.source.lengths[3].div_ceil(rows.step));
        let accesses = (rows.step * columns.span()) as f64 + positions;
        let moves = lanes * positions * depth as f64;
        let instructions = (strip + depth - 1) as f64 * ((2.0 + lanes) * accesses + 0.5 * moves + 20.0)
            + (strip + depth - 1).min(lines) as f64 * lanes * products;
        let arithmetic = items * (run * (instructions + 60.0) + setup) / (units * rates.fma * rates.cycles);
        (arithmetic, items / (units * rates.fma * ITEMS_PER_LANE))
    } else {
        let edges = (columns.span() - columns.step) * block.lanes / block.edge_vector;
        let loads = (rows.span() * (columns.step * block.lanes / block.source_vector + edges)) as f64;
        let stores = positions * lanes / block.target_vector as f64;
        let reloading = if g.has_slabs() && !g.is_weights() { taps } else { 0.0 };
        let sweep = lanes * (products + 2.0 * values) + 6.0 * loads + reloading;
        let instructions = sweeps * sweep + 2.0 * positions * lanes + 12.0 * stores + 60.0;
        let arithmetic = items * (run * instructions + setup) / (units * rates.fma * rates.cycles);
        (arithmetic, items / (units * rates.fma * ITEMS_PER_LANE))
    };
    // One work-item that takes a few channels of every pixel uses a part of each cache line, and reuses none.
    let is_scattered = block.along_channels && sharing.slices == 1 && sharing.channel_groups > 1;
    // Each of a block's stores in a row writes a part of the same sectors.
    let is_partial = device.class == DeviceClass::Gpu && !block.along_channels && !g.is_weights();
    let passes = match block.strip {
        // It has a single row in flight.
        Some(_) => 1.25,
        None if is_partial => 0.6 + 0.4 * (block.columns / block.target_vector) as f64,
        None => 1.0,
    };
    let memory = bytes as f64 / rates.bytes * if is_scattered { 2.0 } else { passes };
    let slowdown = if device.class == DeviceClass::Cpu {
        1.0
    } else if block.strip.is_some() {
        1.0 + 0.2 / filled.max(1.0)
    } else {
        // A large block leaves room for fewer work-items, and the last round of work-groups does not fill the device.
        let held = (values + positions) * lanes;
        let room = match (g.is_weights(), block.along_channels) {
            (true, _) => 300.0,
            (false, true) => 600.0,
            (false, false) => 900.0,
        };
        (0.85 + held / room) * (1.0 + 0.5 / filled.max(1.0))
    };
    // With channels last, a group's work-items each load single elements that their neighbours load too.
    let slowdown = slowdown * if block.along_channels && g.inputs > 1 { 1.8 } else { 1.0 };
    let launches = if g.is_weights() && sharing.slices > 1 { 2.0 } else { 1.0 };
    launches * rates.launch + slowdown * memory.hypot(arithmetic) / filled.min(1.0)
}
