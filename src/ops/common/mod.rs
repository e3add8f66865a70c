//! Parts that families share, each with its kernel header beside it.

pub mod copy;
pub mod elementwise;
pub mod epilogue;
pub mod index;
pub mod rates;
pub mod reduction;
mod transpose;
mod view;

pub use view::View;

/// Element types and their conversion to and from float. Every source starts with it.
pub const TYPES_H: &str = include_str!("types.h");

pub const PREDICATE_H: &str = include_str!("predicate.h");
