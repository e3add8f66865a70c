//! Concatenation, and the gradient of indexing by tensors.

use std::ffi::c_void;

use super::arg;
use super::handle::miopenHandle_t;
use super::operands::{given, needs_no_workspace, unused_workspace, Given, Operands};
use super::status::{guard, miopenStatus_t};
use super::tensor::miopenTensorDescriptor_t;
use crate::error::{require, Result};
use crate::ops::common::Argument;
use crate::ops::indexing::{concatenation, GetitemBackward};
use crate::runtime::Call;
use crate::tensor::MAX_RANK;

/// Joins xCount tensors along axis dim. They have y's type, and its lengths along the other axes.
///
/// @param xDescs A host array of xCount descriptors
/// @param xs A host array of their buffers
#[no_mangle]
pub unsafe extern "C" fn miopenCatForward(
    handle: miopenHandle_t,
    xCount: i32,
    xDescs: *const miopenTensorDescriptor_t,
    xs: *const *const c_void,
    yDesc: miopenTensorDescriptor_t,
    y: *mut c_void,
    dim: i32,
) -> miopenStatus_t {
    guard("miopenCatForward", || {
        let (handle, count) = (arg::object("handle", handle)?, arg::at_least("xCount", xCount, 1)?);
        let (mut shared, mut calls, mut inputs) = (Operands::default(), Vec::new(), Vec::new());
        let y = shared.output(given!(yDesc, y))?;
        for (&xDescs, &xs) in arg::array("xDescs", xDescs, count)?.iter().zip(arg::array("xs", xs, count)?) {
            inputs.push(shared.input(given!(xDescs, xs))?);
            calls.push([shared.0[0], shared.0.pop().expect("just added")]);
        }
        let pieces = concatenation(inputs, &y, arg::value("dim", dim))?;
        handle.with(|engine| {
            let step = |(piece, operands): (_, &'_ [_; 2])| Ok((engine.ready(piece)?, *operands));
            let steps = pieces.iter().zip(&calls).map(step).collect::<Result<Vec<_>>>()?;
            engine.run_all(&Vec::from_iter(
                steps.iter().map(|(ready, operands)| (ready.clone(), Call { operands, scalars: &[] })),
            ))
        })
    })
}

unsafe fn indices(
    operands: &mut Operands,
    count: u32,
    descriptors: *const miopenTensorDescriptor_t,
    buffers: Option<*const *const c_void>,
) -> Result<Vec<Argument>> {
    const ROLES: [&str; 8] =
        ["indexs[0]", "indexs[1]", "indexs[2]", "indexs[3]", "indexs[4]", "indexs[5]", "indexs[6]", "indexs[7]"];
    let count = at_most("indexCount", count, ROLES.len())?;
    let buffers = buffers.map(|buffers| arg::array("indexs", buffers, count)).transpose()?;
    let index = |(i, &descriptor): (usize, &miopenTensorDescriptor_t)| {
        operands.input(Given { names: ["indexDescs", ROLES[i]], descriptor, buffer: buffers.map(|it| it[i]) })
    };
    arg::array("indexDescs", descriptors, count)?.iter().enumerate().map(index).collect()
}

fn at_most(name: &str, count: u32, most: usize) -> Result<usize> {
    require!(arg::value(name, count) as usize <= most, name, "is {count}, but must be at most {most}");
    Ok(count as usize)
}

/// Checks the descriptors, and gives 0: the call needs no workspace.
#[no_mangle]
pub unsafe extern "C" fn miopenGetGetitemWorkspaceSize(
    handle: miopenHandle_t,
    indexCount: u32,
    indexDescs: *const miopenTensorDescriptor_t,
    sizeInBytes: *mut usize,
) -> miopenStatus_t {
    guard("miopenGetGetitemWorkspaceSize", || {
        GetitemBackward::check_indices(&indices(&mut Operands::default(), indexCount, indexDescs, None)?)?;
        needs_no_workspace(handle, sizeInBytes)
    })
}

/// Adds dy to the places in dx that indexing took it from: dx[.., index0[i], index1[i], ..] += dy[.., i, ..]. Repeated
/// places are summed in order, so the bits repeat.
///
/// @param indexs A host array of indexCount buffers, each of equally many int32 or int64 values, at most 2^20. A
/// negative one counts from the end
/// @param error Null, or indexCount int32 values: one becomes -1 if that index is out of range, which then adds nothing
/// @param dims A host array of the neighbouring axes of dx that are indexed
/// @param slices A host array of an axis, a start, an end and a step for each slice that comes before the indexing
/// @param offset The elements of dx before its first
#[no_mangle]
pub unsafe extern "C" fn miopenGetitemBackward(
    handle: miopenHandle_t,
    workspace: *mut c_void,
    workspaceSizeInBytes: usize,
    dyDesc: miopenTensorDescriptor_t,
    dy: *const c_void,
    indexCount: u32,
    indexDescs: *const miopenTensorDescriptor_t,
    indexs: *const *const c_void,
    dxDesc: miopenTensorDescriptor_t,
    dx: *mut c_void,
    errorDesc: miopenTensorDescriptor_t,
    error: *mut c_void,
    dimCount: u32,
    dims: *const i32,
    sliceCount: u32,
    slices: *const i32,
    offset: u32,
) -> miopenStatus_t {
    guard("miopenGetitemBackward", || {
        unused_workspace(workspace, workspaceSizeInBytes);
        let mut operands = Operands::default();
        let tensors = [operands.input(given!(dyDesc, dy))?, operands.output(given!(dxDesc, dx))?];
        let (indices, error) = (
            indices(&mut operands, indexCount, indexDescs, Some(indexs))?,
            operands.optional_output(given!(errorDesc, error))?,
        );
        let dims = arg::array("dims", dims, at_most("dimCount", dimCount, MAX_RANK)?)?;
        let slices = arg::array("slices", slices.cast::<[i32; 4]>(), at_most("sliceCount", sliceCount, MAX_RANK)?)?;
        let gradient =
            GetitemBackward::new(tensors, indices, error, dims, slices, arg::value("offset", offset) as usize)?;
        operands.run(arg::object("handle", handle)?, &gradient, &[])
    })
}
