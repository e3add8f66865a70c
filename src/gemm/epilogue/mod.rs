//! What happens between an accumulator and its store. `fusion.h` has the arithmetic, and each other header a way to
//! bring a main loop's accumulators to it.

use crate::kernel::activation::Mode;
use crate::runtime::{BufferOffset, Factor, Launch, Program};
use crate::tensor::DataType;

/// Needs `types.h`, `index.h` and `activation.h` before it.
pub const EPILOGUE_H: &str = include_str!("fusion.h");

/// `out = activation(norm(alpha * sum + beta * old + bias))`. Its parameter tensors are packed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Epilogue {
    /// `old` is the operand `z`, which has the output's type and strides, and not the output itself.
    pub adds_z: bool,
    /// The type of the operand `bias`, which has one value for each channel.
    pub bias: Option<DataType>,
    pub norm: Option<Norm>,
    /// Uses the scalar `activation`.
    pub activation: Mode,
}

/// Batch-norm inference from the operands `scale`, `shift`, `mean` and `variance`, and the float scalar `epsilon`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Norm {
    pub data_type: DataType,
    /// One value for each channel and position, and not only for each channel.
    pub per_position: bool,
}

impl Epilogue {
    /// True if a vector store cannot be used, because each element has parameters of its own.
    pub fn is_per_position(&self) -> bool {
        self.norm.is_some_and(|norm| norm.per_position)
    }

    /// The elements in a store, of a kernel that would like `wanted`.
    pub fn store_width(&self, wanted: usize) -> usize {
        if self.is_per_position() {
            1
        } else {
            wanted
        }
    }

    pub fn define(&self, mut program: Program, output: DataType) -> Program {
        if let Some(data_type) = self.bias {
            program = program.define("BIAS", data_type.kernel_name());
        }
        if let Some(norm) = self.norm {
            program = program.define("NORM", norm.data_type.kernel_name()).flag("NORM_PER_POSITION", norm.per_position);
        }
        self.activation.define(program).define("OUT", output.kernel_name())
    }

    /// For a kernel whose sums are int32.
    pub fn of_integers(&self, program: Program, output: DataType) -> Program {
        program.flag("INTEGER_SUM", true).flag("INTEGER_STORE", output == DataType::Int32 && *self == Self::default())
    }

    /// Appends `EPILOGUE_PARAMETERS`. `positions` is the number of elements in one channel of one image.
    pub fn append_to(&self, launch: Launch, out: BufferOffset, [alpha, beta]: [Factor; 2], positions: usize) -> Launch {
        let old = if self.adds_z { BufferOffset::from("z").after(out.offset) } else { out };
        let mut launch = beta.append_to(alpha.append_to(launch.location(out).location(old)));
        if self.bias.is_some() {
            launch = launch.buffer("bias");
        }
        if self.norm.is_some() {
            launch = ["scale", "shift", "mean", "variance"].into_iter().fold(launch, Launch::buffer);
            launch = launch.scalar("epsilon").value(positions as u64);
        }
        if self.activation != Mode::PassThrough {
            launch = launch.scalar("activation");
        }
        launch
    }
}
