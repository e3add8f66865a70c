//! The loop over time: the schedule of steps, the products with the recurrent weights, and the host's side of
//! `gates.cl`. Step `i` is time `i` in the forward direction and the `i`th from the end in the reverse one.

use std::mem::replace;
use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::network::product;
use super::states::Running;
use super::Network;
use crate::ops::common::elementwise::{define_for_rows, ELEMENTWISE_H};
use crate::ops::common::index::{Divisor, INDEX_H};
use crate::ops::common::rates::Rates;
use crate::ops::common::TYPES_H;
use crate::ops::gemm::{Gemm, Matrix};
use crate::runtime::{Buffer, DeviceClass, DeviceFacts, Launch, Place, Plan, Program, Source};
use crate::tensor::DataType;

static SOURCE: Source = Source { name: "rnn", parts: &[TYPES_H, INDEX_H, ELEMENTWISE_H, include_str!("gates.cl")] };

/// The numbers of parts that a product's depth may be cut into.
const SPLITS: [usize; 9] = [2, 3, 4, 6, 8, 12, 16, 24, 32];
/// A part's length is a multiple of this, so that each starts aligned for wide loads.
const SPLIT_GRAIN: usize = 8;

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

/// A step in which nothing runs, and the sequences of `last` collect their products.
pub(super) fn closing(last: Step) -> Step {
    last.map(|sequences| Sequences { earlier: sequences.running, ..Sequences::default() })
}

/// The layer, the running array and its rows.
type ProductKey = (usize, Place, [usize; 2]);

pub(super) struct Recurrence<'a> {
    network: &'a Network,
    device: &'a DeviceFacts,
    pass: Pass,
    program: Program,
    /// Of one direction's product.
    columns: usize,
    depth: usize,
    splits: usize,
    /// In float: directions, by splits, by sequences, by columns.
    products: Place,
    /// The latest product and its launches in the plan. Most steps repeat it, and need not search for a tile again.
    latest: Option<(ProductKey, Range<usize>)>,
    /// The hidden state, and an LSTM's cell state; or their gradients.
    pub h: Running,
    pub c: Running,
}

impl<'a> Recurrence<'a> {
    pub fn new(
        plan: &mut Plan,
        device: &'a DeviceFacts,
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
        let (columns, depth) = match pass {
            Pass::Forward => (rnn.gates() * rnn.hidden, rnn.hidden),
            Pass::Backward => (rnn.hidden, rnn.gates() * rnn.hidden),
        };
        let products = Buffer::Scratch.into();
        let mut this = Self { network, device, pass, program, columns, depth, splits: 1, products, latest: None, h, c };
        if !is_cpu {
            this.splits = this.fastest_splits();
        }
        this.products = plan.scratch(this.product_bytes(this.splits));
        this
    }

    fn product_bytes(&self, splits: usize) -> usize {
        self.network.rnn.directions() * splits * self.network.batch() * self.columns * size_of::<f32>()
    }

    /// A step's product has too few tiles to fill a GPU, so its depth is cut into parts. The gate kernel sums them,
    /// which saves the launch that the matrix product would need for that.
    fn fastest_splits(&self) -> usize {
        let rows =
            [0, 1].map(|direction| self.network.batch() * usize::from(direction < self.network.rnn.directions()));
        let microseconds = |splits: usize| {
            let gemms = self.gemms(0, Buffer::Scratch.into(), rows, splits);
            let summing = self.product_bytes(splits) as f64 / Rates::of(self.device).bytes;
            gemms.map(|gemm| gemm.microseconds(self.device)).sum::<f64>() + summing
        };
        let candidates = SPLITS.into_iter().filter(|splits| self.depth.is_multiple_of(splits * SPLIT_GRAIN));
        let timed = [1].into_iter().chain(candidates).map(|splits| (microseconds(splits), splits));
        timed.min_by(|a, b| a.0.total_cmp(&b.0)).map_or(1, |(_, splits)| splits)
    }

    /// One product's batch is either the two directions or the parts of one direction's depth.
    fn gemms(&self, layer: usize, running: Place, rows: [usize; 2], splits: usize) -> impl Iterator<Item = Gemm> {
        let Self { network, columns, depth, .. } = *self;
        let (hidden, batch, part) = (network.rnn.hidden, network.batch(), depth / splits);
        let weights = network.weights.place("w", network.weights.recurrent_offset(layer));
        let a = network.matrix(running, depth);
        let b = match self.pass {
            Pass::Forward => network.transposed(weights, hidden),
            Pass::Backward => network.matrix(weights, hidden),
        };
        let c = Matrix { data_type: DataType::Float, ..network.matrix(self.products, columns) };
        let direction_strides = [batch * depth, depth * columns, splits * batch * columns];
        let (gemms, count, strides) = match splits == 1 && rows[0] == rows[1] {
            true => (1, 2, direction_strides),
            false => (2, splits, [part, part * b.row_stride, batch * columns]),
        };
        (0..gemms).filter(move |&direction| rows[direction] > 0).map(move |direction| {
            let [a, b, c] = std::array::from_fn(|i| {
                let matrix = [a, b, c][i];
                let place = matrix.place.after(direction * direction_strides[i] * matrix.data_type.bytes());
                Matrix { place, batch_stride: strides[i], ..matrix }
            });
            Gemm { batch: count, ..product([rows[direction], columns, part], a, b, c) }
        })
    }

    /// Multiplies the first `rows` of each direction of a running array by the layer's recurrent weights.
    pub fn multiply(&mut self, plan: &mut Plan, layer: usize, running: Place, rows: [usize; 2]) {
        let (key, first) = ((layer, running, rows), plan.launches.len());
        match self.latest.take() {
            Some((latest, launches)) if latest == key => plan.launches.extend_from_within(launches),
            _ => self.gemms(layer, running, rows, self.splits).for_each(|gemm| gemm.append_to(plan, self.device)),
        }
        self.latest = Some((key, first..plan.launches.len()));
    }

    /// The gate kernel, with the arguments that both passes share.
    pub fn launch(&self, step: Step, layer: usize, [gates, memory, previous]: [Place; 3]) -> Launch {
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
        let places = [gates, memory, previous, self.products, self.h.of_layer(layer), self.c.of_layer(layer)];
        places.into_iter().fold(launch, Launch::place)
    }
}
