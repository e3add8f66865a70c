//! A checked problem, and the host's side of `attention.h`.

use bytemuck::{Pod, Zeroable};

use crate::error::{require, Result};
use crate::kernel::index::{Divisor, INDEX_H};
use crate::kernel::{EXPONENTIAL_H, TYPES_H};
use crate::ops::common::{Argument, View};
use crate::runtime::{Buffer, BufferOffset, Launch, Plan, Program, Source};
use crate::tensor::{packed_strides, DataType};

pub static SHARED: Source =
    Source { name: "attention", parts: &[TYPES_H, EXPONENTIAL_H, INDEX_H, FACTORS_H, include_str!("attention.h")] };
pub const FACTORS_H: &str = include_str!("factors.h");
pub const SOFTMAX_H: &str = include_str!("softmax.h");

const WIDEST: usize = 512;
/// Of the rows of all heads together, so that the kernels can count tiles and add positions in 32 bits.
const MOST_ROWS: usize = 1 << 29;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Causal {
    No,
    FromStart,
    FromEnd,
}

/// The tensors are batch x heads x length x head size.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Attention {
    pub q: Argument,
    pub k: Argument,
    pub v: Argument,
    pub bias: Option<Argument>,
    pub causal: Causal,
    /// Positive, and far from overflow.
    has_ordinary_scale: bool,
}

impl Attention {
    pub fn new([q, k, v]: [Argument; 3], bias: Option<Argument>, causal: Causal, scale: f32) -> Result<Self> {
        q.needs_type(DataType::FLOATS)?;
        for tensor in [&q, &k, &v] {
            tensor.require_rank(tensor.name, 4..=4)?;
            tensor.needs_type(&[q.data_type()])?;
            let (size, rows) =
                (tensor.lengths()[3], tensor.lengths()[..3].iter().fold(1, |a: usize, b| a.saturating_mul(*b)));
            require!((1..=WIDEST).contains(&size), tensor.name, "the head size is {size}, but must be 1 to {WIDEST}");
            require!(
                rows <= MOST_ROWS,
                tensor.name,
                "has {rows} rows in all its heads, but may have at most {MOST_ROWS}"
            );
        }
        let (&[batch, heads, queries, size], &[_, key_heads, keys, _]) = (q.lengths(), k.lengths()) else {
            unreachable!()
        };
        k.needs_lengths(&[batch, key_heads, keys, size])?;
        v.needs_lengths(&[batch, key_heads, keys, v.lengths()[3]])?;
        require!(
            heads.is_multiple_of(key_heads),
            k.name,
            "has {key_heads} heads, but needs a divisor of {}'s {heads}",
            q.name
        );
        if let Some(bias) = &bias {
            bias.needs_float_or(&q)?;
            let (found, needed) = (bias.lengths(), [batch, heads, queries, keys]);
            let fits =
                found.len() == 4 && found.iter().zip(needed).all(|(&found, needed)| found == needed || found == 1);
            require!(fits, bias.name, "lengths are {found:?}, but must be {needed:?}, or 1 in place of any");
        }
        Ok(Self { q, k, v, bias, causal, has_ordinary_scale: (1e-30..1e30).contains(&scale) })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.q.is_empty() || self.k.is_empty()
    }

    pub(super) fn is_masked(&self) -> bool {
        self.bias.is_some() || self.causal != Causal::No
    }

    /// The keys' and the values'.
    pub(super) fn sizes(&self, alignment: usize) -> [usize; 2] {
        [&self.k, &self.v].map(|it| it.lengths()[3].next_multiple_of(alignment))
    }

    /// The lengths of a tensor with so many elements for each query.
    pub(super) fn per_query(&self, count: usize) -> [usize; 4] {
        let lengths = self.q.lengths();
        [lengths[0], lengths[1], lengths[2], count]
    }

    pub(super) fn scratch_per_query(&self, plan: &mut Plan) -> View {
        let lengths = self.per_query(1);
        let mut strides = packed_strides(&lengths);
        strides[3] = 0;
        View::new(plan.scratch(lengths.iter().product::<usize>() * size_of::<f32>()), DataType::Float, &strides)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Forward,
    Queries,
    Keys,
}

/// What MIOpen's own attention problem adds.
#[derive(Clone, Copy)]
pub struct Dynamic {
    pub factors: BufferOffset,
    /// Gets each query's greatest |dS|.
    pub peaks: BufferOffset,
}

#[derive(Clone)]
pub struct Pass<'a> {
    pub kind: Kind,
    pub attention: &'a Attention,
    /// With any padding.
    pub sizes: [usize; 2],
    pub resident: [Option<View>; 2],
    pub streamed: [View; 2],
    pub outs: [Option<View>; 2],
    pub stats: Option<[View; 2]>,
    pub delta: Option<BufferOffset>,
    pub dynamic: Option<Dynamic>,
}

