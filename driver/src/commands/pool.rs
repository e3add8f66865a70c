use std::path::Path;

use miopen_rs::pooling::{self, IndexMode, IndexType, Mode};

use super::shared::{self, FLOATS, NO_EFFECT, PADDING};
use super::Command;
use crate::device::Array;
use crate::failure::{require, Result};
use crate::flags::{flag, long_flag, sizes, Flags};
use crate::host::{Layout, Order, Type};
use crate::reference::conv::{Axis, Window};
use crate::reference::pool::Pooling;
use crate::session::{general, Pass, Session, Stage, NO_LIMIT, SIGNED, VERIFIES};
use crate::verdict::Verdict;

const TENSOR_FORM: &str = "NxC[xD]xHxW, then optionally a comma and a layout or strides";

pub static COMMAND: Command = Command {
    name: "pool",
    types: FLOATS,
    flags: &[
        &shared::image("100"),
        &shared::runs("10"),
        PADDING,
        &[
            shared::passes("0"),
            long_flag("input", "", "x as NxC[xD]xHxW[,layout or strides], in place of -n -c -H -W; also as -W"),
            flag("dinput", 'D', "", "dx in the same form; empty: like x"),
            flag("output", 'O', "", "y in the same form; empty: derived from x"),
            long_flag("doutput", "", "dy in the same form, also as -H; empty: like y"),
            flag("win_d", 'Z', "3", "window depth"),
            flag("win_h", 'y', "3", "window height"),
            flag("win_w", 'x', "3", "window width"),
            flag("pool_stride_d", 's', "1", "stride along depth"),
            flag("pool_stride_1", 'v', "1", "stride along HEIGHT (the reverse of conv)").also("pool_stride_h"),
            flag("pool_stride_0", 'u', "1", "stride along WIDTH").also("pool_stride_w"),
            flag("pad_d", 'o', "0", "padding on each side in depth"),
            flag("print", 'P', "1", NO_EFFECT),
            flag("mode", 'm', "max", "max, avg or avg_in (padding counted)"),
            flag("pad_mode", 'z', "default", "default, same or valid"),
            flag("index_type", 'I', "miopenIndexUint8", "a name of miopenIndexType_t"),
            flag("index_position", 'M', "0", "0: indices count in the window; 1: in the image (always so in 3-D)"),
            flag("in_data", 'j', "", "file holding x"),
            flag("out_data", 'k', "", "file holding dy"),
            flag("dump_root", 'l', "", "folder to write the buffers to"),
        ],
    ],
    run,
};

/// The tensor that a flag spells out. MIOpen 2.20 gave the short names of `--in_w` and `--in_h` to two of them.
fn read_tensor(flags: &Flags, name: &str, old_name: Option<&str>, data_type: Type) -> Result<Option<Layout>> {
    let name = old_name.filter(|old| flags.text(old).contains('x')).unwrap_or(name);
    let text = flags.text(name);
    if text.is_empty() {
        return Ok(None);
    }
    let (lengths, arrangement) = text.split_once(',').unwrap_or((text, ""));
    let layout = sizes(lengths, 'x').filter(|lengths| matches!(lengths.len(), 4 | 5)).and_then(|lengths| {
        if let Some(order) = Order::named(arrangement, lengths.len()) {
            return Some(Layout::ordered(data_type, &lengths, order, 1));
        }
        let strides = sizes(arrangement, 'x').filter(|strides| strides.len() == lengths.len())?;
        let named = [Order::Packed, Order::ChannelsLast].map(|order| Layout::ordered(data_type, &lengths, order, 1));
        let order = named.iter().find(|named| named.strides == strides).and_then(|named| named.order);
        Some(Layout { data_type, lengths, strides, vector: 1, order })
    });
    layout.map(Some).ok_or_else(|| flags.bad(name, TENSOR_FORM))
}

