//! A convolution as GEMMs that read its tensors in place.
//!
//! | Direction        | A (rows x K)     | B (K x columns)       | Output |
//! |------------------|------------------|-----------------------|--------|
//! | Forward          | w: k x (c, taps) | x: (c, taps) x pixels | y      |
//! | Backward data    | w: c x (k, taps) | y: (k, taps) x pixels | x      |
//! | Backward weights | y: k x pixels    | x: pixels x (c, taps) | w      |
//! | The same, mirrored | x: c x pixels  | y: pixels x (k, taps) | w      |

use crate::gemm::contraction::{Contraction, Index, Mode, Side, Window, A, B, COLUMNS, OUT, ROWS};
use crate::gemm::phases::stacked;
use crate::ops::conv::problem::{Beta, Direction, Problem, SpatialAxis, Storage};
use crate::runtime::Factor;
use crate::runtime::{Buffer, BufferOffset};
use crate::tensor::DataType;

/// The locations of x, w and y.
pub type BufferOffsets = [BufferOffset; 3];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Plain,
    /// Several phases to a GEMM.
    Stacked,
    /// A gradient of the weights whose window lies on y.
    Mirrored,
}

impl Form {
    /// A layer of so few outputs leaves most rows of a tile empty, and would read x once for each tap.
    pub const MOST_MIRRORED_OUTPUTS: usize = 32;

    pub fn all(problem: &Problem, takes_phases: bool) -> impl Iterator<Item = Self> {
        // The mirror pads y with zeros. Only with padding does a last pass undo what those make of an Inf in x.
        let mirrors = problem.outputs <= Self::MOST_MIRRORED_OUTPUTS.min(problem.inputs - 1)
            && problem.axes.iter().all(|axis| axis.stride == 1)
            && problem.axes.iter().any(|axis| axis.pad > 0);
        let other = match problem.direction {
            Direction::BackwardWeights => mirrors.then_some(Self::Mirrored),
            _ => takes_phases.then_some(Self::Stacked),
        };
        [Self::Plain].into_iter().chain(other)
    }

    /// A prefix for a configuration's name.
    pub fn name(self) -> &'static str {
        ["", "stacked-", "mirrored-"][self as usize]
    }

    fn finish(self, gemms: Vec<Contraction>) -> Option<Vec<Contraction>> {
        let gemms = if self == Self::Stacked { stacked(gemms) } else { gemms };
        let gemms: Vec<_> = gemms.into_iter().map(Contraction::simplified).collect::<Option<_>>()?;
        match &gemms[..] {
            _ if self != Self::Stacked || gemms.iter().any(|gemm| !gemm.phases.is_empty()) => Some(gemms),
            [only] => Some(vec![only.without_padded_taps()?]),
            _ => None,
        }
    }
}

/// One GEMM; or, for backward data, one for each remainder of the position by the stride, so that no GEMM
/// multiplies the zeros between strides. A GEMM with no K stands for positions that no tap reaches.
pub fn lower(problem: &Problem, locations: BufferOffsets) -> Option<Vec<Contraction>> {
    lower_as(Form::Plain, problem, locations)
}

/// `None` also if the form would change nothing.
pub fn lower_as(form: Form, problem: &Problem, locations: BufferOffsets) -> Option<Vec<Contraction>> {
    let gemms = match problem.direction {
        Direction::Forward => vec![forward(problem, locations)],
        Direction::BackwardData => {
            joined(phases(&problem.axes).iter().map(|phase| backward_data(problem, locations, phase)).collect())
        }
        Direction::BackwardWeights if form == Form::Mirrored => vec![mirrored(problem, locations)],
        Direction::BackwardWeights => vec![backward_weights(problem, locations)],
    };
    form.finish(gemms)
}

