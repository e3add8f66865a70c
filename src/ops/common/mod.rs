//! Loops that families share, each with its kernel header beside it.

mod argument;
pub mod copy;
pub mod elementwise;
pub mod formula;
pub mod probe;
pub mod reduction;
mod repacker;
pub mod seeded;
pub mod team;
mod transpose;
mod view;

pub use argument::Argument;
pub use repacker::Repacker;
pub use view::View;
