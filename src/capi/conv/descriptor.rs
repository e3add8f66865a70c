//! The convolution descriptor.

use std::ffi::c_int;
use std::mem::MaybeUninit;

use crate::capi::arg::{self, c_enum};
use crate::capi::status::{guard, miopenStatus_t};
use crate::capi::tensor::miopenTensorDescriptor_t;
use crate::error::{require, Result};
use crate::ops::conv::descriptor::{Convolution, Mode, Window, MAX_SPATIAL_AXES};

/// A convolution's mode, padding, strides, dilations, groups and attributes.
pub type miopenConvolutionDescriptor_t = *mut Convolution;

/// Ordinary or transposed.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum miopenConvolutionMode_t {
    /// Cross-correlation, with weights of lengths K, C / groups, ...
    miopenConvolution = 0,
    /// Its adjoint, with weights of lengths C, K / groups, ...
    miopenTranspose = 1,
    /// The same as `miopenConvolution`; set the group count apart.
    miopenGroupConv = 2,
    /// The same as `miopenConvolution`; set the group count apart.
    miopenDepthwise = 3,
}

c_enum!(miopenConvolutionMode_t => Mode { miopenConvolution => Ordinary, miopenTranspose => Transposed }
    also { miopenGroupConv => Ordinary, miopenDepthwise => Ordinary });

/// The attributes of a convolution.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum miopenConvolutionAttrib_t {
    /// -1 (the default), 0 or 1. It is stored, and changes nothing.
    MIOPEN_CONVOLUTION_ATTRIB_FP16_ALT_IMPL = 0,
    /// 1 pins the cost model's choice of solver, whatever Find has timed. The default is 0.
    MIOPEN_CONVOLUTION_ATTRIB_DETERMINISTIC = 1,
    /// 0 or 1 (the default). It is stored, and changes nothing.
    MIOPEN_CONVOLUTION_ATTRIB_FP8_ROUNDING_MODE = 2,
}

#[derive(Clone, Copy, Debug)]
pub enum Attribute {
    Fp16AltImpl,
    Deterministic,
    Fp8Rounding,
}

c_enum!(miopenConvolutionAttrib_t => Attribute {
    MIOPEN_CONVOLUTION_ATTRIB_FP16_ALT_IMPL => Fp16AltImpl,
    MIOPEN_CONVOLUTION_ATTRIB_DETERMINISTIC => Deterministic,
    MIOPEN_CONVOLUTION_ATTRIB_FP8_ROUNDING_MODE => Fp8Rounding,
});

fn require_2d(conv: &Convolution) -> Result<()> {
    let axes = conv.windows.len();
    require!(axes == 2, "convDesc", "has {axes} spatial axes, but this call needs 2; use its Nd form");
    Ok(())
}

fn set_output_pads(conv: &mut Convolution, pads: &[usize]) {
    conv.windows.iter_mut().zip(pads).for_each(|(window, &pad)| window.output_pad = pad);
}

unsafe fn output_lengths(
    conv: &Convolution,
    x: miopenTensorDescriptor_t,
    w: miopenTensorDescriptor_t,
) -> Result<Vec<c_int>> {
    let names = ["inputTensorDesc", "filterDesc"];
    let (x, w) = (arg::any_tensor(names[0], x)?, arg::any_tensor(names[1], w)?);
    let mut lengths = conv.output_lengths(names, x, w)?;
    lengths[1] = lengths[1].div_ceil(w.vector_width());
    arg::to_ints("convDesc", &lengths)
}

/// Makes a 2-D descriptor with no padding, and stride, dilation and group count 1.
#[no_mangle]
pub unsafe extern "C" fn miopenCreateConvolutionDescriptor(
    convDesc: *mut miopenConvolutionDescriptor_t,
) -> miopenStatus_t {
    guard("miopenCreateConvolutionDescriptor", || arg::create("convDesc", convDesc, Convolution::default()))
}

