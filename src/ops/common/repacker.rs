use super::{copy, Argument, View};
use crate::runtime::{DeviceProperties, Launch, Plan};
use crate::tensor::packed_strides;

/// For kernels that need certain strides: a tensor that has others goes through scratch memory.
pub struct Repacker<'a> {
    pub plan: Plan,
    device: &'a DeviceProperties,
    copies_back: Vec<Launch>,
}

impl<'a> Repacker<'a> {
    pub fn new(device: &'a DeviceProperties) -> Self {
        Self { plan: Plan::default(), device, copies_back: Vec::new() }
    }

    /// Scratch memory for a tensor of these strides.
    pub fn like(&mut self, tensor: &Argument, strides: &[usize]) -> View {
        let span = tensor.lengths().iter().zip(strides).map(|(length, stride)| length * stride).max().unwrap_or(0);
        View::new(self.plan.scratch(span * tensor.data_type().bytes()), tensor.data_type(), strides)
    }

    fn in_place(tensor: &Argument, strides: &[usize]) -> Option<View> {
        let fits = tensor.axes().zip(strides).all(|((length, own), wanted)| length <= 1 || own == *wanted);
        (fits || tensor.is_empty()).then(|| View::new(tensor.role, tensor.data_type(), strides))
    }

    pub fn input(&mut self, tensor: &Argument, strides: &[usize]) -> View {
        Self::in_place(tensor, strides).unwrap_or_else(|| {
            let view = self.like(tensor, strides);
            self.fill(&view, tensor);
            view
        })
    }

    pub fn fill(&mut self, view: &View, from: &Argument) {
        self.plan.push(copy::copy(self.device, from.lengths(), view, &from.view()));
    }

    pub fn output(&mut self, tensor: &Argument, strides: &[usize]) -> View {
        Self::in_place(tensor, strides).unwrap_or_else(|| {
            let view = self.like(tensor, strides);
            self.drain(&view, tensor);
            view
        })
    }

    /// Once all else has run.
    pub fn drain(&mut self, view: &View, to: &Argument) {
        self.copies_back.push(copy::copy(self.device, to.lengths(), &to.view(), view));
    }

    pub fn packed_input(&mut self, tensor: &Argument) -> View {
        self.input(tensor, &packed_strides(tensor.lengths()))
    }

    pub fn packed_output(&mut self, tensor: &Argument) -> View {
        self.output(tensor, &packed_strides(tensor.lengths()))
    }

    pub fn finish(mut self) -> Plan {
        self.plan.launches.append(&mut self.copies_back);
        self.plan
    }
}
