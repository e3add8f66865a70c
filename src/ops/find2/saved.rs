//! A solution as bytes: `miopen-rs solution <SHA-256 of the rest>\n`, then JSON that holds its format's version.
//! A lone convolution is saved in version 1, and any other problem in version 2.

use std::ffi::c_int;
use std::sync::Arc;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use sha2::{Digest, Sha256};

use super::convolution::IDS;
use super::problem::{FindProblem, Operator, Part, Pass};
use super::run::Supplied;
use super::solution::Solution;
use crate::error::{require, Error, Failure, Result};
use crate::ops::conv::descriptor::{logical_lengths, Convolution, Mode, Window, MAX_SPATIAL_AXES};
use crate::tensor::{DataType, Layout, Tensor};

const MAGIC: &str = "miopen-rs solution ";

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    rest: T,
}

#[derive(Serialize, Deserialize)]
struct Version1 {
    direction: Pass,
    #[serde(flatten)]
    conv: Convolution,
    tensors: [Tensor; 3],
    solver: u64,
    config: Arc<str>,
    milliseconds: f32,
    workspace_bytes: usize,
}

#[derive(Serialize, Deserialize)]
struct SavedConvolution {
    mode: Mode,
    windows: Vec<Window>,
    groups: usize,
    deterministic: bool,
    fp16_alt_impl: i32,
}

impl Serialize for Convolution {
    fn serialize<S: Serializer>(&self, to: S) -> std::result::Result<S::Ok, S::Error> {
        let Self { mode, groups, deterministic, fp16_alt_impl, .. } = *self;
        SavedConvolution { mode, windows: self.windows.to_vec(), groups, deterministic, fp16_alt_impl }.serialize(to)
    }
}

impl<'a> Deserialize<'a> for Convolution {
    fn deserialize<D: Deserializer<'a>>(from: D) -> std::result::Result<Self, D::Error> {
        let SavedConvolution { mode, windows, groups, deterministic, fp16_alt_impl } =
            SavedConvolution::deserialize(from)?;
        let is_int = |number: usize, least: usize| (least..=c_int::MAX as usize).contains(&number);
        let is_valid =
            |w: &Window| is_int(w.pad, 0) && is_int(w.stride, 1) && is_int(w.dilation, 1) && is_int(w.output_pad, 0);
        if !((1..=MAX_SPATIAL_AXES).contains(&windows.len()) && windows.iter().all(is_valid) && is_int(groups, 1)) {
            return Err(D::Error::custom("it holds a convolution that no descriptor can have"));
        }
        Ok(Self {
            mode,
            windows: windows.into_iter().collect(),
            groups,
            deterministic,
            fp16_alt_impl,
            ..Self::default()
        })
    }
}

#[derive(Serialize, Deserialize)]
struct SavedTensor {
    data_type: DataType,
    lengths: Vec<usize>,
    strides: Vec<usize>,
    /// If present, it decides the strides.
    vector_layout: Option<Layout>,
}

impl Serialize for Tensor {
    fn serialize<S: Serializer>(&self, to: S) -> std::result::Result<S::Ok, S::Error> {
        let (lengths, strides) = (logical_lengths(self).to_vec(), self.strides().to_vec());
        SavedTensor { data_type: self.data_type(), lengths, strides, vector_layout: self.vector_layout() }.serialize(to)
    }
}

impl<'a> Deserialize<'a> for Tensor {
    fn deserialize<D: Deserializer<'a>>(from: D) -> std::result::Result<Self, D::Error> {
        let SavedTensor { data_type, lengths, strides, vector_layout } = SavedTensor::deserialize(from)?;
        if lengths.is_empty() || lengths.len() != strides.len() {
            return Err(D::Error::custom("it holds a tensor whose strides do not fit its rank"));
        }
        let tensor = match vector_layout {
            Some(layout) => Self::with_layout("a tensor", data_type, layout, &lengths),
            None => Self::new("a tensor", data_type, &lengths, &strides),
        };
        tensor.map_err(D::Error::custom)
    }
}

fn header(json: &[u8]) -> String {
    format!("{MAGIC}{}\n", hex::encode(Sha256::digest(json)))
}

fn sealed(json: &[u8]) -> Vec<u8> {
    [header(json).as_bytes(), json].concat()
}

