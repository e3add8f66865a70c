//! Convolution.

pub mod algorithms;
pub mod descriptor;
pub mod find;
pub mod find_mode;
pub mod fused;
pub mod immediate;
pub mod run;

use std::ffi::c_void;

use self::descriptor::miopenConvolutionDescriptor_t;
use super::arg;
use super::handle::miopenHandle_t;
use super::tensor::miopenTensorDescriptor_t;
use crate::error::Result;
use crate::ops::conv::listing::Listing;
use crate::ops::conv::problem::Direction;
use crate::ops::conv::request::{Names, Request, Workspace};
use crate::runtime::Handle;
use crate::runtime::Mem;

/// The arguments that every convolution call has, checked.
pub(super) struct ConvArgs<'a> {
    pub handle: &'a Handle,
    pub request: Request<'a>,
    names: Names,
}

impl ConvArgs<'_> {
    /// The tensors are x, w and y, or their gradients.
    pub unsafe fn new(
        direction: Direction,
        handle: miopenHandle_t,
        convDesc: miopenConvolutionDescriptor_t,
        tensors: [miopenTensorDescriptor_t; 3],
    ) -> Result<Self> {
        let (handle, names) = (arg::object("handle", handle)?, Names::of(direction));
        let conv = arg::object("convDesc", convDesc)?;
        let tensor = |i: usize| arg::any_tensor(names.descriptors[i], tensors[i]);
        let request = Request::new(conv, direction, [tensor(0)?, tensor(1)?, tensor(2)?], names)?;
        Ok(Self { handle, request, names })
    }

    fn listed<T>(&self, read: impl FnOnce(&Listing) -> T) -> Result<T> {
        let Request { problem, deterministic, .. } = &self.request;
        self.handle.with(|engine| Ok(read(&*Listing::of(engine, problem, *deterministic)?)))
    }

    pub unsafe fn buffers(&self, pointers: [*const c_void; 3]) -> [Mem; 3] {
        [0, 1, 2].map(|i| arg::mem(self.names.buffers[i], pointers[i]))
    }
}

unsafe fn workspace(workSpace: *mut c_void, workSpaceSize: usize) -> Workspace {
    Workspace::new("workSpace", arg::mem("workSpace", workSpace), arg::value("workSpaceSize", workSpaceSize))
}
