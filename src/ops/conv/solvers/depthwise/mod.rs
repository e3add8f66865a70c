//! Convolutions with one input channel in each group, or a few, which are bound by memory and not by arithmetic.

mod cost;
mod geometry;
mod tiling;

use self::geometry::Geometry;
use self::tiling::{Block, Sharing};
use super::lines::{Grid, LINES_H};
use super::{Algorithm, Candidate, Declined, Solver};
use crate::gemm::epilogue::{Epilogue, EPILOGUE_H};
use crate::kernel::activation::ACTIVATION_H;
use crate::kernel::index::{self, needs_64_bits, Divisor, INDEX_H};
use crate::kernel::TYPES_H;
use crate::ops::common::reduction::{held_words, HELD_H};
use crate::ops::conv::problem::{Direction, Problem};
use crate::runtime::Factor;
use crate::runtime::{Buffer, BufferOffset, DeviceClass, DeviceProperties, Launch, Plan, Program, Source};

pub fn solver() -> Solver {
    Solver { id: 6, name: "ConvDepthwise".into(), algorithm: Algorithm::Direct, candidates: Box::new(candidates) }
}

static SHARED: Source = Source {
    name: "depthwise_blocks",
    parts: &[TYPES_H, INDEX_H, ACTIVATION_H, EPILOGUE_H, LINES_H, include_str!("blocks.h")],
};
const KERNELS: &str = include_str!("depthwise.cl");
static SWEEPING: Source = Source { name: "depthwise", parts: &[include_str!("sweep.h"), KERNELS] };
static ROLLING: Source = Source { name: "depthwise_rolling", parts: &[HELD_H, include_str!("roll.h"), KERNELS] };

const AXIS_DEFINES: [[&str; 8]; 2] = [
    ["FILTER_H", "STRIDE_H", "DILATION_H", "PAD_H", "BLOCK_H", "STEP_H", "SPAN_H", "FIRST_H"],
    ["FILTER_W", "STRIDE_W", "DILATION_W", "PAD_W", "BLOCK_W", "STEP_W", "SPAN_W", "FIRST_W"],
];

fn candidates(problem: &Problem, device: &DeviceProperties) -> Result<Vec<Candidate>, Declined> {
    let geometry = Geometry::of(problem)?;
    let mut candidates = Vec::new();
    for block in Block::all(&geometry, device) {
        for sharing in Sharing::all(&geometry, &block, device) {
            let kernel = Kernel { geometry, block, sharing, epilogue: problem.epilogue };
            let traffic = problem
                .tensor_bytes()
                .saturating_mul(geometry.inputs.div_ceil(2))
                .saturating_add(kernel.workspace_bytes().saturating_mul(2));
            if kernel.workspace_bytes() / 2 <= problem.tensor_bytes() {
                candidates.push(Candidate {
                    builds: 1.0,
                    is_last_resort: false,
                    config: format!("{block}-team{}-run{}", sharing.team, sharing.run),
                    microseconds: cost::microseconds(&geometry, &block, &sharing, device, traffic),
                    workspace_bytes: kernel.workspace_bytes(),
                    append: Box::new(move |plan, device, workspace| kernel.append_to(plan, device, workspace)),
                });
            }
        }
    }
    Ok(candidates)
}

#[derive(Clone, Copy, Debug)]
struct Kernel {
    geometry: Geometry,
    block: Block,
    sharing: Sharing,
    epilogue: Epilogue,
}

impl Kernel {
    fn channels(&self) -> usize {
        self.geometry.target.lengths[1]
    }

    /// The work-items that add up the slices of one tap.
    fn sharers(&self) -> usize {
        self.block.group_size.div_ceil(8)
    }

    fn workspace_bytes(&self) -> usize {
        let Self { geometry, sharing, .. } = self;
        match geometry.is_weights() && sharing.slices > 1 {
            true => sharing.slices.saturating_mul(4 * self.channels() * geometry.sweeps() * geometry.taps()),
            false => 0,
        }
    }

    fn is_wide(&self) -> bool {
        let g = &self.geometry;
        let [slabs, rows, columns] = g.axes.map(|axis| axis.filter);
        let filter =
            Grid { lengths: [g.outputs * self.channels(), g.inputs, slabs, rows, columns], strides: g.filter_strides };
        let grids = [g.source, g.target, filter].map(|grid| grid.reach());
        needs_64_bits(grids.into_iter().fold(self.workspace_bytes() / 4, usize::max))
    }

