//! The passes of a recurrent network, with a descriptor for each time step.

use std::ffi::{c_int, c_void};

use super::batch::Described::EachStep;
use super::batch::{unread, Batch, Weights};
use super::descriptor::miopenRNNDescriptor_t;
use crate::capi::handle::miopenHandle_t;
use crate::capi::operands::given;
use crate::capi::status::{guard, miopenStatus_t};
use crate::capi::tensor::miopenTensorDescriptor_t;

/// Like miopenRNNForwardInference, but applies dropout, and keeps what the backward calls need in reserveSpace.
///
/// @param reserveSpace Device memory of the size that `miopenGetRNNTrainingReserveSize` gives
#[no_mangle]
pub unsafe extern "C" fn miopenRNNForwardTraining(
    handle: miopenHandle_t,
    rnnDesc: miopenRNNDescriptor_t,
    sequenceLen: c_int,
    xDesc: *const miopenTensorDescriptor_t,
    x: *const c_void,
    hxDesc: miopenTensorDescriptor_t,
    hx: *const c_void,
    cxDesc: miopenTensorDescriptor_t,
    cx: *const c_void,
    wDesc: miopenTensorDescriptor_t,
    w: *const c_void,
    yDesc: *const miopenTensorDescriptor_t,
    y: *mut c_void,
    hyDesc: miopenTensorDescriptor_t,
    hy: *mut c_void,
    cyDesc: miopenTensorDescriptor_t,
    cy: *mut c_void,
    workSpace: *mut c_void,
    workSpaceNumBytes: usize,
    reserveSpace: *mut c_void,
    reserveSpaceNumBytes: usize,
) -> miopenStatus_t {
    guard("miopenRNNForwardTraining", || {
        let tensors = [(["xDesc", "x"], EachStep(xDesc), x), (["yDesc", "y"], EachStep(yDesc), y)];
        let states = [given!(hxDesc, hx), given!(cxDesc, cx), given!(hyDesc, hy), given!(cyDesc, cy)];
        let (weights, work) = ((Weights::Descriptor("wDesc", wDesc), w), (workSpace.cast_const(), workSpaceNumBytes));
        Batch::new(rnnDesc, "sequenceLen", sequenceLen)?.forward(
            handle,
            tensors,
            states,
            weights,
            work,
            Some((reserveSpace, reserveSpaceNumBytes)),
        )
    })
}

/// The gradients of x, hx and cx, after miopenRNNForwardTraining with the same w. Null dhy and dcy are zeros;
/// null dhx and dcx are not written. y, hx and cx are not read. dx, dhx and dcx may overlap dy, dhy and dcy.
#[no_mangle]
pub unsafe extern "C" fn miopenRNNBackwardData(
    handle: miopenHandle_t,
    rnnDesc: miopenRNNDescriptor_t,
    sequenceLen: c_int,
    yDesc: *const miopenTensorDescriptor_t,
    y: *const c_void,
    dyDesc: *const miopenTensorDescriptor_t,
    dy: *const c_void,
    dhyDesc: miopenTensorDescriptor_t,
    dhy: *const c_void,
    dcyDesc: miopenTensorDescriptor_t,
    dcy: *const c_void,
    wDesc: miopenTensorDescriptor_t,
    w: *const c_void,
    hxDesc: miopenTensorDescriptor_t,
    hx: *const c_void,
    cxDesc: miopenTensorDescriptor_t,
    cx: *const c_void,
    dxDesc: *const miopenTensorDescriptor_t,
    dx: *mut c_void,
    dhxDesc: miopenTensorDescriptor_t,
    dhx: *mut c_void,
    dcxDesc: miopenTensorDescriptor_t,
    dcx: *mut c_void,
    workSpace: *mut c_void,
    workSpaceNumBytes: usize,
    reserveSpace: *mut c_void,
    reserveSpaceNumBytes: usize,
) -> miopenStatus_t {
    guard("miopenRNNBackwardData", || {
        unread(["yDesc", "y", "hxDesc", "hx", "cxDesc", "cx"], [yDesc.cast(), y, hxDesc.cast(), hx, cxDesc.cast(), cx]);
        let tensors = [(["dxDesc", "dx"], EachStep(dxDesc), dx.cast_const()), (["dyDesc", "dy"], EachStep(dyDesc), dy)];
        let states = [given!(dhyDesc, dhy), given!(dcyDesc, dcy), given!(dhxDesc, dhx), given!(dcxDesc, dcx)];
        let spaces = [(workSpace.cast_const(), workSpaceNumBytes), (reserveSpace, reserveSpaceNumBytes)];
        Batch::new(rnnDesc, "sequenceLen", sequenceLen)?.backward_data(
            handle,
            tensors,
            states,
            (Weights::Descriptor("wDesc", wDesc), w),
            spaces,
        )
    })
}

