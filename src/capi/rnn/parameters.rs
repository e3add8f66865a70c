//! A recurrent network's weight buffer, and the matrices and biases in it.

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;

use super::descriptor::miopenRNNDescriptor_t;
use crate::capi::arg;
use crate::capi::handle::miopenHandle_t;
use crate::capi::status::{guard, miopenStatus_t};
use crate::capi::tensor::{miopenDataType_t, miopenTensorDescriptor_t};
use crate::error::{require, Error, Result};
use crate::ops::rnn::{Parameter, ParameterCopy, Rnn, Steps, Weights};
use crate::runtime::Mem;
use crate::runtime::{Call, Handle, Operand};
use crate::tensor::Tensor;

/// For the size queries, which check types.
unsafe fn typed_weights(
    handle: miopenHandle_t,
    rnnDesc: miopenRNNDescriptor_t,
    xDesc: miopenTensorDescriptor_t,
) -> Result<(Rnn, Weights)> {
    arg::object("handle", handle)?;
    let (rnn, x) = (arg::object("rnnDesc", rnnDesc)?.rnn, arg::tensor("xDesc", xDesc)?);
    x.require_type("xDesc", &[rnn.data_type])?;
    Ok((rnn, Weights::new(&rnn, Steps::width_of("xDesc", x)?)?))
}

unsafe fn whole_buffer(rnn: &Rnn, weights: &Weights, dtype: MaybeUninit<miopenDataType_t>) -> Result<Tensor> {
    let dtype = arg::enumeration("dtype", dtype)?;
    require!(dtype == rnn.data_type, "dtype", "is {dtype}, but must be the network's {}", rnn.data_type);
    weights.tensor()
}

/// For the accessors, which take only the input's width from xDesc.
unsafe fn weights(rnnDesc: miopenRNNDescriptor_t, xDesc: miopenTensorDescriptor_t) -> Result<Weights> {
    Weights::new(&arg::object("rnnDesc", rnnDesc)?.rnn, Steps::width_of("xDesc", arg::tensor("xDesc", xDesc)?)?)
}

fn find_matrix(weights: &Weights, layer: c_int, paramID: c_int) -> Result<Option<Parameter>> {
    weights.matrix(arg::at_least("layer", layer, 0)?, arg::at_least("paramID", paramID, 0)?)
}

fn matrix(weights: &Weights, layer: c_int, paramID: c_int) -> Result<Parameter> {
    find_matrix(weights, layer, paramID)?.ok_or_else(|| {
        Error::bad_parm(
            "paramID",
            format_args!("is {paramID}, but the first layer has no input weights: the input is skipped"),
        )
    })
}

fn bias(weights: &Weights, layer: c_int, biasID: c_int) -> Result<Option<Parameter>> {
    weights.bias(arg::at_least("layer", layer, 0)?, arg::at_least("biasID", biasID, 0)?)
}

/// A call that copies a parameter. `names` are those of its descriptor and its buffer.
struct Transfer<'a> {
    handle: &'a Handle,
    w: Mem,
    names: [&'static str; 2],
    descriptor: miopenTensorDescriptor_t,
    data: Mem,
}

impl Transfer<'_> {
    unsafe fn new(
        handle: miopenHandle_t,
        wDesc: miopenTensorDescriptor_t,
        w: *const c_void,
        names: [&'static str; 2],
        descriptor: miopenTensorDescriptor_t,
        data: *const c_void,
    ) -> Result<Self> {
        let handle = arg::object("handle", handle)?;
        arg::optional_object("wDesc", wDesc);
        Ok(Self { handle, w: arg::mem("w", w), names, descriptor, data: arg::mem(names[1], data) })
    }

    fn run(&self, copy: &ParameterCopy, data: Operand) -> Result<()> {
        let operands = [copy.weights(self.w), data.role("parameter").in_place_of(&["w"])];
        self.handle.run(copy, &Call { operands: &operands, scalars: &[] })
    }

    unsafe fn get(&self, parameter: Parameter) -> Result<()> {
        let descriptor = arg::object_mut(self.names[0], self.descriptor)?;
        if !self.data.is_null() {
            self.run(&parameter.get(), Operand::output(self.names[1], &parameter.tensor, self.data))?;
        }
        *descriptor = parameter.tensor;
        Ok(())
    }

    unsafe fn set(&self, parameter: Parameter) -> Result<()> {
        let from = arg::tensor(self.names[0], self.descriptor)?;
        self.run(&parameter.set(self.names[0], from)?, Operand::input(self.names[1], from, self.data))
    }
}