impl Solution {
    pub fn save(&self) -> Vec<u8> {
        let Self { problem, solver, config, milliseconds, workspace_bytes } = self.clone();
        let json = match &problem.0[..] {
            [Part { operator: Operator::Convolution(conv), pass, tensors }] => {
                let (conv, tensors) = (conv.clone(), IDS.map(|id| tensors[id].clone()));
                let rest = Version1 { direction: *pass, conv, tensors, solver, config, milliseconds, workspace_bytes };
                serde_json::to_vec(&Versioned { version: 1, rest })
            }
            _ => serde_json::to_vec(&Versioned { version: 2, rest: self }),
        };
        sealed(&json.expect("plain data"))
    }

    pub fn load(bytes: &[u8]) -> Result<Self> {
        require!(bytes.starts_with(MAGIC.as_bytes()), "data", "is not a solution that this library saved");
        let (found, json) = bytes.split_at(header(&[]).len().min(bytes.len()));
        require!(found == header(json).as_bytes(), "data", "is cut short or damaged: its checksum does not match");
        let unreadable = |error| Error::bad_parm("data", format_args!("is not a valid solution: {error}"));
        let solution = match serde_json::from_slice::<Versioned<()>>(json).map_err(unreadable)?.version {
            1 => {
                let Version1 { direction, conv, tensors, solver, config, milliseconds, workspace_bytes } =
                    serde_json::from_slice(json).map_err(unreadable)?;
                let part = Part {
                    operator: Operator::Convolution(conv),
                    pass: direction,
                    tensors: IDS.map(String::from).into_iter().zip(tensors).collect(),
                };
                Self { problem: FindProblem(vec![part]), solver, config, milliseconds, workspace_bytes }
            }
            2 => serde_json::from_slice(json).map_err(unreadable)?,
            version => {
                return Err(Error::new(
                    Failure::VersionMismatch,
                    format_args!("data: has format version {version}, but this library reads 1 and 2"),
                ))
            }
        };
        require!(!solution.problem.0.is_empty(), "data", "holds no problem");
        let passes = solution.problem.0.iter().try_for_each(|part| part.operator.require_pass(part.pass));
        passes
            .and(solution.problem.convolution(&Supplied::default()).transpose().map(drop))
            .map_err(|error| Error::bad_parm("data", error))?;
        Ok(solution)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Later releases must go on reading this.
    const VERSION_1: &str = concat!(
        r#"{"version":1,"direction":"BackwardData","mode":"Ordinary","windows":["#,
        r#"{"pad":1,"stride":2,"dilation":1,"output_pad":0},{"pad":0,"stride":1,"dilation":1,"output_pad":0}],"#,
        r#""groups":1,"deterministic":true,"fp16_alt_impl":-1,"tensors":["#,
        r#"{"data_type":"Half","lengths":[2,8,5,5],"strides":[200,100,20,4],"vector_layout":"NchwC4"},"#,
        r#"{"data_type":"Half","lengths":[4,8,3,1],"strides":[48,16,16,4],"vector_layout":"ChwnC4"},"#,
        r#"{"data_type":"Half","lengths":[2,4,3,5],"strides":[60,1,20,4],"vector_layout":null}],"#,
        r#""solver":1,"config":"plain","milliseconds":0.25,"workspace_bytes":0}"#
    );

    fn failure(from: &str, to: &str) -> Failure {
        Solution::load(&sealed(VERSION_1.replace(from, to).as_bytes())).unwrap_err().failure
    }

    #[test]
    fn the_format_is_stable_and_loses_nothing() {
        let bytes = sealed(VERSION_1.as_bytes());
        assert_eq!(Solution::load(&bytes).unwrap().save(), bytes);
    }

    #[test]
    fn another_version_is_told_from_damage() {
        assert_eq!(failure(r#""version":1,"direction""#, r#""version":3,"way""#), Failure::VersionMismatch);
    }

    #[test]
    fn a_valid_checksum_does_not_excuse_the_contents() {
        assert_eq!(failure(r#""stride":2"#, r#""stride":0"#), Failure::BadParm);
        assert_eq!(failure(r#""groups":1"#, r#""groups":0"#), Failure::BadParm);
        assert_eq!(failure("[60,1,20,4]", "[60]"), Failure::BadParm);
        assert_eq!(failure("[2,4,3,5]", "[2,4,3,6]"), Failure::BadParm);
    }
}
