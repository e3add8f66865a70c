//! Find 2.0: problems, options and solutions.

use std::ffi::{c_char, c_int, c_void};
use std::mem::MaybeUninit;

use super::algorithms::miopenConvAlgorithm_t;
use super::descriptor::miopenConvolutionDescriptor_t;
use crate::capi::arg::{self, c_enum, CEnum};
use crate::capi::commands::{self, Caller};
use crate::capi::handle::miopenHandle_t;
use crate::capi::status::{guard, miopenStatus_t};
use crate::capi::tensor::miopenTensorDescriptor_t;
use crate::error::require;
use crate::ops::conv::problem::Direction;
use crate::ops::conv::ranking;
use crate::ops::conv::request::Workspace;
use crate::ops::conv::solution::{FindOptions, FindProblem, Order, Solution, TENSOR_IDS};
use crate::runtime::Mem;

/// Far more than any saved solution has.
/// cbindgen:ignore
const MOST_SAVED_BYTES: usize = 1 << 24;

/// A convolution, a direction and three tensor descriptors.
pub type miopenProblem_t = *mut FindProblem;
/// How `miopenFindSolutions` searches, and what it may borrow.
pub type miopenFindOptions_t = *mut FindOptions;
/// A problem with one way to compute it. It belongs to no handle.
pub type miopenSolution_t = *mut Solution;

/// Which tensor a problem computes: Y, X or W.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum miopenProblemDirection_t {
    miopenProblemDirectionForward = 0,
    miopenProblemDirectionBackward = 1,
    miopenProblemDirectionBackwardWeights = 2,
}

c_enum!(miopenProblemDirection_t => Direction {
    miopenProblemDirectionForward => Forward,
    miopenProblemDirectionBackward => BackwardData,
    miopenProblemDirectionBackwardWeights => BackwardWeights,
});

/// The tensors by their parts in the forward pass, whatever the direction and the mode.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum miopenTensorArgumentId_t {
    miopenTensorArgumentIdInvalid = 0,
    miopenTensorConvolutionX = 1,
    miopenTensorConvolutionW = 2,
    miopenTensorConvolutionY = 3,
}

impl CEnum for miopenTensorArgumentId_t {
    /// The position among x, w and y.
    type Meaning = usize;
    const NAME: &'static str = "miopenTensorArgumentId_t other than miopenTensorArgumentIdInvalid";
    fn decode(raw: c_int) -> Option<usize> {
        (1..=3).contains(&raw).then(|| raw as usize - 1)
    }
}

/// What `miopenFindSolutions` sorts by, least first.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum miopenFindResultsOrder_t {
    miopenFindResultsOrderByTime = 0,
    miopenFindResultsOrderByWorkspaceSize = 1,
}

c_enum!(miopenFindResultsOrder_t => Order {
    miopenFindResultsOrderByTime => Time,
    miopenFindResultsOrderByWorkspaceSize => Workspace,
});

/// One tensor of `miopenRunSolution`.
#[repr(C)]
#[derive(Debug)]
pub struct miopenTensorArgument_t {
    pub id: MaybeUninit<miopenTensorArgumentId_t>,
    /// Points to the buffer's descriptor, or is null for the problem's own.
    pub descriptor: *mut miopenTensorDescriptor_t,
    pub buffer: *mut c_void,
}

/// Makes a problem from a copy of the convolution descriptor.
#[no_mangle]
pub unsafe extern "C" fn miopenCreateConvProblem(
    problem: *mut miopenProblem_t,
    operatorDesc: miopenConvolutionDescriptor_t,
    direction: MaybeUninit<miopenProblemDirection_t>,
) -> miopenStatus_t {
    guard("miopenCreateConvProblem", || {
        let conv = arg::object("operatorDesc", operatorDesc)?.clone();
        let direction = arg::enumeration("direction", direction)?;
        arg::create("problem", problem, FindProblem { conv, direction, tensors: Default::default() })
    })
}

/// Frees a problem. Its solutions live on.
#[no_mangle]
pub unsafe extern "C" fn miopenDestroyProblem(problem: miopenProblem_t) -> miopenStatus_t {
    guard("miopenDestroyProblem", || arg::destroy("problem", problem))
}

/// Copies a descriptor into the problem, in place of any earlier one with this id.
#[no_mangle]
pub unsafe extern "C" fn miopenSetProblemTensorDescriptor(
    problem: miopenProblem_t,
    id: MaybeUninit<miopenTensorArgumentId_t>,
    descriptor: miopenTensorDescriptor_t,
) -> miopenStatus_t {
    guard("miopenSetProblemTensorDescriptor", || {
        let problem = arg::object_mut("problem", problem)?;
        problem.tensors[arg::enumeration("id", id)?] = arg::any_tensor("descriptor", descriptor)?.clone();
        Ok(())
    })
}

/// Makes the default options: no tuning, order by time, no workspace limit, nothing preallocated.
#[no_mangle]
pub unsafe extern "C" fn miopenCreateFindOptions(options: *mut miopenFindOptions_t) -> miopenStatus_t {
    guard("miopenCreateFindOptions", || arg::create("options", options, FindOptions::default()))
}

