use super::{Axis, Mode, Pooling};
use crate::error::{require, Result};
use crate::tensor::{DataType, Dims, Tensor};

/// Its operands are `image` (x or dx), `pooled` (y or dy) and `workSpace`. Its scalars are `alpha`,
/// `alpha_per_element` and `beta`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Problem {
    pub(super) pooling: Pooling,
    pub(super) image: Tensor,
    pub(super) pooled: Tensor,
    pub(super) is_backward: bool,
    /// The indices are written, or read.
    pub(super) is_indexed: bool,
    /// Alpha is not 1, or beta not 0.
    pub(super) blends: bool,
}

impl Problem {
    pub fn forward(pooling: &Pooling, x: &Tensor, y: &Tensor, saves_indices: bool) -> Result<Self> {
        Self::new(pooling, ("xDesc", x), ("yDesc", y), false, saves_indices)
    }

    pub fn backward(pooling: &Pooling, dy: &Tensor, dx: &Tensor) -> Result<Self> {
        Self::new(pooling, ("dxDesc", dx), ("dyDesc", dy), true, true)
    }

    fn new(
        pooling: &Pooling,
        (image_name, image): (&str, &Tensor),
        (pooled_name, pooled): (&str, &Tensor),
        is_backward: bool,
        wants_indices: bool,
    ) -> Result<Self> {
        image.require_type(image_name, DataType::FLOATS)?;
        pooled.require_type(pooled_name, &[image.data_type()])?;
        pooling.require_input(image_name, image)?;
        let (inputs, lengths) = (image.lengths(), pooled.lengths());
        let rounded = |up: bool| -> Dims {
            let length = |(axis, &input): (&Axis, &usize)| axis.output_length(input, up).unwrap_or(1);
            inputs[..2].iter().copied().chain(pooling.axes.iter().zip(&inputs[2..]).map(length)).collect()
        };
        let (floor, ceiling) = (rounded(false), rounded(true));
        // One output has no use for a stride, and MIVisionX then passes 1 whatever the model says.
        let fits =
            |axis: usize| (floor[axis]..=ceiling[axis]).contains(&lengths[axis]) || (axis >= 2 && lengths[axis] == 1);
        require!(
            lengths.len() == floor.len() && (0..floor.len()).all(fits),
            pooled_name,
            "lengths are {lengths:?}, but pooling {image_name} gives {floor:?}, or rounded up {ceiling:?}"
        );
        let is_indexed = wants_indices && pooling.mode == Mode::Max;
        let (range, largest) = (pooling.index_range(image), pooling.index_type.largest());
        require!(
            !is_indexed || range <= largest.into(),
            "poolDesc",
            "the index type {:?} allows {largest} positions, but the index mode {:?} needs {range}",
            pooling.index_type,
            pooling.index_mode
        );
        Ok(Self {
            pooling: pooling.lifted(),
            image: image.with_rows(),
            pooled: pooled.with_rows(),
            is_backward,
            is_indexed,
            blends: true,
        })
    }

    /// Narrows the problem to calls with these scalars.
    pub fn for_scalars(self, alpha: f32, beta: f32) -> Self {
        Self { blends: alpha != 1.0 || beta != 0.0, ..self }
    }

    /// The bytes of `workSpace` that the call touches.
    pub fn workspace_bytes(&self) -> Result<usize> {
        let name = if self.is_backward { "dyDesc" } else { "yDesc" };
        if self.is_indexed {
            self.pooling.workspace_bytes(name, &self.pooled)
        } else {
            Ok(0)
        }
    }

    /// The scalar `alpha_per_element`, with which an average over whole planes is a plain sum or copy.
    pub fn per_element(&self, alpha: f32) -> f32 {
        (f64::from(alpha) / self.image.lengths()[2..].iter().product::<usize>() as f64) as f32
    }
}
