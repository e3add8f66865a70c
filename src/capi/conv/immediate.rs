//! Immediate mode: listing a problem's solvers and running one, with no Find.

use std::ffi::c_void;

use super::algorithms::miopenConvAlgorithm_t;
use super::descriptor::miopenConvolutionDescriptor_t;
use super::{workspace, ConvArgs};
use crate::capi::arg;
use crate::capi::commands::{self, Caller};
use crate::capi::handle::miopenHandle_t;
use crate::capi::status::{guard, miopenStatus_t};
use crate::capi::tensor::miopenTensorDescriptor_t;
use crate::error::Result;
use crate::ops::conv::choice::{Choice, SolverHint, WorkspaceLimit};
use crate::ops::conv::listing::{self, Listed};
use crate::ops::conv::problem::Direction;

/// A solver that takes a problem.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct miopenConvSolution_t {
    /// In milliseconds: what Find has measured, or else an estimate.
    pub time: f32,
    pub workspace_size: usize,
    /// The same in every process and release.
    pub solution_id: u64,
    pub algorithm: miopenConvAlgorithm_t,
}

impl ConvArgs<'_> {
    fn solution(&self, id: u64) -> Result<Listed> {
        let id = arg::value("solution_id", id);
        self.handle.with(|engine| listing::solution(engine, &self.request.problem, self.request.deterministic, id))
    }

    unsafe fn count_solutions(&self, solutionCount: *mut usize) -> Result<()> {
        arg::out("solutionCount", solutionCount)?.set(self.listed(|listing| listing.solutions.len())?);
        Ok(())
    }

    unsafe fn list_solutions(
        &self,
        most: usize,
        count: *mut usize,
        solutions: *mut miopenConvSolution_t,
    ) -> Result<()> {
        let mut entries = self.listed(|listing| listing.solutions.clone())?;
        entries.truncate(arg::value("maxSolutionCount", most));
        arg::optional_out("solutionCount", count).set(entries.len());
        arg::optional_out("solutions", solutions).set_all(entries.iter().map(|entry| miopenConvSolution_t {
            time: entry.milliseconds,
            workspace_size: entry.workspace_bytes,
            solution_id: entry.solver.id,
            algorithm: entry.solver.algorithm.into(),
        }));
        Ok(())
    }

    unsafe fn query_solution_workspace(&self, id: u64, workSpaceSize: *mut usize) -> Result<()> {
        arg::out("workSpaceSize", workSpaceSize)?.set(self.solution(id)?.workspace_bytes);
        Ok(())
    }

    fn compile_solution(&self, id: u64) -> Result<()> {
        commands::convolution(&self.request, Caller::Compile, Some(id));
        let offer = WorkspaceLimit::Workspace(self.solution(id)?.workspace_bytes);
        self.handle.with(|engine| Choice::new(&self.request, SolverHint::Solver(id), offer).ready(engine).map(drop))
    }
}

/// Counts the solvers that take the forward pass.
#[no_mangle]
pub unsafe extern "C" fn miopenConvolutionForwardGetSolutionCount(
    handle: miopenHandle_t,
    wDesc: miopenTensorDescriptor_t,
    xDesc: miopenTensorDescriptor_t,
    convDesc: miopenConvolutionDescriptor_t,
    yDesc: miopenTensorDescriptor_t,
    solutionCount: *mut usize,
) -> miopenStatus_t {
    guard("miopenConvolutionForwardGetSolutionCount", || {
        let args = ConvArgs::new(Direction::Forward, handle, convDesc, [xDesc, wDesc, yDesc])?;
        args.count_solutions(solutionCount)
    })
}

