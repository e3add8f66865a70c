//! Recurrent networks on sequence tensors, which describe a whole batch at once.

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;

use super::batch::Described::Whole;
use super::batch::{unread, Batch, Weights};
use super::descriptor::miopenRNNDescriptor_t;
use crate::capi::arg::{self, c_enum, CEnum};
use crate::capi::handle::miopenHandle_t;
use crate::capi::operands::given;
use crate::capi::status::{guard, miopenStatus_t};
use crate::capi::tensor::miopenDataType_t;
use crate::capi::tensor::miopenTensorDescriptor_t;
use crate::error::require;
use crate::ops::rnn::{SequenceLayout, Sequences};

/// A batch of sequences: their layout, width and lengths.
pub type miopenSeqTensorDescriptor_t = *mut Sequences;

/// How the sequences lie.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum miopenRNNBaseLayout_t {
    miopenRNNDataUnknownLayout = 0,
    /// Step after step, each with only the sequences that are that long. The longest comes first.
    miopenRNNDataSeqMajorNotPadded = 1,
    /// Steps x batch x width, in any order of length.
    miopenRNNDataSeqMajorPadded = 2,
    /// Batch x steps x width, in any order of length.
    miopenRNNDataBatchMajorPadded = 3,
}

/// Training applies dropout, and fills the reserve space.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum miopenRNNFWDMode_t {
    miopenRNNTraining = 0,
    miopenRNNInference = 1,
}

c_enum!(miopenRNNBaseLayout_t => SequenceLayout {
    miopenRNNDataUnknownLayout => Unknown,
    miopenRNNDataSeqMajorNotPadded => Packed,
    miopenRNNDataSeqMajorPadded => StepsFirst,
    miopenRNNDataBatchMajorPadded => BatchFirst,
});

impl CEnum for miopenRNNFWDMode_t {
    /// Whether it trains.
    type Meaning = bool;
    const NAME: &'static str = "miopenRNNFWDMode_t";
    fn decode(raw: c_int) -> Option<bool> {
        (0..=1).contains(&raw).then_some(raw == 0)
    }
}

/// Makes a descriptor, which must be set before use.
#[no_mangle]
pub unsafe extern "C" fn miopenCreateSeqTensorDescriptor(
    tensorDesc: *mut miopenSeqTensorDescriptor_t,
) -> miopenStatus_t {
    guard("miopenCreateSeqTensorDescriptor", || arg::create("tensorDesc", tensorDesc, Sequences::default()))
}

/// Frees a descriptor.
#[no_mangle]
pub unsafe extern "C" fn miopenDestroySeqTensorDescriptor(tensorDesc: miopenSeqTensorDescriptor_t) -> miopenStatus_t {
    guard("miopenDestroySeqTensorDescriptor", || arg::destroy("tensorDesc", tensorDesc))
}

/// Describes batchSize sequences of vectorSize values in each step.
///
/// @param sequenceLenArray A host array of batchSize lengths. A pass needs each to be at least 1
/// @param paddingMarker Null for 0, or points to the element, in host memory, that an output has past a sequence's end
#[no_mangle]
pub unsafe extern "C" fn miopenSetRNNDataSeqTensorDescriptor(
    seqTensorDesc: miopenSeqTensorDescriptor_t,
    dataType: MaybeUninit<miopenDataType_t>,
    layout: MaybeUninit<miopenRNNBaseLayout_t>,
    maxSequenceLen: c_int,
    batchSize: c_int,
    vectorSize: c_int,
    sequenceLenArray: *const c_int,
    paddingMarker: *mut c_void,
) -> miopenStatus_t {
    guard("miopenSetRNNDataSeqTensorDescriptor", || {
        let (descriptor, data_type) =
            (arg::object_mut("seqTensorDesc", seqTensorDesc)?, arg::enumeration("dataType", dataType)?);
        let lengths = arg::array("sequenceLenArray", sequenceLenArray, arg::at_least("batchSize", batchSize, 1)?)?;
        require!(
            lengths.iter().all(|&length| length >= 0),
            "sequenceLenArray",
            "holds a negative length, but each must be at least 0"
        );
        let marker = (!arg::value("paddingMarker", paddingMarker).is_null())
            .then(|| std::slice::from_raw_parts(paddingMarker.cast::<u8>(), data_type.bytes()).to_vec());
        let sequences = Sequences {
            data_type,
            layout: arg::enumeration("layout", layout)?,
            most_steps: arg::at_least("maxSequenceLen", maxSequenceLen, 1)?,
            width: arg::at_least("vectorSize", vectorSize, 1)?,
            lengths: lengths.iter().map(|&length| length as usize).collect(),
            marker,
        };
        sequences.check().map(|()| *descriptor = sequences)
    })
}

