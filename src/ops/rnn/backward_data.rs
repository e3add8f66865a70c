//! The gradients of the input and the initial states. It leaves each gate's gradients in the workspace.

use super::network::gemm;
use super::recurrence::{closing, schedule, Pass, Recurrence};
use super::states::Running;
use super::{Network, State, Steps};
use crate::error::Result;
use crate::ops::common::View;
use crate::ops::dropout::Dropout;
use crate::ops::reduce::sum_into;
use crate::runtime::{BufferOffset, DeviceProperties, Operation, Plan};
use crate::tensor::DataType;

/// Its operands have the header's names. With dropout it also takes the scalar `rate`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct BackwardData {
    /// Its input is dx.
    pub network: Network,
    pub dy: Steps,
    /// dhy, dcy, dhx and dcx.
    pub states: [Option<State>; 4],
}

impl BackwardData {
    pub fn new(network: Network, dy: Steps, states: [Option<State>; 4], dropout: &Dropout) -> Result<Self> {
        network.require_output("dyDesc", &dy)?;
        if network.drops {
            dropout.require_valid_rate("rnnDesc")?;
        }
        Ok(Self { network, dy, states })
    }

    /// The gradient of a layer's input, for all steps.
    fn project_back(&self, plan: &mut Plan, device: &DeviceProperties, layer: usize, to: BufferOffset) {
        let Network { rnn, weights, rows, .. } = self.network;
        let (network, width) = (&self.network, weights.input_width(layer));
        let (gradients, pitch) = (network.gate_gradients(layer), network.gate_gradient_pitch());
        if network.skips_input(layer) {
            let from = View::new(gradients, rnn.data_type, &[pitch, rnn.hidden, 1]);
            let to = View::new(to, rnn.data_type, &[rnn.hidden, 0, 1]);
            return sum_into(plan, device, &[rows, rnn.directions() * rnn.gates(), rnn.hidden], &from, &to, 0.0);
        }
        let w = network.matrix(weights.location("w", weights.input_offset(layer)), width);
        let lengths = [rows, width, rnn.gate_width()];
        gemm(lengths, network.matrix(gradients, pitch), w, network.matrix(to, width)).append_to(plan, device);
    }
}

impl Operation for BackwardData {
    fn plan(&self, device: &DeviceProperties) -> Result<Plan> {
        let (mut plan, network, [dhy, dcy, dhx, dcx]) = (Plan::default(), &self.network, &self.states);
        let rnn = &network.rnn;
        let (mut dy, dx) = (self.dy.gather(&mut plan, device), network.input.packed_place(&mut plan));
        let running = [dhy, dcy].map(|initial| Running::start(&mut plan, device, network, DataType::Float, initial));
        let mut recurrence = Recurrence::new(&mut plan, device, network, Pass::Backward, running);
        let du = plan.scratch(network.batch() * rnn.gate_width() * rnn.data_type.bytes());
        let mut steps = schedule(network, Pass::Backward, true);
        if dhx.is_some() {
            steps.push(closing(steps[steps.len() - 1]));
        }

        for layer in (0..rnn.layers).rev() {
            let saved = network.saved(layer);
            for (index, &step) in steps.iter().enumerate() {
                let launch = recurrence.launch(step, layer, [saved.gates, saved.memory, saved.previous]);
                plan.push(launch.location(dy).location(du).location(network.gate_gradients(layer)));
                if index + 1 < steps.len() {
                    recurrence.multiply(&mut plan, layer, du, step.map(|sequences| sequences.running));
                }
            }
            // One buffer serves all layers: this one has used up its dy by now.
            dy = if layer == 0 { dx } else { network.between_layers() };
            self.project_back(&mut plan, device, layer, dy);
            if network.drops && layer > 0 {
                plan.push(network.apply_dropout(device, dy, layer - 1));
            }
        }
        network.input.scatter(&mut plan, device, dx);
        recurrence.h.finish(&mut plan, device, dhx);
        recurrence.c.finish(&mut plan, device, dcx);
        Ok(plan)
    }
}
