//! What changes from one run of a plan to the next: buffers and scalars.

use crate::cl::{self, Mem};
use crate::error::{require, Error, Result};
use crate::tensor::Tensor;

#[derive(Clone, Copy, Debug)]
pub struct Call<'a> {
    pub operands: &'a [Operand<'a>],
    pub scalars: &'a [(&'static str, Scalar)],
}

/// One of the caller's buffers, and what the operation needs of it.
#[derive(Clone, Copy, Debug)]
pub struct Operand<'a> {
    /// The argument's name in the header, for messages.
    pub name: &'static str,
    /// The name by which plans refer to it.
    pub role: &'static str,
    pub mem: Mem,
    pub tensor: Option<&'a Tensor>,
    /// The elements before the tensor's first.
    pub offset: usize,
    bytes: usize,
    pub is_output: bool,
    is_optional: bool,
    /// Host data for the start of the buffer.
    pub(super) upload: &'a [u8],
}

impl<'a> Operand<'a> {
    pub fn input(name: &'static str, tensor: &'a Tensor, mem: Mem) -> Self {
        Self { tensor: Some(tensor), ..Self::bytes(name, tensor.bytes(), mem) }
    }

    pub fn output(name: &'static str, tensor: &'a Tensor, mem: Mem) -> Self {
        Self { is_output: true, ..Self::input(name, tensor, mem) }
    }

    /// A buffer with no descriptor, such as a workspace.
    pub fn bytes(name: &'static str, bytes: usize, mem: Mem) -> Self {
        Self {
            name,
            role: name,
            mem,
            tensor: None,
            offset: 0,
            bytes,
            is_output: false,
            is_optional: false,
            upload: &[],
        }
    }

    /// Says where the numbers lie in a buffer that has no descriptor.
    pub fn holding(self, tensor: Option<&'a Tensor>, offset: usize, is_output: bool) -> Self {
        Self { tensor, offset, is_output, ..self }
    }

    /// Allows null, which kernels then see as a null pointer.
    pub fn optional(self) -> Self {
        Self { is_optional: true, ..self }
    }

    /// Sends host data to the start of the buffer before the first launch. It is free to reuse once the call returns.
    pub fn starting_with(self, upload: &'a [u8]) -> Self {
        assert!(upload.len() <= self.bytes);
        Self { upload, ..self }
    }

    /// For plans that know the buffer by another name than the header's.
    pub fn role(self, role: &'static str) -> Self {
        Self { role, ..self }
    }

    fn check(&self, context: &cl::Context) -> Result<()> {
        let (name, needed) = (self.name, self.bytes);
        if self.mem.is_null() {
            require!(self.is_optional || needed == 0, name, "is null, but must be a cl_mem of at least {needed} bytes");
            return Ok(());
        }
        if let Some(tensor) = self.tensor.filter(|_| self.is_output) {
            require!(
                !tensor.repeats_elements(),
                name,
                "its descriptor is {tensor}, but an output needs strides above 0"
            );
        }
        let blame = |error: cl::Error| match error.is_out_of_memory() {
            true => error.into(),
            false => Error::bad_parm(name, format_args!("must be a cl_mem, but {error}")),
        };
        let bytes = self.mem.bytes().map_err(blame)?;
        require!(bytes >= needed, name, "the buffer has {bytes} bytes, but {needed} are needed");
        require!(self.mem.belongs_to(context).map_err(blame)?, name, "belongs to another cl_context than the handle's");
        Ok(())
    }
}

/// A kernel argument of up to 16 bytes.
#[derive(Clone, Copy, Debug)]
pub struct Scalar {
    bytes: [u8; 16],
    length: usize,
}

impl<T: bytemuck::NoUninit> From<T> for Scalar {
    fn from(value: T) -> Self {
        let mut bytes = [0; 16];
        bytes[..size_of::<T>()].copy_from_slice(bytemuck::bytes_of(&value));
        Self { bytes, length: size_of::<T>() }
    }
}

impl Call<'_> {
    pub(super) fn check(&self, context: &cl::Context) -> Result<()> {
        self.operands.iter().try_for_each(|operand| operand.check(context))
    }

    pub(super) fn buffer(&self, role: &str) -> Mem {
        let operand = self.operands.iter().find(|operand| operand.role == role);
        operand.unwrap_or_else(|| panic!("the plan needs a buffer {role}, which the call lacks")).mem
    }

    pub(super) fn scalar(&self, name: &str) -> &[u8] {
        let found = self.scalars.iter().find(|(known, _)| *known == name);
        let (_, scalar) = found.unwrap_or_else(|| panic!("the plan needs a scalar {name}, which the call lacks"));
        &scalar.bytes[..scalar.length]
    }
}