/// With channels last, neighbouring phases that read the same window are further rows of one GEMM.
fn joined(mut gemms: Vec<Contraction>) -> Vec<Contraction> {
    gemms.dedup_by(|next, first| {
        let Mode { length, strides, .. } = first.indices[ROWS][0];
        let [a_end, _, out_end] = strides.map(|stride| stride * length as isize);
        let (a, out) = (&first.tensors[A], &first.tensors[OUT]);
        let continues = next.tensors[A].origin == a.origin + a_end
            && next.tensors[OUT].location.offset == out.location.offset + out_end as usize * out.data_type.bytes();
        // The epilogue takes a row for its channel.
        let has_channels = first.epilogue.bias.is_some() || first.epilogue.norm.is_some();
        let reads_the_same =
            next.indices[COLUMNS..] == first.indices[COLUMNS..] && next.window.origin == first.window.origin;
        let joins = continues && reads_the_same && !has_channels;
        first.indices[ROWS][0].length += if joins { next.indices[ROWS][0].length } else { 0 };
        joins
    });
    gemms
}

/// The GEMMs of the phases that have taps, each writing to a packed tensor, the first at `locations[0]`.
pub fn lower_apart(
    form: Form,
    problem: &Problem,
    locations: BufferOffsets,
    storage: Storage,
    phase_bytes: usize,
) -> Option<Vec<Contraction>> {
    let problem = Problem { x: storage, ..problem.clone() };
    let gemm = |(number, mut phase): (usize, Vec<Phase>)| {
        phase.iter_mut().for_each(|axis| axis.outputs = Series { first: 0, step: 1, ..axis.inputs });
        let gemm =
            backward_data(&problem, [locations[0].after(number * phase_bytes), locations[1], locations[2]], &phase);
        if storage.data_type == DataType::Float {
            gemm.unscaled()
        } else {
            gemm
        }
    };
    form.finish(phases(&problem.axes).into_iter().filter(|phase| is_reached(phase)).enumerate().map(gemm).collect())
}

/// The phases that have taps, numbered by their remainders with the width's changing fastest.
pub fn reached_phases(axes: &[SpatialAxis; 3]) -> impl Iterator<Item = usize> + '_ {
    let number = |phase: Vec<Phase>| (0..3).fold(0, |number, a| number * axes[a].stride + phase[a].inputs.first);
    phases(axes).into_iter().filter(|phase| is_reached(phase)).map(number)
}

fn is_reached(phase: &[Phase]) -> bool {
    phase.iter().all(|axis| axis.taps.count > 0)
}

/// A mode that moves the window `moves` along a spatial axis of the windowed tensor.
fn moving(length: usize, strides: [usize; 3], windowed: &Storage, axis: usize, moves: isize) -> Mode {
    let mut mode = Mode::new(length, strides);
    mode.strides[B] = moves.wrapping_mul(windowed.strides[2 + axis] as isize);
    mode.moves[axis] = moves;
    mode
}

/// The modes of width, height and depth, then the image.
fn pixels(spatial: impl Fn(usize) -> Mode, image: Mode) -> Index {
    (0..3).rev().map(spatial).chain([image]).collect()
}

/// Taps and their channel, or summed pixels and their image. That comes first if it is contiguous in either operand.
fn nearest_first(spatial: impl Fn(usize) -> Mode, other: Mode) -> Index {
    let mut modes = pixels(spatial, other);
    if other.strides[A] == 1 || other.strides[B] == 1 {
        modes.rotate_right(1);
    }
    modes
}

fn side(location: BufferOffset, storage: &Storage, group_stride: usize) -> Side {
    Side { location, data_type: storage.data_type, origin: 0, group_stride }
}

