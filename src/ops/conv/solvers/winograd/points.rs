//! Where the 16 matrices of a transformed tensor lie.

use crate::ops::gemm::Matrix;
use crate::runtime::Place;
use crate::tensor::DataType;

pub const POINTS: usize = 16;

/// Floats in a CPU's cache line.
const LINE: usize = 16;

/// Strides count floats.
#[derive(Clone, Copy, Debug)]
pub struct Points {
    pub place: Place,
    pub strides: [usize; 2],
    pub point_stride: usize,
}

impl Points {
    /// Matrices an odd number of lines apart, so that one tile's points do not share a cache set.
    pub fn new(place: Place, strides: [usize; 2], floats: usize) -> Self {
        Self { place, strides, point_stride: (floats.div_ceil(LINE) | 1) * LINE }
    }

    pub fn floats(&self) -> usize {
        POINTS * self.point_stride
    }

    pub fn end(&self) -> Place {
        self.place.after(self.floats() * size_of::<f32>())
    }

    pub fn transposed(self) -> Self {
        Self { strides: [self.strides[1], self.strides[0]], ..self }
    }

    pub fn matrix(&self) -> Matrix {
        let [row_stride, column_stride] = self.strides;
        Matrix {
            place: self.place,
            data_type: DataType::Float,
            row_stride,
            column_stride,
            batch_stride: self.point_stride,
        }
    }
}
