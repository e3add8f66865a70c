//! A problem's one-line form. Stored results are filed under it, so it never changes.

use std::fmt::{self, Display};

use super::problem::{Direction, Problem, SpatialAxis, Storage};

/// Leaves out the epilogue, so that a fused convolution gains from a Find on the plain one.
impl Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let direction = match self.direction {
            Direction::Forward => "fwd",
            Direction::BackwardData => "bwd",
            Direction::BackwardWeights => "wrw",
        };
        let (x, w, y) = (self.x_lengths(), self.w_lengths(), self.y_lengths());
        write!(f, "{direction} n{} g{} c{} k{}", self.batch, self.groups, x[1], y[1])?;
        let axes = &self.axes[usize::from(self.axes[0] == SpatialAxis::UNIT)..];
        let fields = |a: &SpatialAxis| [a.input, a.output, a.filter, a.pad, a.stride, a.dilation];
        for (field, letter) in "iofpsd".chars().enumerate() {
            write!(f, " {letter}{}", joined(axes.iter().map(|axis| fields(axis)[field])))?;
        }
        write!(f, " x:{} w:{} y:{}", storage(&self.x, x), storage(&self.w, w), storage(&self.y, y))
    }
}

fn joined(numbers: impl Iterator<Item = usize>) -> String {
    numbers.map(|number| number.to_string()).collect::<Vec<_>>().join("x")
}

fn storage(storage: &Storage, lengths: [usize; 5]) -> String {
    let is_packed_in = |fastest_first: [usize; 5]| {
        let next = |stride: usize, axis: usize| {
            (lengths[axis] <= 1 || storage.strides[axis] == stride).then(|| stride.saturating_mul(lengths[axis].max(1)))
        };
        fastest_first.into_iter().try_fold(1, next).is_some()
    };
    let strides = || joined(storage.strides.into_iter());
    let layout = match storage.channel_vector {
        1 if is_packed_in([4, 3, 2, 1, 0]) => "nchw".to_owned(),
        1 if is_packed_in([1, 4, 3, 2, 0]) => "nhwc".to_owned(),
        1 => strides(),
        width => format!("{}v{width}", strides()),
    };
    format!("{}:{layout}", storage.data_type.kernel_name())
}

#[cfg(test)]
mod tests {
    use crate::ops::conv::descriptor::{Convolution, Mode};
    use crate::ops::conv::problem::Direction;
    use crate::ops::conv::request::{Names, Request};
    use crate::tensor::{DataType, Layout, Tensor};

    #[test]
    fn the_text_is_stable() {
        let x = Tensor::with_layout("x", DataType::Half, Layout::Nhwc, &[8, 6, 9, 11]).unwrap();
        let w = Tensor::packed("w", DataType::Half, &[4, 3, 3, 2]).unwrap();
        let y = Tensor::new("y", DataType::Half, &[8, 4, 5, 9], &[200, 50, 10, 1]).unwrap();
        let conv = Convolution { groups: 2, ..Convolution::new(Mode::Ordinary, &[1, 0], &[2, 1], &[1, 2]) };
        let request = Request::new(&conv, Direction::Forward, [&x, &w, &y], Names::of(Direction::Forward)).unwrap();
        assert_eq!(
            request.problem.to_string(),
            "fwd n8 g2 c6 k4 i9x11 o5x9 f3x2 p1x0 s2x1 d1x2 x:f16:nhwc w:f16:nchw y:f16:200x50x50x10x1"
        );
    }
}
