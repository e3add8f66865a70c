//! How a convolution is run: by the algorithm that Find returns, or in immediate mode.

use std::time::Instant;

use crate::api::{general, solver_name, Buffer, ConvolutionCall};
use crate::failure::Result;
use crate::flags::Flags;
use crate::session::Session;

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
    pub algorithm: usize,
    pub id: u64,
    pub solver: String,
    pub choice_ms: f64,
    pub workspace_query_ms: f64,
    is_immediate: bool,
    workspace: Buffer,
}

impl Method {
    pub fn choose(session: &Session, request: &Request, call: &ConvolutionCall, direction: &str) -> Result<Self> {
        let milliseconds = |since: Instant| since.elapsed().as_secs_f64() * 1e3;
        let started = Instant::now();
        let (algorithm, id, workspace, workspace_query_ms);
        if let Request::Find { exhaustive } = *request {
            let bytes = call.workspace_bytes()?;
            workspace_query_ms = milliseconds(started);
            workspace = call.device.buffer(bytes)?;
            algorithm = call.find(&workspace, exhaustive)?;
            call.device.poison(call.result())?;
            id = call.solutions()?.iter().find(|solution| solution.algorithm == algorithm).map_or(0, |best| best.id);
        } else {
            (algorithm, id) = pick_solution(session, request, call, direction)?;
            let asked = Instant::now();
            let bytes = call.solution_workspace_bytes(id)?;
            workspace_query_ms = milliseconds(asked);
            workspace = call.device.buffer(bytes)?;
            call.compile(id)?;
        }
        let (is_immediate, choice_ms) = (!matches!(request, Request::Find { .. }), milliseconds(started));
        Ok(Self { algorithm, id, solver: solver_name(id), choice_ms, workspace_query_ms, is_immediate, workspace })
    }

    pub fn run(&self, call: &ConvolutionCall) -> Result<()> {
        match self.is_immediate {
            true => call.run_solution(self.id, &self.workspace),
            false => call.run(self.algorithm, &self.workspace),
        }
    }
}

/// Lists the solutions, and returns the algorithm and the id of the one asked for.
fn pick_solution(
    session: &Session,
    request: &Request,
    call: &ConvolutionCall,
    direction: &str,
) -> Result<(usize, u64)> {
    let solutions = call.solutions()?;
    let names: Vec<String> = solutions.iter().map(|solution| solver_name(solution.id)).collect();
    session.say(format_args!("{direction} Conv solutions available: {}", solutions.len()));
    for (solution, name) in solutions.iter().zip(&names) {
        let (id, algorithm, time, bytes) = (solution.id, solution.algorithm, general(solution.ms), solution.workspace);
        session.say(format_args!("- id: {id} algo: {algorithm}, time: {time} ms, ws: {bytes}, name: {name}"));
    }
    let position = match request {
        Request::SolutionId(id) => {
            let Some(position) = solutions.iter().position(|solution| solution.id == *id) else {
                session.say(format_args!(
                    "Warning: Solution id ({id}) is not reported by the library. Trying it anyway..."
                ));
                return Ok((crate::api::solver_algorithm(*id)?, *id));
            };
            Some(position)
        }
        Request::SolutionName(wanted) => names.iter().position(|name| name.eq_ignore_ascii_case(wanted)),
        _ => Some(0),
    };
    let needed = || session.flags.bad("solution", format_args!("a number or one of {}", names.join(", ")));
    position.and_then(|at| solutions.get(at)).map(|solution| (solution.algorithm, solution.id)).ok_or_else(needed)
}
