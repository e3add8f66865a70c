//! Gathers the tensors of a call whose every buffer has a descriptor of its own.

use std::ffi::c_void;

use arrayvec::ArrayVec;

use super::arg;
use crate::error::Result;
use crate::ops::common::Argument;
use crate::runtime::{Call, Handle, Operand, Operation, Scalar, MOST_OPERANDS};
use crate::tensor::{DataType, Tensor};

/// A descriptor and its buffer, as the caller passed them.
#[derive(Clone, Copy)]
pub struct Given {
    pub names: [&'static str; 2],
    pub descriptor: *const Tensor,
    /// A size query has none.
    pub buffer: Option<*const c_void>,
}

/// Takes the names from the export's own parameters.
macro_rules! given {
    ($descriptor:ident, $buffer:ident) => {
        $crate::capi::operands::Given {
            names: [stringify!($descriptor), stringify!($buffer)],
            descriptor: $descriptor,
            buffer: Some($buffer as *const std::ffi::c_void),
        }
    };
    ($descriptor:ident) => {
        $crate::capi::operands::Given { names: [stringify!($descriptor); 2], descriptor: $descriptor, buffer: None }
    };
}
pub(super) use given;

impl Given {
    pub fn is_null(&self) -> bool {
        self.buffer.map_or(self.descriptor.is_null(), <*const _>::is_null)
    }

    pub fn is_described(&self) -> bool {
        !self.descriptor.is_null() || !self.is_null()
    }

    /// Only logs it.
    pub fn ignored(self) -> Option<Argument> {
        arg::value(self.names[0], self.descriptor);
        self.buffer.map(|buffer| arg::value(self.names[1], buffer));
        None
    }
}

#[derive(Default)]
pub struct Operands<'a>(pub ArrayVec<Operand<'a>, MOST_OPERANDS>);

impl<'a> Operands<'a> {
    unsafe fn add(&mut self, given: Given, kind: impl Fn(Operand<'a>) -> Operand<'a>) -> Result<Argument> {
        let ([name, role], tensor) = (given.names, arg::tensor(given.names[0], given.descriptor)?);
        self.0.extend(given.buffer.map(|buffer| kind(Operand::input(role, tensor, arg::mem(role, buffer)))));
        Ok(Argument { name, role, tensor: tensor.clone() })
    }

    pub unsafe fn input(&mut self, given: Given) -> Result<Argument> {
        self.add(given, |operand| operand)
    }

    pub unsafe fn output(&mut self, given: Given) -> Result<Argument> {
        self.in_place(given, &[])
    }

    /// An output that may be one of these inputs.
    pub unsafe fn in_place(&mut self, given: Given, inputs: &'static [&'static str]) -> Result<Argument> {
        self.add(given, |operand| operand.written(true).in_place_of(inputs))
    }

    /// MIOpen takes these as 64 bits each, whatever the descriptor's type.
    pub unsafe fn indices(&mut self, given: Given, is_output: bool) -> Result<Argument> {
        let ([name, role], own) = (given.names, arg::tensor(given.names[0], given.descriptor)?);
        let tensor = Tensor::new(name, DataType::Int64, own.lengths(), own.strides())?;
        let operand = |buffer| match own.data_type() {
            DataType::Int64 => Operand::input(role, own, arg::mem(role, buffer)),
            _ => Operand::bytes(role, tensor.bytes(), arg::mem(role, buffer)),
        };
        self.0.extend(given.buffer.map(|buffer| operand(buffer).written(is_output)));
        Ok(Argument { name, role, tensor })
    }

    /// A float, or else one byte: MIOpen has no type for a bool, and its callers describe one as they please.
    pub unsafe fn flag(&mut self, given: Given, is_output: bool) -> Result<Argument> {
        self.add(given, |operand| match operand.tensor.map(Tensor::data_type) {
            Some(DataType::Float) => operand.written(is_output),
            _ => Operand::bytes(operand.name, 1, operand.mem).written(is_output),
        })
    }

    pub unsafe fn optional_flag(&mut self, given: Given, is_output: bool) -> Result<Option<Argument>> {
        if given.is_null() {
            Ok(given.ignored())
        } else {
            self.flag(given, is_output).map(Some)
        }
    }

    pub unsafe fn input_if(&mut self, is_used: bool, given: Given) -> Result<Option<Argument>> {
        if is_used {
            self.input(given).map(Some)
        } else {
            Ok(given.ignored())
        }
    }

    pub unsafe fn output_if(&mut self, is_used: bool, given: Given) -> Result<Option<Argument>> {
        if is_used {
            self.output(given).map(Some)
        } else {
            Ok(given.ignored())
        }
    }

    pub unsafe fn optional_input(&mut self, given: Given) -> Result<Option<Argument>> {
        self.input_if(!given.is_null(), given)
    }

    pub unsafe fn optional_output(&mut self, given: Given) -> Result<Option<Argument>> {
        self.output_if(!given.is_null(), given)
    }

    pub fn run(&self, handle: &Handle, operation: &impl Operation, scalars: &[(&'static str, Scalar)]) -> Result<()> {
        handle.run(operation, &Call { operands: &self.0, scalars })
    }
}

/// Logs the workspace of a call that uses the handle's scratch memory instead.
pub fn unused_workspace(workspace: *mut c_void, bytes: usize) {
    arg::value("workspace", workspace);
    arg::value("workspaceSizeInBytes", bytes);
}

/// The size query of such a call.
pub unsafe fn needs_no_workspace(handle: *const Handle, sizeInBytes: *mut usize) -> Result<()> {
    arg::object("handle", handle)?;
    arg::set_each(["sizeInBytes"], [sizeInBytes], [0])
}