/// The window's outputs are not yet known.
fn read_pooling(flags: &Flags, inputs: &[usize]) -> Result<(Pooling, pooling::Pooling)> {
    let modes = [Mode::Max, Mode::Average, Mode::AverageInclusive];
    let mode = modes[flags.choice("mode", &["max", "avg", "avg_in"], "Incorrect Pooling Mode")?];
    let index_types = ["miopenIndexUint8", "miopenIndexUint16", "miopenIndexUint32", "miopenIndexUint64"];
    let index_type = flags.choice("index_type", &index_types, "Incorrect Index Data Type")?;
    let index_type = IndexType::from_value(index_type).expect("in the order of their values");
    let index_mode = if inputs.len() == 3 {
        IndexMode::Image
    } else {
        flags.enumeration("index_position", IndexMode::from_value)?
    };
    let windows = flags.spatial(["win_d", "win_h", "win_w"], inputs.len(), 1)?;
    let strides = flags.spatial(["pool_stride_d", "pool_stride_1", "pool_stride_0"], inputs.len(), 1)?;
    let pads = match flags.choice("pad_mode", &["default", "same", "valid"], "Incorrect Padding Mode")? {
        0 => flags.spatial(["pad_d", "pad_h", "pad_w"], inputs.len(), 0)?,
        1 => (0..inputs.len()).map(|i| shared::same_padding(inputs[i], windows[i], strides[i])).collect(),
        _ => vec![0; inputs.len()],
    };
    let descriptor = pooling::Pooling::new(mode, &windows, &pads, &strides)?.with_indices(index_type, index_mode)?;
    let axis = |i: usize| Axis {
        input: inputs[i],
        output: 0,
        window: windows[i],
        pad: pads[i],
        stride: strides[i],
        dilation: 1,
    };
    Ok((Pooling { mode, window: Window((0..inputs.len()).map(axis).collect()) }, descriptor))
}

fn run(session: &mut Session) -> Result<()> {
    let (device, flags, data_type) = (session.device, session.flags, session.data_type);
    let passes = shared::read_passes(flags)?;
    let x_layout = match read_tensor(flags, "input", Some("in_w"), data_type)? {
        Some(layout) => layout,
        None => Layout::packed(data_type, &shared::read_lengths(flags, 2)?),
    };
    let (mut pooling, descriptor) = read_pooling(flags, &x_layout.lengths[2..])?;
    let x = session.input("in_data", x_layout.clone(), SIGNED)?;
    let y_layout = match read_tensor(flags, "output", None, data_type)? {
        Some(layout) => layout,
        None => Layout::ordered(
            data_type,
            descriptor.output(x.descriptor())?.lengths(),
            x_layout.order.unwrap_or(Order::Packed),
            1,
        ),
    };
    let dx_layout = read_tensor(flags, "dinput", None, data_type)?.unwrap_or(x_layout);
    let dy_layout = read_tensor(flags, "doutput", Some("in_h"), data_type)?.unwrap_or(y_layout.clone());
    require!(dx_layout.lengths == x.layout().lengths, "--dinput must have the lengths of --input");
    require!(dy_layout.lengths == y_layout.lengths, "--doutput must have the lengths {:?}", y_layout.lengths);
    pooling.window.0.iter_mut().zip(&y_layout.lengths[2..]).for_each(|(axis, &length)| axis.output = length);
    let y = device.output(y_layout)?;
    let indices = descriptor.indices_for(&y)?;
    let trains = passes.contains(&Pass::Backward);
    let forward = || descriptor.forward(&x, &y, trains.then_some(&indices));

    if passes.contains(&Pass::Forward) {
        session.pass(Pass::Forward, |session| {
            let (stage, [result]) = session.measure(Stage::over("forward", &[&x, &y]), [&y], forward)?;
            shared::say_times(session, "Forward Pooling", stage.wall_ms, stage.last_kernel_ms);
            if session.verifies {
                let line = line(Pass::Forward, pooling.window.taps());
                session.verify("y", &result, NO_LIMIT, |i| pooling.forward(&x.host, i), line);
            }
            dump(session, [("in", &x), ("out", &y)])
        });
    }
    if trains {
        let (dy, dx) = (session.input("out_data", dy_layout, SIGNED)?, device.output(dx_layout)?);
        session.pass(Pass::Backward, |session| {
            forward()?;
            let backward = || descriptor.backward(&dy, &indices, &dx);
            let (stage, [result]) = session.measure(Stage::over("backward", &[&dy, &dx]), [&dx], backward)?;
            shared::say_times(session, "Backward Pooling", stage.wall_ms, stage.last_kernel_ms);
            if session.verifies {
                let overlaps = pooling.window.0.iter().map(|axis| axis.window.div_ceil(axis.stride)).product();
                let reference = pooling.backward(&x.host, &dy.host);
                session.verify("dx", &result, NO_LIMIT, reference, line(Pass::Backward, overlaps));
            }
            dump(session, [("dout", &dy), ("din", &dx)])
        });
    }
    Ok(())
}

fn line(pass: Pass, operations: usize) -> impl FnOnce(&Verdict) -> String {
    move |verdict| match verdict.passed {
        true => format!("{pass} Pooling {VERIFIES} ({}, {operations})", general(verdict.largest_difference)),
        false => format!("{pass} Pooling verification FAILED"),
    }
}

fn dump(session: &mut Session, arrays: [(&str, &Array); 2]) -> Result<()> {
    let folder = session.flags.text("dump_root");
    for (name, array) in arrays.into_iter().filter(|_| !folder.is_empty()) {
        session.write_file(&Path::new(folder).join(format!("dump_{name}.bin")), &array.fetch()?);
    }
    Ok(())
}