/// What a work-group takes at a time.
#[derive(Clone, Copy, Debug)]
pub struct Tile {
    pub rows: usize,
    pub columns: usize,
    pub slices: usize,
    /// Of each output, in a slice.
    pub widths: [usize; 2],
    pub threads: usize,
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct HeadStrides {
    batch: u64,
    head: u64,
    row: u64,
    column: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct AttentionShape {
    resident: [HeadStrides; 2],
    streamed: [HeadStrides; 2],
    outs: [HeadStrides; 2],
    bias: HeadStrides,
    greatest: HeadStrides,
    inverse_sum: HeadStrides,
    row_tiles: Divisor,
    heads: Divisor,
    group: Divisor,
    batches: u32,
    rows: u32,
    columns: u32,
    sizes: [u32; 2],
    diagonal: i32,
    units: u32,
    are_paired: u32,
}

impl HeadStrides {
    fn of(view: Option<&View>) -> Self {
        let [batch, head, row, column] = [0, 1, 2, 3].map(|axis| view.map_or(0, |it| it.strides[axis] as u64));
        Self { batch, head, row, column }
    }
}

impl Pass<'_> {
    pub fn is_backward(&self) -> bool {
        self.kind != Kind::Forward
    }

    /// The lengths of the resident tensors, and of the streamed ones.
    fn sides(&self) -> [&[usize]; 2] {
        let Attention { q, k, .. } = self.attention;
        if self.kind == Kind::Keys { [k, q] } else { [q, k] }.map(|it| it.lengths())
    }

    /// The rows and the columns of one head.
    pub fn lengths(&self) -> [usize; 2] {
        self.sides().map(|it| it[2])
    }

    /// The sum of these numbers, over the outputs that the pass writes.
    pub fn written(&self, widths: [usize; 2]) -> usize {
        self.outs.iter().zip(widths).filter_map(|(out, width)| out.as_ref().map(|_| width)).sum()
    }

    fn are_paired(&self, tile: &Tile) -> bool {
        self.attention.causal != Causal::No && self.lengths()[0] > tile.rows
    }

    fn row_tiles(&self, tile: &Tile) -> usize {
        self.lengths()[0].div_ceil(tile.rows << usize::from(self.are_paired(tile)))
    }

    pub fn units(&self, tile: &Tile) -> usize {
        self.sides()[0][..2].iter().product::<usize>() * self.row_tiles(tile) * tile.slices
    }

    /// Rows by columns, as the pass has them.
    fn bias(&self) -> Option<View> {
        let mut view = self.attention.bias.as_ref()?.view();
        if self.kind == Kind::Keys {
            view.strides.swap(2, 3);
        }
        Some(view)
    }

    /// With its `ATTENTION_PARAMETERS`.
    pub fn launch(&self, program: Program, entry: &'static str, tile: &Tile, groups: usize) -> Launch {
        let (Attention { q, k, causal, has_ordinary_scale, .. }, bias) = (self.attention, self.bias());
        let mut program = program
            .define("PASS", self.kind as usize)
            .define("DATA", q.data_type().kernel_name())
            .define("THREADS", tile.threads)
            .define("TILE_M", tile.rows)
            .define("TILE_N", tile.columns)
            .define("SLICES", tile.slices)
            .define("HEAD_SLICE", self.written([tile.widths[0], 0]))
            .define("VALUE_SLICE", self.written([0, tile.widths[1]]))
            .flag("INDEX_64", false)
            .flag("DYNAMIC", self.dynamic.is_some())
            .flag(
                "SCALES_FIRST",
                self.is_backward() || bias.is_some() || self.dynamic.is_some() || !has_ordinary_scale,
            );
        if let Some(bias) = &bias {
            let step = if bias.strides[3] == 1 { "1" } else { "p->bias.column" };
            program = program.define("BIAS", bias.data_type.kernel_name()).define("BIAS_STEP", step);
        }
        let (resident, [rows, columns], [queries, keys]) =
            (self.sides()[0], self.lengths(), [q, k].map(|it| it.lengths()[2] as i32));
        let [greatest, inverse_sum] = [0, 1].map(|index| self.stats.as_ref().map(|it| &it[index]));
        let [resident_views, outs] = [&self.resident, &self.outs].map(|pair| pair.each_ref().map(Option::as_ref));
        let streamed = self.streamed.each_ref().map(Some);
        let shape = AttentionShape {
            resident: resident_views.map(HeadStrides::of),
            streamed: streamed.map(HeadStrides::of),
            outs: outs.map(HeadStrides::of),
            bias: HeadStrides::of(bias.as_ref()),
            greatest: HeadStrides::of(greatest),
            inverse_sum: HeadStrides::of(inverse_sum),
            row_tiles: Divisor::new(self.row_tiles(tile)),
            heads: Divisor::new(resident[1]),
            group: Divisor::new(q.lengths()[1] / k.lengths()[1]),
            batches: resident[0] as u32,
            rows: rows as u32,
            columns: columns as u32,
            sizes: self.sizes.map(|it| it as u32),
            diagonal: match causal {
                Causal::No => keys,
                Causal::FromStart => 0,
                Causal::FromEnd => keys - queries,
            },
            units: self.units(tile) as u32,
            are_paired: self.are_paired(tile).into(),
        };
        let views =
            [resident_views, streamed, outs].into_iter().flatten().chain([bias.as_ref(), greatest, inverse_sum]);
        let others = [self.delta, self.dynamic.map(|it| it.peaks), self.dynamic.map(|it| it.factors)];
        let places =
            views.map(|view| view.map(|it| it.location)).chain(others).map(|it| it.unwrap_or(Buffer::Null.into()));
        places.fold(program.launch(entry, groups, tile.threads).value(shape), Launch::location).scalar("scale")
    }
}
