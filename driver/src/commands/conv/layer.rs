//! The convolution that the flags describe.

use miopen_rs::conv::{self, Geometry};

use crate::commands::shared;
use crate::device::describe;
use crate::failure::{require, Result};
use crate::flags::{flag, Flag, Flags};
use crate::host::{Layout, Order, Type};
use crate::reference::conv::{Axis, Convolution, Window};

/// The flags that conv and CBAInfer share.
pub const FILTER: &[Flag] = &[
    flag("out_channels", 'k', "32", "output channels"),
    flag("group_count", 'g', "1", "groups"),
    flag("fil_h", 'y', "3", "filter height"),
    flag("fil_w", 'x', "3", "filter width"),
    flag("conv_stride_h", 'u', "1", "stride along height"),
    flag("conv_stride_w", 'v', "1", "stride along width"),
    flag("dilation_h", 'l', "1", "spacing of the filter's taps in height"),
    flag("dilation_w", 'j', "1", "spacing of the filter's taps in width"),
];

pub struct Layer {
    pub descriptor: conv::Convolution,
    pub transposed: bool,
    /// For a transposed layer, the ordinary convolution from y to x.
    pub reference: Convolution,
    /// Packed layouts of x, w and y.
    pub tensors: [Layout; 3],
}

/// What conv and CBAInfer read in their own ways.
pub struct Kind {
    pub spatial: usize,
    pub transposed: bool,
}

impl Layer {
    pub fn read(flags: &Flags, data_type: Type, Kind { spatial, transposed }: Kind) -> Result<Self> {
        let (x, k) = (shared::read_lengths(flags, spatial)?, flags.positive("out_channels")?);
        let (c, groups) = (flags.positive("in_channels")?, flags.size("group_count")?.max(1));
        require!(
            c.is_multiple_of(groups) && k.is_multiple_of(groups),
            "Invalid group number: --group_count is {groups}, but must divide both {c} and {k} channels"
        );
        let filter = flags.spatial(["fil_d", "fil_h", "fil_w"], spatial, 1)?;
        let strides = flags.spatial(["conv_stride_d", "conv_stride_h", "conv_stride_w"], spatial, 1)?;
        let dilations = flags.spatial(["dilation_d", "dilation_h", "dilation_w"], spatial, 1)?;
        let all_ones = |sizes: &[usize]| sizes.iter().all(|&size| size == 1);
        let takes_mode = !transposed && (all_ones(&dilations) || all_ones(&filter));
        let pads = match flags.text("pad_mode").to_lowercase().as_str() {
            "same" if takes_mode => {
                (0..spatial).map(|i| shared::same_padding(x[i + 2], filter[i], strides[i])).collect()
            }
            "valid" if takes_mode => vec![0; spatial],
            _ => flags.spatial(["pad_d", "pad_h", "pad_w"], spatial, 0)?,
        };
        let output_pad_names = ["trans_output_pad_d", "trans_output_pad_h", "trans_output_pad_w"];
        let output_pads = transposed.then(|| flags.spatial(output_pad_names, spatial, 0)).transpose()?;
        let geometry = Geometry { pads, strides, dilations, groups, output_pads };
        let descriptor = conv::Convolution::new(&geometry)?;

        let (outputs, inputs) = if transposed { (c, k) } else { (k, c) };
        let w = [vec![outputs, inputs / groups], filter.clone()].concat();
        let described = |lengths| describe(&Layout::packed(Type::Float, lengths));
        let y = descriptor.output(&described(&x)?, &described(&w)?)?.lengths().to_vec();
        let (large, small) = if transposed { (&y, &x) } else { (&x, &y) };
        let axes = (0..spatial).map(|i| Axis {
            input: large[i + 2],
            output: small[i + 2],
            window: filter[i],
            pad: geometry.pads[i],
            stride: geometry.strides[i],
            dilation: geometry.dilations[i],
        });
        let window = Window(axes.collect());
        let reference = Convolution { batch: x[0], groups, inputs: inputs / groups, outputs: outputs / groups, window };
        let tensors = [x, w, y].map(|lengths| Layout::packed(data_type, &lengths));
        Ok(Self { descriptor, transposed, reference, tensors })
    }

    /// Applies the layout flags.
    pub fn arrange(&mut self, flags: &Flags) -> Result<()> {
        let vector = if flags.switch("tensor_vect")? { flags.positive("vector_length")? } else { 1 };
        require!(matches!(vector, 1 | 4 | 8), "{}", flags.bad("vector_length", "1, 4 or 8"));
        let vector = if self.tensors[0].data_type == Type::Int8 { 1 } else { vector };
        for (tensor, name) in self.tensors.iter_mut().zip(["in_layout", "fil_layout", "out_layout"]) {
            let order = shared::read_order(flags, name, tensor.lengths.len())?;
            let channels = tensor.lengths[1];
            require!(
                vector == 1 || (order != Order::ChannelsLast && channels.is_multiple_of(vector)),
                "--vector_length {vector} needs NCHW or CHWN in --{name}, and to divide its {channels} channels"
            );
            *tensor = Layout::ordered(tensor.data_type, &tensor.lengths, order, vector);
        }
        Ok(())
    }

    pub fn flops(&self) -> f64 {
        let Convolution { batch, groups, inputs, outputs, ref window } = self.reference;
        [2, batch, groups, inputs, outputs, window.taps(), window.outputs()]
            .map(|factor| factor as f64)
            .iter()
            .product()
    }
}