/// Sets a 2-D convolution, and resets the group count, the output padding and the attributes.
///
/// @param pad_h With pad_w, the zeros on each side of x
/// @param dilation_h With dilation_w, the distance between the taps of the filter: 1 for an ordinary one
#[no_mangle]
pub unsafe extern "C" fn miopenInitConvolutionDescriptor(
    convDesc: miopenConvolutionDescriptor_t,
    c_mode: MaybeUninit<miopenConvolutionMode_t>,
    pad_h: c_int,
    pad_w: c_int,
    stride_h: c_int,
    stride_w: c_int,
    dilation_h: c_int,
    dilation_w: c_int,
) -> miopenStatus_t {
    guard("miopenInitConvolutionDescriptor", || {
        let conv = arg::object_mut("convDesc", convDesc)?;
        let mode = arg::enumeration("c_mode", c_mode)?;
        let pads = [arg::at_least("pad_h", pad_h, 0)?, arg::at_least("pad_w", pad_w, 0)?];
        let strides = [arg::at_least("stride_h", stride_h, 1)?, arg::at_least("stride_w", stride_w, 1)?];
        let dilations = [arg::at_least("dilation_h", dilation_h, 1)?, arg::at_least("dilation_w", dilation_w, 1)?];
        *conv = Convolution::new(mode, &pads, &strides, &dilations);
        Ok(())
    })
}

/// The same for 2 or 3 spatial axes, with arrays in [D,] H, W order.
#[no_mangle]
pub unsafe extern "C" fn miopenInitConvolutionNdDescriptor(
    convDesc: miopenConvolutionDescriptor_t,
    spatialDim: c_int,
    padA: *const c_int,
    strideA: *const c_int,
    dilationA: *const c_int,
    c_mode: MaybeUninit<miopenConvolutionMode_t>,
) -> miopenStatus_t {
    guard("miopenInitConvolutionNdDescriptor", || {
        let conv = arg::object_mut("convDesc", convDesc)?;
        let axes = arg::within("spatialDim", spatialDim, 1..=MAX_SPATIAL_AXES)?;
        let (pads, strides) = (arg::dims("padA", padA, axes, 0)?, arg::dims("strideA", strideA, axes, 1)?);
        let dilations = arg::dims("dilationA", dilationA, axes, 1)?;
        *conv = Convolution::new(arg::enumeration("c_mode", c_mode)?, &pads, &strides, &dilations);
        Ok(())
    })
}

/// Gives the number of spatial axes.
#[no_mangle]
pub unsafe extern "C" fn miopenGetConvolutionSpatialDim(
    convDesc: miopenConvolutionDescriptor_t,
    spatialDim: *mut c_int,
) -> miopenStatus_t {
    guard("miopenGetConvolutionSpatialDim", || {
        let conv = arg::object("convDesc", convDesc)?;
        arg::out("spatialDim", spatialDim)?.set(conv.windows.len() as c_int);
        Ok(())
    })
}

/// Reads a 2-D descriptor. Every output is required.
#[no_mangle]
pub unsafe extern "C" fn miopenGetConvolutionDescriptor(
    convDesc: miopenConvolutionDescriptor_t,
    c_mode: *mut miopenConvolutionMode_t,
    pad_h: *mut c_int,
    pad_w: *mut c_int,
    stride_h: *mut c_int,
    stride_w: *mut c_int,
    dilation_h: *mut c_int,
    dilation_w: *mut c_int,
) -> miopenStatus_t {
    guard("miopenGetConvolutionDescriptor", || {
        let conv = arg::object("convDesc", convDesc)?;
        require_2d(conv)?;
        let mode = arg::out("c_mode", c_mode)?;
        let (h, w) = (conv.windows[0], conv.windows[1]);
        arg::set_each(
            ["pad_h", "pad_w", "stride_h", "stride_w", "dilation_h", "dilation_w"],
            [pad_h, pad_w, stride_h, stride_w, dilation_h, dilation_w],
            [h.pad, w.pad, h.stride, w.stride, h.dilation, w.dilation].map(|number| number as c_int),
        )?;
        mode.set(conv.mode.into());
        Ok(())
    })
}