/// Puts the window's origin into B's.
fn gemm(
    problem: &Problem,
    mut tensors: [Side; 3],
    indices: [Index; 3],
    windowed: (&Storage, [usize; 5]),
    origin: [isize; 3],
) -> Contraction {
    let (storage, lengths) = windowed;
    tensors[B].origin = (0..3).map(|axis| origin[axis].wrapping_mul(storage.strides[2 + axis] as isize)).sum();
    let span = (0..5).map(|axis| (lengths[axis] - 1) * storage.strides[axis]).sum::<usize>() + 1;
    let out_lengths = if problem.direction == Direction::Forward { problem.y_lengths() } else { problem.x_lengths() };
    Contraction {
        tensors,
        indices,
        groups: problem.groups,
        window: Window { origin, lengths: [lengths[2], lengths[3], lengths[4]], span },
        channels: ROWS,
        epilogue: problem.epilogue,
        factors: [
            Factor::Scalar("alpha"),
            if problem.beta == Beta::One { Factor::Constant(1.0) } else { Factor::Scalar("beta") },
        ],
        positions: out_lengths[2..].iter().product(),
        skip: Buffer::Null.into(),
        in_halves: false,
        is_amplified: false,
        true_type: None,
        phases: Default::default(),
    }
}

fn sides(problem: &Problem, [x, w, y]: BufferOffsets) -> [Side; 3] {
    [
        side(x, &problem.x, problem.inputs * problem.x.strides[1]),
        side(w, &problem.w, problem.outputs * problem.w.strides[0]),
        side(y, &problem.y, problem.outputs * problem.y.strides[1]),
    ]
}

fn forward(problem: &Problem, locations: BufferOffsets) -> Contraction {
    let Problem { x, w, y, axes, .. } = problem;
    let indices = [
        [Mode::new(problem.outputs, [w.strides[0], 0, y.strides[1]])].into_iter().collect(),
        pixels(
            |a| moving(axes[a].output, [0, 0, y.strides[2 + a]], x, a, axes[a].stride as isize),
            Mode::new(problem.batch, [0, x.strides[0], y.strides[0]]),
        ),
        nearest_first(
            |a| moving(axes[a].filter, [w.strides[2 + a], 0, 0], x, a, axes[a].dilation as isize),
            Mode::new(problem.inputs, [w.strides[1], x.strides[1], 0]),
        ),
    ];
    let [x_side, w_side, y_side] = sides(problem, locations);
    gemm(problem, [w_side, x_side, y_side], indices, (x, problem.x_lengths()), axes.map(|axis| -(axis.pad as isize)))
}

fn backward_weights(problem: &Problem, locations: BufferOffsets) -> Contraction {
    let Problem { x, w, y, axes, .. } = problem;
    let indices = [
        [Mode::new(problem.outputs, [y.strides[1], 0, w.strides[0]])].into_iter().collect(),
        nearest_first(
            |a| moving(axes[a].filter, [0, 0, w.strides[2 + a]], x, a, axes[a].dilation as isize),
            Mode::new(problem.inputs, [0, x.strides[1], w.strides[1]]),
        ),
        nearest_first(
            |a| moving(axes[a].output, [y.strides[2 + a], 0, 0], x, a, axes[a].stride as isize),
            Mode::new(problem.batch, [y.strides[0], x.strides[0], 0]),
        ),
    ];
    let [x_side, w_side, y_side] = sides(problem, locations);
    gemm(problem, [y_side, x_side, w_side], indices, (x, problem.x_lengths()), axes.map(|axis| -(axis.pad as isize)))
}

/// For a stride of 1.
fn mirrored(problem: &Problem, locations: BufferOffsets) -> Contraction {
    let Problem { x, w, y, axes, .. } = problem;
    let indices = [
        [Mode::new(problem.inputs, [x.strides[1], 0, w.strides[1]])].into_iter().collect(),
        nearest_first(
            |a| moving(axes[a].filter, [0, 0, w.strides[2 + a]], y, a, -(axes[a].dilation as isize)),
            Mode::new(problem.outputs, [0, y.strides[1], w.strides[0]]),
        ),
        pixels(
            |a| moving(axes[a].input, [x.strides[2 + a], 0, 0], y, a, 1),
            Mode::new(problem.batch, [x.strides[0], y.strides[0], 0]),
        ),
    ];
    let [x_side, w_side, y_side] = sides(problem, locations);
    gemm(problem, [x_side, y_side, w_side], indices, (y, problem.y_lengths()), axes.map(|axis| axis.pad as isize))
}

