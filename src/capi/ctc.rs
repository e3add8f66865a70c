//! The connectionist temporal classification (CTC) loss.

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;

use super::arg::{self, c_enum};
use super::commands;
use super::handle::miopenHandle_t;
use super::status::{guard, miopenStatus_t};
use super::tensor::{miopenDataType_t, miopenTensorDescriptor_t};
use crate::error::Result;
use crate::ops::ctc::{self, Algorithm, CtcLoss, Labels, Problem};
use crate::runtime::{Call, Operand};

/// Which class is the blank, and whether the inputs are raw scores.
pub type miopenCTCLossDescriptor_t = *mut CtcLoss;

/// How the loss is computed.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum miopenCTCLossAlgo_t {
    MIOPEN_CTC_LOSS_ALGO_DETERMINISTIC = 0,
}

c_enum!(miopenCTCLossAlgo_t => Algorithm { MIOPEN_CTC_LOSS_ALGO_DETERMINISTIC => Deterministic });

/// Makes a descriptor for float, with blank 0 and softmax on.
#[no_mangle]
pub unsafe extern "C" fn miopenCreateCTCLossDescriptor(ctcLossDesc: *mut miopenCTCLossDescriptor_t) -> miopenStatus_t {
    guard("miopenCreateCTCLossDescriptor", || arg::create("ctcLossDesc", ctcLossDesc, CtcLoss::default()))
}

/// Reads the descriptor. Only dataType is required.
#[no_mangle]
pub unsafe extern "C" fn miopenGetCTCLossDescriptor(
    ctcLossDesc: miopenCTCLossDescriptor_t,
    dataType: *mut miopenDataType_t,
    blank_label_id: *mut c_int,
    apply_softmax_layer: *mut bool,
) -> miopenStatus_t {
    guard("miopenGetCTCLossDescriptor", || {
        let loss = arg::object("ctcLossDesc", ctcLossDesc)?;
        arg::out("dataType", dataType)?.set(loss.data_type.into());
        arg::optional_out("blank_label_id", blank_label_id).set(loss.blank);
        arg::optional_out("apply_softmax_layer", apply_softmax_layer).set(loss.applies_softmax);
        Ok(())
    })
}

/// Frees a descriptor.
#[no_mangle]
pub unsafe extern "C" fn miopenDestroyCTCLossDescriptor(ctcLossDesc: miopenCTCLossDescriptor_t) -> miopenStatus_t {
    guard("miopenDestroyCTCLossDescriptor", || arg::destroy("ctcLossDesc", ctcLossDesc))
}

/// Sets the descriptor. The blank must be one of the classes when it is used. The tensors, not dataType, decide the
/// type.
#[no_mangle]
pub unsafe extern "C" fn miopenSetCTCLossDescriptor(
    ctcLossDesc: miopenCTCLossDescriptor_t,
    dataType: MaybeUninit<miopenDataType_t>,
    blank_label_id: c_int,
    apply_softmax_layer: bool,
) -> miopenStatus_t {
    guard("miopenSetCTCLossDescriptor", || {
        let loss = arg::object_mut("ctcLossDesc", ctcLossDesc)?;
        *loss = CtcLoss {
            data_type: arg::enumeration("dataType", dataType)?,
            blank: arg::value("blank_label_id", blank_label_id),
            applies_softmax: arg::value("apply_softmax_layer", apply_softmax_layer),
        };
        Ok(())
    })
}