/// Reads the first `requestedSpatialDim` axes. `spatialDim`, which gets the true count, and `c_mode` may be null.
#[no_mangle]
pub unsafe extern "C" fn miopenGetConvolutionNdDescriptor(
    convDesc: miopenConvolutionDescriptor_t,
    requestedSpatialDim: c_int,
    spatialDim: *mut c_int,
    padA: *mut c_int,
    strideA: *mut c_int,
    dilationA: *mut c_int,
    c_mode: *mut miopenConvolutionMode_t,
) -> miopenStatus_t {
    guard("miopenGetConvolutionNdDescriptor", || {
        let conv = arg::object("convDesc", convDesc)?;
        let requested = arg::within("requestedSpatialDim", requestedSpatialDim, 0..=conv.windows.len())?;
        let array =
            |name, pointer| if requested == 0 { Ok(arg::optional_out(name, pointer)) } else { arg::out(name, pointer) };
        let (pads, strides, dilations) =
            (array("padA", padA)?, array("strideA", strideA)?, array("dilationA", dilationA)?);
        let each =
            |field: fn(&Window) -> usize| conv.windows[..requested].iter().map(move |window| field(window) as c_int);
        pads.set_all(each(|window| window.pad));
        strides.set_all(each(|window| window.stride));
        dilations.set_all(each(|window| window.dilation));
        arg::optional_out("spatialDim", spatialDim).set(conv.windows.len() as c_int);
        arg::optional_out("c_mode", c_mode).set(conv.mode.into());
        Ok(())
    })
}

/// Splits the channels of x and of y into groups that do not mix. Depthwise has as many groups as x has channels.
#[no_mangle]
pub unsafe extern "C" fn miopenSetConvolutionGroupCount(
    convDesc: miopenConvolutionDescriptor_t,
    groupCount: c_int,
) -> miopenStatus_t {
    guard("miopenSetConvolutionGroupCount", || {
        let conv = arg::object_mut("convDesc", convDesc)?;
        conv.groups = arg::at_least("groupCount", groupCount, 1)?;
        Ok(())
    })
}

/// Lengthens a 2-D transposed convolution's output. Each value must be below its stride.
#[no_mangle]
pub unsafe extern "C" fn miopenSetTransposeConvOutputPadding(
    convDesc: miopenConvolutionDescriptor_t,
    adj_h: c_int,
    adj_w: c_int,
) -> miopenStatus_t {
    guard("miopenSetTransposeConvOutputPadding", || {
        let conv = arg::object_mut("convDesc", convDesc)?;
        require_2d(conv)?;
        set_output_pads(conv, &[arg::at_least("adj_h", adj_h, 0)?, arg::at_least("adj_w", adj_w, 0)?]);
        Ok(())
    })
}

/// The same, with one value for each of the descriptor's spatial axes.
#[no_mangle]
pub unsafe extern "C" fn miopenSetTransposeConvNdOutputPadding(
    convDesc: miopenConvolutionDescriptor_t,
    spatialDim: c_int,
    adjA: *const c_int,
) -> miopenStatus_t {
    guard("miopenSetTransposeConvNdOutputPadding", || {
        let conv = arg::object_mut("convDesc", convDesc)?;
        let axes = arg::within("spatialDim", spatialDim, conv.windows.len()..=conv.windows.len())?;
        set_output_pads(conv, &arg::dims("adjA", adjA, axes, 0)?);
        Ok(())
    })
}

