//! Removes loads whose value is at hand, and stores that change nothing or that nothing reads.

use super::aliases::{Access, Aliases};
use crate::ir::{Action, Exit, Flow, Storage, Substitution, Value};
use crate::passes::support::census::{Census, substitute};
use crate::passes::support::cfg::{self, Link};
use rustc_hash::FxHashSet;

/// How many effects and blocks one search may pass.
const SEARCH: usize = 128;

struct Searcher {
    aliases: Aliases,
    census: Census,
    predecessors: Vec<Vec<Link>>,
}

/// Whether anything changed. Blocks must be in reverse post-order.
pub fn run(flow: &mut Flow) -> bool {
    if flow.blocks.iter().all(|block| block.effects.is_empty()) {
        return false;
    }
    let predecessors = cfg::predecessors(&flow.blocks);
    let searcher = Searcher { aliases: Aliases::of(flow), census: Census::of(flow), predecessors };
    // Apart, because a store can be redundant thanks to the very store that it makes dead.
    searcher.forward(flow) || searcher.drop_dead_stores(flow)
}

fn remove(flow: &mut Flow, sites: &FxHashSet<(usize, usize)>) -> bool {
    for (block, contents) in flow.blocks.iter_mut().enumerate() {
        let mut positions = 0..;
        contents.effects.retain(|_| positions.next().is_some_and(|position| !sites.contains(&(block, position))));
    }
    !sites.is_empty()
}

impl Searcher {
    fn accesses<'a>(&'a self, flow: &'a Flow) -> impl Iterator<Item = ((usize, usize), &'a Action, Access)> {
        flow.blocks.iter().enumerate().flat_map(move |(block, contents)| {
            let actions = contents.effects.iter().map(|effect| &effect.action).enumerate();
            actions
                .filter_map(move |(position, action)| Some(((block, position), action, self.aliases.access(action)?)))
        })
    }

    fn forward(&self, flow: &mut Flow) -> bool {
        let at_hand = self.accesses(flow).filter_map(|(site, _, access)| Some((site, self.held(flow, site, &access)?)));
        let (mut substitution, mut removed) = (Substitution::default(), FxHashSet::default());
        for (site, (whole, low)) in at_hand.collect::<Vec<_>>() {
            let (effect, whole) = (&flow.blocks[site.0].effects[site.1], substitution.apply(&mut flow.terms, whole));
            flow.terms.origin = effect.origin;
            match effect.action {
                Action::Load { result, .. } => {
                    substitution.replace(result, flow.terms.extract(whole, low, result.width()))
                }
                Action::Store { value, .. }
                    if substitution.apply(&mut flow.terms, value) == flow.terms.extract(whole, low, value.width()) => {}
                _ => continue,
            }
            removed.insert(site);
        }
        remove(flow, &removed) && {
            substitute(flow, substitution);
            true
        }
    }

    /// The value that memory holds before `site` on every path, and the bit where the access starts in it.
    fn held(&self, flow: &Flow, site: (usize, usize), access: &Access) -> Option<(Value, u8)> {
        let (mut pending, mut seen, mut found) = (vec![site], FxHashSet::default(), None);
        let (home, mut steps) = (self.census.get(access.address).home, 0..SEARCH);
        'paths: while let Some((block, end)) = pending.pop() {
            steps.next()?;
            for (position, effect) in flow.blocks[block].effects[..end].iter().enumerate().rev() {
                steps.next()?;
                let start = self.aliases.access(&effect.action).and_then(|other| other.covers(access));
                match (&effect.action, start) {
                    // Round a loop and back to itself, with nothing in between.
                    _ if (block, position) == site && matches!(effect.action, Action::Load { .. }) => continue 'paths,
                    (Action::Load { result: value, .. } | Action::Store { value, .. }, Some(start)) => {
                        // What comes round a loop may be an older value of the same term.
                        let held = (*value, 8 * start as u8);
                        (*found.get_or_insert(held) == held && (block, position) < site).then_some(())?;
                        continue 'paths;
                    }
                    (Action::Load { .. }, None) => {}
                    (action, _) => (!self.aliases.may_touch(action, access)).then_some(())?,
                }
            }
            // Above the block that defines it, the same term is another address.
            (block != home).then_some(())?;
            let sources = self.predecessors[block].iter().filter(|link| seen.insert(link.from));
            pending.extend(sources.map(|link| (link.from, flow.blocks[link.from].effects.len())));
        }
        found
    }

    fn drop_dead_stores(&self, flow: &mut Flow) -> bool {
        let loads = self.accesses(flow).filter(|(_, action, _)| matches!(action, Action::Load { .. }));
        let read: FxHashSet<usize> = loads.filter_map(|(_, _, access)| self.aliases.private_object(&access)).collect();
        let is_dead = |(site, action, access): &(_, &Action, Access)| {
            let is_never_read = self.aliases.private_object(access).is_some_and(|object| !read.contains(&object));
            matches!(action, Action::Store { .. })
                && (is_never_read || self.is_overwritten(flow, *site, access).is_some())
        };
        let dead = self.accesses(flow).filter(is_dead).map(|(site, ..)| site).collect();
        remove(flow, &dead)
    }

    /// `Some` if on every path from `site` the bytes are written again, or cease to be, before anything reads them.
    fn is_overwritten(&self, flow: &Flow, site: (usize, usize), access: &Access) -> Option<()> {
        let storage = access.within.map(|(object, _)| flow.declarations.objects[object].storage);
        let (mut pending, mut seen, mut steps) = (vec![(site.0, site.1 + 1)], FxHashSet::default(), 0..SEARCH);
        'paths: while let Some((block, start)) = pending.pop() {
            steps.next()?;
            for effect in &flow.blocks[block].effects[start..] {
                steps.next()?;
                match &effect.action {
                    store @ Action::Store { .. } if self.aliases.access(store)?.covers(access).is_some() => {
                        continue 'paths;
                    }
                    Action::Store { .. } => {}
                    action => (!self.aliases.may_touch(action, access)).then_some(())?,
                }
            }
            let (exit, targets) = (&flow.blocks[block].exit, cfg::targets(&flow.blocks[block]));
            let dies = matches!((exit, storage), (Exit::Return(_) | Exit::Trap, Some(Storage::Local { .. })));
            // Round a loop the same term may be another address.
            (dies || !targets.is_empty() && targets.iter().all(|&target| target > block)).then_some(())?;
            pending.extend(targets.into_iter().filter(|&target| seen.insert(target)).map(|target| (target, 0)));
        }
        Some(())
    }
}
