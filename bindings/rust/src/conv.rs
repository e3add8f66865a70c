//! Convolution: grouped, dilated or transposed, in two or three dimensions.
//!
//! ```
//! use miopen_rs::conv::{Convolution, Geometry};
//!
//! let handle = miopen_rs::Handle::new()?;
//! let x = handle.tensor_from(&[1, 1, 2, 2], &[1f32, 2., 3., 4.])?;
//! let dy = handle.tensor_from(&[1, 1, 2, 2], &[1f32; 4])?;
//! let dw = handle.tensor_from(&[1, 1, 3, 3], &[0f32; 9])?;
//! Convolution::new(&Geometry::new(2).pad(1))?.backward_weights(&x, &dy, &dw)?;
//! assert_eq!(dw.to_vec::<f32>()?, [1., 3., 2., 4., 10., 6., 3., 7., 4.]);
//! # Ok::<(), miopen_rs::Error>(())
//! ```

use parking_lot::Mutex;
use MIOpen::capi::conv::descriptor::*;
use MIOpen::capi::conv::find::*;
use MIOpen::capi::conv::immediate::*;
use MIOpen::capi::conv::run::*;
use MIOpen::capi::ext::solvers::miopenExtGetSolverName;
use MIOpen::capi::find2::solution::miopenGetSolverIdConvAlgorithm;
use MIOpen::capi::reduce::miopenConvolutionBackwardBias;
use MIOpen::capi::tensor_op::miopenConvolutionForwardBias;

use crate::error::require;
use crate::ffi::{call, create, enumeration, ints, query, sizes, text, Object, Outputs};
use crate::{Buffer, DataType, Output, Result, Tensor, TensorDescriptor};

/// Each list has a number for each spatial axis.
#[allow(missing_docs)]
#[derive(Clone, Debug)]
pub struct Geometry {
    pub pads: Vec<usize>,
    pub strides: Vec<usize>,
    pub dilations: Vec<usize>,
    /// Channels of different groups do not mix.
    pub groups: usize,
    /// Makes the convolution a transposed one, whose output is longer by these.
    pub output_pads: Option<Vec<usize>>,
}

impl Geometry {
    /// With no padding, and stride, dilation and groups of 1.
    pub fn new(axes: usize) -> Self {
        Self { pads: vec![0; axes], strides: vec![1; axes], dilations: vec![1; axes], groups: 1, output_pads: None }
    }

    /// The same padding on every side.
    pub fn pad(mut self, pad: usize) -> Self {
        self.pads.fill(pad);
        self
    }

    /// The same stride along every axis.
    pub fn stride(mut self, stride: usize) -> Self {
        self.strides.fill(stride);
        self
    }
}

/// Its weights are K x C / groups x ..., or if it is transposed, C x K / groups x ...
#[derive(Debug)]
pub struct Convolution {
    pub(crate) object: Object,
    /// For the calls that are given none.
    workspace: Mutex<Option<Buffer>>,
}

impl Convolution {
    /// Checks the geometry.
    pub fn new(geometry: &Geometry) -> Result<Self> {
        let Geometry { pads, strides, dilations, groups, output_pads } = geometry;
        let axes = pads.len();
        require!(
            [strides.len(), dilations.len()] == [axes; 2],
            "strides and dilations: must be {axes} each, like pads"
        );
        let object = create!(miopenCreateConvolutionDescriptor, miopenDestroyConvolutionDescriptor;)?;
        call!(miopenInitConvolutionNdDescriptor; &object, axes, &ints(pads), &ints(strides), &ints(dilations),
            output_pads.is_some())?;
        call!(miopenSetConvolutionGroupCount; &object, *groups)?;
        if let Some(pads) = output_pads {
            call!(miopenSetTransposeConvNdOutputPadding; &object, pads.len(), &ints(pads))?;
        }
        Ok(Self { object, workspace: Mutex::default() })
    }

    /// Describes y, in x's layout. Its type is x's, or `Int32` for 8-bit inputs.
    pub fn output(&self, x: &TensorDescriptor, w: &TensorDescriptor) -> Result<TensorDescriptor> {
        let (mut rank, mut lengths) = (0, [0; 8]);
        call!(miopenGetConvolutionNdForwardOutputDim; &self.object, x.object(), w.object(), &mut rank,
            Outputs(&mut lengths))?;
        let data_type = if x.data_type().bytes() == 1 { DataType::Int32 } else { x.data_type() };
        x.resized(data_type, &sizes(&lengths[..rank as usize]))
    }

