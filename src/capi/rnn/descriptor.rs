//! The descriptor of a recurrent network.

use std::ffi::c_int;
use std::mem::MaybeUninit;

use crate::capi::arg::{self, c_enum, CEnum};
use crate::capi::dropout::miopenDropoutDescriptor_t;
use crate::capi::status::{guard, miopenStatus_t};
use crate::capi::tensor::miopenDataType_t;
use crate::error::{require, Result};
use crate::ops::rnn::{Algorithm, Bias, Cell, Direction, Input, Rnn, RnnDescriptor};
use crate::tensor::DataType;

/// A recurrent network's cell, size and type.
pub type miopenRNNDescriptor_t = *mut RnnDescriptor;

/// The cell. Each gate has an input term a = W x + bW and a recurrent term u = R h + bR; s is the logistic function.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum miopenRNNMode_t {
    /// h = max(a + u, 0)
    miopenRNNRELU = 0,
    /// h = tanh(a + u)
    miopenRNNTANH = 1,
    /// Gates i, f, o = s(a + u) and g = tanh(a + u), in this order; c = f c + i g; h = o tanh(c)
    miopenLSTM = 2,
    /// Gates z, r = s(a + u) and n = tanh(a + r u), in this order; h = (1 - z) n + z h
    miopenGRU = 3,
}

c_enum!(miopenRNNMode_t => Cell {
    miopenRNNRELU => Relu,
    miopenRNNTANH => Tanh,
    miopenLSTM => Lstm,
    miopenGRU => Gru,
});

/// How the first layer takes its input.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum miopenRNNInputMode_t {
    /// a = W x + bW
    miopenRNNlinear = 0,
    /// a = x + bW, so x is as wide as the hidden size
    miopenRNNskip = 1,
}

c_enum!(miopenRNNInputMode_t => Input {
    miopenRNNlinear => Linear,
    miopenRNNskip => Skip,
});

/// All values give the same results.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum miopenRNNAlgo_t {
    miopenRNNdefault = 0,
    miopenRNNfundamental = 1,
    miopenRNNroundedDynamic = 2,
}

c_enum!(miopenRNNAlgo_t => Algorithm {
    miopenRNNdefault => Default,
    miopenRNNfundamental => Fundamental,
    miopenRNNroundedDynamic => RoundedDynamic,
});

/// With both directions, a row of a layer's output has the forward half first.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum miopenRNNDirectionMode_t {
    miopenRNNunidirection = 0,
    miopenRNNbidirection = 1,
}

c_enum!(miopenRNNDirectionMode_t => Direction {
    miopenRNNunidirection => One,
    miopenRNNbidirection => Both,
});

/// Whether the gates have the biases bW and bR.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum miopenRNNBiasMode_t {
    miopenRNNNoBias = 0,
    miopenRNNwithBias = 1,
}

c_enum!(miopenRNNBiasMode_t => Bias {
    miopenRNNNoBias => Without,
    miopenRNNwithBias => With,
});

/// No function takes this.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum miopenRNNGEMMalgoMode_t {
    miopenRNNAlgoGEMM = 0,
}

/// Makes a descriptor of one tanh layer with 0 units, which must be set before use.
#[no_mangle]
pub unsafe extern "C" fn miopenCreateRNNDescriptor(rnnDesc: *mut miopenRNNDescriptor_t) -> miopenStatus_t {
    guard("miopenCreateRNNDescriptor", || {
        arg::create("rnnDesc", rnnDesc, RnnDescriptor::new(Rnn { layers: 1, ..Rnn::default() }, None))
    })
}

unsafe fn read(
    rnn: &Rnn,
    rnnMode: *mut miopenRNNMode_t,
    algoMode: *mut miopenRNNAlgo_t,
    inputMode: *mut miopenRNNInputMode_t,
    dirMode: *mut miopenRNNDirectionMode_t,
    biasMode: *mut miopenRNNBiasMode_t,
    [hiddenSize, layer]: [*mut c_int; 2],
) {
    arg::optional_out("rnnMode", rnnMode).set(rnn.cell.into());
    arg::optional_out("algoMode", algoMode).set(rnn.algorithm.into());
    arg::optional_out("inputMode", inputMode).set(rnn.input.into());
    arg::optional_out("dirMode", dirMode).set(rnn.direction.into());
    arg::optional_out("biasMode", biasMode).set(rnn.bias.into());
    arg::optional_out("hiddenSize", hiddenSize).set(rnn.hidden as c_int);
    arg::optional_out("layer", layer).set(rnn.layers as c_int);
}

