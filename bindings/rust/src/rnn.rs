//! Recurrent networks.
//!
//! ```
//! use miopen_rs::rnn::{Cell, Rnn, Shape, States};
//!
//! let handle = miopen_rs::Handle::new()?;
//! let shape = Shape { has_bias: false, ..Shape::new(Cell::Relu, 1, 1, vec![1, 1]) };
//! let rnn = Rnn::new(&handle, &shape, None)?;
//! let (x, w) = (handle.tensor_from(&[2, 1], &[1f32, 1.])?, handle.tensor_from(&[2], &[2f32, 3.])?);
//! let y = x.empty_like()?;
//! rnn.inference(&x, &w, States::NONE, &y, States::NONE)?;
//! assert_eq!(y.to_vec::<f32>()?, [2., 8.]);
//! # Ok::<(), miopen_rs::Error>(())
//! ```

use std::marker::PhantomData;

use MIOpen::capi::rnn::descriptor::*;
use MIOpen::capi::rnn::parameters::miopenGetRNNParamsSize;
use MIOpen::capi::rnn::passes::*;
use MIOpen::capi::rnn::sizes::*;

use crate::dropout::Dropout;
use crate::error::require;
use crate::ffi::{call, create, enumeration, query, Object, Pointer, NULL};
use crate::tensor::Optional;
use crate::{Buffer, DataType, Handle, Result, Tensor, TensorDescriptor};

enumeration! {
    /// The kind of network.
    #[allow(missing_docs)]
    Cell {
        Relu = 0,
        Tanh = 1,
        Lstm = 2,
        Gru = 3,
    }
}

/// A network and a batch of sequences.
#[allow(missing_docs)]
#[derive(Clone, Debug)]
pub struct Shape {
    pub data_type: DataType,
    pub cell: Cell,
    pub layers: usize,
    /// 1 or 2.
    pub directions: usize,
    /// The width of x.
    pub inputs: usize,
    /// The units of each layer and direction.
    pub hidden: usize,
    /// The sequences that reach each time step, so it never rises.
    pub batches: Vec<usize>,
    pub has_bias: bool,
    /// The first layer has no input weights.
    pub skips_input: bool,
}

impl Shape {
    /// One layer in one direction, in float, with biases.
    pub fn new(cell: Cell, inputs: usize, hidden: usize, batches: Vec<usize>) -> Self {
        let data_type = DataType::Float;
        Self { data_type, cell, layers: 1, directions: 1, inputs, hidden, batches, has_bias: true, skips_input: false }
    }
}

/// Each is (layers * directions) x batch x hidden. One that is left out reads as zeros, and is not written.
#[derive(Clone, Copy, Debug)]
pub struct States<'a> {
    /// The hidden state, or its gradient.
    pub hidden: Option<&'a Tensor>,
    /// An LSTM's cell state, or its gradient.
    pub cell: Option<&'a Tensor>,
}

impl States<'_> {
    /// Both left out.
    pub const NONE: Self = Self { hidden: None, cell: None };

    fn each(&self) -> [Option<&Tensor>; 2] {
        [self.hidden, self.cell]
    }
}

/// A network, with the memory that its passes hand to each other. x and y have the rows of all steps back to back.
#[derive(Debug)]
pub struct Rnn<'a> {
    object: Object,
    /// Each step's descriptor of x and of y, which `x` and `y` point to.
    _steps: [Vec<TensorDescriptor>; 2],
    x: Vec<Pointer>,
    y: Vec<Pointer>,
    weight_bytes: usize,
    workspace: Buffer,
    reserve: Buffer,
    dropout: PhantomData<&'a Dropout>,
}

impl<'a> Rnn<'a> {
    /// The dropout acts between layers in training.
    pub fn new(handle: &Handle, shape: &Shape, dropout: Option<&'a Dropout>) -> Result<Self> {
        let Shape { data_type, cell, layers, directions, inputs, hidden, has_bias, skips_input, .. } = *shape;
        require!(matches!(directions, 1 | 2), "directions: is {directions}, but must be 1 or 2");
        require!(!shape.batches.is_empty(), "batches: is empty, but must have a time step");
        let object = create!(miopenCreateRNNDescriptor, miopenDestroyRNNDescriptor;)?;
        let dropout = dropout.map_or(NULL, |dropout| Pointer(dropout.object.raw));
        call!(miopenSetRNNDescriptor_V2; &object, hidden, layers, dropout, skips_input, directions - 1, cell, has_bias,
            0, data_type)?;
        let describe = |width| -> Result<Vec<_>> {
            shape.batches.iter().map(|&batch| TensorDescriptor::packed(data_type, &[batch, width])).collect()
        };
        let steps = [describe(inputs)?, describe(directions * hidden)?];
        let [x, y]: [Vec<_>; 2] = steps.each_ref().map(|it| it.iter().map(|step| Pointer(step.object().raw)).collect());
        let (raw, mut weight_bytes) = (handle.object(), 0usize);
        call!(miopenGetRNNParamsSize; raw, &object, x[0], &mut weight_bytes, data_type)?;
        Ok(Self {
            weight_bytes,
            workspace: handle.buffer(query!(miopenGetRNNWorkspaceSize; raw, &object, x.len(), &x,)?)?,
            reserve: handle.buffer(query!(miopenGetRNNTrainingReserveSize; raw, &object, x.len(), &x,)?)?,
            object,
            _steps: steps,
            x,
            y,
            dropout: PhantomData,
        })
    }

    /// The size of w, which holds every matrix and then every bias.
    pub fn weight_bytes(&self) -> usize {
        self.weight_bytes
    }

    /// From the first states to y and the last states.
    pub fn inference(&self, x: &Tensor, w: &Tensor, first: States, y: &Tensor, last: States) -> Result<()> {
        let ([hx, cx], [hy, cy]) = (first.each(), last.each());
        call!(miopenRNNForwardInference; y.handle(), &self.object, self.x.len(), &self.x, x.pointer(), [hx], [cx], [w],
            &self.y, y.pointer(), [hy], [cy], {self.workspace})
    }

    /// The same with dropout. It keeps what `backward_data` needs.
    pub fn training(&self, x: &Tensor, w: &Tensor, first: States, y: &Tensor, last: States) -> Result<()> {
        let ([hx, cx], [hy, cy]) = (first.each(), last.each());
        call!(miopenRNNForwardTraining; y.handle(), &self.object, self.x.len(), &self.x, x.pointer(), [hx], [cx], [w],
            &self.y, y.pointer(), [hy], [cy], {self.workspace}, {self.reserve})
    }

    /// After `training`: from the gradients of y and the last states to those of x and the first states.
    pub fn backward_data(&self, w: &Tensor, dy: &Tensor, d_last: States, dx: &Tensor, d_first: States) -> Result<()> {
        let ([dhy, dcy], [dhx, dcx]) = (d_last.each(), d_first.each());
        call!(miopenRNNBackwardData; dx.handle(), &self.object, self.x.len(), &self.y, NULL, &self.y, dy.pointer(),
            [dhy], [dcy], [w], NULL, NULL, NULL, NULL, &self.x, dx.pointer(), [dhx], [dcx], {self.workspace},
            {self.reserve})
    }

    /// After `backward_data`: the gradient of w.
    pub fn backward_weights(&self, x: &Tensor, dw: &Tensor) -> Result<()> {
        call!(miopenRNNBackwardWeights; dw.handle(), &self.object, self.x.len(), &self.x, x.pointer(), NULL, NULL,
            &self.y, NULL, [dw], {self.workspace}, {self.reserve})
    }
}