/// Overwrites dw with the gradient of w. workSpace must be as miopenRNNBackwardData left it. y is not read.
#[no_mangle]
pub unsafe extern "C" fn miopenRNNBackwardWeights(
    handle: miopenHandle_t,
    rnnDesc: miopenRNNDescriptor_t,
    sequenceLen: c_int,
    xDesc: *const miopenTensorDescriptor_t,
    x: *const c_void,
    hxDesc: miopenTensorDescriptor_t,
    hx: *const c_void,
    yDesc: *const miopenTensorDescriptor_t,
    y: *const c_void,
    dwDesc: miopenTensorDescriptor_t,
    dw: *mut c_void,
    workSpace: *mut c_void,
    workSpaceNumBytes: usize,
    reserveSpace: *const c_void,
    reserveSpaceNumBytes: usize,
) -> miopenStatus_t {
    guard("miopenRNNBackwardWeights", || {
        unread(["hxDesc", "hx", "yDesc", "y"], [hxDesc.cast(), hx, yDesc.cast(), y]);
        let spaces = [(workSpace.cast_const(), workSpaceNumBytes), (reserveSpace, reserveSpaceNumBytes)];
        let (x, dw) = ((["xDesc", "x"], EachStep(xDesc), x), (Weights::Descriptor("dwDesc", dwDesc), dw.cast_const()));
        Batch::new(rnnDesc, "sequenceLen", sequenceLen)?.backward_weights(handle, x, dw, spaces)
    })
}

/// Runs the network. xDesc and yDesc hold a batch x width descriptor for each time step, and the steps lie back to
/// back. The batch may shrink from step to step, so sequences are sorted longest first. The states are (layers *
/// directions) x batch x units, and each may be null. A null hx or cx is zeros. y, hy and cy may overlap x, hx and cx.
/// sequenceLen times the layers is at most 1,048,576.
///
/// @param xDesc A host array of sequenceLen descriptors; so is yDesc
/// @param hx With cx, the first hidden and cell states. Only an LSTM has cell states
/// @param w All weights and biases: see `miopenGetRNNParamsSize` and `miopenGetRNNLayerParamOffset`
/// @param hy With cy, gets the last states
/// @param workSpace Device memory of the size that `miopenGetRNNWorkspaceSize` gives
#[no_mangle]
pub unsafe extern "C" fn miopenRNNForwardInference(
    handle: miopenHandle_t,
    rnnDesc: miopenRNNDescriptor_t,
    sequenceLen: c_int,
    xDesc: *const miopenTensorDescriptor_t,
    x: *const c_void,
    hxDesc: miopenTensorDescriptor_t,
    hx: *const c_void,
    cxDesc: miopenTensorDescriptor_t,
    cx: *const c_void,
    wDesc: miopenTensorDescriptor_t,
    w: *const c_void,
    yDesc: *const miopenTensorDescriptor_t,
    y: *mut c_void,
    hyDesc: miopenTensorDescriptor_t,
    hy: *mut c_void,
    cyDesc: miopenTensorDescriptor_t,
    cy: *mut c_void,
    workSpace: *mut c_void,
    workSpaceNumBytes: usize,
) -> miopenStatus_t {
    guard("miopenRNNForwardInference", || {
        let tensors = [(["xDesc", "x"], EachStep(xDesc), x), (["yDesc", "y"], EachStep(yDesc), y)];
        let states = [given!(hxDesc, hx), given!(cxDesc, cx), given!(hyDesc, hy), given!(cyDesc, cy)];
        let (weights, work) = ((Weights::Descriptor("wDesc", wDesc), w), (workSpace.cast_const(), workSpaceNumBytes));
        Batch::new(rnnDesc, "sequenceLen", sequenceLen)?.forward(handle, tensors, states, weights, work, None)
    })
}