    /// y = conv(x, w)
    pub fn forward<'a>(&self, x: &Tensor, w: &Tensor, y: impl Into<Output<'a>>) -> Result<()> {
        let y = y.into();
        Problem { convolution: self, direction: Direction::Forward, x, w, y: y.tensor }.run_into(y)
    }

    /// The gradient of x.
    pub fn backward_data<'a>(&self, w: &Tensor, dy: &Tensor, dx: impl Into<Output<'a>>) -> Result<()> {
        let dx = dx.into();
        Problem { convolution: self, direction: Direction::BackwardData, x: dx.tensor, w, y: dy }.run_into(dx)
    }

    /// The gradient of w, summed over the batch.
    pub fn backward_weights<'a>(&self, x: &Tensor, dy: &Tensor, dw: impl Into<Output<'a>>) -> Result<()> {
        let dw = dw.into();
        Problem { convolution: self, direction: Direction::BackwardWeights, x, w: dw.tensor, y: dy }.run_into(dw)
    }
}

/// Adds a bias of 1 x K x 1 x 1 to y.
pub fn add_bias(bias: &Tensor, y: &Tensor) -> Result<()> {
    call!(miopenConvolutionForwardBias; y.handle(), &1f32, [bias], &0f32, [y])
}

/// The gradient of that bias.
pub fn backward_bias<'a>(dy: &Tensor, db: impl Into<Output<'a>>) -> Result<()> {
    let Output { tensor: db, alpha, beta } = db.into();
    call!(miopenConvolutionBackwardBias; db.handle(), &alpha, [dy], &beta, [db])
}

/// Which of a problem's tensors is computed: y, x or w.
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Forward,
    BackwardData,
    BackwardWeights,
}

enumeration! {
    /// The family to which a solver belongs.
    #[allow(missing_docs)]
    Algorithm {
        Direct = 1,
        Winograd = 3,
        ImplicitGemm = 5,
    }
}

fn algorithm(value: usize) -> Algorithm {
    Algorithm::from_value(value).expect("the library has no other")
}

/// A solver, by an id that never changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Solver(pub u64);

impl Solver {
    /// As in the settings and the log.
    pub fn name(self) -> Result<String> {
        query!(miopenExtGetSolverName; self.0,).map(|name| unsafe { text(name) })
    }

    /// Its family.
    pub fn algorithm(self) -> Result<Algorithm> {
        Ok(algorithm(query!(miopenGetSolverIdConvAlgorithm; self.0,)? as usize))
    }
}

/// A solver that takes a problem.
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug)]
pub struct Solution {
    pub solver: Solver,
    pub algorithm: Algorithm,
    /// What Find has measured, or else an estimate.
    pub milliseconds: f32,
    pub workspace_bytes: usize,
}

/// One direction of a convolution, for those who choose the solver and the workspace themselves. x, w and y have their
/// forward roles, so going backward, two of them are gradients.
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug)]
pub struct Problem<'a> {
    pub convolution: &'a Convolution,
    pub direction: Direction,
    pub x: &'a Tensor,
    pub w: &'a Tensor,
    pub y: &'a Tensor,
}

/// Calls the direction's one of three exports that start with the handle and the four descriptors.
macro_rules! describe {
    ($self:ident, $how:ident, [$forward:ident, $data:ident, $weights:ident]; $($rest:tt)*) => {{
        let (handle, convolution) = ($self.result().handle(), &$self.convolution.object);
        let [x, w, y] = [$self.x, $self.w, $self.y].map(Tensor::described);
        match $self.direction {
            Direction::Forward => $how!($forward; handle, w, x, convolution, y, $($rest)*),
            Direction::BackwardData => $how!($data; handle, y, w, convolution, x, $($rest)*),
            Direction::BackwardWeights => $how!($weights; handle, y, x, convolution, w, $($rest)*),
        }
    }};
}