/// Lists them, best first and the slow fallback last. Either output may be null.
///
/// @param maxSolutionCount The room in solutions
/// @param solutionCount Gets the number written
#[no_mangle]
pub unsafe extern "C" fn miopenConvolutionForwardGetSolution(
    handle: miopenHandle_t,
    wDesc: miopenTensorDescriptor_t,
    xDesc: miopenTensorDescriptor_t,
    convDesc: miopenConvolutionDescriptor_t,
    yDesc: miopenTensorDescriptor_t,
    maxSolutionCount: usize,
    solutionCount: *mut usize,
    solutions: *mut miopenConvSolution_t,
) -> miopenStatus_t {
    guard("miopenConvolutionForwardGetSolution", || {
        let args = ConvArgs::new(Direction::Forward, handle, convDesc, [xDesc, wDesc, yDesc])?;
        args.list_solutions(maxSolutionCount, solutionCount, solutions)
    })
}

/// Gives a listed solution's workspace in bytes.
#[no_mangle]
pub unsafe extern "C" fn miopenConvolutionForwardGetSolutionWorkspaceSize(
    handle: miopenHandle_t,
    wDesc: miopenTensorDescriptor_t,
    xDesc: miopenTensorDescriptor_t,
    convDesc: miopenConvolutionDescriptor_t,
    yDesc: miopenTensorDescriptor_t,
    solution_id: u64,
    workSpaceSize: *mut usize,
) -> miopenStatus_t {
    guard("miopenConvolutionForwardGetSolutionWorkspaceSize", || {
        let args = ConvArgs::new(Direction::Forward, handle, convDesc, [xDesc, wDesc, yDesc])?;
        args.query_solution_workspace(solution_id, workSpaceSize)
    })
}

/// Builds a solution's kernels ahead of its first run.
#[no_mangle]
pub unsafe extern "C" fn miopenConvolutionForwardCompileSolution(
    handle: miopenHandle_t,
    wDesc: miopenTensorDescriptor_t,
    xDesc: miopenTensorDescriptor_t,
    convDesc: miopenConvolutionDescriptor_t,
    yDesc: miopenTensorDescriptor_t,
    solution_id: u64,
) -> miopenStatus_t {
    guard("miopenConvolutionForwardCompileSolution", || {
        let args = ConvArgs::new(Direction::Forward, handle, convDesc, [xDesc, wDesc, yDesc])?;
        args.compile_solution(solution_id)
    })
}

/// Runs a solution with alpha 1 and beta 0. With too little workspace, another that fits runs instead.
///
/// @param solution_id From `miopenConvolutionForwardGetSolution`
#[no_mangle]
pub unsafe extern "C" fn miopenConvolutionForwardImmediate(
    handle: miopenHandle_t,
    wDesc: miopenTensorDescriptor_t,
    w: *const c_void,
    xDesc: miopenTensorDescriptor_t,
    x: *const c_void,
    convDesc: miopenConvolutionDescriptor_t,
    yDesc: miopenTensorDescriptor_t,
    y: *mut c_void,
    workSpace: *mut c_void,
    workSpaceSize: usize,
    solution_id: u64,
) -> miopenStatus_t {
    guard("miopenConvolutionForwardImmediate", || {
        let args = ConvArgs::new(Direction::Forward, handle, convDesc, [xDesc, wDesc, yDesc])?;
        let hint = SolverHint::Solver(arg::value("solution_id", solution_id));
        args.run(hint, [x, w, y], workspace(workSpace, workSpaceSize), [1.0, 0.0])
    })
}

/// Counts the solvers that take the gradient of the data.
#[no_mangle]
pub unsafe extern "C" fn miopenConvolutionBackwardDataGetSolutionCount(
    handle: miopenHandle_t,
    dyDesc: miopenTensorDescriptor_t,
    wDesc: miopenTensorDescriptor_t,
    convDesc: miopenConvolutionDescriptor_t,
    dxDesc: miopenTensorDescriptor_t,
    solutionCount: *mut usize,
) -> miopenStatus_t {
    guard("miopenConvolutionBackwardDataGetSolutionCount", || {
        let args = ConvArgs::new(Direction::BackwardData, handle, convDesc, [dxDesc, wDesc, dyDesc])?;
        args.count_solutions(solutionCount)
    })
}