/// Reads the descriptor, with at most sequenceLenArrayLimit lengths. Any output may be null. paddingMarker is written
/// only if one was set.
#[no_mangle]
pub unsafe extern "C" fn miopenGetRNNDataSeqTensorDescriptor(
    seqTensorDesc: miopenSeqTensorDescriptor_t,
    dataType: *mut miopenDataType_t,
    layout: *mut miopenRNNBaseLayout_t,
    maxSequenceLen: *mut c_int,
    batchSize: *mut c_int,
    vectorSize: *mut c_int,
    sequenceLenArrayLimit: c_int,
    sequenceLenArray: *mut c_int,
    paddingMarker: *mut c_void,
) -> miopenStatus_t {
    guard("miopenGetRNNDataSeqTensorDescriptor", || {
        let (sequences, most) = (
            arg::object("seqTensorDesc", seqTensorDesc)?,
            arg::at_least("sequenceLenArrayLimit", sequenceLenArrayLimit, 0)?,
        );
        arg::optional_out("dataType", dataType).set(sequences.data_type.into());
        arg::optional_out("layout", layout).set(sequences.layout.into());
        arg::optional_out("maxSequenceLen", maxSequenceLen).set(sequences.most_steps as c_int);
        arg::optional_out("batchSize", batchSize).set(sequences.lengths.len() as c_int);
        arg::optional_out("vectorSize", vectorSize).set(sequences.width as c_int);
        arg::optional_out("sequenceLenArray", sequenceLenArray)
            .set_all(sequences.lengths.iter().take(most).map(|&length| length as c_int));
        arg::optional_out("paddingMarker", paddingMarker.cast::<u8>())
            .set_all(sequences.marker.iter().flatten().copied());
        Ok(())
    })
}

/// Gives the sizes of the workspace and the reserve space. Inference needs no reserve space. Either output may be null.
#[no_mangle]
pub unsafe extern "C" fn miopenGetRNNTempSpaceSizes(
    handle: miopenHandle_t,
    rnnDesc: miopenRNNDescriptor_t,
    xDesc: miopenSeqTensorDescriptor_t,
    fwdMode: MaybeUninit<miopenRNNFWDMode_t>,
    workSpaceSize: *mut usize,
    reserveSpaceSize: *mut usize,
) -> miopenStatus_t {
    guard("miopenGetRNNTempSpaceSizes", || {
        arg::object("handle", handle)?;
        let (network, trains) =
            (Batch::of(rnnDesc)?.network(["xDesc", "x"], Whole(xDesc))?, arg::enumeration("fwdMode", fwdMode)?);
        arg::optional_out("workSpaceSize", workSpaceSize).set(network.workspace_bytes());
        arg::optional_out("reserveSpaceSize", reserveSpaceSize).set(if trains { network.reserve_bytes() } else { 0 });
        Ok(())
    })
}

