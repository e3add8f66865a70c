//! Pooling.

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;

use super::arg::{self, c_enum};
use super::commands;
use super::handle::miopenHandle_t;
use super::status::{guard, miopenStatus_t};
use super::tensor::miopenTensorDescriptor_t;
use crate::error::{require, Result};
use crate::ops::pooling::{Axis, IndexMode, IndexType, Mode, Pooling, Problem};
use crate::runtime::{settings, Call, Handle, Operand};

/// A pooling's mode, window, padding and stride, and the form of the indices that max pooling saves.
pub type miopenPoolingDescriptor_t = *mut Pooling;

/// What pooling makes of a window.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum miopenPoolingMode_t {
    /// The largest element, or NaN if there is one. The index is that of the first largest, or of the last NaN.
    /// A window that lies wholly in the padding gives the lowest finite value.
    miopenPoolingMax = 0,
    /// The mean of the elements inside the tensor.
    miopenPoolingAverage = 1,
    /// The mean over the whole window, with zeros outside the tensor.
    miopenPoolingAverageInclusive = 2,
}

c_enum!(miopenPoolingMode_t => Mode {
    miopenPoolingMax => Max,
    miopenPoolingAverage => Average,
    miopenPoolingAverageInclusive => AverageInclusive,
});

/// The integer type of the indices that max pooling saves.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum miopenIndexType_t {
    miopenIndexUint8 = 0,
    miopenIndexUint16 = 1,
    miopenIndexUint32 = 2,
    miopenIndexUint64 = 3,
}

c_enum!(miopenIndexType_t => IndexType {
    miopenIndexUint8 => Uint8,
    miopenIndexUint16 => Uint16,
    miopenIndexUint32 => Uint32,
    miopenIndexUint64 => Uint64,
});

/// What those indices count in.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum miopenPoolingWorkspaceIndexMode_t {
    /// The window, padding included, in row-major order.
    miopenPoolingWorkspaceIndexMask = 0,
    /// One channel of the input, in row-major order.
    miopenPoolingWorkspaceIndexImage = 1,
}

c_enum!(miopenPoolingWorkspaceIndexMode_t => IndexMode {
    miopenPoolingWorkspaceIndexMask => Mask,
    miopenPoolingWorkspaceIndexImage => Image,
});

/// Makes a descriptor, which must be set before use.
#[no_mangle]
pub unsafe extern "C" fn miopenCreatePoolingDescriptor(poolDesc: *mut miopenPoolingDescriptor_t) -> miopenStatus_t {
    guard("miopenCreatePoolingDescriptor", || arg::create("poolDesc", poolDesc, Pooling::default()))
}

/// Sets the type of the saved indices. Call it after setting the window, which resets it.
#[no_mangle]
pub unsafe extern "C" fn miopenSetPoolingIndexType(
    poolDesc: miopenPoolingDescriptor_t,
    index_type: MaybeUninit<miopenIndexType_t>,
) -> miopenStatus_t {
    guard("miopenSetPoolingIndexType", || {
        let pooling = arg::object_mut("poolDesc", poolDesc)?;
        pooling.index_type = arg::enumeration("index_type", index_type)?;
        Ok(())
    })
}

/// The type of the saved indices.
#[no_mangle]
pub unsafe extern "C" fn miopenGetPoolingIndexType(
    poolDesc: miopenPoolingDescriptor_t,
    index_type: *mut miopenIndexType_t,
) -> miopenStatus_t {
    guard("miopenGetPoolingIndexType", || {
        let pooling = arg::object("poolDesc", poolDesc)?;
        arg::out("index_type", index_type)?.set(pooling.index_type.into());
        Ok(())
    })
}

/// Sets what the saved indices count in. Call it after setting the window, which resets it.
#[no_mangle]
pub unsafe extern "C" fn miopenSetPoolingWorkSpaceIndexMode(
    poolDesc: miopenPoolingDescriptor_t,
    workspace_index: MaybeUninit<miopenPoolingWorkspaceIndexMode_t>,
) -> miopenStatus_t {
    guard("miopenSetPoolingWorkSpaceIndexMode", || {
        let pooling = arg::object_mut("poolDesc", poolDesc)?;
        pooling.index_mode = arg::enumeration("workspace_index", workspace_index)?;
        Ok(())
    })
}

