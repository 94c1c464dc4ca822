//! YAML as a plain tree with positions. No schema is applied, so new keys and odd types pass.

mod node;
mod parser;

pub(crate) use node::{Node, REFERENCE, Scalar};
pub(crate) use parser::parse;
