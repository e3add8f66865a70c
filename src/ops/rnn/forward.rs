//! The forward pass, for inference and for training.

use super::network::gemm;
use super::recurrence::{schedule, Pass, Recurrence};
use super::states::Running;
use super::{Network, State, Steps};
use crate::error::Result;
use crate::gemm::Matrix;
use crate::ops::common::{copy, View};
use crate::ops::dropout::xorwow::Generator;
use crate::ops::dropout::Dropout;
use crate::runtime::{Buffer, BufferOffset, DeviceProperties, Operation, Plan};
use crate::tensor::DataType;

/// Its operands have the header's names. With dropout it also takes the operand `states` and the scalar `rate`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Forward {
    pub network: Network,
    pub y: Steps,
    /// hx, cx, hy and cy.
    pub states: [Option<State>; 4],
    is_training: bool,
    /// Absent if no mask is drawn.
    pub generator: Option<Generator>,
}

impl Forward {
    pub fn new(
        network: Network,
        y: Steps,
        states: [Option<State>; 4],
        dropout: &Dropout,
        is_training: bool,
    ) -> Result<Self> {
        network.require_output("yDesc", &y)?;
        let drops = is_training && network.drops;
        if drops {
            dropout.require_valid_rate("rnnDesc")?;
        }
        let generator = (drops && !dropout.uses_given_mask).then(|| dropout.generator());
        Ok(Self { network, y, states, is_training, generator })
    }

    /// The input terms of all steps, in float.
    fn project_input(
        &self,
        plan: &mut Plan,
        device: &DeviceProperties,
        layer: usize,
        input: BufferOffset,
        gates: BufferOffset,
    ) {
        let Network { rnn, weights, rows, .. } = self.network;
        let (network, width) = (&self.network, weights.input_width(layer));
        if network.skips_input(layer) {
            let to = View::new(gates, DataType::Float, &[rnn.gate_width(), rnn.hidden, 1]);
            let from = View::new(input, rnn.data_type, &[rnn.hidden, 0, 1]);
            return plan.push(copy::copy(device, &[rows, rnn.directions() * rnn.gates(), rnn.hidden], &to, &from));
        }
        let w = network.transposed(weights.location("w", weights.input_offset(layer)), width);
        let gates = Matrix { data_type: DataType::Float, ..network.matrix(gates, rnn.gate_width()) };
        gemm([rows, rnn.gate_width(), width], network.matrix(input, width), w, gates).append_to(plan, device);
    }
}

impl Operation for Forward {
    fn plan(&self, device: &DeviceProperties) -> Result<Plan> {
        let (mut plan, network, [hx, cx, hy, cy]) = (Plan::default(), &self.network, &self.states);
        let Network { rnn, weights, rows, .. } = *network;
        let null = BufferOffset::from(Buffer::Null);
        let (mut input, y) = (network.input.gather(&mut plan, device), self.y.packed_place(&mut plan));
        let running = [(rnn.data_type, hx), (DataType::Float, cx)]
            .map(|(data_type, initial)| Running::start(&mut plan, device, network, data_type, initial));
        let mut recurrence = Recurrence::new(&mut plan, device, network, Pass::Forward, running);
        let steps = schedule(network, Pass::Forward, hx.is_some());

        for layer in 0..rnn.layers {
            let (saved, is_last) = (network.saved(layer), layer + 1 == rnn.layers);
            // In inference one buffer serves all layers: a layer has used up its input before it writes any output.
            let (arrays, between) = match self.is_training {
                true => ([saved.gates, saved.memory, saved.previous], saved.output),
                false => ([network.gate_gradients(0), null, null], network.between_layers()),
            };
            let output = if is_last { y } else { between };
            let bias = weights.bias_offset(layer).map_or(null, |offset| weights.location("w", offset));
            self.project_input(&mut plan, device, layer, input, arrays[0]);
            for &step in &steps {
                recurrence.multiply(&mut plan, layer, recurrence.h.of_layer(layer), step.map(|s| s.recurrent));
                plan.push(recurrence.launch(step, layer, arrays).location(bias).location(output));
            }
            if self.is_training && network.drops && !is_last {
                if let Some(generator) = self.generator {
                    plan.push(generator.draw("rnnDesc", device, network.mask(layer), rows * rnn.output_width())?);
                }
                plan.push(network.apply_dropout(device, output, layer));
            }
            input = output;
        }
        self.y.scatter(&mut plan, device, y);
        recurrence.h.finish(&mut plan, device, hy);
        recurrence.c.finish(&mut plan, device, cy);
        Ok(plan)
    }
}
