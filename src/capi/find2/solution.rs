//! Solutions.

use std::ffi::{c_char, c_int, c_void};
use std::mem::MaybeUninit;

use super::options::miopenFindOptions_t;
use super::problem::{miopenProblem_t, miopenTensorArgumentId_t};
use crate::capi::arg;
use crate::capi::commands::{self, Caller};
use crate::capi::conv::algorithms::miopenConvAlgorithm_t;
use crate::capi::handle::miopenHandle_t;
use crate::capi::status::{guard, miopenStatus_t};
use crate::capi::tensor::miopenTensorDescriptor_t;
use crate::error::require;
use crate::ops::conv::ranking;
use crate::ops::conv::request::Workspace;
use crate::ops::find2::{Solution, Supplied};
use crate::runtime::logging;

/// Far more than any saved solution has.
/// cbindgen:ignore
const MOST_SAVED_BYTES: usize = 1 << 24;

/// A problem with one way to compute it. It belongs to no handle.
pub type miopenSolution_t = *mut Solution;

/// One tensor of `miopenRunSolution`.
#[repr(C)]
#[derive(Debug)]
pub struct miopenTensorArgument_t {
    pub id: MaybeUninit<miopenTensorArgumentId_t>,
    /// Points to the buffer's descriptor, or is null for the problem's own.
    pub descriptor: *mut miopenTensorDescriptor_t,
    pub buffer: *mut c_void,
}

/// Runs a Find, on buffers from the allocator where none were lent, and gives up to `maxSolutions` solutions, each of
/// another solver. The caller destroys each. `options` and `numSolutions` may be null.
#[no_mangle]
pub unsafe extern "C" fn miopenFindSolutions(
    handle: miopenHandle_t,
    problem: miopenProblem_t,
    options: miopenFindOptions_t,
    solutions: *mut miopenSolution_t,
    numSolutions: *mut usize,
    maxSolutions: usize,
) -> miopenStatus_t {
    guard("miopenFindSolutions", || {
        let (handle, problem) = (arg::object("handle", handle)?, arg::object("problem", problem)?);
        let options = arg::optional_object("options", options).cloned().unwrap_or_default();
        let (slots, count) = (arg::out("solutions", solutions)?, arg::optional_out("numSolutions", numSolutions));
        require!(arg::value("maxSolutions", maxSolutions) > 0, "maxSolutions", "is 0, but must be at least 1");
        if let Some(request) = problem.convolution(&Supplied::default()) {
            commands::convolution(&request?, Caller::Find, Some(0));
        }
        let mut found = handle.with(|engine| problem.find(engine, &options))?;
        found.truncate(maxSolutions);
        count.set(found.len());
        slots.set_all(found.into_iter().map(|solution| Box::into_raw(Box::new(solution))));
        Ok(())
    })
}

/// Runs a solution. `tensors` holds its arguments in any order. Any workspace will do.
///
/// @param nInputs The length of tensors
#[no_mangle]
pub unsafe extern "C" fn miopenRunSolution(
    handle: miopenHandle_t,
    solution: miopenSolution_t,
    nInputs: usize,
    tensors: *const miopenTensorArgument_t,
    workspace: *mut c_void,
    workspaceSize: usize,
) -> miopenStatus_t {
    guard("miopenRunSolution", || {
        let (handle, solution, mut supplied) =
            (arg::object("handle", handle)?, arg::object("solution", solution)?, Supplied::default());
        let counts = if solution.solver == 0 { 2..=64 } else { 3..=3 };
        require!(
            counts.contains(&arg::value("nInputs", nInputs)),
            "nInputs",
            "is {nInputs}, but must count the solution's arguments: {counts:?}"
        );
        for tensor in arg::array("tensors", tensors, nInputs)? {
            let id = arg::enumeration("tensors", tensor.id)?;
            solution.problem.owner("tensors", id)?;
            let is_repeated = match id {
                "miopenTensorMhaMask" => {
                    let mask = arg::scalar::<c_int>(id, tensor.buffer)?;
                    require!(matches!(mask, 0 | 1), id, "is {mask}, but must be a value of miopenMhaMask_t");
                    supplied.scalars.insert(id, mask.into()).is_some()
                }
                _ if id.starts_with("miopenScalar") => {
                    supplied.scalars.insert(id, arg::scalar(id, tensor.buffer)?).is_some()
                }
                _ => {
                    let descriptor = tensor.descriptor.as_ref().map(|&own| arg::any_tensor(id, own)).transpose()?;
                    supplied.tensors.insert(id, (descriptor, arg::mem(id, tensor.buffer))).is_some()
                }
            };
            require!(!is_repeated, "tensors", "holds {id} twice, but must hold each argument once");
        }
        let workspace =
            Workspace::new("workspace", arg::mem("workspace", workspace), arg::value("workspaceSize", workspaceSize));
        // Checks the problem a second time only if its command is needed.
        if let Some(Ok(request)) = logging::needs_commands().then(|| solution.problem.convolution(&supplied)).flatten()
        {
            commands::convolution(&request, Caller::Run, Some(solution.solver));
        }
        handle.with(|engine| solution.run(engine, &supplied, workspace))
    })
}

