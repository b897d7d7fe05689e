//! Follows bits through shifts, masks, casts and joins, and says in the fewest steps where they came from.
//!
//! This finds rotates and byte swaps, and takes single flags back out of a flags word.

use super::cost::{Goal, is_machine_width};
use super::graph::{Equalities, Graph, Id, TRUNC, Table, ids};
use crate::ir::{Op, mask};

/// A byte swap has eight pieces, and a flags word one for each flag.
const MOST_PIECES: usize = 10;
/// How many bitwise operations a single bit is followed through.
const BIT_DEPTH: u32 = 5;

/// The bits `mask` of `source << shift`. A negative shift goes right.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Piece {
    source: Id,
    shift: i8,
    mask: u64,
}

/// Disjoint pieces, with the bits `flipped` inverted afterwards.
#[derive(Clone, Default)]
struct Layout {
    pieces: Vec<Piece>,
    flipped: u64,
}

fn shifted(bits: u64, shift: i8) -> u64 {
    if shift < 0 { bits >> -shift } else { bits << shift }
}

impl Layout {
    fn covered(&self) -> u64 {
        self.pieces.iter().fold(0, |bits, piece| bits | piece.mask)
    }

    /// Adds the bits `kept` of `other << shift`.
    fn take(&mut self, other: &Layout, shift: i8, kept: u64) {
        self.flipped ^= shifted(other.flipped, shift) & kept;
        for piece in &other.pieces {
            let mask = shifted(piece.mask, shift) & kept;
            if mask != 0 {
                self.add(Piece { source: piece.source, shift: piece.shift + shift, mask });
            }
        }
    }

    fn add(&mut self, new: Piece) {
        match self.pieces.iter_mut().find(|piece| (piece.source, piece.shift) == (new.source, new.shift)) {
            Some(piece) => piece.mask |= new.mask,
            None => self.pieces.push(new),
        }
    }
}

/// Proposes a direct spelling for each of the first `count` nodes that only moves bits.
pub fn solve(graph: &mut Graph, count: usize, equalities: &mut Equalities) {
    let mut layouts = Table(Vec::with_capacity(count));
    for id in ids(count) {
        let layout = layout_of(graph, &layouts, id);
        let is_moved = layout.pieces.iter().all(|piece| piece.source != id);
        layouts.0.push(layout);
        graph.origin = graph.origins[id];
        let (node, facts) = (graph[id], graph.facts[id]);
        if node.iter().all(|&operand| graph[operand].is_empty()) && !node.is(Op::And) {
            continue;
        }
        let mut spellings = Vec::new();
        if is_moved {
            spellings.push(spell(graph, &layouts[id], node.width));
        }
        if facts.unknown_bits().is_power_of_two() && node.width > 1 {
            let position = facts.unknown_bits().trailing_zeros() as u8;
            let set = bit(graph, &layouts, id, position, BIT_DEPTH);
            let [high, low] = [facts.max, facts.min].map(|bits| graph.constant(bits, node.width));
            spellings.push(graph.apply(Op::Select, node.width, &[set, high, low]));
        } else if node.is(TRUNC) && node.width == 1 {
            spellings.push(bit(graph, &layouts, node[0], 0, BIT_DEPTH));
        } else if let Some((tested, 0)) = graph.by_constant(id, Op::Slt) {
            spellings.push(bit(graph, &layouts, tested, graph.width(tested) - 1, BIT_DEPTH));
        }
        equalities.extend(spellings.into_iter().filter(|&new| new != id).map(|new| (id, new)));
    }
}

fn layout_of(graph: &Graph, layouts: &Table<Layout>, id: Id) -> Layout {
    use Op::*;
    let (node, facts) = (&graph[id], graph.facts[id]);
    let (width, all) = (node.width as i8, mask(node.width));
    let count = node.get(1).and_then(|&count| graph.as_constant(count));
    let count = count.filter(|&count| count > 0 && count < width as u64).map(|count| count as i8);
    let mut layout = Layout::default();
    // The bits that the layout accounts for. The node is its own source for the others.
    let mut explained = 0;
    let mut take = |operand: Id, shift: i8, kept: u64| {
        let kept = kept & shifted(mask(graph.width(operand)), shift) & facts.unknown_bits() & !explained;
        layout.take(&layouts[operand], shift, kept);
        explained |= kept;
    };
    let mut flipped = 0;
    match (node.op(), count) {
        (Some(ZExt | SExt | TRUNC), _) => take(node[0], 0, all),
        (Some(Not), _) => {
            take(node[0], 0, all);
            flipped = all;
        }
        (Some(Shl), Some(count)) => take(node[0], count, all),
        (Some(LShr | AShr), Some(count)) => take(node[0], -count, all),
        (Some(op @ (RotL | RotR)), Some(count)) => {
            let left = if op == RotL { count } else { width - count };
            take(node[0], left, all);
            take(node[0], left - width, all);
        }
        (Some(ByteSwap), _) => (0..width).step_by(8).for_each(|to| take(node[0], to - (width - 8 - to), 0xff << to)),
        (Some(Mul), _) if let Some(factor) = graph.as_constant(node[1]).filter(|factor| factor.is_power_of_two()) => {
            take(node[0], factor.trailing_zeros() as i8, all);
        }
        (Some(op @ (And | Or | Xor | Add)), _) => {
            let (a, b) = (graph.facts[node[0]], graph.facts[node[1]]);
            for (operand, other) in [(node[0], b), (node[1], a)] {
                match op {
                    And => take(operand, 0, other.ones),
                    Xor => take(operand, 0, other.zeros | other.ones),
                    Add if a.zeros | b.zeros != all => {}
                    _ => take(operand, 0, other.zeros),
                }
            }
            flipped = if op == Xor { a.ones | b.ones } else { 0 };
        }
        _ => {}
    }
    if layout.pieces.len() > MOST_PIECES {
        (layout, explained) = (Layout::default(), 0);
    }
    layout.flipped = (layout.flipped ^ flipped) & explained | facts.ones;
    if facts.unknown_bits() & !explained != 0 {
        layout.add(Piece { source: id, shift: 0, mask: facts.unknown_bits() & !explained });
    }
    layout.pieces.sort_unstable();
    layout
}