unsafe fn locate(
    parameter: Parameter,
    names: [&str; 2],
    descriptor: miopenTensorDescriptor_t,
    offset: *mut usize,
) -> Result<()> {
    *arg::object_mut(names[0], descriptor)? = parameter.tensor;
    arg::optional_out(names[1], offset).set(parameter.offset);
    Ok(())
}

/// The size of the weight buffer. xDesc is one step's descriptor.
#[no_mangle]
pub unsafe extern "C" fn miopenGetRNNParamsSize(
    handle: miopenHandle_t,
    rnnDesc: miopenRNNDescriptor_t,
    xDesc: miopenTensorDescriptor_t,
    numBytes: *mut usize,
    dtype: MaybeUninit<miopenDataType_t>,
) -> miopenStatus_t {
    guard("miopenGetRNNParamsSize", || {
        let (rnn, weights) = typed_weights(handle, rnnDesc, xDesc)?;
        let count = whole_buffer(&rnn, &weights, dtype)?.count();
        arg::set_each(["numBytes"], [numBytes], [count * rnn.queried_element_bytes()])
    })
}

/// Sets wDesc to a packed tensor as large as the weight buffer.
#[no_mangle]
pub unsafe extern "C" fn miopenGetRNNParamsDescriptor(
    handle: miopenHandle_t,
    rnnDesc: miopenRNNDescriptor_t,
    xDesc: miopenTensorDescriptor_t,
    wDesc: miopenTensorDescriptor_t,
    dtype: MaybeUninit<miopenDataType_t>,
) -> miopenStatus_t {
    guard("miopenGetRNNParamsDescriptor", || {
        let (rnn, weights) = typed_weights(handle, rnnDesc, xDesc)?;
        let tensor = whole_buffer(&rnn, &weights, dtype)?;
        arg::to_ints("rnnDesc", tensor.lengths())?;
        *arg::object_mut("wDesc", wDesc)? = tensor;
        Ok(())
    })
}

/// The size of one gate's matrix. `layer` is the layer times the directions, plus the direction. With G gates, paramID
/// is g for gate g's input weights and G + g for its recurrent weights. A matrix has one row for each unit.
#[no_mangle]
pub unsafe extern "C" fn miopenGetRNNLayerParamSize(
    handle: miopenHandle_t,
    rnnDesc: miopenRNNDescriptor_t,
    layer: c_int,
    xDesc: miopenTensorDescriptor_t,
    paramID: c_int,
    numBytes: *mut usize,
) -> miopenStatus_t {
    guard("miopenGetRNNLayerParamSize", || {
        let (rnn, weights) = typed_weights(handle, rnnDesc, xDesc)?;
        let count = find_matrix(&weights, layer, paramID)?.map_or(0, |matrix| matrix.tensor.count());
        arg::set_each(["numBytes"], [numBytes], [count * rnn.queried_element_bytes()])
    })
}

/// The size of one gate's bias. `layer` and biasID count as for the matrices.
#[no_mangle]
pub unsafe extern "C" fn miopenGetRNNLayerBiasSize(
    handle: miopenHandle_t,
    rnnDesc: miopenRNNDescriptor_t,
    layer: c_int,
    biasID: c_int,
    numBytes: *mut usize,
) -> miopenStatus_t {
    guard("miopenGetRNNLayerBiasSize", || {
        arg::object("handle", handle)?;
        let rnn = arg::object("rnnDesc", rnnDesc)?.rnn;
        bias(&Weights::new(&rnn, 0)?, layer, biasID)?;
        arg::set_each(["numBytes"], [numBytes], [rnn.hidden * rnn.queried_element_bytes()])
    })
}

/// Describes a matrix in paramDesc and, unless layerParam is null, copies it there from w.
#[no_mangle]
pub unsafe extern "C" fn miopenGetRNNLayerParam(
    handle: miopenHandle_t,
    rnnDesc: miopenRNNDescriptor_t,
    layer: c_int,
    xDesc: miopenTensorDescriptor_t,
    wDesc: miopenTensorDescriptor_t,
    w: *const c_void,
    paramID: c_int,
    paramDesc: miopenTensorDescriptor_t,
    layerParam: *mut c_void,
) -> miopenStatus_t {
    guard("miopenGetRNNLayerParam", || {
        let transfer = Transfer::new(handle, wDesc, w, ["paramDesc", "layerParam"], paramDesc, layerParam)?;
        transfer.get(matrix(&weights(rnnDesc, xDesc)?, layer, paramID)?)
    })
}

