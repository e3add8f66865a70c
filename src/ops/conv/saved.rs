//! A solution as bytes: `miopen-rs solution <SHA-256 of the rest>\n`, then JSON that holds its format's version.

use std::ffi::c_int;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::descriptor::{logical_lengths, Convolution, Mode, Window, MAX_SPATIAL_AXES};
use super::problem::Direction;
use super::solution::{FindProblem, Solution};
use crate::error::{require, Error, Failure, Result};
use crate::tensor::{DataType, Layout, Tensor};

const MAGIC: &str = "miopen-rs solution ";
const FORMAT_VERSION: u32 = 1;

/// What every version of the format has.
#[derive(Deserialize)]
struct Versioned {
    version: u32,
}

#[derive(Serialize, Deserialize)]
struct Saved {
    version: u32,
    #[serde(with = "SavedDirection")]
    direction: Direction,
    mode: Mode,
    windows: Vec<Window>,
    groups: usize,
    deterministic: bool,
    fp16_alt_impl: i32,
    tensors: [SavedTensor; 3],
    solver: u64,
    config: String,
    milliseconds: f32,
    workspace_bytes: usize,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Direction")]
enum SavedDirection {
    Forward,
    BackwardData,
    BackwardWeights,
}

#[derive(Serialize, Deserialize)]
struct SavedTensor {
    data_type: DataType,
    lengths: Vec<usize>,
    strides: Vec<usize>,
    /// If present, it decides the strides.
    vector_layout: Option<Layout>,
}

impl SavedTensor {
    fn of(tensor: &Tensor) -> Self {
        let (lengths, strides) = (logical_lengths(tensor).to_vec(), tensor.strides().to_vec());
        Self { data_type: tensor.data_type(), lengths, strides, vector_layout: tensor.vector_layout() }
    }

    fn tensor(&self) -> Result<Tensor> {
        require!(self.lengths.len() == self.strides.len(), "data", "holds a tensor whose strides do not fit its rank");
        match self.vector_layout {
            Some(layout) => Tensor::with_layout("data", self.data_type, layout, &self.lengths),
            None => Tensor::new("data", self.data_type, &self.lengths, &self.strides),
        }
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
        let FindProblem { conv, direction, tensors } = &self.problem;
        let saved = Saved {
            version: FORMAT_VERSION,
            direction: *direction,
            mode: conv.mode,
            windows: conv.windows.to_vec(),
            groups: conv.groups,
            deterministic: conv.deterministic,
            fp16_alt_impl: conv.fp16_alt_impl,
            tensors: tensors.each_ref().map(SavedTensor::of),
            solver: self.solver,
            config: self.config.to_string(),
            milliseconds: self.milliseconds,
            workspace_bytes: self.workspace_bytes,
        };
        sealed(&serde_json::to_vec(&saved).expect("plain data"))
    }

    pub fn load(bytes: &[u8]) -> Result<Self> {
        require!(bytes.starts_with(MAGIC.as_bytes()), "data", "is not a solution that this library saved");
        let (found, json) = bytes.split_at(header(&[]).len().min(bytes.len()));
        require!(found == header(json).as_bytes(), "data", "is cut short or damaged: its checksum does not match");
        let unreadable = |error| Error::bad_parm("data", format_args!("is not a valid solution: {error}"));
        let Versioned { version } = serde_json::from_slice(json).map_err(unreadable)?;
        if version != FORMAT_VERSION {
            let problem = format!("data: has format version {version}, but this library reads {FORMAT_VERSION}");
            return Err(Error::new(Failure::VersionMismatch, problem));
        }
        let saved: Saved = serde_json::from_slice(json).map_err(unreadable)?;
        let Saved { direction, mode, windows, groups, deterministic, fp16_alt_impl, .. } = saved;
        let is_int = |number: usize, least: usize| (least..=c_int::MAX as usize).contains(&number);
        let is_valid =
            |w: &Window| is_int(w.pad, 0) && is_int(w.stride, 1) && is_int(w.dilation, 1) && is_int(w.output_pad, 0);
        require!(
            (2..=MAX_SPATIAL_AXES).contains(&windows.len()) && windows.iter().all(is_valid) && is_int(groups, 1),
            "data",
            "holds a convolution that no descriptor can have"
        );
        let windows = windows.into_iter().collect();
        let conv = Convolution { mode, windows, groups, deterministic, fp16_alt_impl, ..Convolution::default() };
        let [x, w, y] = saved.tensors.each_ref().map(SavedTensor::tensor);
        let problem = FindProblem { conv, direction, tensors: [x?, w?, y?] };
        problem.request([None; 3]).map_err(|error| Error::bad_parm("data", error))?;
        let Saved { solver, config, milliseconds, workspace_bytes, .. } = saved;
        Ok(Self { problem, solver, config: config.into(), milliseconds, workspace_bytes })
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
        assert_eq!(failure(r#""version":1,"direction""#, r#""version":2,"way""#), Failure::VersionMismatch);
    }

    #[test]
    fn a_valid_checksum_does_not_excuse_the_contents() {
        assert_eq!(failure(r#""stride":2"#, r#""stride":0"#), Failure::BadParm);
        assert_eq!(failure(r#""groups":1"#, r#""groups":0"#), Failure::BadParm);
        assert_eq!(failure("[60,1,20,4]", "[60]"), Failure::BadParm);
        assert_eq!(failure("[2,4,3,5]", "[2,4,3,6]"), Failure::BadParm);
    }
}
