//! What a solver hands to the runtime: kernel launches, as plain data.

use std::fmt::{self, Display, Write};
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use bytemuck::NoUninit;

use super::call::Scalar;
use crate::backend::{DeviceProperties, PtxEdits};
use crate::tensor::DataType;

/// OpenCL C source: shared headers first, then the kernel's own file.
#[derive(Debug)]
pub struct Source {
    /// Unique among sources.
    pub name: &'static str,
    pub parts: &'static [&'static str],
}

impl PartialEq for Source {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Source {}

impl Hash for Source {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

/// A source with its compile-time choices. Each distinct value costs one build.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Program {
    pub(super) source: &'static Source,
    /// Sources whose text comes first.
    headers: Vec<&'static Source>,
    pub(super) defines: Vec<(&'static str, String)>,
    pub(super) ptx_edits: Option<PtxEdits>,
    pub(super) needs_aligned: bool,
}

impl Program {
    pub fn new(source: &'static Source) -> Self {
        Self { source, headers: Vec::new(), defines: Vec::new(), ptx_edits: None, needs_aligned: false }
    }

    /// Puts a header before the source, and after any earlier header.
    pub fn after(mut self, header: &'static Source) -> Self {
        self.headers.push(header);
        self
    }

    pub fn define(mut self, name: &'static str, value: impl Display) -> Self {
        self.defines.push((name, value.to_string()));
        self
    }

    /// Defines `name` as 1 or 0.
    pub fn flag(self, name: &'static str, on: bool) -> Self {
        self.define(name, u8::from(on))
    }

    /// Marks a program whose inline PTX hides Hopper-only instructions behind `//WG ` (see `ptx_edits.rs`).
    pub fn for_sm90a(self, occupancy: usize) -> Self {
        Self { ptx_edits: Some(PtxEdits { occupancy, is_sm90a: true }), ..self }
    }

    /// Asks for so few registers that this many work-groups fit a compute unit. Not every compiler can be asked.
    pub fn with_occupancy(self, occupancy: usize) -> Self {
        Self { ptx_edits: Some(PtxEdits { occupancy, is_sm90a: false }), ..self.define("OCCUPANCY", occupancy) }
    }

    /// Marks a program that reads or writes vectors of global memory other than through `types.h`.
    pub fn needing_aligned_operands(self) -> Self {
        Self { needs_aligned: true, ..self }
    }

    pub(super) fn text(&self) -> String {
        let mut text = String::new();
        for (name, value) in &self.defines {
            _ = writeln!(text, "#define {name} {value}");
        }
        let parts: Vec<&str> = self.headers.iter().chain([&self.source]).flat_map(|it| it.parts).copied().collect();
        text + &parts.join("\n")
    }

    /// A launch of `entry` on `groups` work-groups of `group_size` items. With no groups, nothing is launched.
    pub fn launch(&self, entry: &'static str, groups: usize, group_size: usize) -> Launch {
        self.launch_grid(entry, [groups, 1, 1], group_size)
    }

    /// Work-groups are always one-dimensional. GPUs allow only 65,535 groups along the second and third axes.
    pub fn launch_grid(&self, entry: &'static str, groups: [usize; 3], group_size: usize) -> Launch {
        Launch { program: self.clone(), entry, groups, group_size, args: Vec::new(), probe: None }
    }
}

impl Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.source.name)?;
        self.headers.iter().try_for_each(|header| write!(f, " +{}", header.name))?;
        self.defines.iter().try_for_each(|(name, value)| write!(f, " {name}={value}"))
    }
}

/// A buffer that is known only when the plan runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Buffer {
    /// The call's operand with this role; null if the caller left an optional one out.
    Operand(&'static str),
    /// The handle's scratch memory.
    Scratch,
    /// A null pointer, for an argument that this launch does not use.
    Null,
}

impl From<&'static str> for Buffer {
    fn from(role: &'static str) -> Self {
        Self::Operand(role)
    }
}

/// A position in a buffer, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BufferOffset {
    pub buffer: Buffer,
    pub offset: usize,
}

impl<B: Into<Buffer>> From<B> for BufferOffset {
    fn from(buffer: B) -> Self {
        Self { buffer: buffer.into(), offset: 0 }
    }
}

impl BufferOffset {
    pub fn after(self, bytes: usize) -> Self {
        Self { offset: self.offset + bytes, ..self }
    }
}

#[derive(Clone, Debug)]
pub(super) enum Arg {
    Buffer(Buffer),
    Scalar(&'static str),
    /// With its alignment.
    Bytes(Vec<u8>, usize),
    /// The copy of an operand, at this offset in scratch memory.
    Staged(usize),
}

#[derive(Clone, Debug)]
pub struct Launch {
    pub(super) program: Program,
    pub(super) entry: &'static str,
    pub(super) groups: [usize; 3],
    pub(super) group_size: usize,
    pub(super) args: Vec<Arg>,
    pub(super) probe: Option<MakeProbe>,
}

/// A small problem on which a kernel must agree with the portable one before it is used.
pub struct Probe {
    /// The kernel's, and the portable one's.
    pub plans: [Plan; 2],
    /// Each one's role, type and elements.
    pub inputs: Vec<(&'static str, DataType, usize)>,
    pub output: (DataType, usize),
    pub scalars: Vec<(&'static str, Scalar)>,
    /// How far the results may differ beyond their own rounding, as a part of the greatest.
    pub slack: f64,
}

impl Probe {
    pub const OUTPUT: &'static str = "probed";
}

#[derive(Clone)]
pub(super) struct MakeProbe(pub(super) Arc<ProbeMaker>);
type ProbeMaker = dyn Fn(&DeviceProperties, Program) -> Probe + Send + Sync;

impl fmt::Debug for MakeProbe {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a probe")
    }
}

/// Each method appends kernel arguments.
impl Launch {
    pub fn buffer(mut self, buffer: impl Into<Buffer>) -> Self {
        self.args.push(Arg::Buffer(buffer.into()));
        self
    }

