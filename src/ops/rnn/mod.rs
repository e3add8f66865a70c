//! Recurrent networks. Each layer's input GEMMs, for all time steps, are one GEMM. A time step is then
//! one GEMM with the recurrent weights and one kernel for the gates, which serves both directions.

mod backward_data;
mod backward_weights;
mod forward;
mod network;
mod padded;
mod recurrence;
mod spaces;
mod states;
mod steps;
mod weights;

pub use self::backward_data::BackwardData;
pub use self::backward_weights::BackwardWeights;
pub use self::forward::Forward;
pub use self::network::Network;
pub use self::padded::{run_padded, Padded, SequenceLayout, Sequences};
pub use self::states::State;
pub use self::steps::Steps;
pub use self::weights::{Parameter, ParameterCopy, Weights};
use super::dropout::Dropout;
use crate::runtime::settings;
use crate::tensor::DataType;

/// In the order of the numbers in `gates.cl`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Cell {
    Relu,
    #[default]
    Tanh,
    Lstm,
    Gru,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Input {
    #[default]
    Linear,
    /// The first layer has no input weights: x goes to every gate as it is.
    Skip,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Direction {
    #[default]
    One,
    Both,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Bias {
    #[default]
    Without,
    With,
}

/// All compute the same; they differ only in the least size of the reserve space.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Algorithm {
    #[default]
    Default,
    Fundamental,
    RoundedDynamic,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Rnn {
    pub cell: Cell,
    pub hidden: usize,
    pub layers: usize,
    pub input: Input,
    pub direction: Direction,
    pub bias: Bias,
    pub algorithm: Algorithm,
    pub data_type: DataType,
}

impl Rnn {
    pub fn gates(&self) -> usize {
        match self.cell {
            Cell::Relu | Cell::Tanh => 1,
            Cell::Lstm => 4,
            Cell::Gru => 3,
        }
    }

    pub fn directions(&self) -> usize {
        match self.direction {
            Direction::One => 1,
            Direction::Both => 2,
        }
    }

    /// The length of a row of a layer's output.
    pub fn output_width(&self) -> usize {
        self.directions() * self.hidden
    }

    /// The gates of all units in all directions.
    pub fn gate_width(&self) -> usize {
        self.gates() * self.output_width()
    }

    /// The size of an element in the size queries. MIOpen 2.1.0 counts 4 bytes for every type, and its callers divide.
    pub fn queried_element_bytes(&self) -> usize {
        if settings::get().compat_2_1 {
            return size_of::<f32>();
        }
        self.data_type.bytes()
    }
}

#[derive(Debug)]
pub struct RnnDescriptor {
    pub rnn: Rnn,
    /// The caller's descriptor or null, if one was set.
    pub borrowed_dropout: Option<*mut Dropout>,
    /// In force otherwise.
    pub own_dropout: Dropout,
    /// Where a tensor has a descriptor for each step, every step takes the room of the first.
    pub is_padded: bool,
}

impl RnnDescriptor {
    pub fn new(rnn: Rnn, borrowed_dropout: Option<*mut Dropout>) -> Self {
        Self { rnn, borrowed_dropout, own_dropout: Dropout::default(), is_padded: false }
    }
}