/// What the saved indices count in.
#[no_mangle]
pub unsafe extern "C" fn miopenGetPoolingWorkSpaceIndexMode(
    poolDesc: miopenPoolingDescriptor_t,
    workspace_index: *mut miopenPoolingWorkspaceIndexMode_t,
) -> miopenStatus_t {
    guard("miopenGetPoolingWorkSpaceIndexMode", || {
        let pooling = arg::object("poolDesc", poolDesc)?;
        arg::out("workspace_index", workspace_index)?.set(pooling.index_mode.into());
        Ok(())
    })
}

/// Describes pooling over H and W, with uint8 indices that count in the window.
#[no_mangle]
pub unsafe extern "C" fn miopenSet2dPoolingDescriptor(
    poolDesc: miopenPoolingDescriptor_t,
    mode: MaybeUninit<miopenPoolingMode_t>,
    windowHeight: c_int,
    windowWidth: c_int,
    pad_h: c_int,
    pad_w: c_int,
    stride_h: c_int,
    stride_w: c_int,
) -> miopenStatus_t {
    guard("miopenSet2dPoolingDescriptor", || {
        let (pooling, mode) = (arg::object_mut("poolDesc", poolDesc)?, arg::enumeration("mode", mode)?);
        let window = [arg::at_least("windowHeight", windowHeight, 1)?, arg::at_least("windowWidth", windowWidth, 1)?];
        let pad = [arg::at_least("pad_h", pad_h, 0)?, arg::at_least("pad_w", pad_w, 0)?];
        let stride = [arg::at_least("stride_h", stride_h, 1)?, arg::at_least("stride_w", stride_w, 1)?];
        *pooling = Pooling::new(mode, &window, &pad, &stride);
        Ok(())
    })
}

/// Reads a descriptor of two axes. Every output is required.
#[no_mangle]
pub unsafe extern "C" fn miopenGet2dPoolingDescriptor(
    poolDesc: miopenPoolingDescriptor_t,
    mode: *mut miopenPoolingMode_t,
    windowHeight: *mut c_int,
    windowWidth: *mut c_int,
    pad_h: *mut c_int,
    pad_w: *mut c_int,
    stride_h: *mut c_int,
    stride_w: *mut c_int,
) -> miopenStatus_t {
    guard("miopenGet2dPoolingDescriptor", || {
        let (pooling, mode) = (arg::object("poolDesc", poolDesc)?, arg::out("mode", mode)?);
        pooling.require_2d()?;
        let (h, w) = (pooling.axes[0], pooling.axes[1]);
        arg::set_each(
            ["windowHeight", "windowWidth", "pad_h", "pad_w", "stride_h", "stride_w"],
            [windowHeight, windowWidth, pad_h, pad_w, stride_h, stride_w],
            arg::to_ints("poolDesc", &[h.window, w.window, h.pad, w.pad, h.stride, w.stride])?,
        )?;
        mode.set(pooling.mode.into());
        Ok(())
    })
}

/// The lengths of the output of pooling over two axes: rounded down, or with MIOPEN_COMPAT=2.1, up. An input in which
/// no window fits is refused.
#[no_mangle]
pub unsafe extern "C" fn miopenGetPoolingForwardOutputDim(
    poolDesc: miopenPoolingDescriptor_t,
    tensorDesc: miopenTensorDescriptor_t,
    n: *mut c_int,
    c: *mut c_int,
    h: *mut c_int,
    w: *mut c_int,
) -> miopenStatus_t {
    guard("miopenGetPoolingForwardOutputDim", || {
        let pooling = arg::object("poolDesc", poolDesc)?;
        pooling.require_2d()?;
        arg::set_each(["n", "c", "h", "w"], [n, c, h, w], output_lengths(pooling, tensorDesc)?)
    })
}

unsafe fn output_lengths(pooling: &Pooling, tensorDesc: miopenTensorDescriptor_t) -> Result<Vec<c_int>> {
    let input = arg::tensor("tensorDesc", tensorDesc)?;
    arg::to_ints("tensorDesc", &pooling.output_lengths("tensorDesc", input, settings::get().compat_2_1)?)
}

