//! The loop over time: the schedule of steps, the GEMMs with the recurrent weights, and the host's side of
//! `gates.cl`. Step `i` is time `i` in the forward direction and the `i`th from the end in the reverse one.

use std::mem::replace;
use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::network::gemm;
use super::states::Running;
use super::Network;
use crate::gemm::{Gemm, Matrix};
use crate::kernel::index::{Divisor, INDEX_H};
use crate::kernel::TYPES_H;
use crate::ops::common::elementwise::{define_for_rows, ELEMENTWISE_H};
use crate::runtime::{Buffer, BufferOffset, DeviceClass, DeviceProperties, Launch, Plan, Program, Source};
use crate::tensor::DataType;

static SOURCE: Source = Source { name: "rnn", parts: &[TYPES_H, INDEX_H, ELEMENTWISE_H, include_str!("gates.cl")] };

#[repr(C)]
#[derive(Clone, Copy, Default, Pod, Zeroable)]
pub(super) struct Sequences {
    first_row: usize,
    pub running: usize,
    earlier: usize,
    pub recurrent: usize,
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Header {
    hidden: Divisor,
    directions: usize,
    batch: usize,
    splits: usize,
    has_h: usize,
    has_c: usize,
}

// The kernel reads each usize as a long.
const _: () = assert!(size_of::<usize>() == size_of::<u64>());

/// Each direction's sequences; with one direction, the second has none.
pub(super) type Step = [Sequences; 2];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Pass {
    Forward,
    Backward,
}

/// The steps in the order in which a pass takes them. Only the forward pass heeds `has_hx`.
pub(super) fn schedule(network: &Network, pass: Pass, has_hx: bool) -> Vec<Step> {
    let batches = network.batches();
    let first_rows: Vec<usize> = batches.iter().scan(0, |row, batch| Some(replace(row, *row + batch))).collect();
    let batch_at = |time: Option<usize>| time.and_then(|time| batches.get(time)).copied().unwrap_or(0);
    let sequences = |step: usize, direction: usize| {
        let time = [step, batches.len() - 1 - step][direction];
        let neighbours = [batch_at(time.checked_sub(1)), batch_at(Some(time + 1))];
        let (before, after, running) = (neighbours[direction], neighbours[1 - direction], batches[time]);
        Sequences {
            first_row: first_rows[time],
            running,
            earlier: if pass == Pass::Forward { before } else { after },
            recurrent: if has_hx { running } else { running.min(before) },
        }
    };
    let step =
        |step| [0, 1].map(|d| if d < network.rnn.directions() { sequences(step, d) } else { Sequences::default() });
    match pass {
        Pass::Forward => (0..batches.len()).map(step).collect(),
        Pass::Backward => (0..batches.len()).rev().map(step).collect(),
    }
}

/// A step in which nothing runs, and the sequences of `last` collect their GEMMs.
pub(super) fn closing(last: Step) -> Step {
    last.map(|sequences| Sequences { earlier: sequences.running, ..Sequences::default() })
}

/// The layer, the running array and its rows.
type ProductKey = (usize, BufferOffset, [usize; 2]);

pub(super) struct Recurrence<'a> {
    network: &'a Network,
    device: &'a DeviceProperties,
    pass: Pass,
    program: Program,
    /// Of one direction's GEMM.
    columns: usize,
    k: usize,
    /// Of the latest GEMM, and of any.
    splits: usize,
    most_splits: usize,
    /// In float: splits, by directions, by sequences, by columns.
    partial_sums: BufferOffset,
    /// The latest GEMM and its launches in the plan. Most steps repeat it, and need not search for a tile again.
    latest: Option<(ProductKey, Range<usize>)>,
    /// The hidden state, and an LSTM's cell state; or their gradients.
    pub h: Running,
    pub c: Running,
}

