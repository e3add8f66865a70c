//! The phases of a strided data gradient, each packed in the workspace and then interleaved in one pass. Written
//! in place, every phase would touch every cache line of the output.

use bytemuck::{Pod, Zeroable};

use super::lowering::reached_phases;
use crate::gemm::arch::Rates;
use crate::gemm::epilogue::{Epilogue, EPILOGUE_H};
use crate::kernel::activation::ACTIVATION_H;
use crate::kernel::index::{needs_64_bits, Divisor, INDEX_H};
use crate::kernel::TYPES_H;
use crate::ops::conv::problem::{Direction, Problem, Storage};
use crate::runtime::Factor;
use crate::runtime::{BufferOffset, DeviceClass, DeviceProperties, Launch, Program, Source};
use crate::tensor::DataType;

static SOURCE: Source = Source {
    name: "interleave",
    parts: &[TYPES_H, INDEX_H, ACTIVATION_H, EPILOGUE_H, include_str!("interleaving.cl")],
};

const PLANES: usize = 16;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Shape {
    vectors: Divisor,
    channels: Divisor,
    lengths: [Divisor; 3],
    strides: [Divisor; 3],
    phase_strides: [u64; 3],
    phase_plane: u64,
    phase_size: u64,
    channel_stride: u64,
    image_stride: u64,
    planes: u64,
    reached: u64,
}

#[derive(Clone, Copy)]
pub struct Interleaving {
    /// How each phase lies: as float sums, or finished if nothing more would be added to them.
    pub storage: Storage,
    pub phase_bytes: usize,
    reached: u64,
}

impl Interleaving {
    /// For a stride along the rows of packed planes.
    pub fn of(problem: &Problem) -> Option<Self> {
        let [n, c, d, h, w] = problem.x_lengths();
        let phases = problem.axes.iter().fold(1usize, |phases, axis| phases.saturating_mul(axis.stride));
        let is_packed = (0..3).all(|axis| [d, h, w][axis] == 1 || problem.x.strides[2 + axis] == [h * w, w, 1][axis]);
        let is_strided = problem.direction == Direction::BackwardData && problem.axes[2].stride > 1;
        if !is_strided || !is_packed || phases > u64::BITS as usize {
            return None;
        }
        let [d, h, w] = problem.axes.map(|axis| axis.input.div_ceil(axis.stride));
        let is_finished = !problem.accumulates() && problem.epilogue == Epilogue::default();
        let data_type = if is_finished { problem.x.data_type } else { DataType::Float };
        let storage = Storage::packed(data_type, [n, c, d, h, w], false);
        Some(Self {
            storage,
            phase_bytes: n * storage.strides[0] * data_type.bytes(),
            reached: reached_phases(&problem.axes).map(|phase| 1 << phase).sum(),
        })
    }

    fn bytes(&self) -> usize {
        self.reached.count_ones() as usize * self.phase_bytes
    }

    /// Enough for floats, since the query does not know beta.
    pub fn workspace_bytes(&self) -> usize {
        self.bytes() / self.storage.data_type.bytes() * size_of::<f32>()
    }

    pub fn microseconds(&self, problem: &Problem, device: &DeviceProperties) -> f64 {
        let output_bytes = problem.x_lengths().iter().product::<usize>() * problem.x.data_type.bytes();
        1.2 * Rates::of(device).pass(self.bytes() + output_bytes)
    }

    pub fn launch(&self, problem: &Problem, device: &DeviceProperties, phases: BufferOffset) -> Launch {
        let ([n, c, d, h, w], x) = (problem.x_lengths(), problem.x);
        let (planes, plane) = (n * c, d * h * w);
        let fits = |width: &usize| (plane | x.strides[0] | x.strides[1]).is_multiple_of(*width);
        let (width, items_in_plane) = if device.class == DeviceClass::Cpu {
            (problem.epilogue.store_width(8), 1)
        } else {
            let width = Some(problem.epilogue.store_width(4)).filter(fits).unwrap_or(1);
            (width, plane / width)
        };
        let shape = Shape {
            vectors: Divisor::new(items_in_plane),
            channels: Divisor::new(c),
            lengths: [d, h, w].map(Divisor::new),
            strides: problem.axes.map(|axis| Divisor::new(axis.stride)),
            phase_strides: [2, 3, 4].map(|axis| self.storage.strides[axis] as u64),
            phase_plane: self.storage.strides[1] as u64,
            phase_size: (self.phase_bytes / self.storage.data_type.bytes()) as u64,
            channel_stride: x.strides[1] as u64,
            image_stride: x.strides[0] as u64,
            planes: planes as u64,
            reached: self.reached,
        };
        let reach = (n * x.strides[0] + c * x.strides[1] + plane).max(self.workspace_bytes() / size_of::<f32>());
        let threads = device.group_size();
        let launch = problem
            .epilogue
            .define(Program::new(&SOURCE), x.data_type)
            .flag("INDEX_64", needs_64_bits(reach))
            .define("THREADS", threads)
            .define("PLANES", PLANES)
            .define("PHASE", self.storage.data_type.kernel_name())
            .define("OUT_VEC", width)
            .flag("OUT_ALONG_CHANNELS", false)
            .launch("interleave", (planes.div_ceil(PLANES) * items_in_plane).div_ceil(threads), threads)
            .value(shape)
            .location(phases);
        let factors = match self.storage.data_type {
            DataType::Float => ["alpha", "beta"].map(Factor::Scalar),
            _ => [1.0, 0.0].map(Factor::Constant),
        };
        problem.epilogue.append_to(launch, "x".into(), factors, plane)
    }
}