/// Lists them, best first and the slow fallback last. Either output may be null.
#[no_mangle]
pub unsafe extern "C" fn miopenConvolutionBackwardDataGetSolution(
    handle: miopenHandle_t,
    dyDesc: miopenTensorDescriptor_t,
    wDesc: miopenTensorDescriptor_t,
    convDesc: miopenConvolutionDescriptor_t,
    dxDesc: miopenTensorDescriptor_t,
    maxSolutionCount: usize,
    solutionCount: *mut usize,
    solutions: *mut miopenConvSolution_t,
) -> miopenStatus_t {
    guard("miopenConvolutionBackwardDataGetSolution", || {
        let args = ConvArgs::new(Direction::BackwardData, handle, convDesc, [dxDesc, wDesc, dyDesc])?;
        args.list_solutions(maxSolutionCount, solutionCount, solutions)
    })
}

/// Gives a listed solution's workspace in bytes.
#[no_mangle]
pub unsafe extern "C" fn miopenConvolutionBackwardDataGetSolutionWorkspaceSize(
    handle: miopenHandle_t,
    dyDesc: miopenTensorDescriptor_t,
    wDesc: miopenTensorDescriptor_t,
    convDesc: miopenConvolutionDescriptor_t,
    dxDesc: miopenTensorDescriptor_t,
    solution_id: u64,
    workSpaceSize: *mut usize,
) -> miopenStatus_t {
    guard("miopenConvolutionBackwardDataGetSolutionWorkspaceSize", || {
        let args = ConvArgs::new(Direction::BackwardData, handle, convDesc, [dxDesc, wDesc, dyDesc])?;
        args.query_solution_workspace(solution_id, workSpaceSize)
    })
}

/// Builds a solution's kernels ahead of its first run.
#[no_mangle]
pub unsafe extern "C" fn miopenConvolutionBackwardDataCompileSolution(
    handle: miopenHandle_t,
    dyDesc: miopenTensorDescriptor_t,
    wDesc: miopenTensorDescriptor_t,
    convDesc: miopenConvolutionDescriptor_t,
    dxDesc: miopenTensorDescriptor_t,
    solution_id: u64,
) -> miopenStatus_t {
    guard("miopenConvolutionBackwardDataCompileSolution", || {
        let args = ConvArgs::new(Direction::BackwardData, handle, convDesc, [dxDesc, wDesc, dyDesc])?;
        args.compile_solution(solution_id)
    })
}

/// Runs a solution with alpha 1 and beta 0. With too little workspace, another that fits runs instead.
#[no_mangle]
pub unsafe extern "C" fn miopenConvolutionBackwardDataImmediate(
    handle: miopenHandle_t,
    dyDesc: miopenTensorDescriptor_t,
    dy: *const c_void,
    wDesc: miopenTensorDescriptor_t,
    w: *const c_void,
    convDesc: miopenConvolutionDescriptor_t,
    dxDesc: miopenTensorDescriptor_t,
    dx: *mut c_void,
    workSpace: *mut c_void,
    workSpaceSize: usize,
    solution_id: u64,
) -> miopenStatus_t {
    guard("miopenConvolutionBackwardDataImmediate", || {
        let args = ConvArgs::new(Direction::BackwardData, handle, convDesc, [dxDesc, wDesc, dyDesc])?;
        let hint = SolverHint::Solver(arg::value("solution_id", solution_id));
        args.run(hint, [dx, w, dy], workspace(workSpace, workSpaceSize), [1.0, 0.0])
    })
}

/// Counts the solvers that take the gradient of the weights.
#[no_mangle]
pub unsafe extern "C" fn miopenConvolutionBackwardWeightsGetSolutionCount(
    handle: miopenHandle_t,
    dyDesc: miopenTensorDescriptor_t,
    xDesc: miopenTensorDescriptor_t,
    convDesc: miopenConvolutionDescriptor_t,
    dwDesc: miopenTensorDescriptor_t,
    solutionCount: *mut usize,
) -> miopenStatus_t {
    guard("miopenConvolutionBackwardWeightsGetSolutionCount", || {
        let args = ConvArgs::new(Direction::BackwardWeights, handle, convDesc, [xDesc, dwDesc, dyDesc])?;
        args.count_solutions(solutionCount)
    })
}

