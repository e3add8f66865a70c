//! Hidden and cell states and their gradients: the caller's tensors, and the copies that the steps update.

use super::Network;
use crate::error::{require, Result};
use crate::ops::common::{copy, View};
use crate::runtime::{BufferOffset, DeviceProperties, Plan};
use crate::tensor::{packed_strides, DataType, Tensor};

/// One of the caller's states: layers and directions, by at least the batch, by units.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct State {
    /// The buffer's name in the header, and its role.
    pub role: &'static str,
    pub tensor: Tensor,
}

impl State {
    pub fn new([argument, role]: [&'static str; 2], network: &Network, tensor: &Tensor) -> Result<Self> {
        tensor.require_type(argument, &[network.data_type()])?;
        let ([planes, batch, hidden], found) = (Running::lengths(network), tensor.lengths());
        let fits = matches!(found, [p, n, h, rest @ ..]
            if *p == planes && *n >= batch && *h == hidden && rest.iter().all(|&length| length == 1));
        require!(fits, argument, "lengths are {found:?}, but must be [{planes}, {batch} or more, {hidden}]");
        Ok(Self { role, tensor: Tensor::new(argument, tensor.data_type(), &found[..3], &tensor.strides()[..3])? })
    }
}

/// The state of every layer, direction and sequence, packed in scratch memory.
pub(super) struct Running {
    view: View,
    lengths: [usize; 3],
    directions: usize,
    /// If not, the state starts as zeros, which the kernels supply without reading it.
    pub is_given: bool,
}

impl Running {
    fn lengths(network: &Network) -> [usize; 3] {
        [network.rnn.layers * network.rnn.directions(), network.batch(), network.rnn.hidden]
    }

    pub fn start(
        plan: &mut Plan,
        device: &DeviceProperties,
        network: &Network,
        data_type: DataType,
        initial: &Option<State>,
    ) -> Self {
        let lengths = Self::lengths(network);
        let location = plan.scratch(lengths.iter().product::<usize>() * data_type.bytes());
        let view = View::new(location, data_type, &packed_strides(&lengths));
        if let Some(State { role, tensor }) = initial {
            plan.push(copy::copy(device, &lengths, &view, &View::of(*role, tensor)));
        }
        Self { view, lengths, directions: network.rnn.directions(), is_given: initial.is_some() }
    }

    pub fn of_layer(&self, layer: usize) -> BufferOffset {
        self.view.location.after(layer * self.directions * self.view.strides[0] * self.view.data_type.bytes())
    }

    pub fn finish(&self, plan: &mut Plan, device: &DeviceProperties, result: &Option<State>) {
        let Some(State { role, tensor }) = result else { return };
        let to = View::of(*role, tensor);
        if tensor.lengths() != self.lengths {
            plan.push(copy::fill(device, tensor.lengths(), &to, 0.0));
        }
        plan.push(copy::copy(device, &self.lengths, &to, &self.view));
    }
}
