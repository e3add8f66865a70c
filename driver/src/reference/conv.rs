//! Convolution. Operands are copied with their channels last, so that every inner loop runs over adjacent values.

use rayon::prelude::*;

use super::{add_products, tabulate};
use crate::host::{Host, Type};
use crate::real::{Real, Sum};

/// Channels of x whose weight gradients share one pass over dy.
const CHANNEL_BLOCK: usize = 16;

/// Output position o reads the inputs `o * stride - pad + tap * dilation`.
#[derive(Clone, Copy)]
pub struct Axis {
    pub input: usize,
    pub output: usize,
    pub window: usize,
    pub pad: usize,
    pub stride: usize,
    pub dilation: usize,
}

/// The spatial axes of a convolution or a pooling. Positions and taps are numbered in row-major order.
pub struct Window(pub Vec<Axis>);

impl Window {
    pub fn inputs(&self) -> usize {
        self.0.iter().map(|axis| axis.input).product()
    }

    pub fn outputs(&self) -> usize {
        self.0.iter().map(|axis| axis.output).product()
    }

    pub fn taps(&self) -> usize {
        self.0.iter().map(|axis| axis.window).product()
    }

    /// The input that this output reads through this tap, unless it is padding.
    pub fn input_of(&self, mut output: usize, mut tap: usize) -> Option<usize> {
        let (mut input, mut step) = (0, 1);
        for axis in self.0.iter().rev() {
            let padded = output % axis.output * axis.stride + tap % axis.window * axis.dilation;
            input += step * padded.checked_sub(axis.pad).filter(|&at| at < axis.input)?;
            (output, tap, step) = (output / axis.output, tap / axis.window, step * axis.input);
        }
        Some(input)
    }

    /// The output that reads this input through this tap, if there is one.
    pub fn output_of(&self, mut input: usize, mut tap: usize) -> Option<usize> {
        let (mut output, mut step) = (0, 1);
        for axis in self.0.iter().rev() {
            let start = (input % axis.input + axis.pad).checked_sub(tap % axis.window * axis.dilation)?;
            let at = start.is_multiple_of(axis.stride).then_some(start / axis.stride);
            output += step * at.filter(|&at| at < axis.output)?;
            (input, tap, step) = (input / axis.input, tap / axis.window, step * axis.output);
        }
        Some(output)
    }
}

/// An ordinary convolution. A transposed one is this with x and y exchanged.
pub struct Convolution {
    pub batch: usize,
    pub groups: usize,
    /// Channels of x in each group.
    pub inputs: usize,
    /// Channels of y in each group.
    pub outputs: usize,
    pub window: Window,
}

/// The sums behind the elements of a result.
pub struct Sums {
    sums: Vec<Sum>,
    /// The length and the step in `sums` of each of the result's axes, slowest first.
    axes: Vec<(usize, usize)>,
    terms: usize,
    factors: Type,
    /// Under Winograd's method: the mean over the result of the terms' squares.
    winograd_squares: Option<f64>,
}

impl Sums {
    /// Winograd's transforms amplify rounding errors, and spread them between neighbouring elements.
    pub fn allow_for_winograd(&mut self) {
        let squares: f64 = self.sums.par_iter().map(|sum| sum.squares).sum();
        self.winograd_squares = Some(squares / self.sums.len().max(1) as f64);
    }

    pub fn get(&self, mut index: usize) -> Real {
        let mut position = 0;
        for (length, step) in self.axes.iter().rev() {
            position += index % length * step;
            index /= length;
        }
        let mut sum = self.sums[position];
        sum.squares += self.winograd_squares.unwrap_or(0.0);
        let growth = if self.winograd_squares.is_some() { 10.0 } else { 1.0 };
        sum.of_products(self.terms, self.factors).with_errors_scaled(growth)
    }
}

fn channels_last(tensor: &Host, channels: usize, positions: usize) -> Vec<f64> {
    tabulate(tensor.layout.count(), |i| {
        let (pixel, channel) = (i / channels, i % channels);
        tensor.get((pixel / positions * channels + channel) * positions + pixel % positions)
    })
}

