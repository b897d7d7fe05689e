use super::Effort;
use super::graph::{Equalities, Graph};
pub fn solve(_: &mut Graph, _: Effort, _: &mut Equalities) {}
