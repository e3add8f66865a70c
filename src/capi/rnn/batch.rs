//! The passes on one batch of sequences, however the caller describes it.

use std::ffi::{c_int, c_void};

use arrayvec::ArrayVec;

use super::descriptor::miopenRNNDescriptor_t;
use crate::capi::arg;
use crate::capi::commands::{self, RnnPass};
use crate::capi::handle::miopenHandle_t;
use crate::capi::operands::Given;
use crate::capi::tensor::miopenTensorDescriptor_t;
use crate::error::{require, Result};
use crate::ops::dropout::Dropout;
use crate::ops::rnn::{
    run_padded, BackwardData, BackwardWeights, Forward, Network, Padded, Rnn, Sequences, State, Steps,
};
use crate::runtime::{Call, Mem, Operand, Operation};
use crate::tensor::Tensor;

/// How a call describes x, y or one of their gradients.
#[derive(Clone, Copy)]
pub enum Described {
    EachStep(*const miopenTensorDescriptor_t),
    Whole(*const Sequences),
}

/// How a call describes w or dw.
#[derive(Clone, Copy)]
pub enum Weights {
    Descriptor(&'static str, miopenTensorDescriptor_t),
    Bytes(usize),
}

/// The names of a descriptor and of its buffer, and both.
pub type Stepped = ([&'static str; 2], Described, *const c_void);
/// A buffer and its declared size.
pub type Space = (*const c_void, usize);

/// A pass has read these in full before it writes any of its results.
const READ_FIRST: &[&str] = &["x", "hx", "cx", "dy", "dhy", "dcy"];

pub struct Batch<'a> {
    rnn: Rnn,
    dropout: Dropout,
    steps: usize,
    pads_steps: bool,
    /// The first sequence descriptor that the call has named.
    sequences: Option<&'a Sequences>,
    padded: Vec<Padded>,
}

impl Batch<'_> {
    pub unsafe fn of(rnnDesc: miopenRNNDescriptor_t) -> Result<Self> {
        let descriptor = arg::object("rnnDesc", rnnDesc)?;
        let borrowed = descriptor.borrowed_dropout.map(|dropout| dropout.as_ref().copied().unwrap_or_default());
        let dropout = borrowed.unwrap_or(descriptor.own_dropout);
        Ok(Self {
            rnn: descriptor.rnn,
            dropout,
            steps: 0,
            pads_steps: descriptor.is_padded,
            sequences: None,
            padded: Vec::new(),
        })
    }

    /// For calls with a descriptor for each time step.
    pub unsafe fn new(rnnDesc: miopenRNNDescriptor_t, length_name: &str, length: c_int) -> Result<Self> {
        let batch = Self::of(rnnDesc)?;
        Ok(Self { steps: arg::at_least(length_name, length, 1)?, ..batch })
    }

    unsafe fn steps(&mut self, names: [&'static str; 2], described: Described) -> Result<Steps> {
        let (steps, padded) = match described {
            Described::EachStep(array) => {
                let tensors = arg::array(names[0], array, self.steps)?.iter().map(|&step| arg::tensor(names[0], step));
                let steps = Steps::new(names, self.rnn.data_type, &tensors.collect::<Result<Vec<_>>>()?)?;
                if self.pads_steps {
                    Padded::of_steps(names, &steps, self.rnn.data_type, self.steps)?
                } else {
                    (steps, None)
                }
            }
            Described::Whole(descriptor) => {
                let own = arg::object(names[0], descriptor)?;
                let (steps, needed) =
                    (own.steps(names, self.rnn.data_type)?, &self.sequences.get_or_insert(own).lengths);
                require!(
                    own.lengths == *needed,
                    names[0],
                    "the sequences' lengths are {:?}, but must be xDesc's {needed:?}",
                    own.lengths
                );
                steps
            }
        };
        self.padded.extend(padded);
        Ok(steps)
    }

    pub unsafe fn network(&mut self, names: [&'static str; 2], input: Described) -> Result<Network> {
        let input = self.steps(names, input)?;
        Network::new(&self.rnn, &self.dropout, input)
    }

    unsafe fn runnable(&mut self, (names, input, _): Stepped, pass: RnnPass) -> Result<Network> {
        let network = self.network(names, input)?;
        network.require_runnable(names[0])?;
        commands::rnn(&self.rnn, &self.dropout, &network.input, pass);
        Ok(network)
    }

    /// The hidden and cell state going in, and the same coming out. One that is null or unused needs no descriptor.
    unsafe fn states(&mut self, network: &Network, given: [Given; 4]) -> Result<([Option<State>; 4], [Mem; 4])> {
        let (mut states, mut buffers) = (<[Option<State>; 4]>::default(), [Mem::NULL; 4]);
        for (i, given) in given.into_iter().enumerate() {
            if given.is_null() || (i % 2 == 1 && !network.has_cell_state()) {
                given.ignored();
                continue;
            }
            buffers[i] = given.buffer.map_or(Mem::NULL, |buffer| arg::mem(given.names[1], buffer));
            let state =
                states[i].insert(State::new(given.names, network, arg::tensor(given.names[0], given.descriptor)?)?);
            self.padded.extend(self.sequences.map_or(Ok(None), |sequences| sequences.sort(state))?);
        }
        Ok((states, buffers))
    }

    unsafe fn run(&self, handle: miopenHandle_t, pass: &impl Operation, operands: &[Operand]) -> Result<()> {
        let call = Call { operands, scalars: &[("rate", self.dropout.rate.into())] };
        arg::object("handle", handle)?.with(|engine| run_padded(engine, pass, &call, &self.padded))
    }

    /// With a reserve space, it trains.
    pub unsafe fn forward(
        mut self,
        handle: miopenHandle_t,
        [x, y]: [Stepped; 2],
        given: [Given; 4],
        (described, w): (Weights, *const c_void),
        work: Space,
        reserved: Option<Space>,
    ) -> Result<()> {
        let network = self.runnable(x, if reserved.is_some() { RnnPass::Training } else { RnnPass::Inference })?;
        let ((states, buffers), weights) = (self.states(&network, given)?, weights(&network, described)?);
        let pass = Forward::new(network, self.steps(y.0, y.1)?, states, &self.dropout, reserved.is_some())?;
        let mut operands = state_operands(&pass.states, buffers);
        operands.extend([
            pass.network.input.input(arg::mem("x", x.2)),
            Operand::input("w", &weights, arg::mem("w", w)),
            pass.y.output(arg::mem("y", y.2))?.written_after(READ_FIRST),
            workspace(&pass.network, work)?,
            self.dropout.states_operand(pass.generator.is_some()),
        ]);
        operands.extend(reserved.map(|space| reserve(&pass.network, space)).transpose()?);
        self.run(handle, &pass, &operands)
    }

    pub unsafe fn backward_data(
        mut self,
        handle: miopenHandle_t,
        [dx, dy]: [Stepped; 2],
        given: [Given; 4],
        (described, w): (Weights, *const c_void),
        [work, reserved]: [Space; 2],
    ) -> Result<()> {
        let network = self.runnable(dx, RnnPass::BackwardData)?;
        let ((states, buffers), weights) = (self.states(&network, given)?, weights(&network, described)?);
        let pass = BackwardData::new(network, self.steps(dy.0, dy.1)?, states, &self.dropout)?;
        let mut operands = state_operands(&pass.states, buffers);
        operands.extend([
            pass.dy.input(arg::mem("dy", dy.2)),
            Operand::input("w", &weights, arg::mem("w", w)),
            pass.network.input.output(arg::mem("dx", dx.2))?.written_after(READ_FIRST),
            workspace(&pass.network, work)?,
            reserve(&pass.network, reserved)?,
        ]);
        self.run(handle, &pass, &operands)
    }

    pub unsafe fn backward_weights(
        mut self,
        handle: miopenHandle_t,
        x: Stepped,
        (described, dw): (Weights, *const c_void),
        [work, reserved]: [Space; 2],
    ) -> Result<()> {
        let pass = BackwardWeights(self.runnable(x, RnnPass::BackwardWeights)?);
        let (network, weights) = (&pass.0, weights(&pass.0, described)?);
        let operands = [
            network.input.input(arg::mem("x", x.2)),
            Operand::output("dw", &weights, arg::mem("dw", dw)),
            workspace(network, work)?,
            reserve(network, reserved)?,
        ];
        self.run(handle, &pass, &operands)
    }
}

fn state_operands(states: &[Option<State>; 4], buffers: [Mem; 4]) -> ArrayVec<Operand<'_>, 10> {
    let operand = |i: usize| {
        let State { role, tensor } = states[i].as_ref()?;
        Some(if i < 2 {
            Operand::input(role, tensor, buffers[i])
        } else {
            Operand::output(role, tensor, buffers[i]).written_after(READ_FIRST)
        })
    };
    (0..states.len()).filter_map(operand).collect()
}

unsafe fn weights(network: &Network, described: Weights) -> Result<Tensor> {
    let tensor = network.weights.tensor()?;
    match described {
        // Callers describe the weight buffer in many shapes, so only its type is taken from their descriptor.
        Weights::Descriptor(name, descriptor) => {
            arg::tensor(name, descriptor)?.require_type(name, &[network.data_type()])?
        }
        Weights::Bytes(bytes) => {
            require!(
                arg::value("weightSpaceSize", bytes) >= tensor.bytes(),
                "weightSpaceSize",
                "is {bytes}, but the weights take {}",
                tensor.bytes()
            );
        }
    }
    Ok(tensor)
}

unsafe fn workspace(network: &Network, (buffer, bytes): Space) -> Result<Operand<'static>> {
    arg::space(["workSpace", "workSpaceNumBytes"], buffer, bytes, network.workspace_bytes())
}

unsafe fn reserve(network: &Network, (buffer, bytes): Space) -> Result<Operand<'static>> {
    arg::space(["reserveSpace", "reserveSpaceNumBytes"], buffer, bytes, network.reserve_bytes())
}

/// Logs arguments whose values the reserve space already holds.
pub fn unread<const N: usize>(names: [&str; N], pointers: [*const c_void; N]) {
    for (name, pointer) in names.into_iter().zip(pointers) {
        arg::value(name, pointer);
    }
}