/// Frees the options.
#[no_mangle]
pub unsafe extern "C" fn miopenDestroyFindOptions(options: miopenFindOptions_t) -> miopenStatus_t {
    guard("miopenDestroyFindOptions", || arg::destroy("options", options))
}

/// Any value but 0 asks for an exhaustive search.
#[no_mangle]
pub unsafe extern "C" fn miopenSetFindOptionTuning(options: miopenFindOptions_t, value: c_int) -> miopenStatus_t {
    guard("miopenSetFindOptionTuning", || {
        let options = arg::object_mut("options", options)?;
        options.tuning = arg::value("value", value) != 0;
        Ok(())
    })
}

/// Sets the order of the solutions.
#[no_mangle]
pub unsafe extern "C" fn miopenSetFindOptionResultsOrder(
    options: miopenFindOptions_t,
    value: MaybeUninit<miopenFindResultsOrder_t>,
) -> miopenStatus_t {
    guard("miopenSetFindOptionResultsOrder", || {
        let options = arg::object_mut("options", options)?;
        options.order = arg::enumeration("value", value)?;
        Ok(())
    })
}

/// Leaves out the solutions that need more bytes of workspace than this.
#[no_mangle]
pub unsafe extern "C" fn miopenSetFindOptionWorkspaceLimit(
    options: miopenFindOptions_t,
    value: usize,
) -> miopenStatus_t {
    guard("miopenSetFindOptionWorkspaceLimit", || {
        let options = arg::object_mut("options", options)?;
        options.workspace_limit = Some(arg::value("value", value));
        Ok(())
    })
}

/// Lends a workspace, whose size is then a limit too. Null undoes this.
#[no_mangle]
pub unsafe extern "C" fn miopenSetFindOptionPreallocatedWorkspace(
    options: miopenFindOptions_t,
    buffer: *mut c_void,
    size: usize,
) -> miopenStatus_t {
    guard("miopenSetFindOptionPreallocatedWorkspace", || {
        let options = arg::object_mut("options", options)?;
        let (buffer, size) = (arg::mem("buffer", buffer), arg::value("size", size));
        options.workspace = (!buffer.is_null()).then_some((buffer, size));
        Ok(())
    })
}

/// Lends a tensor's buffer. The output's may be overwritten. Null undoes this.
#[no_mangle]
pub unsafe extern "C" fn miopenSetFindOptionPreallocatedTensor(
    options: miopenFindOptions_t,
    id: MaybeUninit<miopenTensorArgumentId_t>,
    buffer: *mut c_void,
) -> miopenStatus_t {
    guard("miopenSetFindOptionPreallocatedTensor", || {
        let options = arg::object_mut("options", options)?;
        options.buffers[arg::enumeration("id", id)?] = arg::mem("buffer", buffer);
        Ok(())
    })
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
        let options = arg::optional_object("options", options).copied().unwrap_or_default();
        let (slots, count) = (arg::out("solutions", solutions)?, arg::optional_out("numSolutions", numSolutions));
        require!(arg::value("maxSolutions", maxSolutions) > 0, "maxSolutions", "is 0, but must be at least 1");
        commands::convolution(&problem.request([None; 3])?, Caller::Find, Some(0));
        let mut found = handle.with(|engine| problem.find(engine, &options))?;
        found.truncate(maxSolutions);
        count.set(found.len());
        slots.set_all(found.into_iter().map(|solution| Box::into_raw(Box::new(solution))));
        Ok(())
    })
}

/// Runs a solution with alpha 1 and beta 0. `tensors` holds X, W and Y in any order. Any workspace will do.
///
/// @param nInputs The length of tensors, which is 3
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
        let (handle, solution) = (arg::object("handle", handle)?, arg::object("solution", solution)?);
        require!(arg::value("nInputs", nInputs) == 3, "nInputs", "is {nInputs}, but must be 3: X, W and Y");
        let (mut given, mut descriptors, mut buffers) = ([false; 3], [None; 3], [Mem::NULL; 3]);
        for tensor in arg::array("tensors", tensors, nInputs)? {
            let i = arg::enumeration("tensors", tensor.id)?;
            require!(!given[i], "tensors", "holds {} twice, but must hold X, W and Y once each", TENSOR_IDS[i]);
            descriptors[i] = tensor.descriptor.as_ref().map(|&own| arg::any_tensor(TENSOR_IDS[i], own)).transpose()?;
            (given[i], buffers[i]) = (true, arg::mem(TENSOR_IDS[i], tensor.buffer));
        }
        let bytes = arg::value("workspaceSize", workspaceSize);
        let workspace = Workspace::new("workspace", arg::mem("workspace", workspace), bytes);
        commands::solution(solution, descriptors);
        handle.with(|engine| solution.run(engine, descriptors, buffers, workspace))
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

/// Gives its solver, as a solution id of immediate mode.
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
