//! The data gradient of a layer with few input channels, which would leave most rows of a tile empty. One GEMM
//! gives every tap of every channel a row, and col2im then adds those up into the gradient.

use std::rc::Rc;

use bytemuck::{Pod, Zeroable};

use super::lowering::lower;
use crate::gemm::arch::Rates;
use crate::gemm::contraction::Contraction;
use crate::gemm::epilogue::EPILOGUE_H;
use crate::gemm::mainloop::Mainloop;
use crate::gemm::schedule::Schedule;
use crate::kernel::activation::ACTIVATION_H;
use crate::kernel::index::{needs_64_bits, Divisor, INDEX_H};
use crate::kernel::TYPES_H;
use crate::ops::conv::problem::{Direction, Problem, SpatialAxis, Storage};
use crate::ops::conv::solvers::lines::Grid;
use crate::ops::conv::solvers::Candidate;
use crate::runtime::Factor;
use crate::runtime::{Buffer, BufferOffset, DeviceClass, DeviceProperties, Launch, Plan, Program, Source};
use crate::tensor::{packed_strides, DataType};

static SOURCE: Source =
    Source { name: "col2im", parts: &[TYPES_H, INDEX_H, ACTIVATION_H, EPILOGUE_H, include_str!("col2im.cl")] };

const MOST_INPUTS: usize = 15;
/// Each chunk of the batch is two launches.
const MOST_CHUNKS: usize = 256;
/// Keeps a padded position within the kernel's indices.
const LONGEST_REACH: usize = 1 << 16;
const CPU_RUN: usize = 1024;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Axis {
    length: Divisor,
    stride: Divisor,
    outputs: u64,
    filter: u64,
    pad: u64,
    tap_stride: u64,
    output_stride: u64,
    x_stride: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Shape {
    axes: [Axis; 3],
    channels: Divisor,
    channel_stride: u64,
    image_stride: u64,
    x_channel_stride: u64,
    x_image_stride: u64,
    count: u64,
    positions: u64,
}

pub struct Col2im {
    problem: Problem,
    /// Floats, with a channel for each element of a filter, and the pixels of y.
    shares: Storage,
    chunk_images: usize,
}

/// True if each filter is one run of memory, whatever the order of its axes.
fn has_dense_filters(problem: &Problem) -> bool {
    let mut axes: Vec<(usize, usize)> = problem.w.strides.into_iter().zip(problem.w_lengths()).skip(1).collect();
    axes.retain(|&(_, length)| length > 1);
    axes.sort_unstable();
    axes.into_iter().try_fold(1, |run, (stride, length)| (stride == run).then_some(run * length)).is_some()
}

impl Col2im {
    pub fn of(problem: &Problem) -> Option<Self> {
        let is_modest = |axis: &SpatialAxis| axis.dilation == 1 && axis.pad.max(axis.stride) <= LONGEST_REACH;
        let applies = problem.direction == Direction::BackwardData
            && problem.groups == 1
            && problem.inputs <= MOST_INPUTS
            && problem.taps() > 1
            && problem.axes.iter().all(is_modest)
            && has_dense_filters(problem);
        if !applies {
            return None;
        }
        let [_, _, d, h, w] = problem.y_lengths();
        let rows = problem.inputs * problem.taps();
        // They may take three quarters of the largest workspace, which leaves some for the GEMM.
        let image_bytes = (d * h * w).checked_mul(rows)?.checked_mul(size_of::<f32>())?;
        let most_images = (problem.tensor_bytes() / 2).saturating_mul(3) / image_bytes;
        if most_images < problem.batch.div_ceil(MOST_CHUNKS) {
            return None;
        }
        let strides = packed_strides(&[1, rows, d, h, w])[..].try_into().ok()?;
        Some(Self {
            problem: problem.clone(),
            shares: Storage { data_type: DataType::Float, strides, channel_vector: 1 },
            chunk_images: problem.batch.div_ceil(problem.batch.div_ceil(most_images)),
        })
    }

    /// The first image of each, and how many it has.
    fn chunks(&self) -> impl Iterator<Item = (usize, usize)> + '_ {
        let batch = self.problem.batch;
        (0..batch).step_by(self.chunk_images).map(move |first| (first, self.chunk_images.min(batch - first)))
    }

    fn shares_bytes(&self) -> usize {
        (self.chunk_images * self.shares.strides[0] * size_of::<f32>()).next_multiple_of(Plan::ALIGNMENT)
    }

    /// The data gradient of a layer with one tap.
    fn gemm(&self, (first, images): (usize, usize), shares: BufferOffset) -> Option<Contraction> {
        let Problem { w, y, axes, .. } = self.problem;
        let pointwise = Problem {
            batch: images,
            inputs: self.problem.inputs * self.problem.taps(),
            axes: axes.map(|axis| SpatialAxis { input: axis.output, output: axis.output, ..SpatialAxis::UNIT }),
            x: self.shares,
            w: Storage { strides: [w.strides[0], 1, 1, 1, 1], ..w },
            ..self.problem.clone()
        };
        let y_place = BufferOffset::from("y").after(first * y.strides[0] * y.data_type.bytes());
        Some(lower(&pointwise, [shares, "w".into(), y_place])?.pop()?.unscaled())
    }

    fn col2im_microseconds(&self, images: usize, device: &DeviceProperties) -> f64 {
        let rates = Rates::of(device);
        let (elements, shares) =
            (images * self.problem.x_lengths()[1..].iter().product::<usize>(), images * self.shares.strides[0]);
        let (per_element, per_share, lanes) =
            if device.class == DeviceClass::Cpu { (40.0, 2.0, 1.0) } else { (150.0, 10.0, rates.fma) };
        let cycles =
            (elements as f64 * per_element + shares as f64 * per_share) / (device.compute_units as f64 * lanes);
        rates.pass(shares * size_of::<f32>() + elements * self.problem.x.data_type.bytes()).hypot(cycles / rates.cycles)
    }

    fn col2im(&self, (first, images): (usize, usize), shares: BufferOffset, device: &DeviceProperties) -> Launch {
        let Problem { x, w, axes, epilogue, .. } = self.problem;
        let [_, c, d, h, width] = self.problem.x_lengths();
        // The stride of an axis of length 1 may be anything.
        let in_shares = |axis: usize| match self.problem.w_lengths()[axis] {
            1 => 0,
            _ => (w.strides[axis] * self.shares.strides[1]) as u64,
        };
        let (positions, count) = (d * h * width, images * c * d * h * width);
        let col2im = Shape {
            axes: std::array::from_fn(|a| Axis {
                length: Divisor::new(axes[a].input),
                stride: Divisor::new(axes[a].stride),
                outputs: axes[a].output as u64,
                filter: axes[a].filter as u64,
                pad: axes[a].pad as u64,
                tap_stride: in_shares(2 + a),
                output_stride: self.shares.strides[2 + a] as u64,
                x_stride: x.strides[2 + a] as u64,
            }),
            channels: Divisor::new(c),
            channel_stride: in_shares(1),
            image_stride: self.shares.strides[0] as u64,
            x_channel_stride: x.strides[1] as u64,
            x_image_stride: x.strides[0] as u64,
            count: count as u64,
            positions: positions as u64,
        };
        let reach = Grid { lengths: [images, c, d, h, width], strides: x.strides }.reach();
        let (threads, run) = (device.group_size(), if device.class == DeviceClass::Cpu { CPU_RUN } else { 1 });
        let launch = epilogue
            .define(Program::new(&SOURCE), x.data_type)
            .flag("INDEX_64", needs_64_bits(reach.max(images * self.shares.strides[0]) + 2 * LONGEST_REACH))
            .define("THREADS", threads)
            .define("RUN", run)
            .define("OUT_VEC", 1)
            .flag("OUT_ALONG_CHANNELS", false)
            .launch("col2im", count.div_ceil(threads * run), threads)
            .value(col2im)
            .location(shares);
        let out = BufferOffset::from("x").after(first * x.strides[0] * x.data_type.bytes());
        epilogue.append_to(launch, out, ["alpha", "beta"].map(Factor::Scalar), positions)
    }

    fn append_to(&self, plan: &mut Plan, device: &DeviceProperties, workspace: BufferOffset, schedule: &Schedule) {
        for chunk in self.chunks() {
            let gemm = self.gemm(chunk, workspace).and_then(|gemm| schedule.applied_to(&gemm, device));
            gemm.expect("it was when listed").append_to(plan, device, workspace.after(self.shares_bytes()));
            plan.push(self.col2im(chunk, workspace, device));
        }
    }

    /// The first chunk's schedules, each applied to all.
    pub fn candidates(self: Rc<Self>, device: &DeviceProperties, mainloop: &'static dyn Mainloop) -> Vec<Candidate> {
        let gemms: Option<Vec<_>> = self.chunks().map(|chunk| self.gemm(chunk, Buffer::Null.into())).collect();
        let Some(gemms) = gemms else { return Vec::new() };
        let col2im: f64 = self.chunks().map(|(_, images)| self.col2im_microseconds(images, device)).sum();
        let candidate = |schedule: Schedule| {
            let (microseconds, workspace_bytes) = super::cost_of_all(&schedule, &gemms, device)?;
            let own = Rc::clone(&self);
            Some(Candidate {
                config: format!("folded-{schedule}"),
                microseconds: col2im + microseconds,
                builds: schedule.builds(device),
                is_last_resort: false,
                workspace_bytes: self.shares_bytes() + workspace_bytes,
                append: Box::new(move |plan, device, workspace| own.append_to(plan, device, workspace, &schedule)),
            })
        };
        Schedule::all(&gemms[0], mainloop, device).into_iter().filter_map(candidate).collect()
    }
}
