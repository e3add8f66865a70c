//! The host's side of `coefficients.h`, and the launches that apply them. Those take the scalar `activation`.

use crate::kernel::activation::{Mode, ACTIVATION_H};
use crate::kernel::index::INDEX_H;
use crate::kernel::TYPES_H;
use crate::ops::common::reduction::{Elements, Reduction, REDUCTION_H, REDUCTION_LOOPS_H};
use crate::ops::common::View;
use crate::runtime::{BufferOffset, DeviceProperties, Plan, Program, Source};
use crate::tensor::DataType;

pub const COEFFICIENTS_H: &str = include_str!("coefficients.h");
const SUMS: usize = 5;
const ARRAYS: usize = SUMS + 4;

static SOURCE: Source = Source {
    name: "apply_norm",
    parts: &[TYPES_H, INDEX_H, REDUCTION_H, ACTIVATION_H, COEFFICIENTS_H, include_str!("apply.cl"), REDUCTION_LOOPS_H],
};

pub enum Data {
    /// y and x, and any residual.
    Forward([View; 2], Option<View>),
    /// dx and x, and dy.
    Backward([View; 2], View),
}

pub struct Coefficients {
    /// Of the first array, along the data's axes.
    pub view: View,
    /// From one array to the next.
    pub stride: usize,
}

impl Coefficients {
    pub fn new(plan: &mut Plan, strides: &[usize], span: usize) -> Self {
        let stride = span.next_multiple_of(Plan::ALIGNMENT / size_of::<f32>());
        Self { view: View::new(plan.scratch(ARRAYS * stride * size_of::<f32>()), DataType::Float, strides), stride }
    }

    pub(super) fn sums(&self) -> BufferOffset {
        self.view.location.after(SUMS * self.stride * size_of::<f32>())
    }

    pub fn apply(&self, plan: &mut Plan, device: &DeviceProperties, lengths: &[usize], activation: Mode, data: Data) {
        let (is_backward, [out, x], other) = match data {
            Data::Forward(views, residual) => (false, views, residual),
            Data::Backward(views, dy) => (true, views, Some(dy)),
        };
        let reduction = Reduction {
            lengths,
            reduced_axes: (0..lengths.len()).filter(|&axis| self.view.strides[axis] == 0).map(|axis| 1 << axis).sum(),
            inputs: &Vec::from_iter([x].into_iter().chain(other)),
            elements: Elements::OnlyApplied(&out),
            kept: Some(&self.view),
            fields: 1,
            in_double: false,
        };
        reduction.plan(
            plan,
            device,
            activation.define(Program::new(&SOURCE)).flag("BACKWARD", is_backward),
            "apply_norm",
            |launch| launch.location(self.view.location).value(self.stride as u64).scalar("activation"),
        );
    }
}
