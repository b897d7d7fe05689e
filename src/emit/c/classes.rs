//! Values, joined into disjoint sets.

use super::code::{Code, Id};
use petgraph::unionfind::UnionFind;

pub struct Classes(UnionFind<usize>);

impl Classes {
    /// Each value alone.
    pub fn new(code: &Code) -> Classes {
        Classes(UnionFind::new(code.values.len()))
    }

    /// The member that stands for the value's class.
    pub fn find(&self, id: Id) -> Id {
        Id(self.0.find(id.0))
    }

    /// Whether they were apart.
    pub fn union(&mut self, a: Id, b: Id) -> bool {
        self.0.union(a.0, b.0)
    }
}
