//! Recurrent networks.

pub mod descriptor;
pub mod parameters;
pub mod passes;
pub mod sizes;

use std::ffi::c_int;

use self::descriptor::miopenRNNDescriptor_t;
use super::arg;
use super::tensor::miopenTensorDescriptor_t;
use crate::error::Result;
use crate::ops::dropout::Dropout;
use crate::ops::rnn::{Network, Rnn, Steps};

/// The arguments that every call on a batch of sequences starts with.
struct Batch {
    rnn: Rnn,
    dropout: Dropout,
    steps: usize,
}

impl Batch {
    unsafe fn new(rnnDesc: miopenRNNDescriptor_t, length_name: &str, length: c_int) -> Result<Self> {
        let descriptor = arg::object("rnnDesc", rnnDesc)?;
        let borrowed = descriptor.borrowed_dropout.map(|dropout| dropout.as_ref().copied().unwrap_or_default());
        let dropout = borrowed.unwrap_or(descriptor.own_dropout);
        Ok(Self { rnn: descriptor.rnn, dropout, steps: arg::at_least(length_name, length, 1)? })
    }

    /// An array of one descriptor for each time step. `names` are the array's and its buffer's.
    unsafe fn steps(&self, names: [&'static str; 2], array: *const miopenTensorDescriptor_t) -> Result<Steps> {
        let tensors = arg::array(names[0], array, self.steps)?.iter().map(|&step| arg::tensor(names[0], step));
        Steps::new(names, self.rnn.data_type, &tensors.collect::<Result<Vec<_>>>()?)
    }

    unsafe fn network(&self, names: [&'static str; 2], input: *const miopenTensorDescriptor_t) -> Result<Network> {
        Network::new(&self.rnn, &self.dropout, self.steps(names, input)?)
    }
}
