//! Concatenation, and the gradient of indexing by tensors.

use super::common::elementwise::{self, Vectors, ELEMENTWISE_H};
use super::common::{copy, Argument, View};
use crate::error::{require, Result};
use crate::kernel::index::INDEX_H;
use crate::kernel::TYPES_H;
use crate::runtime::{Buffer, DeviceProperties, Operation, Plan, Program, Source};
use crate::tensor::{DataType, Dims};

static LINKS: Source = Source { name: "scatter_links", parts: &[TYPES_H, include_str!("scatter.cl")] };
static SUMS: Source =
    Source { name: "scatter_sums", parts: &[TYPES_H, INDEX_H, ELEMENTWISE_H, include_str!("scatter.cl")] };

/// Linking them takes a time that grows with the square.
const MOST_INDICES: usize = 1 << 20;

/// The copy of one input of a concatenation.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Piece {
    x: Argument,
    y: Argument,
    axis: usize,
    start: usize,
}

pub fn concatenation(inputs: Vec<Argument>, y: &Argument, dim: i32) -> Result<Vec<Piece>> {
    use DataType::*;
    y.needs_type(&[Float, Half, BFloat16, Int32, Int8])?;
    let (axis, mut pieces, mut start) = (y.axis("dim", dim.into())?, Vec::new(), 0usize);
    for x in inputs {
        x.needs_type(&[y.data_type()]).and(x.require_rank(x.name, y.rank()..=y.rank()))?;
        let (mut needed, length) = (y.lengths().to_vec(), x.lengths()[axis]);
        needed[axis] = length;
        x.needs_lengths(&needed)?;
        pieces.push(Piece { x, y: y.clone(), axis, start });
        start = start.saturating_add(length);
    }
    let length = y.lengths()[axis];
    require!(length == start, y.name, "axis {axis} is {length} long, but the inputs add up to {start}");
    Ok(pieces)
}

impl Operation for Piece {
    fn plan(&self, device: &DeviceProperties) -> Result<Plan> {
        Ok(copy::copy(device, self.x.lengths(), &self.y.view().starting_at(self.axis, self.start), &self.x.view())
            .into())
    }
}

/// dx[.., index0[i], index1[i], ..] += dy[.., i, ..].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct GetitemBackward {
    dy: Argument,
    /// The lengths of dx and its view, once it is sliced.
    lengths: Dims,
    dx: View,
    indices: Vec<Argument>,
    error: Option<Argument>,
    /// The first that is indexed.
    axis: usize,
}

impl GetitemBackward {
    pub fn check_indices(indices: &[Argument]) -> Result<()> {
        indices.iter().try_for_each(|index| {
            index
                .needs_type(&[DataType::Int32, DataType::Int64])
                .and(index.require_rank(index.name, 1..=1))
                .and(index.needs_lengths(indices[0].lengths()))?;
            require!(
                index.count() <= MOST_INDICES,
                index.name,
                "has {} indices, but may have at most {MOST_INDICES}",
                index.count()
            );
            Ok(())
        })
    }

