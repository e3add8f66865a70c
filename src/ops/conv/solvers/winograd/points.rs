//! Where the matrices of a transformed tensor lie.

use crate::gemm::Matrix;
use crate::runtime::{BufferOffset, Program};
use crate::tensor::DataType;

/// F(tile x tile, filter x filter), or F(tile, filter) along the rows alone.
#[derive(Clone, Copy, Debug)]
pub struct Method {
    pub tile: usize,
    pub filter: usize,
    pub is_1d: bool,
    /// The points are stored as `halves.h` says.
    pub in_halves: bool,
}

impl Method {
    /// The points along a tile's side.
    pub fn side(&self) -> usize {
        self.tile + self.filter - 1
    }

    pub fn points(&self) -> usize {
        self.side().pow(if self.is_1d { 1 } else { 2 })
    }

    /// The filter's rows that the GEMM sums. Each has its own points.
    pub fn taps(&self) -> usize {
        if self.is_1d {
            self.filter
        } else {
            1
        }
    }

    /// The defines of `transforms.h`.
    pub fn define(&self, program: Program) -> Program {
        program
            .define("TILE", self.tile)
            .define("FILTER", self.filter)
            .flag("IS_1D", self.is_1d)
            .flag("IN_HALVES", self.in_halves)
    }
}

/// Floats in a CPU's cache line.
const LINE: usize = 16;

/// Strides count elements.
#[derive(Clone, Copy, Debug)]
pub struct Points {
    pub location: BufferOffset,
    pub strides: [usize; 2],
    pub point_stride: usize,
    pub count: usize,
    /// If the elements are halves, the axis along which high and low parts take turns.
    pub halved: Option<usize>,
}

impl Points {
    /// Matrices an odd number of lines apart, so that one tile's points do not share a cache set.
    pub fn new(location: BufferOffset, strides: [usize; 2], floats: usize, count: usize) -> Self {
        Self { location, strides, point_stride: (floats.div_ceil(LINE) | 1) * LINE, count, halved: None }
    }

    /// The same memory, as `Contraction::in_halves` takes it with K along this axis.
    pub fn in_halves(mut self, axis: usize) -> Self {
        if self.strides[axis] == 1 {
            self.strides[1 - axis] *= 2;
        }
        Self { point_stride: 2 * self.point_stride, halved: Some(axis), ..self }
    }

    pub fn elements(&self) -> usize {
        self.count * self.point_stride
    }

    fn data_type(&self) -> DataType {
        self.halved.map_or(DataType::Float, |_| DataType::Half)
    }

    pub fn end(&self) -> BufferOffset {
        self.location.after(self.elements() * self.data_type().bytes())
    }

    pub fn transposed(self) -> Self {
        Self { strides: [self.strides[1], self.strides[0]], ..self }
    }

    pub fn matrix(&self) -> Matrix {
        let [row_stride, column_stride] = self.strides;
        Matrix {
            location: self.location,
            data_type: self.data_type(),
            row_stride,
            column_stride,
            batch_stride: self.point_stride,
        }
    }
}