/// Gives the lengths of a 2-D convolution's output. With weights in a vector layout, `c` counts vectors.
#[no_mangle]
pub unsafe extern "C" fn miopenGetConvolutionForwardOutputDim(
    convDesc: miopenConvolutionDescriptor_t,
    inputTensorDesc: miopenTensorDescriptor_t,
    filterDesc: miopenTensorDescriptor_t,
    n: *mut c_int,
    c: *mut c_int,
    h: *mut c_int,
    w: *mut c_int,
) -> miopenStatus_t {
    guard("miopenGetConvolutionForwardOutputDim", || {
        let conv = arg::object("convDesc", convDesc)?;
        require_2d(conv)?;
        arg::set_each(["n", "c", "h", "w"], [n, c, h, w], output_lengths(conv, inputTensorDesc, filterDesc)?)
    })
}

/// Gives the output's rank and its lengths, N and K first.
#[no_mangle]
pub unsafe extern "C" fn miopenGetConvolutionNdForwardOutputDim(
    convDesc: miopenConvolutionDescriptor_t,
    inputTensorDesc: miopenTensorDescriptor_t,
    filterDesc: miopenTensorDescriptor_t,
    nDim: *mut c_int,
    outputTensorDimA: *mut c_int,
) -> miopenStatus_t {
    guard("miopenGetConvolutionNdForwardOutputDim", || {
        let conv = arg::object("convDesc", convDesc)?;
        let lengths = output_lengths(conv, inputTensorDesc, filterDesc)?;
        let (rank, out) = (arg::out("nDim", nDim)?, arg::out("outputTensorDimA", outputTensorDimA)?);
        rank.set(lengths.len() as c_int);
        out.set_all(lengths);
        Ok(())
    })
}

/// Reads the number of groups.
#[no_mangle]
pub unsafe extern "C" fn miopenGetConvolutionGroupCount(
    convDesc: miopenConvolutionDescriptor_t,
    groupCount: *mut c_int,
) -> miopenStatus_t {
    guard("miopenGetConvolutionGroupCount", || {
        arg::set_each(["groupCount"], [groupCount], [arg::object("convDesc", convDesc)?.groups as c_int])
    })
}

/// Sets an attribute.
#[no_mangle]
pub unsafe extern "C" fn miopenSetConvolutionAttribute(
    convDesc: miopenConvolutionDescriptor_t,
    attr: MaybeUninit<miopenConvolutionAttrib_t>,
    value: c_int,
) -> miopenStatus_t {
    guard("miopenSetConvolutionAttribute", || {
        let conv = arg::object_mut("convDesc", convDesc)?;
        match arg::enumeration("attr", attr)? {
            Attribute::Deterministic => conv.deterministic = arg::within("value", value, 0..=1)? == 1,
            Attribute::Fp8Rounding => conv.fp8_rounding = arg::within("value", value, 0..=1)? as i32,
            Attribute::Fp16AltImpl => {
                require!((-1..=1).contains(&arg::value("value", value)), "value", "is {value}, but must be -1, 0 or 1");
                conv.fp16_alt_impl = value;
            }
        }
        Ok(())
    })
}

/// Reads an attribute.
#[no_mangle]
pub unsafe extern "C" fn miopenGetConvolutionAttribute(
    convDesc: miopenConvolutionDescriptor_t,
    attr: MaybeUninit<miopenConvolutionAttrib_t>,
    value: *mut c_int,
) -> miopenStatus_t {
    guard("miopenGetConvolutionAttribute", || {
        let conv = arg::object("convDesc", convDesc)?;
        let current = match arg::enumeration("attr", attr)? {
            Attribute::Deterministic => conv.deterministic.into(),
            Attribute::Fp8Rounding => conv.fp8_rounding,
            Attribute::Fp16AltImpl => conv.fp16_alt_impl,
        };
        arg::out("value", value)?.set(current);
        Ok(())
    })
}

/// Frees a descriptor.
#[no_mangle]
pub unsafe extern "C" fn miopenDestroyConvolutionDescriptor(convDesc: miopenConvolutionDescriptor_t) -> miopenStatus_t {
    guard("miopenDestroyConvolutionDescriptor", || arg::destroy("convDesc", convDesc))
}
