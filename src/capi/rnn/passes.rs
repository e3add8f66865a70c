//! The passes of a recurrent network.

use std::ffi::{c_int, c_void};

use arrayvec::ArrayVec;

use super::descriptor::miopenRNNDescriptor_t;
use super::Batch;
use crate::capi::arg;
use crate::capi::commands::{self, RnnPass};
use crate::capi::handle::miopenHandle_t;
use crate::capi::status::{guard, miopenStatus_t};
use crate::capi::tensor::miopenTensorDescriptor_t;
use crate::error::Result;
use crate::ops::rnn::{BackwardData, BackwardWeights, Forward, Network, State};
use crate::runtime::Mem;
use crate::runtime::{Call, Operand};
use crate::tensor::Tensor;

/// A descriptor and its buffer.
type Described = (miopenTensorDescriptor_t, *const c_void);
/// A descriptor for each time step, and their buffer.
type DescribedSteps = (*const miopenTensorDescriptor_t, *const c_void);
/// A buffer and its declared size.
type Space = (*const c_void, usize);

/// A pass has read these in full before it writes any of its results.
const READ_FIRST: &[&str] = &["x", "hx", "cx", "dy", "dhy", "dcy"];

impl Batch {
    unsafe fn runnable(&self, names: [&'static str; 2], input: *const miopenTensorDescriptor_t) -> Result<Network> {
        let network = self.network(names, input)?;
        network.require_runnable(names[0])?;
        Ok(network)
    }
}

/// A pass's hidden and cell state going in, and the same coming out. One that is null or unused needs no descriptor.
unsafe fn states(
    network: &Network,
    names: [[&'static str; 2]; 4],
    given: [Described; 4],
) -> Result<([Option<State>; 4], [Mem; 4])> {
    let (mut states, mut buffers) = (<[Option<State>; 4]>::default(), [Mem::NULL; 4]);
    for (i, (names, (descriptor, buffer))) in names.into_iter().zip(given).enumerate() {
        buffers[i] = arg::mem(names[1], buffer);
        if !buffers[i].is_null() && (i % 2 == 0 || network.has_cell_state()) {
            states[i] = Some(State::new(names, network, arg::tensor(names[0], descriptor)?)?);
        } else {
            arg::value(names[0], descriptor);
        }
    }
    Ok((states, buffers))
}

fn state_operands(states: &[Option<State>; 4], buffers: [Mem; 4]) -> ArrayVec<Operand<'_>, 10> {
    let operand = |i: usize| {
        let State { role, tensor } = states[i].as_ref()?;
        Some(if i < 2 {
            Operand::input(role, tensor, buffers[i])
        } else {
            Operand::output(role, tensor, buffers[i]).written_after(READ_FIRST)
        })
    };
    (0..states.len()).filter_map(operand).collect()
}

/// Callers describe the weight buffer in many shapes, so only its type is taken from their descriptor.
unsafe fn weights(network: &Network, argument: &str, descriptor: miopenTensorDescriptor_t) -> Result<Tensor> {
    arg::tensor(argument, descriptor)?.require_type(argument, &[network.data_type()])?;
    network.weights.tensor()
}

unsafe fn workspace(network: &Network, (buffer, bytes): Space) -> Result<Operand<'static>> {
    arg::space(["workSpace", "workSpaceNumBytes"], buffer, bytes, network.workspace_bytes())
}

unsafe fn reserve(network: &Network, (buffer, bytes): Space) -> Result<Operand<'static>> {
    arg::space(["reserveSpace", "reserveSpaceNumBytes"], buffer, bytes, network.reserve_bytes())
}

/// Logs arguments whose values the reserve space already holds.
fn unread<const N: usize>(names: [&str; N], pointers: [*const c_void; N]) {
    for (name, pointer) in names.into_iter().zip(pointers) {
        arg::value(name, pointer);
    }
}