/// Describes pooling over 2 or 3 axes, in [D,] H, W order. Indices become uint8, and count in the window for 2 axes
/// and in the image for 3.
#[no_mangle]
pub unsafe extern "C" fn miopenSetNdPoolingDescriptor(
    poolDesc: miopenPoolingDescriptor_t,
    mode: MaybeUninit<miopenPoolingMode_t>,
    nbDims: c_int,
    windowDimA: *const c_int,
    padA: *const c_int,
    stridesA: *const c_int,
) -> miopenStatus_t {
    guard("miopenSetNdPoolingDescriptor", || {
        let (pooling, mode) = (arg::object_mut("poolDesc", poolDesc)?, arg::enumeration("mode", mode)?);
        let count = arg::within("nbDims", nbDims, 1..=3)?;
        let (window, pad) = (arg::dims("windowDimA", windowDimA, count, 1)?, arg::dims("padA", padA, count, 0)?);
        *pooling = Pooling::new(mode, &window, &pad, &arg::dims("stridesA", stridesA, count, 1)?);
        Ok(())
    })
}

/// Reads the first `nbDimsRequested` axes, and how many there are. Each output may be null.
#[no_mangle]
pub unsafe extern "C" fn miopenGetNdPoolingDescriptor(
    poolDesc: miopenPoolingDescriptor_t,
    nbDimsRequested: c_int,
    mode: *mut miopenPoolingMode_t,
    nbDims: *mut c_int,
    windowDimA: *mut c_int,
    padA: *mut c_int,
    stridesA: *mut c_int,
) -> miopenStatus_t {
    guard("miopenGetNdPoolingDescriptor", || {
        let pooling = arg::object("poolDesc", poolDesc)?;
        let requested = arg::at_least("nbDimsRequested", nbDimsRequested, 0)?;
        let each =
            |field: fn(&Axis) -> usize| pooling.axes.iter().take(requested).map(move |axis| field(axis) as c_int);
        arg::optional_out("mode", mode).set(pooling.mode.into());
        arg::optional_out("nbDims", nbDims).set(pooling.axes.len() as c_int);
        arg::optional_out("windowDimA", windowDimA).set_all(each(|axis| axis.window));
        arg::optional_out("padA", padA).set_all(each(|axis| axis.pad));
        arg::optional_out("stridesA", stridesA).set_all(each(|axis| axis.stride));
        Ok(())
    })
}

/// The first `dims` lengths of the output, from N on: rounded down, or with MIOPEN_COMPAT=2.1, up. An input in which
/// no window fits is refused.
#[no_mangle]
pub unsafe extern "C" fn miopenGetPoolingNdForwardOutputDim(
    poolDesc: miopenPoolingDescriptor_t,
    tensorDesc: miopenTensorDescriptor_t,
    dims: c_int,
    tensorDimArr: *mut c_int,
) -> miopenStatus_t {
    guard("miopenGetPoolingNdForwardOutputDim", || {
        let lengths = output_lengths(arg::object("poolDesc", poolDesc)?, tensorDesc)?;
        let count = arg::within("dims", dims, 1..=lengths.len())?;
        arg::out("tensorDimArr", tensorDimArr)?.set_all(lengths.into_iter().take(count));
        Ok(())
    })
}

/// The size of the workspace for uint8 indices.
#[no_mangle]
pub unsafe extern "C" fn miopenPoolingGetWorkSpaceSize(
    yDesc: miopenTensorDescriptor_t,
    workSpaceSize: *mut usize,
) -> miopenStatus_t {
    guard("miopenPoolingGetWorkSpaceSize", || {
        let y = arg::tensor("yDesc", yDesc)?;
        arg::out("workSpaceSize", workSpaceSize)?.set(y.count());
        Ok(())
    })
}

/// The size of the workspace: one index for each element of y in max pooling, and 0 for an average.
#[no_mangle]
pub unsafe extern "C" fn miopenPoolingGetWorkSpaceSizeV2(
    poolDesc: miopenPoolingDescriptor_t,
    yDesc: miopenTensorDescriptor_t,
    workSpaceSize: *mut usize,
) -> miopenStatus_t {
    guard("miopenPoolingGetWorkSpaceSizeV2", || {
        let bytes = arg::object("poolDesc", poolDesc)?.workspace_bytes("yDesc", arg::tensor("yDesc", yDesc)?)?;
        arg::out("workSpaceSize", workSpaceSize)?.set(bytes);
        Ok(())
    })
}

fn run(handle: &Handle, problem: Problem, operands: &[Operand], alpha: f32, beta: f32) -> Result<()> {
    let per_element = problem.per_element(alpha);
    let scalars = [("alpha", alpha.into()), ("beta", beta.into()), ("alpha_per_element", per_element.into())];
    handle.run(&problem.for_scalars(alpha, beta), &Call { operands, scalars: &scalars })
}

