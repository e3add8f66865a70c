//! Finds solutions, and runs them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use super::problem::{FindProblem, Id};
use super::run::{Run, Supplied};
use super::{convolution, layers};
use crate::error::Result;
use crate::ops::conv::choice::{self, SolverHint};
use crate::ops::conv::request::{Request, Workspace};
use crate::ops::conv::search::Search;
use crate::runtime::{Engine, Mem};

#[derive(Clone, Debug, Default)]
pub struct FindOptions {
    pub search: Search,
    pub lent: BTreeMap<Id, Mem>,
}

#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Solution {
    pub problem: FindProblem,
    /// 0, unless the problem is one convolution.
    pub solver: u64,
    pub config: Arc<str>,
    pub milliseconds: f32,
    pub workspace_bytes: usize,
}

impl FindProblem {
    /// If the problem is one convolution: its request, with any supplied descriptor instead of the problem's own.
    pub fn convolution<'a>(&'a self, supplied: &Supplied<'a>) -> Option<Result<Request<'a>>> {
        convolution::request(self, supplied)
    }

    pub fn find(&self, engine: &mut Engine, options: &FindOptions) -> Result<Vec<Solution>> {
        let solution = |solver, config: &str, milliseconds, workspace_bytes| Solution {
            problem: self.clone(),
            solver,
            config: config.into(),
            milliseconds,
            workspace_bytes,
        };
        let supplied = Supplied::default();
        if let Some(request) = self.convolution(&supplied) {
            let buffers = convolution::IDS.map(|id| options.lent.get(id).copied().unwrap_or(Mem::NULL));
            let entries = options.search.run(engine, &request?, buffers)?;
            return Ok(entries
                .iter()
                .map(|it| solution(it.solver.id, &it.candidate.config, it.milliseconds(), it.candidate.workspace_bytes))
                .collect());
        }
        engine.with_temporaries(|engine| {
            let mut run = Run::trial(engine, self, &supplied, &options.lent);
            layers::run(&mut run).and(run.engine.queue().finish())?;
            let start = Instant::now();
            layers::run(&mut run).and(run.engine.queue().finish())?;
            Ok(vec![solution(0, "", start.elapsed().as_secs_f32() * 1e3, 0)])
        })
    }
}

impl Solution {
    /// Where its configuration does not apply (another device, other descriptors, less workspace), the next best runs.
    pub fn run(&self, engine: &mut Engine, supplied: &Supplied, workspace: Workspace) -> Result<()> {
        let Some(request) = self.problem.convolution(supplied) else {
            return layers::run(&mut Run::new(engine, &self.problem, supplied, workspace));
        };
        let (hint, [x, w, y]) =
            (SolverHint::Config(self.solver, Arc::clone(&self.config)), convolution::IDS.map(|id| supplied.buffer(id)));
        choice::run(engine, &request?, hint, [x?, w?, y?], workspace, [1.0, 0.0])
    }
}
