//! Turns a local that is only accessed at constant offsets into values.

use super::aliases::Aliases;
use crate::ir::{Action, Effect, Flow, Substitution, Value};
use crate::passes::support::census::{Census, entering, substitute, successor};
use crate::passes::support::cfg;
use crate::passes::support::variables;
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};

/// Each piece costs a walk over all blocks. This bounds their product.
const MOST_WORK: usize = 1 << 20;

/// Bytes of one object that every access takes all of or none of: the object, and where they start.
type Piece = (usize, u64);

/// Whether anything changed. Blocks must be in reverse post-order.
pub fn run(flow: &mut Flow) -> bool {
    if flow.objects.is_empty() {
        return false;
    }
    if split_loads(flow) {
        return true;
    }
    let aliases = Aliases::of(flow);
    let ends = pieces(flow, &aliases);
    let pieces_of = |action: &Action| {
        let access = aliases.access(action)?;
        let (object, offset) = access.within.filter(|(object, offset)| ends.contains_key(&(*object, offset.min)))?;
        let inside = ends.range((object, offset.min)..(object, offset.min + access.bytes));
        Some(inside.map(move |(&piece, end)| (piece, 8 * (piece.1 - offset.min) as u8, 8 * (end - piece.1) as u8)))
    };
    // Each piece's last value in each block. A load's part is such a value, or else a piece to read at the start.
    let mut assigned: BTreeMap<Piece, FxHashMap<usize, Vec<Value>>> = BTreeMap::new();
    let mut loads = Vec::new();
    for (block, contents) in flow.blocks.iter_mut().enumerate() {
        let terms = &mut flow.terms;
        contents.effects.retain(|effect| {
            let Some(pieces) = pieces_of(&effect.action) else { return true };
            terms.origin = effect.origin;
            match effect.action {
                Action::Store { value, .. } => pieces.for_each(|(piece, low, width)| {
                    assigned.entry(piece).or_default().insert(block, vec![terms.extract(value, low, width)]);
                }),
                Action::Load { result, .. } => {
                    let parts = pieces.map(|(piece, ..)| {
                        assigned.entry(piece).or_default().get(&block).map(|stored| stored[0]).ok_or(piece)
                    });
                    loads.push((block, result, parts.collect::<Vec<_>>()));
                }
                Action::Call { .. } => {}
            }
            false
        });
    }
    let mut open: Vec<(Piece, usize)> = loads
        .iter()
        .flat_map(|(block, _, parts)| parts.iter().filter_map(|part| Some((part.err()?, *block))))
        .collect();
    open.sort_unstable();
    let (predecessors, mut entering) = (cfg::predecessors(&flow.blocks), FxHashMap::default());
    for reads in open.chunk_by(|a, b| a.0 == b.0) {
        let piece @ (object, start) = reads[0].0;
        let byte =
            |offset: u64| u64::from(flow.declarations.objects[object].bytes.get(offset as usize).copied().unwrap_or(0));
        let bits = (start..ends[&piece]).rev().fold(0, |bits, offset| bits << 8 | byte(offset));
        let initial = Value::constant(bits, 8 * (ends[&piece] - start) as u8);
        let stores = assigned.entry(piece).or_default();
        stores.entry(0).or_insert(vec![initial]);
        let values = variables::construct(flow, &predecessors, stores);
        entering.extend(reads.iter().map(|&read| (read, values[read.1].first().copied().unwrap_or(initial))));
    }
    let mut substitution = Substitution::default();
    for (block, result, parts) in loads {
        flow.terms.origin = flow.terms.origin_of(result);
        let mut whole = None;
        for part in parts {
            let part = substitution.apply(&mut flow.terms, part.unwrap_or_else(|piece| entering[&(piece, block)]));
            whole = Some(whole.map_or(part, |lower| flow.terms.concat(part, lower)));
        }
        substitution.replace(result, whole.unwrap_or(result));
    }
    substitute(flow, substitution);
    !ends.is_empty()
}

/// Moves a load into the paths before it, where on each of them it is from a constant place in an object.
fn split_loads(flow: &mut Flow) -> bool {
    let (predecessors, census, mut changed) = (cfg::predecessors(&flow.blocks), Census::of(flow), false);
    for (block, links) in predecessors.iter().enumerate() {
        if flow.blocks[block].phis.is_empty() || links.iter().any(|link| link.from >= block) {
            continue;
        }
        let leading = flow.blocks[block].effects.iter().map_while(|effect| match effect.action {
            Action::Load { result, address } => Some((result, address, effect.origin)),
            _ => None,
        });
        let found =
            leading.enumerate().collect::<Vec<_>>().into_iter().find_map(|(position, (result, address, origin))| {
                (census.get(address).home == block).then_some(())?;
                let addresses = links.iter().map(|&link| {
                    let address = entering(flow, link).apply(&mut flow.terms, address);
                    flow.objects.contains(&address.base()).then_some(address)
                });
                Some((position, result, origin, addresses.collect::<Option<Vec<_>>>()?))
            });
        let Some((position, phi, origin, addresses)) = found else { continue };
        for (&link, address) in links.iter().zip(addresses) {
            let facts = flow.terms.facts(phi);
            let (result, path) = (successor(&mut flow.terms, phi, facts), cfg::split(flow, link).0);
            flow.blocks[path].effects.push(Effect { action: Action::Load { result, address }, origin });
            flow.blocks[path].exit.edges_mut().into_iter().for_each(|edge| edge.inputs.push(result));
        }
        flow.blocks[block].effects.remove(position);
        flow.blocks[block].phis.push(phi);
        changed = true;
    }
    changed
}

/// Where each piece of the objects that can go ends.
fn pieces(flow: &Flow, aliases: &Aliases) -> BTreeMap<Piece, u64> {
    let (mut spans, mut indexed) = (BTreeSet::new(), BTreeSet::new());
    for access in
        flow.blocks.iter().flat_map(|block| &block.effects).filter_map(|effect| aliases.access(&effect.action))
    {
        let Some((object, offset)) = access.within.filter(|_| aliases.private_object(&access).is_some()) else {
            continue;
        };
        match offset.as_constant().filter(|&start| start < flow.declarations.objects[object].size) {
            Some(start) => spans.insert((object, start, start + access.bytes)),
            None => indexed.insert(object),
        };
    }
    spans.retain(|(object, ..)| !indexed.contains(object));
    let cuts: BTreeSet<Piece> =
        spans.iter().flat_map(|&(object, start, end)| [(object, start), (object, end)]).collect();
    let mut ends = BTreeMap::new();
    for &(object, start, end) in &spans {
        let inside = || cuts.range((object, start)..=(object, end));
        ends.extend(inside().zip(inside().skip(1)).map(|(&piece, &(_, end))| (piece, end)));
    }
    if ends.len() * flow.blocks.len() > MOST_WORK { BTreeMap::new() } else { ends }
}
