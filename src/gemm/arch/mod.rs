//! What each architecture offers a main loop, and how fast it is. `mma.h` gives the kernels' side.

mod cdna;
pub mod cpu;
mod emulated;
mod emulated_fragments;
mod rdna;
mod simt;
mod sm75;
mod sm80;
mod sm90;

use super::tile::Tile;
use crate::runtime::{DeviceProperties, Program, Source};
use crate::tensor::DataType;

/// A device has the first that serves it.
static ARCHS: &[&Arch] = &[
    &emulated::ARCH,
    &emulated_fragments::TURING,
    &emulated_fragments::CDNA,
    &emulated_fragments::RDNA_3,
    &emulated_fragments::RDNA_4,
    &emulated_fragments::WRONG,
    &sm75::ARCH,
    &sm90::ARCH,
    &sm80::ARCH,
    &cdna::GFX908,
    &cdna::GFX90A,
    &cdna::FLUSHING_GFX90A,
    &cdna::GFX942,
    &rdna::GFX11,
    &rdna::GFX12,
    &cpu::ARCH,
    &simt::ARCH,
];

pub const WARPGROUP_SIZE: usize = 128;
pub const DESCRIPTOR_BYTES: usize = 128;

pub const SIMT_H: &str = include_str!("simt.h");

pub struct Arch {
    pub serves: fn(&DeviceProperties) -> bool,
    pub compute_unit: fn(&DeviceProperties) -> ComputeUnit,
    pub mma: Option<Mma>,
    /// Few kernels that between them serve nearly every layer almost as well as any, so that a network shares them.
    pub common_kernels: &'static [(Tile, Shapes)],
}

/// The GEMMs for which a tile's kernel is a common one. Some main loops are built for their operands' layouts.
#[derive(Clone, Copy)]
pub enum Shapes {
    Any,
    MMajorA,
    /// With B in vectors of this width.
    KMajorA(usize),
}

/// An architecture's matrix instructions.
pub struct Mma {
    /// Its headers, from `mma.h` to `fallbacks.h`.
    pub source: Source,
    /// With asynchronous loads, `Float` stands for TF32, with NVIDIA's fragments.
    pub types: &'static [DataType],
    /// Of `ComputeUnit::mma`, for each type.
    pub share_of_peak: fn(DataType) -> f64,
    pub loads: Loads,
    /// Its header has `load_slice` and `mma_slice`.
    pub has_slices: bool,
    /// Otherwise each kernel is compared with the portable one on the user's device.
    pub has_been_run: fn(&DeviceProperties) -> bool,
    pub tma: Option<Tma>,
    /// Adds its own defines, given the occupancy that the kernel needs, and each n that it passes to an MMA.
    pub define: fn(Program, usize, &[usize]) -> Program,
}

/// How operands reach local memory, which decides the main loops.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Loads {
    Asynchronous,
    /// It has the fragments of `fragments.h`, and a warp holds each so many times.
    ThroughRegisters {
        warp_size: usize,
        copies: usize,
    },
}

/// Asynchronous bulk copies that signal an mbarrier.
pub struct Tma {
    /// Otherwise the consumers copy for themselves.
    pub has_producer_warps: bool,
    /// Whether a kernel can copy boxes of a tensor, and not only runs of bytes.
    pub has_tensor_maps: fn(&DeviceProperties) -> bool,
}

/// An SM, a CU or a core.
#[derive(Clone, Copy, Debug)]
pub struct ComputeUnit {
    /// Multiply-adds in a cycle: of floats, and of 16-bit numbers in the matrix units.
    pub fma: f64,
    pub mma: f64,
    /// Of 32 bits: in all, and those that one work-item is known to get without spilling.
    pub registers: usize,
    pub item_registers: usize,
    /// Its compiler is known to spill beyond that.
    pub has_few_registers: bool,
    /// Two 16-bit values can wait in one register at no cost.
    pub packs_halves: bool,
    pub local_bytes: usize,
    /// What all the banks of local memory give in a cycle.
    pub bank_bytes: f64,
    /// Its share of the last cache that keeps data while other data streams through.
    pub cache_bytes: usize,
}

impl Arch {
    pub fn of(device: &DeviceProperties) -> &'static Self {
        ARCHS.iter().find(|arch| (arch.serves)(device)).expect("the last serves any")
    }
}

impl Mma {
    pub fn of(device: &DeviceProperties, data_type: DataType) -> Option<&'static Self> {
        Arch::of(device).mma.as_ref().filter(|mma| mma.types.contains(&data_type))
    }

    pub fn is_untried(device: &DeviceProperties) -> bool {
        Arch::of(device).mma.as_ref().is_some_and(|mma| !(mma.has_been_run)(device))
    }

    pub fn with_asynchronous_loads(device: &DeviceProperties, data_type: DataType) -> Option<&'static Self> {
        Self::of(device, data_type).filter(|mma| mma.loads == Loads::Asynchronous)
    }
}

impl Tma {
    /// With tensor maps.
    pub fn of(device: &DeviceProperties) -> Option<&'static Self> {
        Arch::of(device).mma.as_ref()?.tma.as_ref().filter(|tma| (tma.has_tensor_maps)(device))
    }
}

impl ComputeUnit {
    pub fn of(device: &DeviceProperties) -> Self {
        (Arch::of(device).compute_unit)(device)
    }
}

pub fn peak_teraflops(device: &DeviceProperties, data_type: DataType) -> f64 {
    let unit = ComputeUnit::of(device);
    let is_3x = data_type == DataType::Float
        && !device.allows_tf32
        && Mma::with_asynchronous_loads(device, data_type).is_some();
    let mma = Mma::of(device, data_type)
        .map_or(0.0, |mma| unit.mma * (mma.share_of_peak)(data_type) / if is_3x { 3.0 } else { 1.0 });
    2e-6 * mma.max(unit.fma) * device.compute_units as f64 * Rates::of(device).cycles
}

/// Rough speeds of a whole device: the units of every cost model.
#[derive(Clone, Copy, Debug)]
pub struct Rates {
    /// Clock cycles in a microsecond.
    pub cycles: f64,
    /// Float multiply-adds that one compute unit starts in a cycle.
    pub fma: f64,
    /// Bytes to or from the device's memory in a microsecond.
    pub bytes: f64,
    /// Microseconds that one more launch adds.
    pub launch: f64,
}

impl Rates {
    pub fn of(device: &DeviceProperties) -> Self {
        // Some drivers report no clock at all.
        let cycles = if device.clock_mhz < 200 { 1500.0 } else { device.clock_mhz as f64 };
        let (units, fma) = (device.compute_units as f64, ComputeUnit::of(device).fma);
        match (cpu::ARCH.serves)(device) {
            true => Self { cycles, fma, bytes: 8e3 * units.min(12.0), launch: 20.0 },
            // OpenCL does not report bandwidth, but GPUs are built with about a byte for every ten multiply-adds.
            false => Self { cycles, fma, bytes: units * fma * cycles / 10.0, launch: 4.0 },
        }
    }

    /// Microseconds for one launch that moves this many bytes.
    pub fn pass(&self, bytes: usize) -> f64 {
        self.launch + bytes as f64 / self.bytes
    }
}

/// The source of an architecture whose own headers are these.
macro_rules! headers {
    ($name:literal, $($file:literal),+) => {
        crate::runtime::Source {
            name: $name,
            parts: &[include_str!("mma.h"), $(include_str!($file),)+ include_str!("fallbacks.h")],
        }
    };
}
use headers;