    /// A slice is an axis, a start, an end and a step. `offset` counts elements.
    pub fn new(
        [dy, dx]: [Argument; 2],
        indices: Vec<Argument>,
        error: Option<Argument>,
        dims: &[i32],
        slices: &[[i32; 4]],
        offset: usize,
    ) -> Result<Self> {
        dy.needs_type(DataType::FLOATS).and(dx.needs_type(&[dy.data_type()])).and(Self::check_indices(&indices))?;
        let (mut view, mut lengths): (_, Dims) = (dx.view(), dx.lengths().iter().copied().collect());
        for &[dim, start, end, step] in slices {
            let axis = dx.axis("slices", dim.into())?;
            require!(
                start >= 0 && end >= start && step > 0,
                "slices",
                "has {start} to {end} in steps of {step}, but each must rise from 0 or more"
            );
            let [start, end] = [start, end].map(|it| (it as usize).min(lengths[axis]));
            (view, lengths[axis]) = (view.starting_at(axis, start), (end - start).div_ceil(step as usize));
            view.strides[axis] *= if lengths[axis] > 1 { step as usize } else { 0 };
        }
        view.location = view.location.after(offset * dx.data_type().bytes());
        let reach =
            lengths.iter().zip(&view.strides).map(|(length, stride)| length.saturating_sub(1) * stride).sum::<usize>();
        let fits = lengths.contains(&0) || view.location.offset + reach * dx.data_type().bytes() < dx.bytes();
        require!(fits, "offset", "is {offset}, but must leave the slices within {}", dx.name);

        let (count, axis) = (indices.len(), dims.first().map_or(0, |&first| first.max(0) as usize));
        let are_neighbours = dims.iter().map(|&dim| i64::from(dim)).eq((axis..axis + count).map(|axis| axis as i64));
        require!(
            (count == 0 || are_neighbours) && axis + count <= dx.rank(),
            "dims",
            "is {dims:?}, but must be {count} neighbouring axes of {}, in order",
            dx.name
        );
        let mut needed = lengths.to_vec();
        needed.splice(axis..axis + count, indices.first().map(|index| index.count()));
        dy.needs_lengths(&needed)?;
        error.iter().try_for_each(|it| it.needs_type(&[DataType::Int32]).and(it.needs_lengths(&[count.max(1)])))?;
        Ok(Self { dy, lengths, dx: view, indices, error, axis })
    }
}

impl Operation for GetitemBackward {
    fn plan(&self, device: &DeviceProperties) -> Result<Plan> {
        let (mut plan, lengths, dy, size) = (Plan::default(), self.dy.lengths(), self.dy.view(), device.group_size());
        let Some(count) = self.indices.first().map(|index| index.count()) else {
            return Ok(copy::blend(device, lengths, &self.dx, &dy, 1.0, 1.0).into());
        };
        let [targets, links] = [(); 2].map(|()| plan.scratch(count * size_of::<u64>()));
        let start = |entry, index_type| {
            let program = Program::new(&LINKS).define("STAGE", 0).define("GROUP_SIZE", size);
            program
                .define("INDEX", if index_type == DataType::Int32 { "int" } else { "long" })
                .launch(entry, count.div_ceil(size), size)
                .value(count as u32)
        };
        for (number, index) in self.indices.iter().enumerate() {
            let launch =
                start("scatter_locate", index.data_type()).location(index.role).value(index.strides()[0] as u64);
            let launch =
                launch.value(self.lengths[self.axis + number] as u64).value(self.dx.strides[self.axis + number] as u64);
            let error = self.error.as_ref().map_or(Buffer::Null.into(), |it| it.view().starting_at(0, number).location);
            plan.push(launch.value(u32::from(number == 0)).location(targets).location(error));
        }
        plan.push(start("scatter_link", self.indices[0].data_type()).location(targets).location(links));

        let (mut dx, indexed) = (self.dx.clone(), self.axis..self.axis + self.indices.len());
        // Vectors may neither cross slices, nor start where a target is not aligned.
        let is_in_slice = dy.strides[self.axis] > 1 && dy.strides.contains(&1);
        let common = dx.strides[indexed.clone()].iter().fold(16, |bits, stride| bits | stride);
        let vectors = Vectors::Dividing(if is_in_slice { 1 << common.trailing_zeros() } else { 1 });
        dx.strides.drain(indexed);
        dx.strides.insert(self.axis, 0);
        let numbers: Dims = (0..lengths.len()).map(|axis| usize::from(axis == self.axis)).collect();
        let (views, program) =
            ([dy.clone(), dx, View::new(targets, dy.data_type, &numbers)], Program::new(&SUMS).define("STAGE", 1));
        let launch = elementwise::launch_with(
            vectors,
            program.define("DATA", dy.data_type.kernel_name()),
            "scatter_add",
            device,
            lengths,
            &views,
        );
        plan.push(launch.location(links).value(count as u32).value(dy.strides[self.axis] as u64));
        Ok(plan)
    }
}
