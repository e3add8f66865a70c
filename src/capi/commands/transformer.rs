use super::{as_image, layout_name, log, pass, Line};
use crate::capi::activation::miopenActivationMode_t;
use crate::ops::activation::Mode;
use crate::ops::attention::Attention;
use crate::tensor::Tensor;

pub fn layer_norm(x: &Tensor, axis: usize, [is_centred, adds, has_weight, is_backward]: [bool; 4]) {
    log(|| {
        let (rows, length) = x.lengths().split_at(axis);
        Line::new(if is_centred { "layernorm" } else { "rmsnorm" }, x.data_type())
            .flags(&["--rows", "--length"], [rows, length].map(|axes| axes.iter().product::<usize>()))
            .flag("--affine", u8::from(has_weight))
            .optional("--add", adds.then_some(1))
            .flag("-F", pass(is_backward))
    });
}

pub fn group_norm(x: &Tensor, groups: u64, activation: Mode, is_backward: bool) {
    log(|| {
        Line::new("groupnorm", x.data_type())
            .flags(&["-n", "-c", "-H", "-W"], as_image(x))
            .flag("--groups", groups)
            .flag("--activ", miopenActivationMode_t::from(activation) as u8)
            .flag("-F", pass(is_backward))
            .optional("--layout", layout_name(x).filter(|&name| name != "CHWN").map(|_| "NHWC"))
    });
}

pub fn attention(attention: &Attention, is_backward: bool) {
    log(|| {
        let (q, k, v) = (attention.q.lengths(), attention.k.lengths(), attention.v.lengths());
        Line::new("attention", attention.q.data_type())
            .flags(&["-n", "--heads", "--queries", "--head_size"], q)
            .flags(&["--key_heads", "--keys", "--value_size"], [k[1], k[2], v[3]])
            .flag("--causal", attention.causal as u8)
            .optional("--bias", attention.bias.as_ref().map(|_| 1))
            .flag("-F", pass(is_backward))
    });
}