/// Describes a bias in biasDesc and, unless layerBias is null, copies it there from w. Without biases it does nothing.
#[no_mangle]
pub unsafe extern "C" fn miopenGetRNNLayerBias(
    handle: miopenHandle_t,
    rnnDesc: miopenRNNDescriptor_t,
    layer: c_int,
    xDesc: miopenTensorDescriptor_t,
    wDesc: miopenTensorDescriptor_t,
    w: *const c_void,
    biasID: c_int,
    biasDesc: miopenTensorDescriptor_t,
    layerBias: *mut c_void,
) -> miopenStatus_t {
    guard("miopenGetRNNLayerBias", || {
        let transfer = Transfer::new(handle, wDesc, w, ["biasDesc", "layerBias"], biasDesc, layerBias)?;
        bias(&weights(rnnDesc, xDesc)?, layer, biasID)?.map_or(Ok(()), |bias| transfer.get(bias))
    })
}

/// Describes a matrix in paramDesc, and gives its offset in w, in elements, unless that pointer is null.
#[no_mangle]
pub unsafe extern "C" fn miopenGetRNNLayerParamOffset(
    rnnDesc: miopenRNNDescriptor_t,
    layer: c_int,
    xDesc: miopenTensorDescriptor_t,
    paramID: c_int,
    paramDesc: miopenTensorDescriptor_t,
    layerParamOffset: *mut usize,
) -> miopenStatus_t {
    guard("miopenGetRNNLayerParamOffset", || {
        let matrix = matrix(&weights(rnnDesc, xDesc)?, layer, paramID)?;
        locate(matrix, ["paramDesc", "layerParamOffset"], paramDesc, layerParamOffset)
    })
}

/// The same for a bias. Without biases it does nothing.
#[no_mangle]
pub unsafe extern "C" fn miopenGetRNNLayerBiasOffset(
    rnnDesc: miopenRNNDescriptor_t,
    layer: c_int,
    xDesc: miopenTensorDescriptor_t,
    biasID: c_int,
    biasDesc: miopenTensorDescriptor_t,
    layerBiasOffset: *mut usize,
) -> miopenStatus_t {
    guard("miopenGetRNNLayerBiasOffset", || {
        let bias = bias(&weights(rnnDesc, xDesc)?, layer, biasID)?;
        bias.map_or(Ok(()), |bias| locate(bias, ["biasDesc", "layerBiasOffset"], biasDesc, layerBiasOffset))
    })
}

/// Copies a matrix into w.
#[no_mangle]
pub unsafe extern "C" fn miopenSetRNNLayerParam(
    handle: miopenHandle_t,
    rnnDesc: miopenRNNDescriptor_t,
    layer: c_int,
    xDesc: miopenTensorDescriptor_t,
    wDesc: miopenTensorDescriptor_t,
    w: *mut c_void,
    paramID: c_int,
    paramDesc: miopenTensorDescriptor_t,
    layerParam: *const c_void,
) -> miopenStatus_t {
    guard("miopenSetRNNLayerParam", || {
        let transfer = Transfer::new(handle, wDesc, w, ["paramDesc", "layerParam"], paramDesc, layerParam)?;
        transfer.set(matrix(&weights(rnnDesc, xDesc)?, layer, paramID)?)
    })
}

/// Copies a bias into w. Without biases it does nothing.
#[no_mangle]
pub unsafe extern "C" fn miopenSetRNNLayerBias(
    handle: miopenHandle_t,
    rnnDesc: miopenRNNDescriptor_t,
    layer: c_int,
    xDesc: miopenTensorDescriptor_t,
    wDesc: miopenTensorDescriptor_t,
    w: *mut c_void,
    biasID: c_int,
    biasDesc: miopenTensorDescriptor_t,
    layerBias: *const c_void,
) -> miopenStatus_t {
    guard("miopenSetRNNLayerBias", || {
        let transfer = Transfer::new(handle, wDesc, w, ["biasDesc", "layerBias"], biasDesc, layerBias)?;
        bias(&weights(rnnDesc, xDesc)?, layer, biasID)?.map_or(Ok(()), |bias| transfer.set(bias))
    })
}