impl<'a> Recurrence<'a> {
    pub fn new(
        plan: &mut Plan,
        device: &'a DeviceProperties,
        network: &'a Network,
        pass: Pass,
        [h, c]: [Running; 2],
    ) -> Self {
        let (rnn, is_cpu) = (&network.rnn, device.class == DeviceClass::Cpu);
        let program = Program::new(&SOURCE)
            .define("DATA", rnn.data_type.kernel_name())
            .define("CELL", rnn.cell as u8)
            .define("GATES", rnn.gates());
        let program = define_for_rows(program, device, network.batch() * rnn.hidden);
        let (columns, k) = match pass {
            Pass::Forward => (rnn.gates() * rnn.hidden, rnn.hidden),
            Pass::Backward => (rnn.hidden, rnn.gates() * rnn.hidden),
        };
        let partial_sums = Buffer::Scratch.into();
        let mut this = Self {
            network,
            device,
            pass,
            program,
            columns,
            k,
            splits: 1,
            most_splits: 1,
            partial_sums,
            latest: None,
            h,
            c,
        };
        // A step's GEMM has too few tiles to fill a GPU, so it is split. The gate kernel adds up the partial sums,
        // which saves a launch.
        if !is_cpu {
            let rows = [0, 1].map(|direction| network.batch() * usize::from(direction < rnn.directions()));
            this.most_splits = this.gemms(0, partial_sums, rows)[0].unreduced(device, usize::MAX).splits();
        }
        this.partial_sums = plan.scratch(this.most_splits * this.split_stride() * size_of::<f32>());
        this
    }

    fn split_stride(&self) -> usize {
        self.network.rnn.directions() * self.network.batch() * self.columns
    }

    /// One for each direction that has rows, the larger first; or one batch of both, if they have as many.
    fn gemms(&self, layer: usize, running: BufferOffset, rows: [usize; 2]) -> Vec<Gemm> {
        let Self { network, columns, k, .. } = *self;
        let (hidden, batch) = (network.rnn.hidden, network.batch());
        let weights = network.weights.location("w", network.weights.recurrent_offset(layer));
        let b = match self.pass {
            Pass::Forward => network.transposed(weights, hidden),
            Pass::Backward => network.matrix(weights, hidden),
        };
        let c = Matrix { data_type: DataType::Float, ..network.matrix(self.partial_sums, columns) };
        let matrices = [(network.matrix(running, k), batch * k), (b, k * columns), (c, batch * columns)];
        let (directions, count) = if rows[0] == rows[1] { (1, 2) } else { (2, 1) };
        let of_direction = |direction: usize| {
            let [a, b, c] = matrices.map(|(matrix, batch_stride)| {
                let location = matrix.location.after(direction * batch_stride * matrix.data_type.bytes());
                Matrix { location, batch_stride, ..matrix }
            });
            Gemm { batch: count, ..gemm([rows[direction], columns, k], a, b, c) }
        };
        let mut gemms: Vec<Gemm> = (0..directions).map(of_direction).filter(|gemm| gemm.rows > 0).collect();
        gemms.sort_by_key(|gemm| std::cmp::Reverse(gemm.rows));
        gemms
    }

    /// Multiplies the first `rows` of each direction of a running array by the layer's recurrent weights.
    pub fn multiply(&mut self, plan: &mut Plan, layer: usize, running: BufferOffset, rows: [usize; 2]) {
        let (key, first) = ((layer, running, rows), plan.launches.len());
        match self.latest.take() {
            Some((latest, launches)) if latest == key => plan.launches.extend_from_within(launches),
            _ => {
                let gemms = self.gemms(layer, running, rows);
                if let Some(schedule) = gemms.first().map(|larger| larger.unreduced(self.device, self.most_splits)) {
                    self.splits = schedule.splits();
                    gemms
                        .iter()
                        .for_each(|gemm| gemm.append_unreduced(plan, self.device, &schedule, self.split_stride()));
                }
            }
        }
        self.latest = Some((key, first..plan.launches.len()));
    }

    /// The gate kernel, with the arguments that both passes share.
    pub fn launch(&self, step: Step, layer: usize, [gates, memory, previous]: [BufferOffset; 3]) -> Launch {
        let (rnn, group_size) = (&self.network.rnn, self.device.group_size());
        let header = Header {
            hidden: Divisor::new(rnn.hidden),
            directions: rnn.directions(),
            batch: self.network.batch(),
            splits: self.splits,
            has_h: self.h.is_given.into(),
            has_c: self.c.is_given.into(),
        };
        let sequences = step.iter().map(|sequences| sequences.running.max(sequences.earlier)).max().unwrap_or(0);
        let items = if self.device.class == DeviceClass::Cpu { sequences } else { sequences * rnn.hidden };
        let entry = if self.pass == Pass::Forward { "rnn_forward_step" } else { "rnn_backward_step" };
        let launch = self.program.launch_grid(entry, [items.div_ceil(group_size), rnn.directions(), 1], group_size);
        let launch = launch.bytes([bytemuck::bytes_of(&header), bytemuck::bytes_of(&step)].concat());
        let locations = [gates, memory, previous, self.partial_sums, self.h.of_layer(layer), self.c.of_layer(layer)];
        locations.into_iter().fold(launch, Launch::location)
    }
}
