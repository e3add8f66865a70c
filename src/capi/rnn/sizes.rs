//! The sizes of a recurrent network's buffers for one batch of sequences.

use std::ffi::c_int;

use super::batch::{Batch, Described};
use super::descriptor::miopenRNNDescriptor_t;
use crate::capi::arg;
use crate::capi::handle::miopenHandle_t;
use crate::capi::status::{guard, miopenStatus_t};
use crate::capi::tensor::miopenTensorDescriptor_t;
use crate::error::Result;
use crate::ops::rnn::Network;

unsafe fn query(
    handle: miopenHandle_t,
    mut batch: Batch,
    xDesc: *const miopenTensorDescriptor_t,
    numBytes: *mut usize,
    size: fn(&Network) -> usize,
) -> Result<()> {
    arg::object("handle", handle)?;
    let network = batch.network(["xDesc", "x"], Described::EachStep(xDesc))?;
    arg::set_each(["numBytes"], [numBytes], [size(&network)])
}

/// The workspace that every pass needs. It carries data from miopenRNNBackwardData to miopenRNNBackwardWeights.
#[no_mangle]
pub unsafe extern "C" fn miopenGetRNNWorkspaceSize(
    handle: miopenHandle_t,
    rnnDesc: miopenRNNDescriptor_t,
    sequenceLen: c_int,
    xDesc: *const miopenTensorDescriptor_t,
    numBytes: *mut usize,
) -> miopenStatus_t {
    guard("miopenGetRNNWorkspaceSize", || {
        query(handle, Batch::new(rnnDesc, "sequenceLen", sequenceLen)?, xDesc, numBytes, Network::workspace_bytes)
    })
}

/// The reserve space that carries data from miopenRNNForwardTraining to both backward calls.
#[no_mangle]
pub unsafe extern "C" fn miopenGetRNNTrainingReserveSize(
    handle: miopenHandle_t,
    rnnDesc: miopenRNNDescriptor_t,
    sequenceLen: c_int,
    xDesc: *const miopenTensorDescriptor_t,
    numBytes: *mut usize,
) -> miopenStatus_t {
    guard("miopenGetRNNTrainingReserveSize", || {
        query(handle, Batch::new(rnnDesc, "sequenceLen", sequenceLen)?, xDesc, numBytes, Network::reserve_bytes)
    })
}

/// The size of x, if it is packed.
#[no_mangle]
pub unsafe extern "C" fn miopenGetRNNInputTensorSize(
    handle: miopenHandle_t,
    rnnDesc: miopenRNNDescriptor_t,
    seqLen: c_int,
    xDesc: *mut miopenTensorDescriptor_t,
    numBytes: *mut usize,
) -> miopenStatus_t {
    guard("miopenGetRNNInputTensorSize", || {
        query(handle, Batch::new(rnnDesc, "seqLen", seqLen)?, xDesc, numBytes, Network::queried_input_bytes)
    })
}

/// The size of a hidden or cell state, if it is packed.
#[no_mangle]
pub unsafe extern "C" fn miopenGetRNNHiddenTensorSize(
    handle: miopenHandle_t,
    rnnDesc: miopenRNNDescriptor_t,
    seqLen: c_int,
    xDesc: *mut miopenTensorDescriptor_t,
    numBytes: *mut usize,
) -> miopenStatus_t {
    guard("miopenGetRNNHiddenTensorSize", || {
        query(handle, Batch::new(rnnDesc, "seqLen", seqLen)?, xDesc, numBytes, Network::queried_state_bytes)
    })
}