impl Convolution {
    pub fn forward(&self, x: &Host, w: &Host) -> Sums {
        let window = &self.window;
        let weight = |group, tap, c, k| w.get(self.weight_index(group, k, c, tap));
        let reads = |output, tap| window.input_of(output, tap);
        self.gather(x, [self.inputs, self.outputs], [window.inputs(), window.outputs()], weight, reads)
    }

    pub fn backward_data(&self, dy: &Host, w: &Host) -> Sums {
        let window = &self.window;
        let weight = |group, tap, k, c| w.get(self.weight_index(group, k, c, tap));
        let reads = |input, tap| window.output_of(input, tap);
        self.gather(dy, [self.outputs, self.inputs], [window.outputs(), window.inputs()], weight, reads)
    }

    fn weight_index(&self, group: usize, k: usize, c: usize, tap: usize) -> usize {
        ((group * self.outputs + k) * self.inputs + c) * self.window.taps() + tap
    }

    /// The two pairs are the source's and the result's channels in a group, and their positions in an image.
    fn gather(
        &self,
        source: &Host,
        [depth, width]: [usize; 2],
        [source_positions, positions]: [usize; 2],
        weight: impl Fn(usize, usize, usize, usize) -> f64 + Sync,
        reads: impl Fn(usize, usize) -> Option<usize> + Sync,
    ) -> Sums {
        let (groups, taps, matrix) = (self.groups, self.window.taps(), depth * width);
        let values = channels_last(source, groups * depth, source_positions);
        let weights = tabulate(taps * groups * matrix, |i| {
            weight(i / matrix % groups, i / matrix / groups, i / width % depth, i % width)
        });
        let channels = groups * width;
        let mut sums = tabulate(self.batch * positions * channels, |_| Sum::default());
        sums.par_chunks_mut(channels.max(1)).enumerate().for_each(|(pixel, sums)| {
            for tap in 0..taps {
                let Some(position) = reads(pixel % positions, tap) else { continue };
                let values = &values[(pixel / positions * source_positions + position) * groups * depth..];
                for (group, sums) in sums.chunks_exact_mut(width).enumerate() {
                    add_products(sums, &values[group * depth..][..depth], &weights[(tap * groups + group) * matrix..]);
                }
            }
        });
        let axes = vec![(self.batch, positions * channels), (channels, 1), (positions, channels)];
        Sums { sums, axes, terms: depth * taps, factors: source.layout.data_type, winograd_squares: None }
    }

    pub fn backward_weights(&self, x: &Host, dy: &Host) -> Sums {
        let Self { batch, groups, inputs, outputs, ref window } = *self;
        let (taps, positions, x_positions) = (window.taps(), window.outputs(), window.inputs());
        let (factors, channels) = (x.layout.data_type, groups * inputs);
        let (x, dy) = (channels_last(x, channels, x_positions), channels_last(dy, groups * outputs, positions));
        let mut sums = vec![Sum::default(); taps * channels * outputs];
        sums.par_chunks_mut((channels * outputs).max(1)).enumerate().for_each(|(tap, sums)| {
            let pairs: Vec<_> = (0..positions).filter_map(|at| Some((at, window.input_of(at, tap)?))).collect();
            sums.par_chunks_mut(CHANNEL_BLOCK * outputs).enumerate().for_each(|(block, sums)| {
                let first = block * CHANNEL_BLOCK;
                let dy_starts: Vec<usize> = (first..first + CHANNEL_BLOCK).map(|c| c / inputs * outputs).collect();
                for (n, (output, input)) in (0..batch).flat_map(|n| pairs.iter().map(move |pair| (n, pair))) {
                    let x = &x[(n * x_positions + input) * channels + first..];
                    let dy = &dy[(n * positions + output) * groups * outputs..];
                    for (c, sums) in sums.chunks_exact_mut(outputs).enumerate() {
                        add_products(sums, &x[c..=c], &dy[dy_starts[c]..]);
                    }
                }
            });
        });
        let axes = vec![(groups, inputs * outputs), (outputs, 1), (inputs, outputs), (taps, channels * outputs)];
        Sums { sums, axes, terms: batch * positions, factors, winograd_squares: None }
    }
}