/// Evenly spaced positions or taps.
#[derive(Clone, Copy, Debug)]
struct Series {
    first: usize,
    step: usize,
    count: usize,
}

/// The input positions of one axis that the same taps reach.
#[derive(Clone, Copy, Debug)]
struct Phase {
    inputs: Series,
    /// Where their gradients are written.
    outputs: Series,
    taps: Series,
}

impl Phase {
    fn of(axis: &SpatialAxis, remainder: usize) -> Self {
        let reaches = |tap: &usize| (remainder + axis.pad).abs_diff(tap * axis.dilation).is_multiple_of(axis.stride);
        let mut reaching = (0..axis.filter).filter(reaches);
        let taps = reaching.next().map_or(Series { first: 0, step: 1, count: 0 }, |first| {
            let step = reaching.next().map_or(axis.filter, |second| second - first);
            Series { first, step, count: (axis.filter - first).div_ceil(step) }
        });
        let inputs =
            Series { first: remainder, step: axis.stride, count: (axis.input - remainder).div_ceil(axis.stride) };
        Self { inputs, outputs: inputs, taps }
    }

    fn unreached(axis: &SpatialAxis) -> Self {
        let inputs = Series { first: 0, step: 1, count: axis.input };
        Self { inputs, outputs: inputs, taps: Series { count: 0, ..inputs } }
    }
}

/// Once one axis has no taps, the axes after it need not be taken apart.
fn phases(axes: &[SpatialAxis]) -> Vec<Vec<Phase>> {
    let Some((axis, rest)) = axes.split_first() else { return vec![Vec::new()] };
    let with_rest = |phase: Phase| {
        let tails =
            if phase.taps.count == 0 { vec![rest.iter().map(Phase::unreached).collect()] } else { phases(rest) };
        tails.into_iter().map(move |tail: Vec<Phase>| [vec![phase], tail].concat())
    };
    (0..axis.stride.min(axis.input)).map(|remainder| Phase::of(axis, remainder)).flat_map(with_rest).collect()
}

fn backward_data(problem: &Problem, locations: BufferOffsets, phase: &[Phase]) -> Contraction {
    let Problem { x, w, y, axes, .. } = problem;
    let indices = [
        [Mode::new(problem.inputs, [w.strides[1], 0, x.strides[1]])].into_iter().collect(),
        pixels(
            |a| moving(phase[a].inputs.count, [0, 0, phase[a].outputs.step * x.strides[2 + a]], y, a, 1),
            Mode::new(problem.batch, [0, y.strides[0], x.strides[0]]),
        ),
        nearest_first(
            |a| {
                let Series { step, count, .. } = phase[a].taps;
                moving(
                    count,
                    [step * w.strides[2 + a], 0, 0],
                    y,
                    a,
                    -((step * axes[a].dilation / axes[a].stride) as isize),
                )
            },
            Mode::new(problem.outputs, [w.strides[0], y.strides[1], 0]),
        ),
    ];
    let origin = std::array::from_fn(|a| {
        let reach = (phase[a].inputs.first + axes[a].pad) as isize - (phase[a].taps.first * axes[a].dilation) as isize;
        reach / axes[a].stride as isize
    });
    let [mut x_side, mut w_side, y_side] = sides(problem, locations);
    let first_output: usize = (0..3).map(|a| phase[a].outputs.first * x.strides[2 + a]).sum();
    x_side.location = x_side.location.after(first_output * x.data_type.bytes());
    w_side.origin = (0..3).map(|a| phase[a].taps.first * w.strides[2 + a]).sum::<usize>() as isize;
    gemm(problem, [w_side, y_side, x_side], indices, (y, problem.y_lengths()), origin)
}