/// With a reserve space, it trains.
unsafe fn forward(
    handle: miopenHandle_t,
    batch: Batch,
    [(xDesc, x), (yDesc, y)]: [DescribedSteps; 2],
    given: [Described; 4],
    (wDesc, w): Described,
    work: Space,
    reserved: Option<Space>,
) -> Result<()> {
    let (handle, network) = (arg::object("handle", handle)?, batch.runnable(["xDesc", "x"], xDesc)?);
    let kind = if reserved.is_some() { RnnPass::Training } else { RnnPass::Inference };
    commands::rnn(&batch.rnn, &batch.dropout, &network.input, kind);
    let names = [["hxDesc", "hx"], ["cxDesc", "cx"], ["hyDesc", "hy"], ["cyDesc", "cy"]];
    let ((states, buffers), wDesc) = (states(&network, names, given)?, weights(&network, "wDesc", wDesc)?);
    let pass = Forward::new(network, batch.steps(["yDesc", "y"], yDesc)?, states, &batch.dropout, reserved.is_some())?;
    let mut operands = state_operands(&pass.states, buffers);
    operands.extend([
        pass.network.input.input(arg::mem("x", x)),
        Operand::input("w", &wDesc, arg::mem("w", w)),
        pass.y.output(arg::mem("y", y))?.written_after(READ_FIRST),
        workspace(&pass.network, work)?,
        batch.dropout.states_operand(pass.generator.is_some()),
    ]);
    operands.extend(reserved.map(|space| reserve(&pass.network, space)).transpose()?);
    handle.run(&pass, &Call { operands: &operands, scalars: &[("rate", batch.dropout.rate.into())] })
}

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
        let batch = Batch::new(rnnDesc, "sequenceLen", sequenceLen)?;
        let states = [(hxDesc, hx), (cxDesc, cx), (hyDesc, hy.cast_const()), (cyDesc, cy.cast_const())];
        let (work, reserved) =
            ((workSpace.cast_const(), workSpaceNumBytes), (reserveSpace.cast_const(), reserveSpaceNumBytes));
        forward(handle, batch, [(xDesc, x), (yDesc, y)], states, (wDesc, w), work, Some(reserved))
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
        let (handle, batch) = (arg::object("handle", handle)?, Batch::new(rnnDesc, "sequenceLen", sequenceLen)?);
        unread(["yDesc", "y", "hxDesc", "hx", "cxDesc", "cx"], [yDesc.cast(), y, hxDesc.cast(), hx, cxDesc.cast(), cx]);
        let network = batch.runnable(["dxDesc", "dx"], dxDesc)?;
        commands::rnn(&batch.rnn, &batch.dropout, &network.input, RnnPass::BackwardData);
        let names = [["dhyDesc", "dhy"], ["dcyDesc", "dcy"], ["dhxDesc", "dhx"], ["dcxDesc", "dcx"]];
        let given = [(dhyDesc, dhy), (dcyDesc, dcy), (dhxDesc, dhx.cast_const()), (dcxDesc, dcx.cast_const())];
        let ((states, buffers), wDesc) = (states(&network, names, given)?, weights(&network, "wDesc", wDesc)?);
        let pass = BackwardData::new(network, batch.steps(["dyDesc", "dy"], dyDesc)?, states, &batch.dropout)?;
        let mut operands = state_operands(&pass.states, buffers);
        operands.extend([
            pass.dy.input(arg::mem("dy", dy)),
            Operand::input("w", &wDesc, arg::mem("w", w)),
            pass.network.input.output(arg::mem("dx", dx))?.written_after(READ_FIRST),
            workspace(&pass.network, (workSpace, workSpaceNumBytes))?,
            reserve(&pass.network, (reserveSpace, reserveSpaceNumBytes))?,
        ]);
        handle.run(&pass, &Call { operands: &operands, scalars: &[("rate", batch.dropout.rate.into())] })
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
        let (handle, batch) = (arg::object("handle", handle)?, Batch::new(rnnDesc, "sequenceLen", sequenceLen)?);
        unread(["hxDesc", "hx", "yDesc", "y"], [hxDesc.cast(), hx, yDesc.cast(), y]);
        let pass = BackwardWeights(batch.runnable(["xDesc", "x"], xDesc)?);
        commands::rnn(&batch.rnn, &batch.dropout, &pass.0.input, RnnPass::BackwardWeights);
        let (network, dwDesc) = (&pass.0, weights(&pass.0, "dwDesc", dwDesc)?);
        let operands = [
            network.input.input(arg::mem("x", x)),
            Operand::output("dw", &dwDesc, arg::mem("dw", dw)),
            workspace(network, (workSpace, workSpaceNumBytes))?,
            reserve(network, (reserveSpace, reserveSpaceNumBytes))?,
        ];
        handle.run(&pass, &Call { operands: &operands, scalars: &[] })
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
        let batch = Batch::new(rnnDesc, "sequenceLen", sequenceLen)?;
        let states = [(hxDesc, hx), (cxDesc, cx), (hyDesc, hy.cast_const()), (cyDesc, cy.cast_const())];
        forward(handle, batch, [(xDesc, x), (yDesc, y)], states, (wDesc, w), (workSpace, workSpaceNumBytes), None)
    })
}