/// Lists them, best first and the slow fallback last. Either output may be null.
#[no_mangle]
pub unsafe extern "C" fn miopenConvolutionBackwardWeightsGetSolution(
    handle: miopenHandle_t,
    dyDesc: miopenTensorDescriptor_t,
    xDesc: miopenTensorDescriptor_t,
    convDesc: miopenConvolutionDescriptor_t,
    dwDesc: miopenTensorDescriptor_t,
    maxSolutionCount: usize,
    solutionCount: *mut usize,
    solutions: *mut miopenConvSolution_t,
) -> miopenStatus_t {
    guard("miopenConvolutionBackwardWeightsGetSolution", || {
        let args = ConvArgs::new(Direction::BackwardWeights, handle, convDesc, [xDesc, dwDesc, dyDesc])?;
        args.list_solutions(maxSolutionCount, solutionCount, solutions)
    })
}

/// Gives a listed solution's workspace in bytes.
#[no_mangle]
pub unsafe extern "C" fn miopenConvolutionBackwardWeightsGetSolutionWorkspaceSize(
    handle: miopenHandle_t,
    dyDesc: miopenTensorDescriptor_t,
    xDesc: miopenTensorDescriptor_t,
    convDesc: miopenConvolutionDescriptor_t,
    dwDesc: miopenTensorDescriptor_t,
    solution_id: u64,
    workSpaceSize: *mut usize,
) -> miopenStatus_t {
    guard("miopenConvolutionBackwardWeightsGetSolutionWorkspaceSize", || {
        let args = ConvArgs::new(Direction::BackwardWeights, handle, convDesc, [xDesc, dwDesc, dyDesc])?;
        args.query_solution_workspace(solution_id, workSpaceSize)
    })
}

/// Builds a solution's kernels ahead of its first run.
#[no_mangle]
pub unsafe extern "C" fn miopenConvolutionBackwardWeightsCompileSolution(
    handle: miopenHandle_t,
    dyDesc: miopenTensorDescriptor_t,
    xDesc: miopenTensorDescriptor_t,
    convDesc: miopenConvolutionDescriptor_t,
    dwDesc: miopenTensorDescriptor_t,
    solution_id: u64,
) -> miopenStatus_t {
    guard("miopenConvolutionBackwardWeightsCompileSolution", || {
        let args = ConvArgs::new(Direction::BackwardWeights, handle, convDesc, [xDesc, dwDesc, dyDesc])?;
        args.compile_solution(solution_id)
    })
}

/// Runs a solution with alpha 1 and beta 0. With too little workspace, another that fits runs instead.
#[no_mangle]
pub unsafe extern "C" fn miopenConvolutionBackwardWeightsImmediate(
    handle: miopenHandle_t,
    dyDesc: miopenTensorDescriptor_t,
    dy: *const c_void,
    xDesc: miopenTensorDescriptor_t,
    x: *const c_void,
    convDesc: miopenConvolutionDescriptor_t,
    dwDesc: miopenTensorDescriptor_t,
    dw: *mut c_void,
    workSpace: *mut c_void,
    workSpaceSize: usize,
    solution_id: u64,
) -> miopenStatus_t {
    guard("miopenConvolutionBackwardWeightsImmediate", || {
        let args = ConvArgs::new(Direction::BackwardWeights, handle, convDesc, [xDesc, dwDesc, dyDesc])?;
        let hint = SolverHint::Solver(arg::value("solution_id", solution_id));
        args.run(hint, [x, dw, dy], workspace(workSpace, workSpaceSize), [1.0, 0.0])
    })
}
