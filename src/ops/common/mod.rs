//! Loops that families share, each with its kernel header beside it.

pub mod copy;
pub mod elementwise;
pub mod reduction;
mod transpose;
mod view;

pub use view::View;
