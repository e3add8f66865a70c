//! What any kernel may start with, each header with its host's side.

pub mod activation;
pub mod index;

/// Element types and their conversion to and from float. Every source starts with it.
pub const TYPES_H: &str = include_str!("types.h");

pub const PREDICATE_H: &str = include_str!("predicate.h");

pub const EXPONENTIAL_H: &str = include_str!("exponential.h");
