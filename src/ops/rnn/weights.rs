//! The layout of the weight buffer, which the interface fixes. All matrices come first, layer by layer, and then all
//! biases. Within a layer the input weights of each direction and gate come before the recurrent ones.

use super::{Bias, Input, Rnn};
use crate::error::{require, Result};
use crate::ops::common::{copy, View};
use crate::runtime::Mem;
use crate::runtime::{BufferOffset, DeviceProperties, Operand, Operation, Plan};
use crate::tensor::{packed_strides, Tensor};

/// Offsets are in elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Weights {
    rnn: Rnn,
    /// 0 if the input is skipped.
    first_width: usize,
}

/// One gate's matrix or bias.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Parameter {
    pub offset: usize,
    pub tensor: Tensor,
}

impl Weights {
    pub fn new(rnn: &Rnn, input_width: usize) -> Result<Self> {
        let first_width = if rnn.input == Input::Skip { 0 } else { input_width };
        let widest_layer = rnn.gate_width().saturating_mul(first_width.saturating_add(3 * rnn.hidden + 2));
        require!(
            widest_layer.max(first_width).saturating_mul(rnn.layers.max(1)) < 1 << 60,
            "rnnDesc",
            "{} layers of {} units, on {input_width} inputs, overflow the weights' size",
            rnn.layers,
            rnn.hidden
        );
        Ok(Self { rnn: *rnn, first_width })
    }

    /// The columns of a layer's input weights.
    pub fn input_width(&self, layer: usize) -> usize {
        if layer == 0 {
            return self.first_width;
        }
        self.rnn.output_width()
    }

    /// The weights of one gate of one unit, in all layers below this one.
    fn matrix_columns_below(&self, layer: usize) -> usize {
        layer.checked_sub(1).map_or(0, |upper| self.first_width + upper * self.rnn.output_width())
            + layer * self.rnn.hidden
    }

    pub fn input_offset(&self, layer: usize) -> usize {
        self.rnn.gate_width() * self.matrix_columns_below(layer)
    }

    pub fn recurrent_offset(&self, layer: usize) -> usize {
        self.input_offset(layer) + self.rnn.gate_width() * self.input_width(layer)
    }

    pub fn bias_offset(&self, layer: usize) -> Option<usize> {
        (self.rnn.bias == Bias::With).then(|| self.input_offset(self.rnn.layers) + 2 * layer * self.rnn.gate_width())
    }

    /// The whole buffer, as the interface describes it.
    pub fn tensor(&self) -> Result<Tensor> {
        let biases = if self.rnn.bias == Bias::With { 2 * self.rnn.layers } else { 0 };
        let lengths = [self.matrix_columns_below(self.rnn.layers) + biases, self.rnn.gate_width()];
        Tensor::packed("rnnDesc", self.rnn.data_type, &lengths)
    }

    /// The element at `offset` in the operand `role`.
    pub fn location(&self, role: &'static str, offset: usize) -> BufferOffset {
        BufferOffset::from(role).after(offset * self.rnn.data_type.bytes())
    }

    /// Takes the interface's layer, which counts directions, and id. Returns the true layer, whether the id is a
    /// recurrent one, and the gate's number among those of both directions.
    fn locate(&self, layer: usize, (id_name, id): (&str, usize)) -> Result<(usize, bool, usize)> {
        let (directions, gates) = (self.rnn.directions(), self.rnn.gates());
        let layers = self.rnn.layers * directions;
        require!(layer < layers, "layer", "is {layer}, but must be below {layers}, the layers times the directions");
        require!(id < 2 * gates, id_name, "is {id}, but must be below {}, twice the number of gates", 2 * gates);
        Ok((layer / directions, id >= gates, layer % directions * gates + id % gates))
    }

    /// Absent for the input weights of a skipped input.
    pub fn matrix(&self, layer: usize, id: usize) -> Result<Option<Parameter>> {
        let (layer, is_recurrent, gate) = self.locate(layer, ("paramID", id))?;
        let (start, columns) = match is_recurrent {
            true => (self.recurrent_offset(layer), self.rnn.hidden),
            false if layer == 0 && self.rnn.input == Input::Skip => return Ok(None),
            false => (self.input_offset(layer), self.input_width(layer)),
        };
        let tensor = Tensor::packed("rnnDesc", self.rnn.data_type, &[self.rnn.hidden, columns])?;
        Ok(Some(Parameter { offset: start + gate * tensor.count(), tensor }))
    }

    /// Absent in a network without biases.
    pub fn bias(&self, layer: usize, id: usize) -> Result<Option<Parameter>> {
        let (layer, is_recurrent, gate) = self.locate(layer, ("biasID", id))?;
        let tensor = Tensor::packed("rnnDesc", self.rnn.data_type, &[self.rnn.hidden])?;
        let within = usize::from(is_recurrent) * self.rnn.gate_width() + gate * self.rnn.hidden;
        Ok(self.bias_offset(layer).map(|start| Parameter { offset: start + within, tensor }))
    }
}

/// A copy between the operands `w` and `parameter`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ParameterCopy {
    /// The weights' side.
    part: Parameter,
    /// The caller's side.
    pub tensor: Tensor,
    into_weights: bool,
}

impl Parameter {
    pub fn get(&self) -> ParameterCopy {
        ParameterCopy { part: self.clone(), tensor: self.tensor.clone(), into_weights: false }
    }

    /// `from` may have any shape: its elements are taken in row-major order.
    pub fn set(&self, argument: &str, from: &Tensor) -> Result<ParameterCopy> {
        from.require_type(argument, &[self.tensor.data_type()])?;
        let (found, needed) = (from.lengths(), self.tensor.lengths());
        require!(from.count() == self.tensor.count(), argument, "lengths are {found:?}, but must be {needed:?}");
        Ok(ParameterCopy { tensor: from.clone(), into_weights: true, ..self.get() })
    }
}

impl ParameterCopy {
    fn byte_offset(&self) -> usize {
        self.part.offset * self.tensor.data_type().bytes()
    }

    /// The operand `w`. The caller's side may be another part of that buffer.
    pub fn weights(&self, mem: Mem) -> Operand<'_> {
        let Parameter { offset, tensor } = &self.part;
        let reached = Operand::bytes("w", self.byte_offset() + tensor.bytes(), mem);
        reached.holding(Some(tensor), *offset, self.into_weights).in_place_of(&["parameter"])
    }
}

impl Operation for ParameterCopy {
    fn plan(&self, device: &DeviceProperties) -> Result<Plan> {
        let lengths = self.tensor.lengths();
        let weights = View::new(
            BufferOffset::from("w").after(self.byte_offset()),
            self.tensor.data_type(),
            &packed_strides(lengths),
        );
        let parameter = View::of("parameter", &self.tensor);
        let (to, from) = if self.into_weights { (weights, parameter) } else { (parameter, weights) };
        Ok(copy::copy(device, lengths, &to, &from).into())
    }
}
