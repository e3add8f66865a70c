//! Recurrent networks. A row is one sequence at one step, numbered as in x and y.

mod cell;

use std::ops::Range;

pub use cell::gates;
use cell::{Gates, State, Unit};

use super::dropout::Mask;
use super::tabulate;
use crate::host::Host;
use crate::real::Real;
use miopen_rs::rnn::Shape;

#[derive(Clone, Default)]
pub struct Matrix {
    pub values: Vec<Real>,
    width: usize,
}

impl Matrix {
    fn new(height: usize, width: usize, value: impl Fn(usize, usize) -> Real + Sync) -> Self {
        Self { values: tabulate(height * width, |i| value(i / width, i % width)), width }
    }

    fn row(&self, row: usize) -> &[Real] {
        &self.values[row * self.width..][..self.width]
    }

    fn transposed(&self) -> Self {
        Self::new(self.width, self.values.len() / self.width.max(1), |i, j| self.row(j)[i])
    }
}

/// One direction of one layer.
struct Track {
    /// Its first index in the state tensors.
    index: usize,
    /// Where W, R, bW and bR start in the weights.
    offsets: [usize; 4],
    w: Matrix,
    r: Matrix,
    /// By row and hidden unit.
    units: Vec<Unit>,
    /// The gradients of W x + bW and of R h + bR, by row.
    da: Matrix,
    du: Matrix,
}

pub struct Network<'a> {
    shape: &'a Shape,
    mask: Option<Mask>,
    /// The first row of each step, and then the number of rows.
    starts: Vec<usize>,
    tracks: Vec<Track>,
    /// What each layer takes in.
    inputs: Vec<Matrix>,
    pub y: Matrix,
    pub last_states: Vec<State>,
}

/// The gradients of x and of the initial states.
pub struct DataGradients {
    pub dx: Matrix,
    pub states: Vec<State>,
}

fn read_states([h, c]: [&Host; 2]) -> Vec<State> {
    tabulate(h.layout.count(), |i| [h.get(i).into(), c.get(i).into()])
}

impl<'a> Network<'a> {
    /// Runs the forward pass.
    pub fn new(shape: &'a Shape, x: &Host, weights: &Host, states: [&Host; 2], mask: Option<Mask>) -> Self {
        let ends = shape.batches.iter().scan(0, |end, batch| {
            *end += batch;
            Some(*end)
        });
        let starts: Vec<usize> = [0].into_iter().chain(ends).collect();
        let (rows, hidden) = (starts[shape.batches.len()], shape.hidden);
        let y = Matrix::new(rows, shape.inputs, |row, i| x.get(row * shape.inputs + i).into());
        let last_states = read_states(states);
        let mut network = Self { shape, mask, starts, tracks: Vec::new(), inputs: Vec::new(), y, last_states };
        for layer in 0..shape.layers {
            let input = network.dropped(layer, &network.y);
            network.inputs.push(input);
            for direction in 0..shape.directions {
                network.forward(layer, direction, weights);
            }
            let tracks = &network.tracks[layer * shape.directions..];
            let output = |row: usize, i: usize| tracks[i / hidden].units[row * hidden + i % hidden].after[0];
            network.y = Matrix::new(rows, shape.directions * hidden, output);
        }
        network
    }

    fn rows(&self) -> usize {
        self.starts[self.shape.batches.len()]
    }

    fn gate_rows(&self) -> usize {
        gates(self.shape.cell) * self.shape.hidden
    }

    /// Each step's rows, in the order in which this direction takes them.
    fn steps(&self, direction: usize) -> Vec<Range<usize>> {
        let mut steps: Vec<_> = self.starts.windows(2).map(|pair| pair[0]..pair[1]).collect();
        if direction == 1 {
            steps.reverse();
        }
        steps
    }

    /// Dropout acts on what enters every layer but the first, and on its gradient.
    fn dropped(&self, layer: usize, values: &Matrix) -> Matrix {
        let Some(mask) = self.mask.as_ref().filter(|_| layer > 0) else { return values.clone() };
        let value = |row, i| mask.apply(row * values.width + i, values.row(row)[i]).stored(self.shape.data_type);
        Matrix::new(self.rows(), values.width, value)
    }

    /// The columns of a layer's W.
    fn width(&self, layer: usize) -> usize {
        match layer {
            0 if self.shape.skips_input => 0,
            0 => self.shape.inputs,
            _ => self.shape.directions * self.shape.hidden,
        }
    }

    fn offsets(&self, layer: usize, direction: usize) -> [usize; 4] {
        let (&Shape { layers, directions, hidden, .. }, rows) = (self.shape, self.gate_rows());
        let start = |layer| (0..layer).map(|below| directions * rows * (self.width(below) + hidden)).sum::<usize>();
        let w = start(layer) + direction * rows * self.width(layer);
        let r = start(layer) + directions * rows * self.width(layer) + direction * rows * hidden;
        let bias = start(layers) + (2 * layer * directions + direction) * rows;
        [w, r, bias, bias + directions * rows]
    }