/// y = alpha * pool(x) + beta * y. Each of y's lengths may be rounded down or up, or be 1 to take the first window.
/// With `do_backward`, max pooling saves its indices in the workspace, in packed N, C, [D,] H, W order; otherwise the
/// workspace may be null. A `workSpaceSize` of 0 stands for the buffer's own size.
#[no_mangle]
pub unsafe extern "C" fn miopenPoolingForward(
    handle: miopenHandle_t,
    poolDesc: miopenPoolingDescriptor_t,
    alpha: *const c_void,
    xDesc: miopenTensorDescriptor_t,
    x: *const c_void,
    beta: *const c_void,
    yDesc: miopenTensorDescriptor_t,
    y: *mut c_void,
    do_backward: bool,
    workSpace: *mut c_void,
    workSpaceSize: usize,
) -> miopenStatus_t {
    guard("miopenPoolingForward", || {
        let (handle, pooling) = (arg::object("handle", handle)?, arg::object("poolDesc", poolDesc)?);
        let (alpha, beta) = (arg::scalar::<f32>("alpha", alpha)?, arg::scalar::<f32>("beta", beta)?);
        let (xDesc, yDesc) = (arg::tensor("xDesc", xDesc)?, arg::tensor("yDesc", yDesc)?);
        let problem = Problem::forward(pooling, xDesc, yDesc, arg::value("do_backward", do_backward))?;
        commands::pooling(pooling, xDesc, yDesc, do_backward);
        let (size, needed) = (arg::value("workSpaceSize", workSpaceSize), problem.workspace_bytes()?);
        // MIOpen's driver passes 0. The buffer's own size is checked in any case.
        require!(size == 0 || size >= needed, "workSpaceSize", "is {size}, but the indices need {needed} bytes");
        let operands = [
            Operand::input("x", xDesc, arg::mem("x", x)).role("image"),
            Operand::output("y", yDesc, arg::mem("y", y)).role("pooled"),
            Operand::bytes("workSpace", needed, arg::mem("workSpace", workSpace)).written(true),
        ];
        run(handle, problem, &operands, alpha, beta)
    })
}

/// dx = alpha * gradient + beta * dx. Max pooling needs the workspace of its forward call. x and y may be null.
#[no_mangle]
pub unsafe extern "C" fn miopenPoolingBackward(
    handle: miopenHandle_t,
    poolDesc: miopenPoolingDescriptor_t,
    alpha: *const c_void,
    yDesc: miopenTensorDescriptor_t,
    y: *const c_void,
    dyDesc: miopenTensorDescriptor_t,
    dy: *const c_void,
    xDesc: miopenTensorDescriptor_t,
    x: *const c_void,
    beta: *const c_void,
    dxDesc: miopenTensorDescriptor_t,
    dx: *mut c_void,
    workSpace: *const c_void,
) -> miopenStatus_t {
    guard("miopenPoolingBackward", || {
        let (handle, pooling) = (arg::object("handle", handle)?, arg::object("poolDesc", poolDesc)?);
        let (alpha, beta) = (arg::scalar::<f32>("alpha", alpha)?, arg::scalar::<f32>("beta", beta)?);
        let (dyDesc, dxDesc) = (arg::tensor("dyDesc", dyDesc)?, arg::tensor("dxDesc", dxDesc)?);
        let problem = Problem::backward(pooling, dyDesc, dxDesc)?;
        arg::tensor("yDesc", yDesc)?.require_like("yDesc", dyDesc)?;
        arg::tensor("xDesc", xDesc)?.require_like("xDesc", dxDesc)?;
        commands::pooling(pooling, dxDesc, dyDesc, true);
        _ = (arg::value("y", y), arg::value("x", x));
        let operands = [
            Operand::input("dy", dyDesc, arg::mem("dy", dy)).role("pooled"),
            Operand::output("dx", dxDesc, arg::mem("dx", dx)).role("image"),
            Operand::bytes("workSpace", problem.workspace_bytes()?, arg::mem("workSpace", workSpace)),
        ];
        run(handle, problem, &operands, alpha, beta)
    })
}

/// Frees a descriptor.
#[no_mangle]
pub unsafe extern "C" fn miopenDestroyPoolingDescriptor(poolDesc: miopenPoolingDescriptor_t) -> miopenStatus_t {
    guard("miopenDestroyPoolingDescriptor", || arg::destroy("poolDesc", poolDesc))
}
