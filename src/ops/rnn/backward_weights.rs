//! The gradients of the weights: two GEMMs for each layer, over all steps at once, and one sum for all biases.

use super::network::gemm;
use super::Network;
use crate::error::Result;
use crate::gemm::{Gemm, Matrix};
use crate::ops::common::View;
use crate::ops::reduce::sum_into;
use crate::runtime::{DeviceProperties, Operation, Plan};

/// Its operands are `x`, `dw`, `workSpace` and `reserveSpace`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct BackwardWeights(pub Network);

impl Operation for BackwardWeights {
    fn plan(&self, device: &DeviceProperties) -> Result<Plan> {
        let (mut plan, network) = (Plan::default(), &self.0);
        let Network { rnn, weights, rows, .. } = *network;
        let (pitch, hidden, gates) = (network.gate_gradient_pitch(), rnn.hidden, rnn.gates() * rnn.hidden);
        let mut input = network.input.gather(&mut plan, device);

        for layer in 0..rnn.layers {
            let (saved, gradients, width) =
                (network.saved(layer), network.gate_gradients(layer), weights.input_width(layer));
            if width > 0 {
                let (da, x) = (network.transposed(gradients, pitch), network.matrix(input, width));
                let dw = network.matrix(weights.location("dw", weights.input_offset(layer)), width);
                gemm([rnn.gate_width(), width, rows], da, x, dw).append_to(&mut plan, device);
            }
            let du = network.transposed(gradients.after(rnn.gate_width() * rnn.data_type.bytes()), pitch);
            let previous = network.matrix(saved.previous, rnn.output_width());
            let dr = network.matrix(weights.location("dw", weights.recurrent_offset(layer)), hidden);
            let [du, previous, dr] = [(du, gates), (previous, hidden), (dr, gates * hidden)]
                .map(|(matrix, batch_stride)| Matrix { batch_stride, ..matrix });
            let each_direction = gemm([gates, hidden, rows], du, previous, dr);
            Gemm { batch: rnn.directions(), ..each_direction }.append_to(&mut plan, device);
            input = saved.output;
        }
        if let Some(offset) = weights.bias_offset(0) {
            let from = View::new(network.gate_gradients(0), rnn.data_type, &[rows * pitch, pitch, 1]);
            let to = View::new(weights.location("dw", offset), rnn.data_type, &[pitch, 0, 1]);
            sum_into(&mut plan, device, &[rnn.layers, rows, pitch], &from, &to, 0.0);
        }
        Ok(plan)
    }
}
