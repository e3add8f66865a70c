//! Runs Whisper's encoder, wholly through the library.
//!
//!     whisper MODEL FEATURES OUTPUT
//!
//! MODEL is the published `model.safetensors`. FEATURES holds `input_features`, which are 1 x mels x 3000 floats, and
//! OUTPUT gets `last_hidden_state`. `examples/whisper.py` makes the features, and compares the result with PyTorch's.

use std::collections::HashMap;
use std::error::Error;

use miopen_rs::activation::{Activation, Mode};
use miopen_rs::attention::Attention;
use miopen_rs::conv::{Convolution, Geometry};
use miopen_rs::gemm::gemm;
use miopen_rs::norm::{Kind, Norm};
use miopen_rs::tensor_op::{combine, transform, Op};
use miopen_rs::{DataType, Handle, Tensor, TensorDescriptor};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const HEAD_SIZE: usize = 64;

/// A file's tensors whose names have this prefix, on the device.
struct Weights(HashMap<String, Tensor>);

impl Weights {
    fn load(handle: &Handle, path: &str, prefix: &str) -> Result<Self> {
        let (bytes, mut tensors) = (std::fs::read(path).map_err(|error| format!("{path}: {error}"))?, HashMap::new());
        for (name, view) in SafeTensors::deserialize(&bytes)?.iter() {
            let Some(name) = name.strip_prefix(prefix) else { continue };
            if view.dtype() != Dtype::F32 {
                return Err(format!("{path}: {name} is {:?}, but must be F32", view.dtype()).into());
            }
            let tensor = handle.tensor(TensorDescriptor::packed(DataType::Float, view.shape())?)?;
            tensor.buffer().write(view.data())?;
            tensors.insert(name.to_owned(), tensor);
        }
        Ok(Self(tensors))
    }

    fn get(&self, name: &str) -> Result<&Tensor> {
        Ok(self.0.get(name).ok_or_else(|| format!("the file lacks {name}"))?)
    }

    /// Adds the layer's bias, if it has one, along axis 1.
    fn add_bias(&self, layer: &str, y: &Tensor) -> Result<()> {
        let Some(bias) = self.0.get(&format!("{layer}.bias")) else { return Ok(()) };
        let mut shape = vec![1; lengths(y).len()];
        shape[1] = lengths(bias)[0];
        Ok(combine(Op::Add, (1.0, y), (1.0, &bias.view(&shape, &vec![1; shape.len()])?), y)?)
    }

    fn convolve(&self, layer: &str, x: &Tensor, stride: usize) -> Result<Tensor> {
        let convolution = Convolution::new(&Geometry { pads: vec![1], strides: vec![stride], ..Geometry::new(1) })?;
        let w = self.get(&format!("{layer}.weight"))?;
        let y = x.buffer().handle().tensor(convolution.output(x.descriptor(), w.descriptor())?)?;
        convolution.forward(x, w, &y)?;
        self.add_bias(layer, &y)?;
        gelu(y)
    }

    /// x is positions x inputs. The result is added to `residual`, if there is one.
    fn linear(&self, layer: &str, x: &Tensor, residual: Option<Tensor>) -> Result<Tensor> {
        let (w, beta) = (self.get(&format!("{layer}.weight"))?, f32::from(residual.is_some()));
        let (outputs, inputs) = (lengths(w)[0], lengths(x)[1]);
        let fresh =
            || x.buffer().handle().tensor(TensorDescriptor::packed(DataType::Float, &[lengths(x)[0], outputs])?);
        let y = residual.map_or_else(fresh, Ok)?;
        gemm(x, &w.view(&[inputs, outputs], &[1, inputs])?, y.blended(1.0, beta))?;
        self.add_bias(layer, &y).map(|()| y)
    }

    fn normalise(&self, layer: &str, x: &Tensor) -> Result<Tensor> {
        let (weight, bias, y) =
            (self.get(&format!("{layer}.weight"))?, self.get(&format!("{layer}.bias"))?, x.empty_like()?);
        Norm { weight: Some(weight), bias: Some(bias), ..Norm::new(Kind::Layer { first_axis: 1 }) }
            .forward(x, &y, None)?;
        Ok(y)
    }

    fn block(&self, block: &str, x: Tensor) -> Result<Tensor> {
        let (normed, mixed) = (self.normalise(&format!("{block}.self_attn_layer_norm"), &x)?, x.empty_like()?);
        let (positions, width) = (lengths(&x)[0], lengths(&x)[1]);
        let by_heads = |it: &Tensor| {
            it.view(&[1, width / HEAD_SIZE, positions, HEAD_SIZE], &[positions * width, HEAD_SIZE, width, 1])
        };
        let project = |name: &str| -> Result<Tensor> {
            Ok(by_heads(&self.linear(&format!("{block}.self_attn.{name}_proj"), &normed, None)?)?)
        };
        Attention::new(&project("q")?, &project("k")?, &project("v")?).forward(&by_heads(&mixed)?, None)?;
        let x = self.linear(&format!("{block}.self_attn.out_proj"), &mixed, Some(x))?;
        let hidden =
            self.linear(&format!("{block}.fc1"), &self.normalise(&format!("{block}.final_layer_norm"), &x)?, None)?;
        self.linear(&format!("{block}.fc2"), &gelu(hidden)?, Some(x))
    }

    fn encode(&self, features: &Tensor) -> Result<Tensor> {
        let by_channels = self.convolve("conv2", &self.convolve("conv1", features, 1)?, 2)?;
        let (width, positions) = (lengths(&by_channels)[1], lengths(&by_channels)[2]);
        let mut x = self.get("embed_positions.weight")?.empty_like()?;
        transform(&by_channels.view(&[positions, width], &[1, positions])?, &x)?;
        combine(Op::Add, (1.0, &x), (1.0, self.get("embed_positions.weight")?), &x)?;
        for block in (0..)
            .map(|number| format!("layers.{number}"))
            .take_while(|it| self.0.contains_key(&format!("{it}.fc1.weight")))
        {
            x = self.block(&block, x)?;
        }
        self.normalise("layer_norm", &x)
    }
}

fn lengths(tensor: &Tensor) -> &[usize] {
    tensor.descriptor().lengths()
}

fn gelu(x: Tensor) -> Result<Tensor> {
    Activation::from(Mode::Gelu).forward(&x, &x)?;
    Ok(x)
}

fn main() -> Result<()> {
    let [_, model, features, output] = &Vec::from_iter(std::env::args())[..] else {
        return Err("usage: whisper MODEL FEATURES OUTPUT".into());
    };
    let handle = Handle::new()?;
    let (weights, features) = (Weights::load(&handle, model, "model.encoder.")?, Weights::load(&handle, features, "")?);
    let encoded = weights.encode(features.get("input_features")?)?;
    let values = encoded.to_vec::<f32>()?;
    let view = TensorView::new(Dtype::F32, lengths(&encoded).to_vec(), bytemuck::cast_slice(&values))?;
    Ok(safetensors::serialize_to_file([("last_hidden_state", view)], None, output.as_ref())?)
}