/// `miopenRNNForwardTraining` or `miopenRNNForwardInference`, on sequence tensors. xDesc and yDesc have the same
/// lengths, and may differ in layout. The states keep the sequences in the caller's order.
#[no_mangle]
pub unsafe extern "C" fn miopenRNNForward(
    handle: miopenHandle_t,
    rnnDesc: miopenRNNDescriptor_t,
    fwdMode: MaybeUninit<miopenRNNFWDMode_t>,
    xDesc: miopenSeqTensorDescriptor_t,
    x: *const c_void,
    hDesc: miopenTensorDescriptor_t,
    hx: *const c_void,
    hy: *mut c_void,
    cDesc: miopenTensorDescriptor_t,
    cx: *const c_void,
    cy: *mut c_void,
    yDesc: miopenSeqTensorDescriptor_t,
    y: *mut c_void,
    w: *const c_void,
    weightSpaceSize: usize,
    workSpace: *mut c_void,
    workSpaceNumBytes: usize,
    reserveSpace: *mut c_void,
    reserveSpaceNumBytes: usize,
) -> miopenStatus_t {
    guard("miopenRNNForward", || {
        let tensors = [(["xDesc", "x"], Whole(xDesc), x), (["yDesc", "y"], Whole(yDesc), y)];
        let states = [given!(hDesc, hx), given!(cDesc, cx), given!(hDesc, hy), given!(cDesc, cy)];
        let reserved =
            arg::enumeration("fwdMode", fwdMode)?.then_some((reserveSpace.cast_const(), reserveSpaceNumBytes));
        if reserved.is_none() {
            arg::value("reserveSpace", reserveSpace);
            arg::value("reserveSpaceNumBytes", reserveSpaceNumBytes);
        }
        Batch::of(rnnDesc)?.forward(
            handle,
            tensors,
            states,
            (Weights::Bytes(weightSpaceSize), w),
            (workSpace, workSpaceNumBytes),
            reserved,
        )
    })
}

/// `miopenRNNBackwardData` on sequence tensors.
#[no_mangle]
pub unsafe extern "C" fn miopenRNNBackwardSeqData(
    handle: miopenHandle_t,
    rnnDesc: miopenRNNDescriptor_t,
    yDesc: miopenSeqTensorDescriptor_t,
    y: *const c_void,
    dy: *const c_void,
    hDesc: miopenTensorDescriptor_t,
    hx: *const c_void,
    dhy: *const c_void,
    dhx: *mut c_void,
    cDesc: miopenTensorDescriptor_t,
    cx: *const c_void,
    dcy: *const c_void,
    dcx: *mut c_void,
    xDesc: miopenSeqTensorDescriptor_t,
    dx: *mut c_void,
    w: *const c_void,
    weightSpaceSize: usize,
    workSpace: *mut c_void,
    workSpaceNumBytes: usize,
    reserveSpace: *mut c_void,
    reserveSpaceNumBytes: usize,
) -> miopenStatus_t {
    guard("miopenRNNBackwardSeqData", || {
        unread(["y", "hx", "cx"], [y, hx, cx]);
        let tensors = [(["xDesc", "dx"], Whole(xDesc), dx.cast_const()), (["yDesc", "dy"], Whole(yDesc), dy)];
        let states = [given!(hDesc, dhy), given!(cDesc, dcy), given!(hDesc, dhx), given!(cDesc, dcx)];
        let spaces = [(workSpace.cast_const(), workSpaceNumBytes), (reserveSpace, reserveSpaceNumBytes)];
        Batch::of(rnnDesc)?.backward_data(handle, tensors, states, (Weights::Bytes(weightSpaceSize), w), spaces)
    })
}

/// `miopenRNNBackwardWeights` on sequence tensors.
#[no_mangle]
pub unsafe extern "C" fn miopenRNNBackwardWeightsSeqTensor(
    handle: miopenHandle_t,
    rnnDesc: miopenRNNDescriptor_t,
    xDesc: miopenSeqTensorDescriptor_t,
    x: *const c_void,
    hDesc: miopenTensorDescriptor_t,
    hx: *const c_void,
    yDesc: miopenSeqTensorDescriptor_t,
    y: *const c_void,
    dw: *mut c_void,
    weightSpaceSize: usize,
    workSpace: *mut c_void,
    workSpaceNumBytes: usize,
    reserveSpace: *const c_void,
    reserveSpaceNumBytes: usize,
) -> miopenStatus_t {
    guard("miopenRNNBackwardWeightsSeqTensor", || {
        unread(["hDesc", "hx", "yDesc", "y"], [hDesc.cast(), hx, yDesc.cast(), y]);
        let spaces = [(workSpace.cast_const(), workSpaceNumBytes), (reserveSpace, reserveSpaceNumBytes)];
        Batch::of(rnnDesc)?.backward_weights(
            handle,
            (["xDesc", "x"], Whole(xDesc), x),
            (Weights::Bytes(weightSpaceSize), dw),
            spaces,
        )
    })
}
