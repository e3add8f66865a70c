use super::{as_image, joined, layout_name, log, pass, Line};
use crate::capi::activation::miopenActivationMode_t;
use crate::capi::batch_norm::miopenBatchNormMode_t;
use crate::capi::reduce::{miopenNanPropagation_t, miopenReduceTensorIndices_t, miopenReduceTensorOp_t};
use crate::capi::softmax::{miopenSoftmaxAlgorithm_t, miopenSoftmaxMode_t};
use crate::capi::tensor::miopenDataType_t;
use crate::ops::activation::Activation;
use crate::ops::lrn::{self, Lrn};
use crate::ops::pooling::{self, IndexMode, IndexType, Pooling};
use crate::ops::reduce::Reduction;
use crate::ops::{batch_norm, softmax};
use crate::runtime::settings;
use crate::tensor::{DataType, Tensor};

/// For commands that see every tensor as an image of rank 4.
fn image_layout(tensor: &Tensor) -> Option<&'static str> {
    layout_name(tensor).map(|name| if name == "NDHWC" { "NHWC" } else { name })
}

pub fn activation(function: &Activation, x: &Tensor, is_backward: bool) {
    log(|| {
        Line::new("activ", x.data_type())
            .image(x)
            .flag("-m", miopenActivationMode_t::from(function.mode) as u8)
            .flag("--forw", pass(is_backward))
            .flags(&["-A", "-B", "-G"], [function.alpha, function.beta, function.gamma].map(|value| value as f32))
            .optional("--layout", image_layout(x))
    });
}

pub fn softmax(algorithm: softmax::Algorithm, mode: softmax::Mode, x: &Tensor, blend: [f32; 2], is_backward: bool) {
    log(|| {
        Line::new("softmax", x.data_type())
            .image(x)
            .flag("-F", pass(is_backward))
            .flag("-a", miopenSoftmaxAlgorithm_t::from(algorithm) as u8)
            .flag("-m", miopenSoftmaxMode_t::from(mode) as u8)
            .flags(&["-A", "-B"], blend)
            .optional("--layout", image_layout(x))
    });
}

pub fn lrn(lrn: &Lrn, x: &Tensor, is_backward: bool) {
    log(|| {
        let [n, c, h, w] = as_image(x);
        Line::new("lrn", x.data_type())
            .flags(&["-A", "-B"], [lrn.alpha as f32, lrn.beta as f32])
            .flag("-F", pass(is_backward))
            .flag("-H", h)
            .flag("-K", lrn.k as f32)
            .flags(&["-N", "-W", "-c"], [lrn.size as usize, w, c])
            .flag("-m", if lrn.mode == lrn::Mode::CrossChannel { "cross" } else { "within" })
            .flag("-n", n)
            .optional("--layout", image_layout(x))
    });
}

/// The two tensors have passed the problem's checks.
pub fn pooling(pooling: &Pooling, x: &Tensor, y: &Tensor, uses_indices: bool) {
    log(|| {
        let (pooling, x, y) = (&pooling.lifted(), &x.with_rows(), &y.with_rows());
        let spelt = |tensor: &Tensor| format!("{},{}", joined(tensor.lengths(), "x"), joined(tensor.strides(), "x"));
        let (line, axes) = (Line::new("pool", x.data_type()), &pooling.axes);
        let line = if x.rank() == 4 && x.is_packed() { line.image(x) } else { line.flag("--input", spelt(x)) };
        let derived = pooling.output_lengths("", x, settings::get().compat_2_1);
        let is_derived = derived.is_ok_and(|lengths| *y.lengths() == lengths[..]) && layout_name(x) == layout_name(y);
        let is_max = pooling.mode == pooling::Mode::Max;
        let counts_in_image = pooling.index_mode == IndexMode::Image || axes.len() == 3;
        let positions: f64 = match counts_in_image {
            true => x.lengths()[2..].iter().map(|&length| length as f64).product(),
            false => axes.iter().map(|axis| axis.window as f64).product(),
        };
        // The driver runs both passes, so it needs indices that fit even where this call keeps none.
        let index_bits = match pooling.index_type {
            IndexType::Uint8 if positions <= 255.0 => None,
            IndexType::Uint8 => Some(32),
            _ if !uses_indices => Some(32),
            index_type => Some(8 * index_type.bytes()),
        };
        line.flags(&["-Z", "-y", "-x"], axes.iter().map(|axis| axis.window))
            .flags(&["-o", "-p", "-q"], axes.iter().map(|axis| axis.pad))
            .optional("-s", (axes.len() == 3).then(|| axes[0].stride))
            .flags(&["-u", "-v"], axes.iter().rev().take(2).map(|axis| axis.stride))
            .flag("-m", ["max", "avg", "avg_in"][pooling.mode as usize])
            .flag("-t", 1)
            .optional("-M", (is_max && counts_in_image).then_some(1))
            .optional("-I", index_bits.filter(|_| is_max).map(|bits| format!("miopenIndexUint{bits}")))
            .optional("--output", (!is_derived).then(|| spelt(y)))
    });
}

pub enum NormPass {
    Training { saved: bool, running: bool },
    Inference { estimated: bool },
    Backward { saved: bool },
}

pub fn batch_norm(mode: batch_norm::Mode, x: &Tensor, pass: NormPass) {
    log(|| {
        let (forward, saved, running) = match pass {
            NormPass::Training { saved, running } => (1, saved, running),
            NormPass::Inference { estimated } => (2, false, estimated),
            NormPass::Backward { saved } => (0, saved, false),
        };
        let x = &x.with_rows();
        let (leading, spatial) = x.lengths().split_at(x.rank().min(2));
        Line::new("bnorm", x.data_type())
            .flags(&["-n", "-c"], leading)
            .flags(&["-D", "-H", "-W"], spatial)
            .flag("-m", miopenBatchNormMode_t::from(mode) as u8)
            .flags(&["--forw", "-b"], [forward, u8::from(forward == 0)])
            .optional("-s", saved.then_some(1))
            .optional("-r", running.then_some(1))
            .optional("--layout", layout_name(x))
    });
}

pub fn reduction(reduction: &Reduction, input: &Tensor, output: &Tensor, blend: [f64; 2]) {
    log(|| {
        let reduced = (0..output.rank()).filter(|&axis| output.lengths()[axis] == 1);
        Line::new("reduce", input.data_type())
            .flags(&["-A", "-B"], blend.map(|factor| factor as f32))
            .flag("-C", miopenDataType_t::from(reduction.compute_type) as u8)
            .flag("-D", joined(input.lengths(), ","))
            .flag("-I", miopenReduceTensorIndices_t::from(reduction.indices) as u8)
            .flag("-N", miopenNanPropagation_t::from(reduction.nans) as u8)
            .flag("-O", miopenReduceTensorOp_t::from(reduction.operator) as u8)
            .flag("-R", joined(reduced, ","))
    });
}

/// `order` is column-major storage and the two transposes. The driver packs its matrices.
pub fn gemm(data_type: DataType, order: [bool; 3], lengths: [usize; 3], batch: usize, factors: [f32; 2]) {
    log(|| {
        Line::new("gemm", data_type)
            .flags(&["-C", "-u", "-v"], order.map(u8::from))
            .flags(&["-m", "-n", "-k"], lengths)
            .flag("-b", batch)
            .flags(&["-A", "-B"], factors)
    });
}
