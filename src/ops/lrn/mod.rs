//! Local response normalisation, forward and backward.

use bytemuck::{Pod, Zeroable};

use super::common::elementwise::{self, Vectors, ELEMENTWISE_H};
use super::common::View;
use crate::error::{require, Error, Result};
use crate::kernel::index::{Divisor, INDEX_H, ITERATOR_OPERANDS};
use crate::kernel::TYPES_H;
use crate::runtime::{Buffer, DeviceProperties, Operation, Plan, Program, Scalar, Source};
use crate::tensor::{DataType, Tensor};

static SOURCE: Source = Source { name: "lrn", parts: &[TYPES_H, INDEX_H, ELEMENTWISE_H, include_str!("lrn.cl")] };

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Mode {
    #[default]
    WithinChannel,
    CrossChannel,
}

/// Its size is 0 until it has been set.
#[derive(Clone, Copy, Debug, Default)]
pub struct Lrn {
    pub mode: Mode,
    pub size: u32,
    pub alpha: f64,
    pub beta: f64,
    pub k: f64,
}

impl Lrn {
    /// The kernel's `Coefficients`.
    pub fn scalar(&self) -> Scalar {
        let divisor = f64::from(self.size).powi(if self.mode == Mode::CrossChannel { 1 } else { 2 });
        let sum_factor = self.alpha / divisor;
        [self.k, sum_factor, self.beta, 2.0 * self.beta * sum_factor].map(|number| number as f32).into()
    }
}

/// Four bytes for each element up to the end of the batch, and never less than y itself takes.
pub fn workspace_bytes(y: &Tensor) -> Result<usize> {
    y.require_rank("yDesc", 4..=4)?;
    let bytes = y.lengths()[0].checked_mul(y.strides()[0]).and_then(|elements| elements.checked_mul(4));
    let overflow = || Error::bad_parm("yDesc", format_args!("is {y}, but its workspace must fit a size_t"));
    Ok(bytes.ok_or_else(overflow)?.max(y.bytes()))
}

/// Mirrors the kernel's.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Reach {
    elements_below: Divisor,
    length: Divisor,
    before: u64,
    after: u64,
    strides: [u64; ITERATOR_OPERANDS],
}

/// Its scalars are `coefficients`, `alpha` and `beta`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Problem<const TENSORS: usize> {
    mode: Mode,
    /// How far an element's sum reaches before it and after it.
    reach: [usize; 2],
    /// The output first.
    tensors: [(&'static str, Tensor); TENSORS],
    /// `Null` if the scales are not saved.
    scales: Buffer,
}

/// `as_in_2_1` turns an even window within a channel the other way.
fn window(lrn: &Lrn, as_in_2_1: bool) -> Result<[usize; 2]> {
    require!(lrn.size > 0, "lrnDesc", "has no window, but must have been set");
    require!(lrn.k != 0.0, "lrnDesc", "lrnK is 0, but must not be");
    let (short, long) = ((lrn.size as usize - 1) / 2, lrn.size as usize / 2);
    Ok(if as_in_2_1 && lrn.mode == Mode::WithinChannel { [long, short] } else { [short, long] })
}

fn check(x: &Tensor, others: &[(&str, &Tensor)]) -> Result<()> {
    x.require_rank("xDesc", 4..=4)?;
    x.require_type("xDesc", DataType::FLOATS)?;
    others.iter().try_for_each(|(name, tensor)| tensor.require_like(name, x))
}

impl Problem<2> {
    pub fn forward(lrn: &Lrn, as_in_2_1: bool, x: &Tensor, y: &Tensor, saves_scales: bool) -> Result<Self> {
        check(x, &[("yDesc", y)])?;
        let scales = if saves_scales { "workSpace".into() } else { Buffer::Null };
        Ok(Self {
            mode: lrn.mode,
            reach: window(lrn, as_in_2_1)?,
            tensors: [("y", y.clone()), ("x", x.clone())],
            scales,
        })
    }
}

impl Problem<4> {
    pub fn backward(lrn: &Lrn, as_in_2_1: bool, y: &Tensor, dy: &Tensor, x: &Tensor, dx: &Tensor) -> Result<Self> {
        check(x, &[("yDesc", y), ("dyDesc", dy), ("dxDesc", dx)])?;
        let [before, after] = window(lrn, as_in_2_1)?;
        let tensors = [("dx", dx), ("x", x), ("dy", dy), ("y", y)].map(|(role, tensor)| (role, tensor.clone()));
        Ok(Self { mode: lrn.mode, reach: [after, before], tensors, scales: "workSpace".into() })
    }
}

impl<const TENSORS: usize> Operation for Problem<TENSORS> {
    fn plan(&self, device: &DeviceProperties) -> Result<Plan> {
        let views: Vec<View> = self.tensors.iter().map(|(role, tensor)| View::of(*role, tensor)).collect();
        let (lengths, order) = (self.tensors[0].1.lengths(), &views[0].strides);
        // As the iterator counts them: in the output's memory order, and the last axis first among equals.
        let elements_below = |axis: usize| -> usize {
            (0..4).filter(|&other| (order[other], axis) < (order[axis], other)).map(|other| lengths[other]).product()
        };
        let reach_along = |axis: usize, reach: [usize; 2]| Reach {
            elements_below: Divisor::new(elements_below(axis)),
            length: Divisor::new(lengths[axis]),
            before: reach[0].min(lengths[axis]) as u64,
            after: reach[1].min(lengths[axis]) as u64,
            strides: std::array::from_fn(|i| views.get(i).map_or(0, |view| view.strides[axis] as u64)),
        };
        let (axes, outer, inner): (&[usize], _, _) = match self.mode {
            Mode::CrossChannel => (&[1], reach_along(0, [0, 0]), reach_along(1, self.reach)),
            Mode::WithinChannel => (&[2, 3], reach_along(2, self.reach), reach_along(3, self.reach)),
        };
        let run = axes.iter().filter(|&&axis| lengths[axis] > 1).map(|&axis| elements_below(axis)).min().unwrap_or(0);
        let backward = TENSORS == 4;
        let program = Program::new(&SOURCE).define("DATA", views[0].data_type.kernel_name()).flag("BACKWARD", backward);
        let entry = if backward { "lrn_backward" } else { "lrn_forward" };
        let launch = elementwise::launch_with(Vectors::Dividing(run), program, entry, device, lengths, &views);
        Ok(launch
            .location(self.scales)
            .value(outer)
            .value(inner)
            .scalar("coefficients")
            .scalar("alpha")
            .scalar("beta")
            .into())
    }
}