/// Frees a solution.
#[no_mangle]
pub unsafe extern "C" fn miopenDestroySolution(solution: miopenSolution_t) -> miopenStatus_t {
    guard("miopenDestroySolution", || arg::destroy("solution", solution))
}

/// Makes a solution from the bytes that `miopenSaveSolution` wrote, in any process. Foreign or damaged bytes give
/// `miopenStatusBadParm`, and those of another format version `miopenStatusVersionMismatch`.
#[no_mangle]
pub unsafe extern "C" fn miopenLoadSolution(
    solution: *mut miopenSolution_t,
    data: *const c_char,
    size: usize,
) -> miopenStatus_t {
    guard("miopenLoadSolution", || {
        require!(
            (1..=MOST_SAVED_BYTES).contains(&arg::value("size", size)),
            "size",
            "is {size}, but must be what miopenGetSolutionSize gave"
        );
        let bytes = arg::array("data", data.cast::<u8>(), size)?;
        arg::create("solution", solution, Solution::load(bytes)?)
    })
}

/// Writes as many bytes as `miopenGetSolutionSize` gives. They hold no compiled code.
#[no_mangle]
pub unsafe extern "C" fn miopenSaveSolution(solution: miopenSolution_t, data: *mut c_char) -> miopenStatus_t {
    guard("miopenSaveSolution", || {
        let solution = arg::object("solution", solution)?;
        arg::out("data", data.cast::<u8>())?.set_all(solution.save());
        Ok(())
    })
}

/// Gives the size in bytes of the saved solution.
#[no_mangle]
pub unsafe extern "C" fn miopenGetSolutionSize(solution: miopenSolution_t, size: *mut usize) -> miopenStatus_t {
    guard("miopenGetSolutionSize", || {
        let solution = arg::object("solution", solution)?;
        arg::out("size", size)?.set(solution.save().len());
        Ok(())
    })
}

/// Gives the bytes of workspace that the solution needs to run as it was timed.
#[no_mangle]
pub unsafe extern "C" fn miopenGetSolutionWorkspaceSize(
    solution: miopenSolution_t,
    workspaceSize: *mut usize,
) -> miopenStatus_t {
    guard("miopenGetSolutionWorkspaceSize", || {
        let solution = arg::object("solution", solution)?;
        arg::out("workspaceSize", workspaceSize)?.set(solution.workspace_bytes);
        Ok(())
    })
}

/// Gives its time in milliseconds.
#[no_mangle]
pub unsafe extern "C" fn miopenGetSolutionTime(solution: miopenSolution_t, time: *mut f32) -> miopenStatus_t {
    guard("miopenGetSolutionTime", || {
        let solution = arg::object("solution", solution)?;
        arg::out("time", time)?.set(solution.milliseconds);
        Ok(())
    })
}

/// Gives a convolution's solver, as a solution id of immediate mode; for any other problem, 0.
#[no_mangle]
pub unsafe extern "C" fn miopenGetSolutionSolverId(solution: miopenSolution_t, solverId: *mut u64) -> miopenStatus_t {
    guard("miopenGetSolutionSolverId", || {
        let solution = arg::object("solution", solution)?;
        arg::out("solverId", solverId)?.set(solution.solver);
        Ok(())
    })
}

/// Gives the algorithm to which a solver belongs.
#[no_mangle]
pub unsafe extern "C" fn miopenGetSolverIdConvAlgorithm(
    solverId: u64,
    result: *mut miopenConvAlgorithm_t,
) -> miopenStatus_t {
    guard("miopenGetSolverIdConvAlgorithm", || {
        let solver = ranking::solver_by_id("solverId", arg::value("solverId", solverId))?;
        arg::out("result", result)?.set(solver.algorithm.into());
        Ok(())
    })
}
