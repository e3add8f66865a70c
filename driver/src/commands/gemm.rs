use miopen_rs::gemm::gemm;

use super::shared::{self, line_with_error, BLEND, FLOATS, TIME, WALL};
use super::Command;
use crate::failure::Result;
use crate::flags::flag;
use crate::host::{Format, Layout};
use crate::real::TF32;
use crate::reference::blend;
use crate::reference::gemm::products;
use crate::session::{Pass, Session, Stage, SIGNED};

pub static COMMAND: Command = Command {
    name: "gemm",
    types: FLOATS,
    flags: &[
        BLEND,
        &[
            flag("forw", 'F', "1", "0 or 1: run the product"),
            flag("batch_count", 'b', "1", "products in the batch"),
            flag("isColMajor", 'C', "0", "1: the matrices are stored by columns"),
            flag("a_h", 'm', "256", "rows of op(A) and of C"),
            flag("a_w", 'k', "256", "columns of op(A) and rows of op(B)"),
            flag("b_w", 'n', "256", "columns of op(B) and of C"),
            flag("transA", 'u', "0", "1: op transposes A"),
            flag("transB", 'v', "0", "1: op transposes B"),
            shared::iterations("10"),
            shared::verification("0"),
            TIME,
            WALL,
        ],
    ],
    run,
};

fn run(session: &mut Session) -> Result<()> {
    let (flags, data_type) = (session.flags, session.data_type);
    flags.within("forw", 0..=1)?;
    let [batch, m, n, k] = [flags.size("batch_count")?, flags.size("a_h")?, flags.size("b_w")?, flags.size("a_w")?];
    let (by_columns, factors @ [alpha, beta]) = (flags.switch("isColMajor")?, shared::read_blend(flags)?);
    let matrices = |rows: usize, columns: usize, transposed: bool| {
        let packed = Layout::packed(data_type, &[batch, rows, columns]);
        match by_columns != transposed {
            true => Layout { strides: vec![rows * columns, 1, rows], order: None, ..packed },
            false => packed,
        }
    };
    let a = session.random(matrices(m, k, flags.switch("transA")?), SIGNED)?;
    let b = session.random(matrices(k, n, flags.switch("transB")?), SIGNED)?;
    let c = session.blended_output(matrices(m, n, false), beta)?;

    session.pass(Pass::Forward, |session| {
        let stage = Stage { flops: 2.0 * c.layout().count() as f64 * k as f64, ..Stage::over("gemm", &[&a, &b, &c]) };
        let (stage, [result]) = session.measure(stage, [&c], || gemm(&a, &b, c.blended(alpha, beta)))?;
        shared::say_times(session, "Gemm", stage.wall_ms, stage.last_kernel_ms);
        if session.verifies {
            let sums = products(&a.host.to_vec(), &b.host.to_vec(), [batch, m, n, k]);
            let reference = |i: usize| blend(sums[i].of_products(k, data_type), factors, &c.host, i);
            let limit = data_type.limit(if *TF32 { 1e-3 } else { 1e-6 }, 1e-3);
            session.verify("C", &result, limit, reference, line_with_error("Forward GEMM".into()));
        }
        Ok(())
    });
    Ok(())
}
