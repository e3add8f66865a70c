use super::{layout_name, Line};
use crate::ops::conv::descriptor::{logical_lengths, Window};
use crate::ops::conv::problem::SpatialAxis;
use crate::ops::conv::request::Request;
use crate::runtime::logging;
use crate::tensor::DataType;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Caller {
    Find,
    Run,
    /// It runs nothing, so it names its command only to the kernel dump.
    Compile,
}

/// `solution` is the value of `-S`.
pub fn convolution(request: &Request, caller: Caller, solution: Option<u64>) {
    let line = || describe(request).optional("-S", solution).0 + &output_padding(request).0;
    match caller {
        Caller::Find => logging::command(Some("LogCmdFindConvolution"), line),
        Caller::Run => logging::command(Some("LogCmdConvolution"), line),
        Caller::Compile => logging::remember_command(line),
    }
}

fn axes<'a>(request: &'a Request) -> &'a [SpatialAxis] {
    &request.problem.axes[5 - request.tensors[0].rank().max(4)..]
}

fn describe(request: &Request) -> Line {
    let ([x_tensor, w_tensor, y_tensor], axes) = (request.tensors, axes(request));
    // The driver takes a 1-D convolution as a single row.
    let [x, w, y] = request.tensors.map(|tensor| {
        let mut lengths = logical_lengths(tensor).to_vec();
        lengths.splice(2..2, (tensor.rank() == 3).then_some(1));
        lengths
    });
    let vector = Some(x_tensor.vector_width()).filter(|&width| width > 1);
    Line::new("conv", x_tensor.data_type())
        .flags(&["-n", "-c"], &x[..2])
        .flags(&["--in_d", "-H", "-W"], &x[2..])
        .flag("-k", y[1])
        .flags(&["--fil_d", "-y", "-x"], &w[2..])
        .flags(&["--pad_d", "-p", "-q"], axes.iter().map(|axis| axis.pad))
        .flags(&["--conv_stride_d", "-u", "-v"], axes.iter().map(|axis| axis.stride))
        .flags(&["--dilation_d", "-l", "-j"], axes.iter().map(|axis| axis.dilation))
        .optional("--spatial_dim", (axes.len() == 3).then_some(3))
        .optional("--in_layout", layout_name(x_tensor))
        .optional("--fil_layout", layout_name(w_tensor))
        .optional("--out_layout", layout_name(y_tensor))
        .flag("-m", if request.is_transposed() { "trans" } else { "conv" })
        .flag("-g", request.problem.groups)
        .flag("-F", [2, 4, 1][request.output])
        .flag("-t", 1)
        .optional("-Z", (vector.is_some() || x_tensor.data_type() == DataType::Int8x4).then_some(1))
        .optional("-L", vector)
        .optional("--float_gradient", (w_tensor.data_type() != x_tensor.data_type()).then_some(1))
}

/// Taken from y's lengths, since a transposed call does not need it set in its descriptor.
fn output_padding(request: &Request) -> Line {
    let names = ["--trans_output_pad_d", "-Y", "-X"].into_iter();
    let padded_axes = names.zip(&request.problem.axes).filter(|_| request.is_transposed());
    padded_axes.fold(Line(String::new()), |line, (name, axis)| {
        let window = Window { pad: axis.pad, stride: axis.stride, dilation: axis.dilation, output_pad: 0 };
        let extra = axis.input.saturating_sub(window.transposed_output(axis.output, axis.filter));
        line.optional(name, (extra > 0).then_some(extra))
    })
}