impl Problem<'_> {
    /// The two operands and the result, in the order of most exports.
    fn tensors(&self) -> [&Tensor; 3] {
        match self.direction {
            Direction::Forward => [self.x, self.w, self.y],
            Direction::BackwardData => [self.y, self.w, self.x],
            Direction::BackwardWeights => [self.y, self.x, self.w],
        }
    }

    fn result(&self) -> &Tensor {
        self.tensors()[2]
    }

    /// With this much, every solver can run.
    pub fn workspace_bytes(&self) -> Result<usize> {
        describe!(self, query, [
            miopenConvolutionForwardGetWorkSpaceSize,
            miopenConvolutionBackwardDataGetWorkSpaceSize,
            miopenConvolutionBackwardWeightsGetWorkSpaceSize
        ];)
    }

    /// Times the likeliest solvers, or all of them, and stores the times for later calls and processes. It gives the
    /// fastest algorithm, and may overwrite the result.
    pub fn find(&self, workspace: &Buffer, exhaustive: bool) -> Result<Algorithm> {
        let export = match self.direction {
            Direction::Forward => miopenFindConvolutionForwardAlgorithm,
            Direction::BackwardData => miopenFindConvolutionBackwardDataAlgorithm,
            Direction::BackwardWeights => miopenFindConvolutionBackwardWeightsAlgorithm,
        };
        let ([a, b, result], mut count) = (self.tensors(), 0);
        let mut best: miopenConvAlgoPerf_t = unsafe { std::mem::zeroed() };
        call!(export; result.handle(), [a], [b], &self.convolution.object, [result], 1, &mut count, &mut best,
            {workspace}, exhaustive)?;
        Ok(algorithm(unsafe { std::mem::transmute_copy::<_, u32>(&best.algorithm) } as usize))
    }

    /// The algorithm counts only if Find has reported it, and any workspace will do.
    pub fn run(&self, algorithm: Algorithm, workspace: &Buffer) -> Result<()> {
        self.blend(algorithm, workspace, self.result().into())
    }

    fn blend(&self, algorithm: Algorithm, workspace: &Buffer, Output { alpha, beta, .. }: Output) -> Result<()> {
        let (convolution, [a, b, result]) = (&self.convolution.object, self.tensors());
        macro_rules! run {
            ($export:path) => {
                call!($export; result.handle(), &alpha, [a], [b], convolution, algorithm, &beta, [result], {workspace})
            };
        }
        match self.direction {
            Direction::Forward => run!(miopenConvolutionForward),
            Direction::BackwardData => run!(miopenConvolutionBackwardData),
            Direction::BackwardWeights => run!(miopenConvolutionBackwardWeights),
        }
    }

    fn run_into(&self, output: Output) -> Result<()> {
        let (best, handle) = (self.solutions()?.first().copied(), output.tensor.buffer().handle());
        let (algorithm, bytes) = best.map_or((Algorithm::Direct, 0), |best| (best.algorithm, best.workspace_bytes));
        let mut kept = self.convolution.workspace.lock();
        let fitting = kept.take().filter(|buffer| buffer.handle() == handle && buffer.bytes() >= bytes);
        self.blend(algorithm, kept.insert(fitting.map_or_else(|| handle.buffer(bytes), Ok)?), output)
    }

    /// Best first.
    pub fn solutions(&self) -> Result<Vec<Solution>> {
        let mut count = describe!(self, query, [
            miopenConvolutionForwardGetSolutionCount,
            miopenConvolutionBackwardDataGetSolutionCount,
            miopenConvolutionBackwardWeightsGetSolutionCount
        ];)?;
        let mut found: Vec<miopenConvSolution_t> = (0..count).map(|_| unsafe { std::mem::zeroed() }).collect();
        describe!(self, call, [
            miopenConvolutionForwardGetSolution,
            miopenConvolutionBackwardDataGetSolution,
            miopenConvolutionBackwardWeightsGetSolution
        ]; found.len(), &mut count, Outputs(&mut found))?;
        let solutions = found.iter().take(count).map(|solution| Solution {
            solver: Solver(solution.solution_id),
            algorithm: algorithm(solution.algorithm as usize),
            milliseconds: solution.time,
            workspace_bytes: solution.workspace_size,
        });
        Ok(solutions.collect())
    }

    /// With this much, the solver runs at its best.
    pub fn solver_workspace_bytes(&self, solver: Solver) -> Result<usize> {
        describe!(self, query, [
            miopenConvolutionForwardGetSolutionWorkspaceSize,
            miopenConvolutionBackwardDataGetSolutionWorkspaceSize,
            miopenConvolutionBackwardWeightsGetSolutionWorkspaceSize
        ]; solver.0,)
    }

    /// Builds the solver's kernels ahead of its first run.
    pub fn compile(&self, solver: Solver) -> Result<()> {
        describe!(self, call, [
            miopenConvolutionForwardCompileSolution,
            miopenConvolutionBackwardDataCompileSolution,
            miopenConvolutionBackwardWeightsCompileSolution
        ]; solver.0)
    }

    /// With too little workspace, another solver runs instead.
    pub fn run_solver(&self, solver: Solver, workspace: &Buffer) -> Result<()> {
        let export = match self.direction {
            Direction::Forward => miopenConvolutionForwardImmediate,
            Direction::BackwardData => miopenConvolutionBackwardDataImmediate,
            Direction::BackwardWeights => miopenConvolutionBackwardWeightsImmediate,
        };
        let [a, b, result] =
            if self.direction == Direction::Forward { [self.w, self.x, self.y] } else { self.tensors() };
        call!(export; result.handle(), [a], [b], &self.convolution.object, [result], {workspace}, solver.0)
    }
}
