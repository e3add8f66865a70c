//! The device, and tensors on it that remember what the host put there.

use std::ops::Deref;

use miopen_rs::{Buffer, DeviceInfo, Handle, Output, Tensor, TensorDescriptor};

use crate::failure::{Failure, Result};
use crate::host::{Host, Layout, Order, Type};

pub struct Device {
    pub handle: Handle,
    pub info: DeviceInfo,
}

pub struct Array {
    tensor: Tensor,
    /// What it held at first; no values, for an output.
    pub host: Host,
}

impl Array {
    pub fn layout(&self) -> &Layout {
        &self.host.layout
    }

    /// Sets every bit, which is NaN in each float type.
    pub fn poison(&self) -> Result<()> {
        Ok(self.buffer().fill(u8::MAX)?)
    }

    /// What it holds now.
    pub fn fetch(&self) -> Result<Host> {
        fetch(self.buffer(), self.layout().clone())
    }
}

impl Deref for Array {
    type Target = Tensor;

    fn deref(&self) -> &Tensor {
        &self.tensor
    }
}

impl<'a> From<&'a Array> for Output<'a> {
    fn from(array: &'a Array) -> Self {
        Self::from(&array.tensor)
    }
}

pub fn fetch(buffer: &Buffer, layout: Layout) -> Result<Host> {
    let mut bytes = vec![0; buffer.bytes()];
    buffer.read(&mut bytes)?;
    Ok(Host { layout, bytes })
}

pub fn describe(layout: &Layout) -> Result<TensorDescriptor> {
    use miopen_rs::Layout::*;
    let Layout { data_type, ref lengths, ref strides, vector, order } = *layout;
    let named = match (order, vector) {
        (None, _) => return Ok(TensorDescriptor::with_strides(data_type, lengths, strides)?),
        // A descriptor of int8x4 reads as packed.
        (Some(Order::Packed), _) if vector == 1 || data_type == Type::Int8x4 => Nchw,
        (Some(Order::Packed), 4) => Nchwc4,
        (Some(Order::Packed), _) => Nchwc8,
        (Some(Order::BatchLast), 1) => Chwn,
        (Some(Order::BatchLast), 4) => Chwnc4,
        (Some(Order::BatchLast), _) => Chwnc8,
        (Some(Order::ChannelsLast), _) if lengths.len() == 5 => Ndhwc,
        (Some(Order::ChannelsLast), _) => Nhwc,
    };
    Ok(TensorDescriptor::with_layout(data_type, lengths, named)?)
}

impl Device {
    pub fn open() -> Result<Self> {
        let handle = Handle::new()?;
        if std::env::var_os("MIOPEN_SEARCH_SECONDS").is_none_or(|limit| limit.is_empty()) {
            handle.set_search_seconds(f64::INFINITY)?;
        }
        Ok(Self { info: handle.info()?, handle })
    }

    /// `values` is called only once the device has room.
    pub fn array(&self, layout: Layout, values: impl FnOnce(Layout) -> Result<Host>) -> Result<Array> {
        let (descriptor, bytes, most) = (describe(&layout)?, layout.bytes()?, self.info.max_allocation_bytes);
        if bytes > most {
            let why = format!("a buffer needs {bytes} bytes, but the device allows at most {most}");
            return Err(Failure::Resource(why));
        }
        let (tensor, host) = (self.handle.tensor(descriptor)?, values(layout)?);
        tensor.buffer().write(&host.bytes)?;
        Ok(Array { tensor, host })
    }

    pub fn output(&self, layout: Layout) -> Result<Array> {
        let array = self.array(layout, |layout| Ok(Host { layout, bytes: Vec::new() }))?;
        array.poison().map(|()| array)
    }
}
