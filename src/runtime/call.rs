//! What changes from one run of a plan to the next: buffers and scalars.

use arrayvec::ArrayVec;

use super::overlap::{overlaps_itself, Footprint};
use crate::backend::{Argument, Context, Location, Mem, FLAVOUR};
use crate::error::{require, Result};
use crate::tensor::Tensor;

pub const MOST_OPERANDS: usize = 32;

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
    pub(super) bytes: usize,
    /// The call writes it, so it shares no byte with another operand, but for those in the next two lists.
    pub is_output: bool,
    /// The roles of inputs that may be this very tensor.
    in_place_of: &'static [&'static str],
    /// The roles of inputs that may overlap this in any way.
    written_after: &'static [&'static str],
    is_optional: bool,
    /// What it holds matters neither before the call nor after it.
    pub(super) is_workspace: bool,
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
            in_place_of: &[],
            written_after: &[],
            is_optional: false,
            is_workspace: false,
            upload: &[],
        }
    }

    /// Memory that is lent for the length of the call.
    pub fn workspace(name: &'static str, bytes: usize, mem: Mem) -> Self {
        Self { is_output: true, is_workspace: true, ..Self::bytes(name, bytes, mem) }
    }

    /// Says where the numbers lie in a buffer that has no descriptor.
    pub fn holding(self, tensor: Option<&'a Tensor>, offset: usize, is_output: bool) -> Self {
        Self { tensor, offset, is_output, ..self }
    }

    /// The same buffer, with another descriptor.
    pub fn described_by(self, tensor: &'a Tensor) -> Self {
        Self { tensor: Some(tensor), bytes: tensor.bytes(), ..self }
    }

    /// Says whether the call writes a buffer that has no descriptor.
    pub fn written(self, is_output: bool) -> Self {
        Self { is_output, ..self }
    }

    /// Lets this output be the input with one of these roles: no element of that is read once its place is written.
    pub fn in_place_of(self, roles: &'static [&'static str]) -> Self {
        Self { in_place_of: roles, ..self }
    }

    /// Lets this output overlap the inputs with these roles, which the call has done with before it writes here.
    pub fn written_after(self, roles: &'static [&'static str]) -> Self {
        Self { written_after: roles, ..self }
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

    /// Gives the bytes that the call uses, if there are any.
    fn check(&self, context: &dyn Context) -> Result<Option<Footprint<'a>>> {
        let (name, needed, tensor) = (self.name, self.bytes, self.tensor);
        if self.mem.is_null() {
            let kind = FLAVOUR.memory;
            require!(self.is_optional || needed == 0, name, "is null, but must be {kind} of at least {needed} bytes");
            return Ok(None);
        }
        if let Some(tensor) = tensor.filter(|_| self.is_output) {
            require!(
                !overlaps_itself(tensor),
                name,
                "its descriptor is {tensor}, but an output's strides must give each element an address of its own"
            );
        }
        let element = tensor.filter(|_| needed > 0).map_or(1, |tensor| tensor.data_type().bytes());
        require!(
            self.mem.is_aligned(element),
            name,
            "is {:p}, but must be aligned to its elements of {element} bytes",
            self.mem.raw()
        );
        let Location { allocation, offset, bytes } = context.locate(self.mem, needed).map_err(|it| it.blaming(name))?;
        require!(bytes >= needed, name, "the buffer has {bytes} bytes, but {needed} are needed");
        let (skipped, extent) = tensor.map_or((0, needed), |it| (self.offset * it.data_type().bytes(), it.bytes()));
        Ok((extent > 0).then(|| Footprint { allocation, start: offset + skipped, extent, tensor }))
    }

    fn require_apart(&self, written: &Footprint, other: &Operand, used: &Footprint) -> Result<()> {
        let works_in_place = self.in_place_of.contains(&other.role);
        let is_allowed = self.written_after.contains(&other.role) || (works_in_place && written.coincides_with(used));
        require!(
            is_allowed || !written.overlaps(used),
            self.name,
            "overlaps {} ({} bytes at offset {}, and {} bytes at offset {}), but must {}share no memory with it",
            other.name,
            written.extent,
            written.start,
            used.extent,
            used.start,
            if works_in_place { "have the same start and strides, or " } else { "" }
        );
        Ok(())
    }
}

/// A kernel argument of up to 16 bytes.
#[derive(Clone, Copy, Debug)]
pub struct Scalar {
    bytes: [u8; 16],
    length: usize,
    alignment: usize,
}

impl<T: bytemuck::NoUninit> From<T> for Scalar {
    fn from(value: T) -> Self {
        let mut bytes = [0; 16];
        bytes[..size_of::<T>()].copy_from_slice(bytemuck::bytes_of(&value));
        Self { bytes, length: size_of::<T>(), alignment: align_of::<T>() }
    }
}

/// Names are so short that a call of `memcmp` would take longer.
fn is_same(a: &str, b: &str) -> bool {
    a.len() == b.len() && a.bytes().zip(b.bytes()).all(|(a, b)| a == b)
}

impl Call<'_> {
    pub(super) fn check(&self, context: &dyn Context) -> Result<()> {
        let mut footprints = ArrayVec::<_, MOST_OPERANDS>::new();
        for operand in self.operands {
            footprints.extend(operand.check(context)?.map(|footprint| (operand, footprint)));
        }
        for (i, (output, written)) in footprints.iter().enumerate().filter(|(_, (operand, _))| operand.is_output) {
            for (j, (other, used)) in footprints.iter().enumerate() {
                if i != j && written.meets(used) {
                    output.require_apart(written, other, used)?;
                }
            }
        }
        Ok(())
    }

    pub(super) fn buffer(&self, role: &str) -> Mem {
        let operand = self.operands.iter().find(|operand| is_same(operand.role, role));
        operand.unwrap_or_else(|| panic!("the plan needs a buffer {role}, which the call lacks")).mem
    }

    pub(super) fn scalar(&self, name: &str) -> Argument<'_> {
        let found = self.scalars.iter().find(|(known, _)| is_same(known, name));
        let (_, scalar) = found.unwrap_or_else(|| panic!("the plan needs a scalar {name}, which the call lacks"));
        Argument::Value { bytes: &scalar.bytes[..scalar.length], alignment: scalar.alignment }
    }
}
