//! What lies where in the caller's reserve space and workspace, and the size queries.

use super::{Algorithm, Cell, Network};
use crate::runtime::{settings, BufferOffset, Plan};

/// What training keeps of one layer, in the operand `reserveSpace`. Each array has a row for each row of the input.
#[derive(Clone, Copy, Debug)]
pub(super) struct Saved {
    /// In float: the input GEMMs, which each step replaces with its gates' values.
    pub gates: BufferOffset,
    /// In float: an LSTM's earlier cell state, or the recurrent term that a GRU's reset gate scales.
    pub memory: BufferOffset,
    /// The hidden state that each row started from, lined up so that the recurrent weights' gradient is one GEMM.
    pub previous: BufferOffset,
    /// The next layer's input, after dropout. The last layer has none.
    pub output: BufferOffset,
}

fn aligned(bytes: usize) -> usize {
    bytes.next_multiple_of(Plan::ALIGNMENT)
}

impl Network {
    /// The elements of a layer's output.
    fn outputs(&self) -> usize {
        self.rows * self.rnn.output_width()
    }

    /// The sizes of `Saved`'s arrays.
    fn saved_bytes(&self) -> [usize; 4] {
        let (float, data) = (size_of::<f32>(), self.rnn.data_type.bytes());
        let memory = if self.rnn.gates() > 1 { float } else { 0 };
        [self.rnn.gates() * float, memory, data, data].map(|bytes| aligned(bytes * self.outputs()))
    }

    pub(super) fn saved(&self, layer: usize) -> Saved {
        let sizes = self.saved_bytes();
        let start = BufferOffset::from("reserveSpace").after(layer * sizes.iter().sum::<usize>());
        let [gates, memory, previous, output] = std::array::from_fn(|i| start.after(sizes[..i].iter().sum()));
        Saved { gates, memory, previous, output }
    }

    /// A row holds the gradients of the input terms, and then those of the recurrent terms, like a layer's biases.
    pub(super) fn gate_gradient_pitch(&self) -> usize {
        2 * self.rnn.gate_width()
    }

    /// Inference keeps its input GEMMs where the first layer's would be.
    pub(super) fn gate_gradients(&self, layer: usize) -> BufferOffset {
        BufferOffset::from("workSpace")
            .after(layer * self.rows * self.gate_gradient_pitch() * self.rnn.data_type.bytes())
    }

    /// What one layer hands the next, in inference and in the backward pass.
    pub(super) fn between_layers(&self) -> BufferOffset {
        BufferOffset::from("workSpace").after(aligned(self.gate_gradients(self.rnn.layers).offset))
    }

    /// MIOpen's workspace. Some callers size host arrays by the queries, so ours never give less than MIOpen's.
    fn least_workspace_bytes(&self) -> usize {
        let arrays = match self.rnn.cell {
            Cell::Relu | Cell::Tanh => 1,
            Cell::Lstm => 6,
            Cell::Gru => 4,
        };
        arrays * self.rnn.layers * self.outputs() * self.rnn.queried_element_bytes()
    }

    pub fn workspace_bytes(&self) -> usize {
        let between = if self.rnn.layers > 1 { self.outputs() * self.rnn.data_type.bytes() } else { 0 };
        (self.between_layers().offset + between).max(self.least_workspace_bytes())
    }

    /// With `use_mask` the caller fills the masks, so they lie as in MIOpen: packed, at the reserve space's end.
    pub(super) fn mask(&self, layer: usize) -> BufferOffset {
        let last = self.rnn.layers - 1;
        let before = self.least_reserve_bytes() + last * self.outputs() * self.rnn.queried_element_bytes();
        BufferOffset::from("reserveSpace")
            .after(aligned(before.max(self.saved(last).output.offset)) + layer * self.outputs())
    }

    /// MIOpen's reserve space, without dropout.
    fn least_reserve_bytes(&self) -> usize {
        let workspace = self.least_workspace_bytes();
        match self.has_cell_state() && self.rnn.algorithm != Algorithm::Fundamental && !settings::get().compat_2_1 {
            true => workspace / 6 * 7,
            false => 2 * workspace,
        }
    }

    pub fn reserve_bytes(&self) -> usize {
        let Some(last) = self.rnn.layers.checked_sub(1) else { return 0 };
        match self.drops {
            true => self.mask(last).offset,
            false => self.saved(last).output.offset.max(self.least_reserve_bytes()),
        }
    }

    pub fn queried_input_bytes(&self) -> usize {
        self.rows * self.input.width() * self.rnn.queried_element_bytes()
    }

    pub fn queried_state_bytes(&self) -> usize {
        self.rnn.layers * self.batch() * self.rnn.output_width() * self.rnn.queried_element_bytes()
    }
}