/// Checks the arguments that the size query and the loss share.
unsafe fn problem<'a>(
    [probsDesc, gradientsDesc]: [miopenTensorDescriptor_t; 2],
    [labels, labelLengths, inputLengths]: [*const c_int; 3],
    algo: MaybeUninit<miopenCTCLossAlgo_t>,
    ctcLossDesc: miopenCTCLossDescriptor_t,
) -> Result<(Problem, Labels<'a>)> {
    let (probs, gradients) = (arg::tensor("probsDesc", probsDesc)?, arg::tensor("gradientsDesc", gradientsDesc)?);
    arg::enumeration("algo", algo)?;
    let loss = arg::object("ctcLossDesc", ctcLossDesc)?;
    let [steps, batch, classes] = ctc::lengths(probs, gradients)?;
    let label_lengths = arg::array("labelLengths", labelLengths, batch)?;
    let input_lengths = arg::array("inputLengths", inputLengths, batch)?;
    let joined = arg::array("labels", labels, Labels::total_length(label_lengths, input_lengths, steps)?)?;
    let labels = Labels::new(joined, label_lengths, input_lengths, classes, loss.blank)?;
    Ok((Problem::new(loss, probs, gradients, &labels)?, labels))
}

/// The workspace that miopenCTCLoss needs for these arguments. It grows with the longest label.
#[no_mangle]
pub unsafe extern "C" fn miopenGetCTCLossWorkspaceSize(
    handle: miopenHandle_t,
    probsDesc: miopenTensorDescriptor_t,
    gradientsDesc: miopenTensorDescriptor_t,
    labels: *const c_int,
    labelLengths: *const c_int,
    inputLengths: *const c_int,
    algo: MaybeUninit<miopenCTCLossAlgo_t>,
    ctcLossDesc: miopenCTCLossDescriptor_t,
    workSpaceSize: *mut usize,
) -> miopenStatus_t {
    guard("miopenGetCTCLossWorkspaceSize", || {
        arg::object("handle", handle)?;
        let (problem, _) =
            problem([probsDesc, gradientsDesc], [labels, labelLengths, inputLengths], algo, ctcLossDesc)?;
        arg::set_each(["workSpaceSize"], [workSpaceSize], [problem.workspace_bytes()])
    })
}

/// losses[n] = -ln P(label n), and its gradient. probs and gradients are time x batch x classes, and may be one buffer.
/// With softmax on, probs holds raw scores. With it off, probs holds log probabilities, and the gradient is with
/// respect to the probabilities. Gradients past inputLengths[n] are 0. A label of probability 0, such as one that its
/// steps cannot hold, has the loss Inf and gradients of 0. labels (joined without padding), labelLengths and
/// inputLengths are host arrays, free to reuse once the call returns.
///
/// @param labelLengths The length of each sample's label
/// @param inputLengths The number of each sample's time steps
/// @param losses Device memory for one value for each sample, in the type of probs
#[no_mangle]
pub unsafe extern "C" fn miopenCTCLoss(
    handle: miopenHandle_t,
    probsDesc: miopenTensorDescriptor_t,
    probs: *const c_void,
    labels: *const c_int,
    labelLengths: *const c_int,
    inputLengths: *const c_int,
    losses: *mut c_void,
    gradientsDesc: miopenTensorDescriptor_t,
    gradients: *mut c_void,
    algo: MaybeUninit<miopenCTCLossAlgo_t>,
    ctcLossDesc: miopenCTCLossDescriptor_t,
    workSpace: *mut c_void,
    workSpaceSize: usize,
) -> miopenStatus_t {
    guard("miopenCTCLoss", || {
        let handle = arg::object("handle", handle)?;
        let (problem, labels) =
            problem([probsDesc, gradientsDesc], [labels, labelLengths, inputLengths], algo, ctcLossDesc)?;
        let workspace =
            arg::space(["workSpace", "workSpaceSize"], workSpace, workSpaceSize, problem.workspace_bytes())?;
        commands::ctc(&problem.probs, &labels, (*ctcLossDesc).applies_softmax);
        let table = labels.table();
        let operands = [
            Operand::input("probs", &problem.probs, arg::mem("probs", probs)),
            Operand::output("losses", &problem.losses, arg::mem("losses", losses)),
            Operand::output("gradients", &problem.gradients, arg::mem("gradients", gradients)).in_place_of(&["probs"]),
            workspace.starting_with(bytemuck::cast_slice(&table)),
        ];
        handle.run(&problem, &Call { operands: &operands, scalars: &[] })
    })
}