    fn program(&self, device: &DeviceProperties) -> Program {
        let Self { geometry: g, block, .. } = self;
        let [channel, _, _, row, column] = g.filter_strides;
        let is_packed = [channel, row, column] == [g.taps(), g.axes[2].filter, 1] && !g.has_slabs();
        let loads_runs = device.class == DeviceClass::Gpu && block.channel_lanes() > 1 && !g.is_weights();
        let held = held_words(device, g.data_type, block.lanes);
        let program = match block.strip {
            Some(_) => Program::new(&ROLLING).define("VEC", block.lanes).define("HELD_WORDS", held),
            None => Program::new(&SWEEPING),
        };
        let mut program = (self.epilogue.define(program.after(&SHARED), g.out_type))
            .flag("ROLLS", block.strip.is_some())
            .define("OUT_VEC", if g.is_weights() { 1 } else { block.target_vector })
            .flag("OUT_ALONG_CHANNELS", block.channel_lanes() > 1)
            .flag("INDEX_64", self.is_wide())
            .define("DATA", g.data_type.kernel_name())
            .define("GROUP_SIZE", block.group_size)
            .define("SHARERS", self.sharers())
            .flag("BACKWARD", g.is_backward())
            .flag("WEIGHTS", g.is_weights())
            .flag("SLABS", g.has_slabs())
            .define("LANES", block.lanes)
            .flag("ALONG_CHANNELS", block.along_channels)
            .define("SOURCE_VEC", block.source_vector)
            .define("EDGE_VEC", block.edge_vector)
            .define("TARGET_VEC", block.target_vector)
            .flag("PACKED_FILTERS", is_packed && loads_runs);
        for (i, (window, length)) in block.windows(g).into_iter().zip([block.rows, block.columns]).enumerate() {
            let (axis, [names @ .., first]) = (g.axes[i + 1], AXIS_DEFINES[i]);
            let values = [axis.filter, axis.stride, axis.dilation, axis.pad, length, window.step, window.span()];
            program = names.into_iter().zip(values).fold(program, |program, (name, n)| program.define(name, n));
            program = program.define(first, format_args!("({})", window.first));
        }
        program
    }

    /// The kernel's `Shape`.
    fn shape(&self) -> Vec<u8> {
        let Self { geometry: g, block, sharing, .. } = self;
        let (counts, slabs) = (block.counts(g), g.axes[0]);
        let fastest = if block.along_channels { sharing.group_channels } else { sharing.team };
        let divisors =
            [counts[0], counts[1], counts[2], sharing.channel_groups, fastest, g.inputs, g.outputs, slabs.stride];
        let [output, input, depth, row, column] = g.filter_strides;
        let indices = [
            &g.source.fields()[..],
            &g.target.fields(),
            &[input, output, depth, row, column],
            &[self.channels(), sharing.group_channels, sharing.team, counts.iter().product()],
            &[
                sharing.team * sharing.run,
                slabs.filter,
                slabs.dilation,
                slabs.pad,
                sharing.slices,
                block.strip.unwrap_or(1),
            ],
        ];
        index::structure(&divisors.map(Divisor::new), &indices.concat(), self.is_wide())
    }

    fn append_to(&self, plan: &mut Plan, device: &DeviceProperties, workspace: BufferOffset) {
        let (program, size) = (self.program(device), self.block.group_size);
        let groups = self.sharing.channel_groups * self.sharing.slices;
        let factors = ["alpha", "beta"].map(Factor::Scalar);
        let finish = |launch: Launch, out: &'static str| self.epilogue.append_to(launch, out.into(), factors, 1);
        let data = |source, target| {
            finish(program.launch("depthwise", groups, size).bytes(self.shape()).buffer(source).buffer("w"), target)
        };
        match self.geometry.direction {
            Direction::Forward => plan.push(data("x", "y")),
            Direction::BackwardData => plan.push(data("y", "x")),
            Direction::BackwardWeights => {
                let sweeps = self.geometry.sweeps();
                let start = |entry, groups| program.launch_grid(entry, [groups, sweeps, 1], size).bytes(self.shape());
                let is_split = self.sharing.slices > 1;
                let partial = if is_split { workspace } else { Buffer::Null.into() };
                plan.push(finish(start("depthwise_weights", groups).buffer("x").buffer("y").location(partial), "w"));
                if is_split {
                    let groups = (self.channels() * self.geometry.taps()).div_ceil(size / self.sharers());
                    plan.push(finish(start("depthwise_add_slices", groups).location(partial), "w"));
                }
            }
        }
    }
}
