//! The three convolution calls and their workspace queries.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use super::algorithms::{miopenConvBwdDataAlgorithm_t, miopenConvBwdWeightsAlgorithm_t, miopenConvFwdAlgorithm_t};
use super::descriptor::miopenConvolutionDescriptor_t;
use super::{workspace, ConvArgs};
use crate::capi::arg;
use crate::capi::commands::{self, Caller};
use crate::capi::handle::miopenHandle_t;
use crate::capi::status::{guard, miopenStatus_t};
use crate::capi::tensor::miopenTensorDescriptor_t;
use crate::error::Result;
use crate::ops::conv::choice::{self, SolverHint};
use crate::ops::conv::problem::Direction;
use crate::ops::conv::request::Workspace;

impl ConvArgs<'_> {
    unsafe fn query_workspace(&self, workSpaceSize: *mut usize) -> Result<()> {
        arg::out("workSpaceSize", workSpaceSize)?.set(self.listed(|listing| listing.workspace_bytes)?);
        Ok(())
    }

    pub(super) unsafe fn run(
        &self,
        hint: SolverHint,
        buffers: [*const c_void; 3],
        workspace: Workspace,
        blend: [f32; 2],
    ) -> Result<()> {
        commands::convolution(&self.request, Caller::Run, matches!(hint, SolverHint::Solver(_)).then_some(0));
        let buffers = self.buffers(buffers);
        self.handle.with(|engine| choice::run(engine, &self.request, hint, buffers, workspace, blend))
    }
}

/// Gives the bytes with which every solver of the forward pass can run; at most twice the three tensors.
#[no_mangle]
pub unsafe extern "C" fn miopenConvolutionForwardGetWorkSpaceSize(
    handle: miopenHandle_t,
    wDesc: miopenTensorDescriptor_t,
    xDesc: miopenTensorDescriptor_t,
    convDesc: miopenConvolutionDescriptor_t,
    yDesc: miopenTensorDescriptor_t,
    workSpaceSize: *mut usize,
) -> miopenStatus_t {
    guard("miopenConvolutionForwardGetWorkSpaceSize", || {
        let args = ConvArgs::new(Direction::Forward, handle, convDesc, [xDesc, wDesc, yDesc])?;
        args.query_workspace(workSpaceSize)
    })
}

/// y = alpha * conv(x, w) + beta * y. No Find is needed, and any workspace will do, none included.
///
/// @param wDesc K x C / groups x [D x] H x W; for a transposed convolution, C x K / groups x ...
/// @param algo Any value, unless Find has reported one for this problem
/// @param workSpace Device memory of workSpaceSize bytes, or null. With less than the query gives, a slower solver may
/// run
#[no_mangle]
pub unsafe extern "C" fn miopenConvolutionForward(
    handle: miopenHandle_t,
    alpha: *const c_void,
    xDesc: miopenTensorDescriptor_t,
    x: *const c_void,
    wDesc: miopenTensorDescriptor_t,
    w: *const c_void,
    convDesc: miopenConvolutionDescriptor_t,
    algo: MaybeUninit<miopenConvFwdAlgorithm_t>,
    beta: *const c_void,
    yDesc: miopenTensorDescriptor_t,
    y: *mut c_void,
    workSpace: *mut c_void,
    workSpaceSize: usize,
) -> miopenStatus_t {
    guard("miopenConvolutionForward", || {
        let args = ConvArgs::new(Direction::Forward, handle, convDesc, [xDesc, wDesc, yDesc])?;
        let blend = [arg::scalar("alpha", alpha)?, arg::scalar("beta", beta)?];
        args.run(arg::enumeration("algo", algo)?, [x, w, y], workspace(workSpace, workSpaceSize), blend)
    })
}