    /// A buffer and an offset: in the kernel, `BUFFER_OFFSET(name)` declares them and `AT(type, name)` is the pointer.
    pub fn location(self, location: impl Into<BufferOffset>) -> Self {
        let location = location.into();
        self.buffer(location.buffer).value(location.offset as u64)
    }

    /// The call's scalar of this name, such as alpha: a value that may change while the plan stays.
    pub fn scalar(mut self, name: &'static str) -> Self {
        self.args.push(Arg::Scalar(name));
        self
    }

    /// A number, or a `repr(C)` struct that mirrors one in the kernel.
    pub fn value(mut self, value: impl NoUninit) -> Self {
        self.args.push(Arg::Bytes(bytemuck::bytes_of(&value).to_vec(), align_of_val(&value)));
        self
    }

    /// A struct whose size depends on a define. It has a field of 64 bits.
    pub fn bytes(mut self, bytes: Vec<u8>) -> Self {
        self.args.push(Arg::Bytes(bytes, align_of::<u64>()));
        self
    }
}

impl Launch {
    /// For a kernel on hardware that we have never run on. `make` is given the launch's program.
    pub fn probed_by(self, make: impl Fn(&DeviceProperties, Program) -> Probe + Send + Sync + 'static) -> Self {
        Self { probe: Some(MakeProbe(Arc::new(make))), ..self }
    }

    /// The same arguments, for a program that was put together for another problem.
    pub fn with_program(self, program: Program) -> Self {
        Self { program, ..self }
    }

    /// A launch of another kernel of the same program.
    pub fn beside(&self, entry: &'static str, groups: usize, group_size: usize) -> Self {
        self.program.launch(entry, groups, group_size)
    }

    /// The same work in launches of at most this many work-items: none if it is empty, and nearly always one.
    pub(super) fn pieces(&self, most_items: usize) -> impl ExactSizeIterator<Item = Self> + '_ {
        let [x, y, z] = self.groups;
        let (count, step) = (if y * z == 0 { 0 } else { x }, (most_items / (self.group_size * y * z).max(1)).max(1));
        (0..count).step_by(step).map(move |first| {
            let mut piece = Self { groups: [step.min(x - first), y, z], ..self.clone() };
            piece.program.defines.extend((first > 0).then(|| ("FIRST_GROUP", first.to_string())));
            piece
        })
    }
}

#[derive(Clone, Debug, Default)]
pub struct Plan {
    pub launches: Vec<Launch>,
    /// The most scratch memory in use at once.
    pub(super) scratch_bytes: usize,
    scratch_in_use: usize,
}

impl Plan {
    /// Alignment of each piece of scratch memory or workspace, enough for any vector access.
    pub const ALIGNMENT: usize = crate::backend::Allocator::ALIGNMENT;

    pub fn push(&mut self, launch: Launch) {
        self.launches.push(launch);
    }

    pub fn programs(&self) -> impl Iterator<Item = &Program> {
        self.launches.iter().map(|launch| &launch.program)
    }

    /// Reserves scratch memory, whose contents last for one run of the plan.
    pub fn scratch(&mut self, bytes: usize) -> BufferOffset {
        let offset = self.scratch_in_use.next_multiple_of(Self::ALIGNMENT);
        self.scratch_in_use = offset + bytes;
        self.scratch_bytes = self.scratch_bytes.max(self.scratch_in_use);
        BufferOffset { buffer: Buffer::Scratch, offset }
    }

    /// Scratch memory reserved within `append` serves only the launches that it appends, and is then reused.
    pub fn with_temporaries(&mut self, append: impl FnOnce(&mut Self)) {
        let in_use = self.scratch_in_use;
        append(self);
        self.scratch_in_use = in_use;
    }
}

impl Plan {
    /// A finished plan, to which more can be added.
    pub(super) fn resumed(launches: Vec<Launch>, scratch_bytes: usize) -> Self {
        Self { launches, scratch_bytes, scratch_in_use: scratch_bytes }
    }
}

impl From<Launch> for Plan {
    fn from(launch: Launch) -> Self {
        Self { launches: vec![launch], ..Self::default() }
    }
}

/// A float argument: a number, or the name of one of the call's scalars.
#[derive(Clone, Copy, Debug)]
pub enum Factor {
    Constant(f32),
    Scalar(&'static str),
}

impl From<f32> for Factor {
    fn from(value: f32) -> Self {
        Self::Constant(value)
    }
}

impl From<&'static str> for Factor {
    fn from(name: &'static str) -> Self {
        Self::Scalar(name)
    }
}

impl Factor {
    pub fn append_to(self, launch: Launch) -> Launch {
        match self {
            Self::Constant(value) => launch.value(value),
            Self::Scalar(name) => launch.scalar(name),
        }
    }
}
