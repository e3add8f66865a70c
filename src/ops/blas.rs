//! A GEMM as BLAS describes it, checked.

use crate::error::{require, Error, Result};
use crate::gemm::{Gemm, Matrix};
use crate::runtime::{BufferOffset, DeviceProperties, Operation, Plan};
use crate::tensor::DataType;

/// Where a batch of matrices lies in its buffer, in elements.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Storage {
    /// Whether the neighbours in memory are those of a column, after any transpose.
    pub by_columns: bool,
    pub offset: usize,
    pub leading: usize,
    pub batch_stride: usize,
}

/// Its operands are `a`, `b` and `c`, and its scalars `alpha` and `beta`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Problem {
    data_type: DataType,
    /// Rows, columns and K.
    lengths: [usize; 3],
    batch: usize,
    matrices: [Storage; 3],
}

impl Storage {
    /// The elements in a line, and the number of lines.
    fn lines(&self, [rows, columns]: [usize; 2]) -> [usize; 2] {
        if self.by_columns {
            [rows, columns]
        } else {
            [columns, rows]
        }
    }

    /// The bytes that the buffer needs. What has no effect is reset, so that the kernels never see it.
    fn check(&mut self, name: &str, data_type: DataType, shape: [usize; 2], batch: usize) -> Result<usize> {
        let ([line, lines], Self { offset, leading, batch_stride, .. }) = (self.lines(shape), *self);
        require!(leading >= line, &format!("ld{name}"), "is {leading}, but must be at least {line}");
        if line == 0 || lines == 0 || batch == 0 {
            *self = Self::default();
            return Ok(0);
        }
        let mut bytes = (line * data_type.bytes()) as u128;
        for (prefix, suffix, step, count) in
            [("", "Offset", offset, 1), ("ld", "", leading, lines - 1), ("", "Stride", batch_stride, batch - 1)]
        {
            bytes += step as u128 * count as u128 * data_type.bytes() as u128;
            require!(
                bytes <= isize::MAX as u128,
                &format!("{prefix}{name}{suffix}"),
                "is {step}, so {name} ends after {bytes} bytes or more, but no buffer has over {}",
                isize::MAX
            );
        }
        self.batch_stride = if batch > 1 { batch_stride } else { 0 };
        Ok(bytes as usize)
    }

    /// The matrices of an output follow one another, or lie side by side within the leading dimension.
    fn require_apart(&self, shape: [usize; 2], batch: usize) -> Result<()> {
        let ([line, lines], stride) = (self.lines(shape), self.batch_stride);
        if line == 0 || lines == 0 || batch <= 1 {
            return Ok(());
        }
        let span = (lines - 1) * self.leading + line;
        require!(
            stride >= span || (stride >= line && (batch - 1) * stride + line <= self.leading),
            "cStride",
            "is {stride}, but the outputs must not overlap: it must be at least {span}, \
             or at least {line} with the whole batch within ldc"
        );
        Ok(())
    }
}

impl Problem {
    /// Also gives the bytes that each of the three buffers needs.
    pub fn new(
        data_type: DataType,
        lengths: [usize; 3],
        batch: usize,
        [mut a, mut b, mut c]: [Storage; 3],
    ) -> Result<(Self, [usize; 3])> {
        if !DataType::FLOATS.contains(&data_type) {
            let needed = "miopenFloat, miopenHalf or miopenBFloat16";
            return Err(Error::bad_parm("dataType", format_args!("is {data_type}, but must be {needed}")));
        }
        let [m, n, k] = lengths;
        for (name, length) in [("m", m), ("n", n), ("k", k), ("batchCount", batch)] {
            require!(Gemm::takes_length(length), name, "is {length}, but must be below 2^31 - 2^24");
        }
        let gemms = if m == 0 || n == 0 { 0 } else { batch };
        let bytes = [
            a.check("a", data_type, [m, k], gemms)?,
            b.check("b", data_type, [k, n], gemms)?,
            c.check("c", data_type, [m, n], gemms)?,
        ];
        c.require_apart([m, n], gemms)?;
        Ok((Self { data_type, lengths, batch: gemms, matrices: [a, b, c] }, bytes))
    }

    /// Only scales the output.
    pub fn without_k(self) -> Self {
        let ([m, n, _], [_, _, c]) = (self.lengths, self.matrices);
        Self { lengths: [m, n, 0], matrices: [Storage::default(), Storage::default(), c], ..self }
    }

    fn matrix(&self, operand: usize) -> Matrix {
        let Storage { by_columns, offset, leading, batch_stride } = self.matrices[operand];
        let (row_stride, column_stride) = if by_columns { (1, leading) } else { (leading, 1) };
        let location = BufferOffset::from(["a", "b", "c"][operand]).after(offset * self.data_type.bytes());
        Matrix { location, data_type: self.data_type, row_stride, column_stride, batch_stride }
    }
}

impl Operation for Problem {
    fn plan(&self, device: &DeviceProperties) -> Result<Plan> {
        let ([rows, columns, k], [a, b, c]) = (self.lengths, [0, 1, 2].map(|i| self.matrix(i)));
        let (batch, mut plan) = (self.batch, Plan::default());
        let gemm = Gemm { rows, columns, k, batch, a, b, c, alpha: "alpha".into(), beta: "beta".into() };
        gemm.append_to(&mut plan, device);
        Ok(plan)
    }
}