/// Gives the bytes with which every solver of the gradient of the data can run; at most twice the three tensors.
#[no_mangle]
pub unsafe extern "C" fn miopenConvolutionBackwardDataGetWorkSpaceSize(
    handle: miopenHandle_t,
    dyDesc: miopenTensorDescriptor_t,
    wDesc: miopenTensorDescriptor_t,
    convDesc: miopenConvolutionDescriptor_t,
    dxDesc: miopenTensorDescriptor_t,
    workSpaceSize: *mut usize,
) -> miopenStatus_t {
    guard("miopenConvolutionBackwardDataGetWorkSpaceSize", || {
        let args = ConvArgs::new(Direction::BackwardData, handle, convDesc, [dxDesc, wDesc, dyDesc])?;
        args.query_workspace(workSpaceSize)
    })
}

/// dx = alpha * the gradient of x + beta * dx. The algorithm and the workspace are hints.
#[no_mangle]
pub unsafe extern "C" fn miopenConvolutionBackwardData(
    handle: miopenHandle_t,
    alpha: *const c_void,
    dyDesc: miopenTensorDescriptor_t,
    dy: *const c_void,
    wDesc: miopenTensorDescriptor_t,
    w: *const c_void,
    convDesc: miopenConvolutionDescriptor_t,
    algo: MaybeUninit<miopenConvBwdDataAlgorithm_t>,
    beta: *const c_void,
    dxDesc: miopenTensorDescriptor_t,
    dx: *mut c_void,
    workSpace: *mut c_void,
    workSpaceSize: usize,
) -> miopenStatus_t {
    guard("miopenConvolutionBackwardData", || {
        let args = ConvArgs::new(Direction::BackwardData, handle, convDesc, [dxDesc, wDesc, dyDesc])?;
        let blend = [arg::scalar("alpha", alpha)?, arg::scalar("beta", beta)?];
        args.run(arg::enumeration("algo", algo)?, [dx, w, dy], workspace(workSpace, workSpaceSize), blend)
    })
}

/// Gives the bytes with which every solver of the gradient of the weights can run; at most twice the three tensors.
#[no_mangle]
pub unsafe extern "C" fn miopenConvolutionBackwardWeightsGetWorkSpaceSize(
    handle: miopenHandle_t,
    dyDesc: miopenTensorDescriptor_t,
    xDesc: miopenTensorDescriptor_t,
    convDesc: miopenConvolutionDescriptor_t,
    dwDesc: miopenTensorDescriptor_t,
    workSpaceSize: *mut usize,
) -> miopenStatus_t {
    guard("miopenConvolutionBackwardWeightsGetWorkSpaceSize", || {
        let args = ConvArgs::new(Direction::BackwardWeights, handle, convDesc, [xDesc, dwDesc, dyDesc])?;
        args.query_workspace(workSpaceSize)
    })
}

/// dw = alpha * the gradient of w, summed over the batch, + beta * dw. The algorithm and the workspace are hints.
#[no_mangle]
pub unsafe extern "C" fn miopenConvolutionBackwardWeights(
    handle: miopenHandle_t,
    alpha: *const c_void,
    dyDesc: miopenTensorDescriptor_t,
    dy: *const c_void,
    xDesc: miopenTensorDescriptor_t,
    x: *const c_void,
    convDesc: miopenConvolutionDescriptor_t,
    algo: MaybeUninit<miopenConvBwdWeightsAlgorithm_t>,
    beta: *const c_void,
    dwDesc: miopenTensorDescriptor_t,
    dw: *mut c_void,
    workSpace: *mut c_void,
    workSpaceSize: usize,
) -> miopenStatus_t {
    guard("miopenConvolutionBackwardWeights", || {
        let args = ConvArgs::new(Direction::BackwardWeights, handle, convDesc, [xDesc, dwDesc, dyDesc])?;
        let blend = [arg::scalar("alpha", alpha)?, arg::scalar("beta", beta)?];
        args.run(arg::enumeration("algo", algo)?, [x, dw, dy], workspace(workSpace, workSpaceSize), blend)
    })
}