fn spell(graph: &mut Graph, layout: &Layout, width: u8) -> Id {
    let mut whole = graph.constant(0, width);
    for pieces in layout.pieces.chunk_by(|a, b| a.source == b.source) {
        let fused = permuted(graph, pieces);
        for &piece in fused.as_ref().map_or(pieces, std::slice::from_ref) {
            let placed = place(graph, piece, width);
            whole = graph.binary(Op::Or, whole, placed);
        }
    }
    let op = if layout.flipped & layout.covered() == 0 { Op::Or } else { Op::Xor };
    graph.with_constant(op, whole, layout.flipped)
}

/// One piece of a rotate or byte swap, for several pieces of its operand.
fn permuted(graph: &mut Graph, pieces: &[Piece]) -> Option<Piece> {
    let [first, .., last] = *pieces else { return None };
    let covered = pieces.iter().fold(0, |bits, piece| bits | piece.mask);
    let read = pieces.iter().fold(0, |bits, piece| bits | shifted(piece.mask, -piece.shift));
    let (own, is_code) = (graph.width(first.source), graph.goal == Goal::Code);
    let fits = |width: u8| (width == own || is_code && is_machine_width(width)) && read <= mask(width);
    let span = last.shift.abs_diff(first.shift);
    if pieces.len() == 2 && span <= 64 && fits(span) && covered <= mask(span) && last.shift > 0 && first.shift < 0 {
        let operand = graph.resize(first.source, span);
        let source = graph.with_constant(Op::RotL, operand, last.shift as u64);
        return Some(Piece { source, shift: 0, mask: covered });
    }
    let width = [16, 32, 64].into_iter().find(|&width| fits(width))?;
    // Each piece must lie in one byte, and all the same distance from where a swap would put them.
    let distance = |piece: &Piece| {
        let bits = shifted(piece.mask, -piece.shift);
        let from = bits.trailing_zeros() as i32 & !7;
        (bits >> from <= 0xff).then_some(i32::from(piece.shift) - (i32::from(width) - 8 - 2 * from))
    };
    let shift = distance(&first).filter(|&shift| pieces.iter().all(|piece| distance(piece) == Some(shift)))?;
    let operand = graph.resize(first.source, width);
    Some(Piece { source: graph.unary(Op::ByteSwap, operand), shift: shift as i8, mask: covered })
}

fn place(graph: &mut Graph, piece: Piece, width: u8) -> Id {
    let mut value = piece.source;
    if piece.shift < 0 {
        value = graph.with_constant(Op::LShr, value, piece.shift.unsigned_abs().into());
    }
    let left = piece.shift.max(0);
    // A cast masks for nothing.
    let (kept, possible) = (piece.mask >> left, !graph.facts[value].zeros & mask(graph.width(value)));
    let is_cast = |&narrow: &u8| narrow < width.min(graph.width(value)) && kept == possible & mask(narrow);
    if let Some(narrow) = [32, 16, 8].into_iter().find(is_cast).filter(|_| graph.goal == Goal::Code)
        && kept != possible & mask(width) >> left
    {
        value = graph.resize(value, narrow);
    }
    value = graph.resize(value, width);
    value = graph.with_constant(Op::Shl, value, left as u64);
    graph.with_constant(Op::And, value, piece.mask)
}

/// One bit of `id`, as a condition.
fn bit(graph: &mut Graph, layouts: &Table<Layout>, id: Id, position: u8, depth: u32) -> Id {
    let flipped = layouts[id].flipped >> position & 1;
    let Some(piece) = layouts[id].pieces.iter().find(|piece| piece.mask >> position & 1 == 1) else {
        return graph.constant(flipped, 1);
    };
    let (source, position) = (piece.source, (position as i8 - piece.shift) as u8);
    let mut node = graph[source];
    let set = match node.op() {
        _ if node.width == 1 => source,
        Some(op @ (Op::And | Op::Or | Op::Xor | Op::Select)) if depth > 0 => {
            for operand in &mut node[usize::from(op == Op::Select)..] {
                *operand = bit(graph, layouts, *operand, position, depth - 1);
            }
            graph.apply(op, 1, &node)
        }
        _ if position == node.width - 1 => graph.with_constant(Op::Slt, source, 0),
        _ => {
            let alone = graph.with_constant(Op::And, source, 1 << position);
            graph.with_constant(Op::Ne, alone, 0)
        }
    };
    graph.with_constant(Op::Xor, set, flipped)
}
