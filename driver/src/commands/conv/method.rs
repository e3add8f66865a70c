//! How a convolution is run: by the algorithm that Find returns, or in immediate mode.

use std::time::Instant;

use miopen_rs::conv::{Algorithm, Problem, Solver};
use miopen_rs::Buffer;

use crate::failure::Result;
use crate::flags::Flags;
use crate::session::{general, Session};

pub enum Request {
    Find { exhaustive: bool },
    BestSolution,
    SolutionId(u64),
    SolutionName(String),
}

impl Request {
    pub fn read(flags: &Flags) -> Result<Self> {
        let exhaustive = flags.switch("search")?;
        Ok(match flags.integer("solution") {
            Ok(..0) => Self::Find { exhaustive },
            Ok(0) => Self::BestSolution,
            Ok(id) => Self::SolutionId(id as u64),
            Err(_) => Self::SolutionName(flags.text("solution").to_owned()),
        })
    }
}

pub struct Method {
    pub algorithm: Algorithm,
    pub id: Solver,
    pub solver: String,
    pub choice_ms: f64,
    pub workspace_query_ms: f64,
    is_immediate: bool,
    workspace: Buffer,
}

impl Method {
    pub fn choose(session: &Session, request: &Request, call: &Problem, direction: &str) -> Result<Self> {
        let milliseconds = |since: Instant| since.elapsed().as_secs_f64() * 1e3;
        let started = Instant::now();
        let (algorithm, id, workspace, workspace_query_ms);
        if let Request::Find { exhaustive } = *request {
            let bytes = call.workspace_bytes()?;
            workspace_query_ms = milliseconds(started);
            workspace = session.device.handle.buffer(bytes)?;
            algorithm = call.find(&workspace, exhaustive)?;
            id = call
                .solutions()?
                .iter()
                .find(|solution| solution.algorithm == algorithm)
                .map_or(Solver(0), |best| best.solver);
        } else {
            (algorithm, id) = pick_solution(session, request, call, direction)?;
            let asked = Instant::now();
            let bytes = call.solver_workspace_bytes(id)?;
            workspace_query_ms = milliseconds(asked);
            workspace = session.device.handle.buffer(bytes)?;
            call.compile(id)?;
        }
        let (is_immediate, choice_ms) = (!matches!(request, Request::Find { .. }), milliseconds(started));
        Ok(Self { algorithm, id, solver: id.name()?, choice_ms, workspace_query_ms, is_immediate, workspace })
    }

    pub fn run(&self, call: &Problem) -> miopen_rs::Result<()> {
        match self.is_immediate {
            true => call.run_solver(self.id, &self.workspace),
            false => call.run(self.algorithm, &self.workspace),
        }
    }
}

/// Lists the solutions, and returns the algorithm and the id of the one asked for.
fn pick_solution(session: &Session, request: &Request, call: &Problem, direction: &str) -> Result<(Algorithm, Solver)> {
    let solutions = call.solutions()?;
    let names = solutions.iter().map(|solution| solution.solver.name()).collect::<miopen_rs::Result<Vec<_>>>()?;
    session.say(format_args!("{direction} Conv solutions available: {}", solutions.len()));
    for (solution, name) in solutions.iter().zip(&names) {
        let (id, algorithm) = (solution.solver.0, solution.algorithm as usize);
        let (time, bytes) = (general(solution.milliseconds.into()), solution.workspace_bytes);
        session.say(format_args!("- id: {id} algo: {algorithm}, time: {time} ms, ws: {bytes}, name: {name}"));
    }
    let position = match request {
        Request::SolutionId(id) => {
            let Some(position) = solutions.iter().position(|solution| solution.solver.0 == *id) else {
                session.say(format_args!(
                    "Warning: Solution id ({id}) is not reported by the library. Trying it anyway..."
                ));
                return Ok((Solver(*id).algorithm()?, Solver(*id)));
            };
            Some(position)
        }
        Request::SolutionName(wanted) => names.iter().position(|name| name.eq_ignore_ascii_case(wanted)),
        _ => Some(0),
    };
    let needed = || session.flags.bad("solution", format_args!("a number or one of {}", names.join(", ")));
    position.and_then(|at| solutions.get(at)).map(|solution| (solution.algorithm, solution.solver)).ok_or_else(needed)
}