/// Reads the descriptor. Any output may be null.
#[no_mangle]
pub unsafe extern "C" fn miopenGetRNNDescriptor(
    rnnDesc: miopenRNNDescriptor_t,
    rnnMode: *mut miopenRNNMode_t,
    algoMode: *mut miopenRNNAlgo_t,
    inputMode: *mut miopenRNNInputMode_t,
    dirMode: *mut miopenRNNDirectionMode_t,
    biasMode: *mut miopenRNNBiasMode_t,
    hiddenSize: *mut c_int,
    layer: *mut c_int,
) -> miopenStatus_t {
    guard("miopenGetRNNDescriptor", || {
        let rnn = arg::object("rnnDesc", rnnDesc)?.rnn;
        read(&rnn, rnnMode, algoMode, inputMode, dirMode, biasMode, [hiddenSize, layer]);
        Ok(())
    })
}

/// Reads the descriptor. Any output may be null. After miopenSetRNNDescriptor, the dropout descriptor is one of rate 0
/// that belongs to rnnDesc.
#[no_mangle]
pub unsafe extern "C" fn miopenGetRNNDescriptor_V2(
    rnnDesc: miopenRNNDescriptor_t,
    hiddenSize: *mut c_int,
    layer: *mut c_int,
    dropoutDesc: *mut miopenDropoutDescriptor_t,
    inputMode: *mut miopenRNNInputMode_t,
    dirMode: *mut miopenRNNDirectionMode_t,
    rnnMode: *mut miopenRNNMode_t,
    biasMode: *mut miopenRNNBiasMode_t,
    algoMode: *mut miopenRNNAlgo_t,
    dataType: *mut miopenDataType_t,
) -> miopenStatus_t {
    guard("miopenGetRNNDescriptor_V2", || {
        let descriptor = arg::object("rnnDesc", rnnDesc)?;
        read(&descriptor.rnn, rnnMode, algoMode, inputMode, dirMode, biasMode, [hiddenSize, layer]);
        let dropout = descriptor.borrowed_dropout.unwrap_or(&raw mut (*rnnDesc).own_dropout);
        arg::optional_out("dropoutDesc", dropoutDesc).set(dropout);
        arg::optional_out("dataType", dataType).set(descriptor.rnn.data_type.into());
        Ok(())
    })
}

/// Frees a descriptor, but not a dropout descriptor that it borrows.
#[no_mangle]
pub unsafe extern "C" fn miopenDestroyRNNDescriptor(rnnDesc: miopenRNNDescriptor_t) -> miopenStatus_t {
    guard("miopenDestroyRNNDescriptor", || arg::destroy("rnnDesc", rnnDesc))
}

unsafe fn described(
    [hsize, nlayers]: [c_int; 2],
    inMode: MaybeUninit<miopenRNNInputMode_t>,
    direction: MaybeUninit<miopenRNNDirectionMode_t>,
    rnnMode: MaybeUninit<miopenRNNMode_t>,
    biasMode: MaybeUninit<miopenRNNBiasMode_t>,
    algo: MaybeUninit<miopenRNNAlgo_t>,
    dataType: MaybeUninit<miopenDataType_t>,
) -> Result<Rnn> {
    let rnn = Rnn {
        hidden: arg::at_least("hsize", hsize, 0)?,
        layers: arg::at_least("nlayers", nlayers, 0)?,
        input: arg::enumeration("inMode", inMode)?,
        direction: arg::enumeration("direction", direction)?,
        cell: arg::enumeration("rnnMode", rnnMode)?,
        bias: arg::enumeration("biasMode", biasMode)?,
        algorithm: arg::enumeration("algo", algo)?,
        data_type: arg::enumeration("dataType", dataType)?,
    };
    let is_float = DataType::FLOATS.contains(&rnn.data_type);
    require!(is_float, "dataType", "is {}, but must be miopenFloat, miopenHalf or miopenBFloat16", rnn.data_type);
    Ok(rnn)
}

