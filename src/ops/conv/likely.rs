//! The problems that are likely to follow one, and whose kernels idle cores can build beside its own.

use super::problem::{Beta, Direction, Problem, SpatialAxis, Storage};
use crate::tensor::DataType;

/// A problem of fewer operations says nothing of what else its program will run.
const LEAST_FLOPS: f64 = 1e8;

/// The side and the channels of images at each stage of a network.
const STAGES: [[usize; 2]; 4] = [[56, 64], [28, 128], [14, 256], [7, 512]];

pub fn gradients(problem: &Problem) -> impl Iterator<Item = Problem> + '_ {
    let is_wanted = |direction: &Direction| {
        // So few channels are a network's input.
        let is_needed = *direction == Direction::BackwardWeights || problem.groups * problem.inputs > 4;
        is_needed && problem.direction == Direction::Forward && DataType::FLOATS.contains(&problem.w.data_type)
    };
    let directions = [Direction::BackwardData, Direction::BackwardWeights].into_iter().filter(is_wanted);
    directions.map(|direction| Problem { direction, epilogue: Default::default(), ..problem.clone() })
}

/// What the layers of a network have in common.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Format {
    data_type: DataType,
    is_channels_last: bool,
    batch: usize,
}

impl Format {
    pub fn of(problem: &Problem) -> Option<Self> {
        let Problem { x, y, batch, .. } = *problem;
        let is_usual = problem.epilogue == Default::default() && DataType::FLOATS.contains(&x.data_type);
        let format = Self { data_type: x.data_type, is_channels_last: y.strides[1] == 1, batch };
        (is_usual && problem.flops() >= LEAST_FLOPS).then_some(format)
    }

    /// Dense layers of each usual kind, in all directions. Kernels serve classes of shapes, so most networks share theirs.
    pub fn network(self) -> Vec<Problem> {
        let stage = |[side, c]: [usize; 2]| {
            let shapes = [[side, c, c, 3, 1], [2 * side, c, c, 3, 2], [side, c, 4 * c, 1, 1], [side, 4 * c, c, 1, 1]];
            shapes.into_iter().chain([[2 * side, 2 * c, 4 * c, 1, 2]]).map(move |shape| self.layer(shape))
        };
        STAGES
            .into_iter()
            .flat_map(stage)
            .flat_map(|it| gradients(&it).chain([it.clone()]).collect::<Vec<_>>())
            .collect()
    }

    fn layer(self, [side, inputs, outputs, filter, stride]: [usize; 5]) -> Problem {
        let axis = SpatialAxis { input: side, output: side / stride, filter, pad: filter / 2, stride, dilation: 1 };
        let packed = |n, c, side| Storage::packed(self.data_type, [n, c, 1, side, side], self.is_channels_last);
        Problem {
            direction: Direction::Forward,
            batch: self.batch,
            groups: 1,
            inputs,
            outputs,
            axes: [SpatialAxis::UNIT, axis, axis],
            x: packed(self.batch, inputs, side),
            w: packed(outputs, inputs, filter),
            y: packed(self.batch, outputs, axis.output),
            epilogue: Default::default(),
            beta: Beta::Zero,
        }
    }
}
