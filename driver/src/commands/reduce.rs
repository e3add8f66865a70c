use miopen_rs::reduce::{Op, Reduction};

use super::shared::{self, BLEND, DUMP};
use super::Command;
use crate::failure::{require, Result};
use crate::flags::flag;
use crate::host::{Format, Layout, Type};
use crate::real::{Real, UNIT};
use crate::reference::blend;
use crate::reference::reduce::reduce;
use crate::session::{general, Pass, Session, Stage, SIGNED, VERIFIES};
use crate::verdict::Verdict;

pub static COMMAND: Command = Command {
    name: "reduce",
    types: &[Type::Float, Type::Half, Type::Double, Type::BFloat16],
    flags: &[
        &shared::runs("1"),
        BLEND,
        &[
            flag("forw", 'F', "1", "0 or 1: run the reduction"),
            flag("DimLengths", 'D', "100,60,16,240", "the input's lengths, with commas"),
            flag("DimsToReduce", 'R', "0,2", "the axes to reduce, with commas"),
            flag("ReduceOp", 'O', "0", "a value of miopenReduceTensorOp_t"),
            flag("CompType", 'C', "1", "the value of miopenDataType_t to compute in"),
            flag("NanPropagation", 'N', "0", "1: propagate NaN"),
            flag("IndicesUsed", 'I', "0", "1: return the positions of the extremes"),
            flag("in_data", 'd', "", "file holding the input"),
            DUMP,
        ],
    ],
    run,
};

fn run(session: &mut Session) -> Result<()> {
    let (device, flags, data_type) = (session.device, session.flags, session.data_type);
    flags.within("forw", 0..=1)?;
    let (lengths, axes, factors) = (flags.list("DimLengths")?, flags.list("DimsToReduce")?, shared::read_blend(flags)?);
    let rank = lengths.len();
    require!(axes.iter().all(|&axis| axis < rank), "{}", flags.bad("DimsToReduce", format_args!("axes below {rank}")));
    require!(axes.iter().all(|&axis| lengths[axis] > 0), "{}", flags.bad("DimLengths", "positive where it is reduced"));
    let output_lengths: Vec<usize> =
        (0..rank).map(|axis| if axes.contains(&axis) { 1 } else { lengths[axis] }).collect();
    let operation = flags.enumeration("ReduceOp", Op::from_value)?;
    let compute_type =
        if data_type == Type::Double { Type::Double } else { flags.enumeration("CompType", Type::from_value)? };
    let reduction = Reduction { op: operation, compute_type, propagates_nan: flags.switch("NanPropagation")? };
    let has_indices = flags.switch("IndicesUsed")? && matches!(operation, Op::Min | Op::Max | Op::AbsMax);

    // Values that keep a long product or norm inside half's range.
    let terms: f64 = (0..rank).filter(|axis| axes.contains(axis)).map(|axis| lengths[axis] as f64).product();
    let range = match operation {
        Op::Mul => SIGNED.map(|end| 1.0 + end * 0.5 / terms.sqrt()),
        Op::Norm1 => SIGNED.map(|end| end * f64::min(1.0, 1e4 / terms)),
        _ => SIGNED,
    };
    let input = session.input("in_data", Layout::packed(data_type, &lengths), range)?;
    let output = session.blended_output(Layout::packed(data_type, &output_lengths), factors[1])?;
    let indices = device.output(Layout::packed(Type::Int32, &[usize::from(has_indices) * output.layout().count()]))?;
    let call = || reduction.run(&input, output.blended(factors[0], factors[1]), has_indices.then_some(&indices));
    session.dump("in", &input.host);

    session.pass(Pass::Forward, |session| {
        let (stage, outputs) = (Stage::over("reduce", &[&input, &output]), [&output, &indices]);
        let (stage, [result, indices]) = session.measure(stage, outputs, call)?;
        shared::say_times(session, "Reduction", stage.wall_ms, stage.last_kernel_ms);
        session.dump("out", &result);
        if has_indices {
            session.dump("out_indices", &indices);
        }
        if !session.verifies {
            return Ok(());
        }
        let expected = reduce(operation, reduction.propagates_nan, &input.host, &output_lengths);
        // In double, the reference errs as much as the device.
        let precision = if data_type == Type::Double { f64::EPSILON / UNIT } else { 1.0 };
        let value = |i: usize| blend(expected[i].0, factors, &output.host, i).with_errors_scaled(precision);
        let position = |i: usize| Real::from(expected[i].1 as f64);
        session.dump_reference(
            "outhost",
            &result,
            if data_type == Type::Double { data_type } else { Type::Float },
            value,
        );
        if has_indices {
            session.dump_reference("outhost_indices", &indices, Type::Int32, position);
        }
        let limit = data_type.limit(if operation == Op::Norm2 { 12.0 * 1.5e-4 } else { 1.5e-4 }, 6e-4);
        let values = session.judge("C", &result, limit, value);
        let positions = has_indices.then(|| session.judge("indices", &indices, 0.0, position));
        session.say(line(&values, positions.as_ref()));
        session.record(values, &result);
        positions.into_iter().for_each(|verdict| session.record(verdict, &indices));
        Ok(())
    });
    Ok(())
}

fn line(values: &Verdict, positions: Option<&Verdict>) -> String {
    let error = values.error;
    match positions {
        None if values.passed => format!("ReduceTensor() {VERIFIES} (err={error:.6})"),
        None => {
            let (error, limit) = values.excess();
            format!("ReduceTensor() FAILED with error = {} , tolerance = {}", general(error), general(limit))
        }
        Some(positions) if values.passed && positions.passed => {
            format!("ReduceTensor() with indices output {VERIFIES} (err={error:.6}, err2={:.6})", positions.error)
        }
        Some(positions) => {
            format!("ReduceTensor() with indices output FAILED: {}", general(error.max(positions.error)))
        }
    }
}
