//! The loss of connectionist temporal classification.
//!
//! ```
//! let handle = miopen_rs::Handle::new()?;
//! let scores = handle.tensor_from(&[1, 1, 2], &[0f32; 2])?;
//! let (losses, gradients) = (handle.tensor_from(&[1], &[0f32])?, scores.empty_like()?);
//! let ctc = miopen_rs::ctc::Ctc { blank: 0, applies_softmax: true, labels: vec![vec![1]], steps: vec![1] };
//! ctc.loss(&scores, &losses, &gradients)?;
//! assert!((losses.to_vec::<f32>()?[0] - 2f32.ln()).abs() < 1e-6);
//! # Ok::<(), miopen_rs::Error>(())
//! ```

use MIOpen::capi::ctc::*;

use crate::error::require;
use crate::ffi::{call, create, ints, query};
use crate::{Result, Tensor};

/// One batch's labels.
#[derive(Clone, Debug)]
pub struct Ctc {
    /// The blank's class.
    pub blank: usize,
    /// The scores are raw. Otherwise they are log probabilities.
    pub applies_softmax: bool,
    /// Each sample's classes.
    pub labels: Vec<Vec<usize>>,
    /// Each sample's number of time steps.
    pub steps: Vec<usize>,
}

impl Ctc {
    /// One loss for each sample. The scores and their gradients are time x batch x classes.
    pub fn loss(&self, scores: &Tensor, losses: &Tensor, gradients: &Tensor) -> Result<()> {
        let (shape, counts) = (scores.descriptor().lengths(), [self.labels.len(), self.steps.len()]);
        require!(
            shape.len() == 3 && counts == [shape[1]; 2],
            "scores: has lengths {shape:?}, but must be time x batch x classes, with {counts:?} labels and steps"
        );
        let descriptor = create!(miopenCreateCTCLossDescriptor, miopenDestroyCTCLossDescriptor;)?;
        call!(miopenSetCTCLossDescriptor; &descriptor, scores.descriptor().data_type(), self.blank,
            self.applies_softmax)?;
        let (labels, steps) = (ints(&self.labels.concat()), ints(&self.steps));
        let lengths = ints(&self.labels.iter().map(Vec::len).collect::<Vec<_>>());
        let bytes = query!(miopenGetCTCLossWorkspaceSize; losses.handle(), scores.described(), gradients.described(),
            &labels, &lengths, &steps, 0, &descriptor,)?;
        let workspace = losses.buffer().handle().buffer(bytes)?;
        call!(miopenCTCLoss; losses.handle(), [scores], &labels, &lengths, &steps, losses.pointer(), [gradients], 0,
            &descriptor, {workspace})
    }
}
