//! The three Find calls.

use std::ffi::{c_int, c_void};

use super::algorithms::miopenConvAlgorithm_t;
use super::descriptor::miopenConvolutionDescriptor_t;
use super::{workspace, ConvArgs};
use crate::capi::arg;
use crate::capi::commands::{self, Caller};
use crate::capi::handle::miopenHandle_t;
use crate::capi::status::{guard, miopenStatus_t};
use crate::capi::tensor::miopenTensorDescriptor_t;
use crate::error::Result;
use crate::ops::conv::find::Find;
use crate::ops::conv::problem::Direction;
use crate::ops::conv::request::Workspace;

/// The header has a union of the three directions' enums here, which agree on every value that we report.
/// cbindgen:ignore
pub type AnyAlgorithm = miopenConvAlgorithm_t;

/// One result of a Find: an algorithm, its time in milliseconds, and its workspace in bytes.
/// cbindgen:field-names=[, time, memory]
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct miopenConvAlgoPerf_t {
    pub algorithm: AnyAlgorithm,
    pub time: f32,
    pub memory: usize,
}

impl ConvArgs<'_> {
    unsafe fn find(
        &self,
        buffers: [*const c_void; 3],
        workspace: Workspace,
        exhaustiveSearch: bool,
        requestAlgoCount: c_int,
        returnedAlgoCount: *mut c_int,
        perfResults: *mut miopenConvAlgoPerf_t,
    ) -> Result<()> {
        let most = arg::at_least("requestAlgoCount", requestAlgoCount, 1)?;
        let (count, results) =
            (arg::out("returnedAlgoCount", returnedAlgoCount)?, arg::out("perfResults", perfResults)?);
        let exhaustive = arg::value("exhaustiveSearch", exhaustiveSearch);
        commands::convolution(&self.request, Caller::Find, None);
        let find = Find { request: &self.request, buffers: self.buffers(buffers), workspace, exhaustive };
        let entries = self.handle.with(|engine| find.algorithms(engine, most))?;
        count.set(entries.len() as c_int);
        results.set_all(entries.iter().map(|entry| miopenConvAlgoPerf_t {
            algorithm: entry.solver.algorithm.into(),
            time: entry.milliseconds(),
            memory: entry.candidate.workspace_bytes,
        }));
        Ok(())
    }
}

/// Times the likeliest solvers that fit the workspace, stores the times for later calls and processes, and reports the
/// best of each algorithm, fastest first. An exhaustive search checks and times them all. It may overwrite y.
///
/// @param requestAlgoCount The room in perfResults
/// @param returnedAlgoCount Gets the number of results written
/// @param workSpaceSize In bytes. Solvers that need more are left out: see `miopenConvolutionForwardGetWorkSpaceSize`
#[no_mangle]
pub unsafe extern "C" fn miopenFindConvolutionForwardAlgorithm(
    handle: miopenHandle_t,
    xDesc: miopenTensorDescriptor_t,
    x: *const c_void,
    wDesc: miopenTensorDescriptor_t,
    w: *const c_void,
    convDesc: miopenConvolutionDescriptor_t,
    yDesc: miopenTensorDescriptor_t,
    y: *mut c_void,
    requestAlgoCount: c_int,
    returnedAlgoCount: *mut c_int,
    perfResults: *mut miopenConvAlgoPerf_t,
    workSpace: *mut c_void,
    workSpaceSize: usize,
    exhaustiveSearch: bool,
) -> miopenStatus_t {
    guard("miopenFindConvolutionForwardAlgorithm", || {
        let args = ConvArgs::new(Direction::Forward, handle, convDesc, [xDesc, wDesc, yDesc])?;
        let workspace = workspace(workSpace, workSpaceSize);
        args.find([x, w, y], workspace, exhaustiveSearch, requestAlgoCount, returnedAlgoCount, perfResults)
    })
}

/// Like `miopenFindConvolutionForwardAlgorithm`, for the gradient of the data. It may overwrite dx.
#[no_mangle]
pub unsafe extern "C" fn miopenFindConvolutionBackwardDataAlgorithm(
    handle: miopenHandle_t,
    dyDesc: miopenTensorDescriptor_t,
    dy: *const c_void,
    wDesc: miopenTensorDescriptor_t,
    w: *const c_void,
    convDesc: miopenConvolutionDescriptor_t,
    dxDesc: miopenTensorDescriptor_t,
    dx: *mut c_void,
    requestAlgoCount: c_int,
    returnedAlgoCount: *mut c_int,
    perfResults: *mut miopenConvAlgoPerf_t,
    workSpace: *mut c_void,
    workSpaceSize: usize,
    exhaustiveSearch: bool,
) -> miopenStatus_t {
    guard("miopenFindConvolutionBackwardDataAlgorithm", || {
        let args = ConvArgs::new(Direction::BackwardData, handle, convDesc, [dxDesc, wDesc, dyDesc])?;
        let workspace = workspace(workSpace, workSpaceSize);
        args.find([dx, w, dy], workspace, exhaustiveSearch, requestAlgoCount, returnedAlgoCount, perfResults)
    })
}

/// Like `miopenFindConvolutionForwardAlgorithm`, for the gradient of the weights. It may overwrite dw.
#[no_mangle]
pub unsafe extern "C" fn miopenFindConvolutionBackwardWeightsAlgorithm(
    handle: miopenHandle_t,
    dyDesc: miopenTensorDescriptor_t,
    dy: *const c_void,
    xDesc: miopenTensorDescriptor_t,
    x: *const c_void,
    convDesc: miopenConvolutionDescriptor_t,
    dwDesc: miopenTensorDescriptor_t,
    dw: *mut c_void,
    requestAlgoCount: c_int,
    returnedAlgoCount: *mut c_int,
    perfResults: *mut miopenConvAlgoPerf_t,
    workSpace: *mut c_void,
    workSpaceSize: usize,
    exhaustiveSearch: bool,
) -> miopenStatus_t {
    guard("miopenFindConvolutionBackwardWeightsAlgorithm", || {
        let args = ConvArgs::new(Direction::BackwardWeights, handle, convDesc, [xDesc, dwDesc, dyDesc])?;
        let workspace = workspace(workSpace, workSpaceSize);
        args.find([x, dw, dy], workspace, exhaustiveSearch, requestAlgoCount, returnedAlgoCount, perfResults)
    })
}