    fn forward(&mut self, layer: usize, direction: usize, weights: &Host) {
        let Shape { data_type, cell, hidden, has_bias, .. } = *self.shape;
        let (index, offsets) = (self.tracks.len(), self.offsets(layer, direction));
        let matrix =
            |start, width| Matrix::new(self.gate_rows(), width, |i, j| weights.get(start + i * width + j).into());
        let (w, r) = (matrix(offsets[0], self.width(layer)), matrix(offsets[1], hidden));
        let sums = |matrix: &Matrix, vector: &[Real], bias: usize, unit: usize| -> Gates {
            let mut sums = Gates::default();
            for (sum, row) in sums.iter_mut().zip((0..gates(cell)).map(|gate| gate * hidden + unit)) {
                let product =
                    if matrix.width == 0 { vector[unit] } else { Real::dot(matrix.row(row), vector, data_type) };
                *sum = (product.stored(data_type) + if has_bias { weights.get(bias + row) } else { 0.0 })
                    .stored(data_type);
            }
            sums
        };
        let (first, mut steps) = (index * self.shape.batches[0] * hidden, Vec::new());
        for rows in self.steps(direction) {
            let states = &mut self.last_states[first..][..rows.len() * hidden];
            let h = Matrix::new(rows.len(), hidden, |sequence, unit| states[sequence * hidden + unit][0]);
            let units = tabulate(states.len(), |i| {
                let a = sums(&w, self.inputs[layer].row(rows.start + i / hidden), offsets[2], i % hidden);
                Unit::forward(cell, data_type, a, sums(&r, h.row(i / hidden), offsets[3], i % hidden), states[i])
            });
            states.iter_mut().zip(&units).for_each(|(state, unit)| *state = unit.after);
            steps.push(units);
        }
        if direction == 1 {
            steps.reverse();
        }
        let (da, du) = Default::default();
        self.tracks.push(Track { index, offsets, w, r, units: steps.concat(), da, du });
    }

    pub fn backward_data(&mut self, dy: &Host, last_states: [&Host; 2]) -> DataGradients {
        let Shape { data_type, directions, hidden, .. } = *self.shape;
        let mut above = Matrix::new(self.rows(), self.y.width, |row, i| dy.get(row * self.y.width + i).into());
        let mut states = read_states(last_states);
        for layer in (0..self.shape.layers).rev() {
            for direction in 0..directions {
                self.backward(layer * directions + direction, &above, &mut states);
            }
            let tracks = self.tracks[layer * directions..][..directions].iter();
            let tracks: Vec<_> = tracks.map(|track| (&track.da, track.w.transposed())).collect();
            let gradient = |row, i| {
                let through = |(da, w): &(&Matrix, Matrix)| match self.width(layer) {
                    0 => da.row(row)[i..].iter().step_by(hidden).copied().sum(),
                    _ => Real::dot(da.row(row), w.row(i), data_type),
                };
                tracks.iter().map(|track| through(track).stored(data_type)).sum::<Real>().stored(data_type)
            };
            above = self.dropped(layer, &Matrix::new(self.rows(), self.inputs[layer].width, gradient));
        }
        DataGradients { dx: above, states }
    }

    fn backward(&mut self, index: usize, above: &Matrix, states: &mut [State]) {
        let Shape { data_type, cell, directions, hidden, .. } = *self.shape;
        let (track, direction, width) = (&self.tracks[index], index % directions, self.gate_rows());
        let states = &mut states[track.index * self.shape.batches[0] * hidden..];
        let (r, mut da) = (track.r.transposed(), Matrix::new(self.rows(), width, |_, _| Real::default()));
        let mut du = da.clone();
        for rows in self.steps(direction).into_iter().rev() {
            let gradients = tabulate(rows.len() * hidden, |i| {
                let dh = states[i][0] + above.row(rows.start + i / hidden)[direction * hidden + i % hidden];
                track.units[rows.start * hidden + i].backward(cell, data_type, [dh.stored(data_type), states[i][1]])
            });
            for (i, gate) in (0..gradients.len()).flat_map(|i| (0..gates(cell)).map(move |gate| (i, gate))) {
                let at = (rows.start + i / hidden) * width + gate * hidden + i % hidden;
                (da.values[at], du.values[at]) = (gradients[i].0[gate], gradients[i].1[gate]);
            }
            let before = tabulate(gradients.len(), |i| {
                let through_u = Real::dot(du.row(rows.start + i / hidden), r.row(i % hidden), data_type);
                [gradients[i].2[0] + through_u.stored(data_type), gradients[i].2[1]]
            });
            states[..before.len()].copy_from_slice(&before);
        }
        (self.tracks[index].da, self.tracks[index].du) = (da, du);
    }

    /// Follows `backward_data`.
    pub fn backward_weights(&self, count: usize) -> Vec<Real> {
        let Shape { data_type, directions, hidden, has_bias, .. } = *self.shape;
        let mut dw = vec![Real::default(); count];
        for track in &self.tracks {
            let (da, du) = (track.da.transposed(), track.du.transposed());
            let x = self.inputs[track.index / directions].transposed();
            let h = Matrix::new(hidden, self.rows(), |unit, row| track.units[row * hidden + unit].before[0]);
            let product = |left: &Matrix, right: &Matrix, width| {
                Matrix::new(self.gate_rows(), width, |i, j| Real::dot(left.row(i), right.row(j), data_type))
            };
            let total = |of: &Matrix| Matrix::new(self.gate_rows(), 1, |i, _| of.row(i).iter().copied().sum());
            let parts = [product(&da, &x, track.w.width), product(&du, &h, hidden), total(&da), total(&du)];
            for (part, offset) in parts.iter().zip(track.offsets).take(if has_bias { 4 } else { 2 }) {
                dw[offset..][..part.values.len()].copy_from_slice(&part.values);
            }
        }
        dw
    }
}
