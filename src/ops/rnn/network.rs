//! What all calls on one batch of sequences share.

use super::{Cell, Input, Rnn, Steps, Weights};
use crate::error::{require, Result};
use crate::gemm::{Gemm, Matrix};
use crate::ops::common::View;
use crate::ops::dropout::{self, Dropout};
use crate::runtime::Factor;
use crate::runtime::{BufferOffset, DeviceProperties, Launch};
use crate::tensor::DataType;

/// Time steps times layers. A plan holds a few launches for each, so this bounds its memory and planning time.
const MOST_LAYER_STEPS: usize = 1 << 20;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Network {
    pub(super) rnn: Rnn,
    pub weights: Weights,
    /// The tensor x, or in the backward pass dx.
    pub input: Steps,
    /// The rows of all steps together.
    pub(super) rows: usize,
    /// Training applies dropout between the layers.
    pub drops: bool,
}

impl Network {
    /// Enough for the size queries.
    pub fn new(rnn: &Rnn, dropout: &Dropout, input: Steps) -> Result<Self> {
        let (rows, layers) = (input.rows(), rnn.layers);
        require!(
            rows.saturating_mul(layers.max(1)).saturating_mul(rnn.output_width()) < 1 << 54,
            "rnnDesc",
            "{layers} layers of {} units, on {rows} rows of input, overflow the workspace's size",
            rnn.hidden
        );
        let drops = layers > 1 && dropout.rate != 0.0;
        Ok(Self { rnn: *rnn, weights: Weights::new(rnn, input.width())?, input, rows, drops })
    }

    /// `argument` describes the input.
    pub fn require_runnable(&self, argument: &str) -> Result<()> {
        let Rnn { hidden, layers, input, .. } = self.rnn;
        require!(
            hidden > 0 && layers > 0,
            "rnnDesc",
            "has {layers} layers of {hidden} units, but needs at least 1 of each"
        );
        let (width, steps) = (self.input.width(), self.batches().len());
        require!(
            input != Input::Skip || width == hidden,
            argument,
            "the width is {width}, but must be the hidden size {hidden}, because the input is skipped"
        );
        let lengths = [self.rows, width, self.rnn.gate_width()];
        require!(
            lengths.into_iter().all(Gemm::takes_length),
            argument,
            "the rows, the width and the gates of all units number {lengths:?}, but each must be below 2^31 - 2^24"
        );
        require!(
            steps * layers <= MOST_LAYER_STEPS,
            "sequenceLen",
            "{steps} steps times {layers} layers must be at most {MOST_LAYER_STEPS}: split the sequences between calls"
        );
        Ok(())
    }

    pub(super) fn require_output(&self, argument: &str, output: &Steps) -> Result<()> {
        output.require_shape(argument, self.batches(), self.rnn.output_width())
    }

    pub fn data_type(&self) -> DataType {
        self.rnn.data_type
    }

    pub fn has_cell_state(&self) -> bool {
        self.rnn.cell == Cell::Lstm
    }

    pub(super) fn batches(&self) -> &[usize] {
        &self.input.batches
    }

    /// The number of sequences.
    pub(super) fn batch(&self) -> usize {
        self.batches()[0]
    }

    pub(super) fn skips_input(&self, layer: usize) -> bool {
        layer == 0 && self.rnn.input == Input::Skip
    }

    /// A matrix of the network's type whose rows are contiguous and `pitch` elements apart.
    pub(super) fn matrix(&self, location: BufferOffset, pitch: usize) -> Matrix {
        Matrix { location, data_type: self.rnn.data_type, row_stride: pitch, column_stride: 1, batch_stride: 0 }
    }

    /// The same memory as `matrix`, transposed.
    pub(super) fn transposed(&self, location: BufferOffset, pitch: usize) -> Matrix {
        Matrix { row_stride: 1, column_stride: pitch, ..self.matrix(location, pitch) }
    }

    /// Applies a layer's mask, in place, to its output or to that output's gradient.
    pub(super) fn apply_dropout(&self, device: &DeviceProperties, values: BufferOffset, layer: usize) -> Launch {
        let view = View::new(values, self.rnn.data_type, &[1]);
        dropout::apply(device, &[self.rows * self.rnn.output_width()], view.clone(), view, self.mask(layer))
    }
}

/// `c = a * b`, once.
pub(super) fn gemm([rows, columns, k]: [usize; 3], a: Matrix, b: Matrix, c: Matrix) -> Gemm {
    Gemm { rows, columns, k, batch: 1, a, b, c, alpha: Factor::Constant(1.0), beta: Factor::Constant(0.0) }
}