/// Describes nlayers layers of hsize units in each direction, without dropout.
#[no_mangle]
pub unsafe extern "C" fn miopenSetRNNDescriptor(
    rnnDesc: miopenRNNDescriptor_t,
    hsize: c_int,
    nlayers: c_int,
    inMode: MaybeUninit<miopenRNNInputMode_t>,
    direction: MaybeUninit<miopenRNNDirectionMode_t>,
    rnnMode: MaybeUninit<miopenRNNMode_t>,
    biasMode: MaybeUninit<miopenRNNBiasMode_t>,
    algo: MaybeUninit<miopenRNNAlgo_t>,
    dataType: MaybeUninit<miopenDataType_t>,
) -> miopenStatus_t {
    guard("miopenSetRNNDescriptor", || {
        let descriptor = arg::object_mut("rnnDesc", rnnDesc)?;
        let rnn = described([hsize, nlayers], inMode, direction, rnnMode, biasMode, algo, dataType)?;
        *descriptor = RnnDescriptor::new(rnn, None);
        Ok(())
    })
}

/// The same, with dropout between the layers in training. dropoutDesc is borrowed, so it must outlive its use here, and
/// later changes to it take effect. It may be null. Unless it has state_evo set, all layers and calls share one mask.
/// The masks are the last bytes of the reserve space's queried size: for each layer but the last, one byte for each
/// element of its packed output. With use_mask they are read from there, and none is drawn.
#[no_mangle]
pub unsafe extern "C" fn miopenSetRNNDescriptor_V2(
    rnnDesc: miopenRNNDescriptor_t,
    hsize: c_int,
    nlayers: c_int,
    dropoutDesc: miopenDropoutDescriptor_t,
    inMode: MaybeUninit<miopenRNNInputMode_t>,
    direction: MaybeUninit<miopenRNNDirectionMode_t>,
    rnnMode: MaybeUninit<miopenRNNMode_t>,
    biasMode: MaybeUninit<miopenRNNBiasMode_t>,
    algo: MaybeUninit<miopenRNNAlgo_t>,
    dataType: MaybeUninit<miopenDataType_t>,
) -> miopenStatus_t {
    guard("miopenSetRNNDescriptor_V2", || {
        let descriptor = arg::object_mut("rnnDesc", rnnDesc)?;
        let rnn = described([hsize, nlayers], inMode, direction, rnnMode, biasMode, algo, dataType)?;
        (descriptor.rnn, descriptor.borrowed_dropout) = (rnn, Some(arg::value("dropoutDesc", dropoutDesc)));
        Ok(())
    })
}

/// How x and y lie in the calls that take a descriptor for each time step.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum miopenRNNPaddingMode_t {
    /// The steps lie back to back.
    miopenRNNIONotPadded = 0,
    /// Every step takes the room of the first, which is packed. An output has zeros in the gaps.
    miopenRNNIOWithPadding = 1,
}

impl CEnum for miopenRNNPaddingMode_t {
    type Meaning = bool;
    const NAME: &'static str = "miopenRNNPaddingMode_t";
    fn decode(raw: c_int) -> Option<bool> {
        (0..=1).contains(&raw).then_some(raw == 1)
    }
}

/// Sets the padding mode. A sequence descriptor has its own layout, which this does not change.
#[no_mangle]
pub unsafe extern "C" fn miopenSetRNNPaddingMode(
    rnnDesc: miopenRNNDescriptor_t,
    paddingMode: MaybeUninit<miopenRNNPaddingMode_t>,
) -> miopenStatus_t {
    guard("miopenSetRNNPaddingMode", || {
        arg::object_mut("rnnDesc", rnnDesc)?.is_padded = arg::enumeration("paddingMode", paddingMode)?;
        Ok(())
    })
}

/// Reads the padding mode.
#[no_mangle]
pub unsafe extern "C" fn miopenGetRNNPaddingMode(
    rnnDesc: miopenRNNDescriptor_t,
    paddingMode: *mut miopenRNNPaddingMode_t,
) -> miopenStatus_t {
    guard("miopenGetRNNPaddingMode", || {
        use miopenRNNPaddingMode_t::*;
        let is_padded = arg::object("rnnDesc", rnnDesc)?.is_padded;
        arg::set_each(
            ["paddingMode"],
            [paddingMode],
            [if is_padded { miopenRNNIOWithPadding } else { miopenRNNIONotPadded }],
        )
    })
}
