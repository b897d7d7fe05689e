//! Respells values as a programmer would have, where a compiler or the simplifier chose otherwise.

use super::code::{Code, Definition, Id, Value};
use crate::ir::{Exit, Op, mask, signed};
use rustc_hash::FxHashMap;

pub fn respell(code: &mut Code) {
    join_latches(code);
    for id in code.live() {
        if let Some(better) = bit_test(code, id).or_else(|| round_limit(code, id)) {
            code.values[id].definition = better;
        }
    }
    reuse_steps(code);
    choose_fields(code);
    step_before_test(code);
}

/// Gives a loop one way back if all its ways back make some same update, which is then written once.
fn join_latches(code: &mut Code) {
    let mut phis = vec![Vec::new(); code.exits.len()];
    code.live()
        .into_iter()
        .filter(|&id| matches!(code[id], Definition::Phi(_)))
        .for_each(|id| phis[code.values[id].block].push(id));
    for (header, phis) in phis.into_iter().enumerate().filter(|_| code.outline.is_reducible).collect::<Vec<_>>() {
        let latches: Vec<usize> =
            code.outline.predecessors[header].iter().copied().filter(|&from| from >= header).collect();
        let split = |code: &Code, phi: Id| -> (Vec<_>, Vec<_>) {
            let Definition::Phi(inputs) = &code[phi] else { return Default::default() };
            inputs.iter().partition(|&&(from, _)| from < header)
        };
        let shared = |back: &[(usize, Id)]| {
            back.first().map(|&(_, first)| first).filter(|&first| back.iter().all(|&(_, input)| input == first))
        };
        let is_updated = |&phi: &Id| shared(&split(code, phi).1).is_some_and(|input| input != phi);
        if latches.len() < 2
            || latches.iter().any(|&latch| code.outline.innermost[latch] != Some(header))
            || !phis.iter().any(is_updated)
        {
            continue;
        }
        let joined = code.exits.len();
        code.exits.push(Exit::Jump(header));
        code.origins.push(code.origins[latches[latches.len() - 1]]);
        for latch in latches {
            code.exits[latch].edges_mut().into_iter().filter(|edge| **edge == header).for_each(|edge| *edge = joined);
        }
        for phi in phis {
            let (mut inputs, back) = split(code, phi);
            let input = shared(&back).unwrap_or_else(|| {
                code.values.push(Value {
                    definition: Definition::Phi(back),
                    block: joined,
                    position: 0,
                    ..code.values[phi]
                });
                Id(code.values.len() - 1)
            });
            inputs.push((joined, input));
            code.values[phi].definition = Definition::Phi(inputs);
        }
    }
    code.find_outline();
}

/// A test of one bit is against zero, and of the sign bit is `x < 0`.
fn bit_test(code: &mut Code, id: Id) -> Option<Definition> {
    let (op @ (Op::Eq | Op::Ne), masked, expected) = code.with_constant(id)? else { return None };
    let (Op::And, tested, bit) = code.with_constant(masked)? else { return None };
    let width = code.values[tested].width;
    if !bit.is_power_of_two() || (expected != 0 && expected != bit) {
        return None;
    }
    let (zero, is_set) = (code.constant(0, width), (op == Op::Eq) == (expected == bit));
    Some(match (bit == 1 << (width - 1) && width >= 32, is_set) {
        (true, true) => Definition::Pure(Op::Slt, vec![tested, zero]),
        (true, false) => Definition::Pure(Op::Sle, vec![zero, tested]),
        (false, _) => Definition::Pure(if is_set { Op::Ne } else { Op::Eq }, vec![masked, zero]),
    })
}

/// `i <= 7` is `i < 8`, and `i > 7` is `i >= 8`.
fn round_limit(code: &mut Code, id: Id) -> Option<Definition> {
    let (op, &[a, b]) = code.as_pure(id)? else { return None };
    let (op, is_upper) = match op {
        Op::Ule => (Op::Ult, true),
        Op::Sle => (Op::Slt, true),
        Op::Ult => (Op::Ule, false),
        Op::Slt => (Op::Sle, false),
        _ => return None,
    };
    let width = code.values[a].width;
    let limit = code.as_constant(if is_upper { b } else { a })?.wrapping_add(1) & mask(width);
    let lowest = if matches!(op, Op::Slt | Op::Sle) { 0 } else { 1 };
    let is_round =
        signed(limit, width) >= lowest && (limit.is_multiple_of(4) || (limit.is_multiple_of(10) && width > 8));
    let limit = is_round.then(|| code.constant(limit, width))?;
    Some(Definition::Pure(op, if is_upper { vec![a, limit] } else { vec![limit, b] }))
}

/// `sum + x + c` is `next + x` once `next = sum + c` is at hand. The old value then dies, and both share a variable.
fn reuse_steps(code: &mut Code) {
    let live = code.live();
    let mut uses = vec![0; code.values.len()];
    live.iter().flat_map(|&id| code[id].operands()).for_each(|used| uses[used] += 1);
    let mut steps = FxHashMap::default();
    for id in live {
        let Some((inner, by)) = code.as_increment(id) else { continue };
        let block = code.values[id].block;
        match code.as_pure(inner) {
            Some((Op::Add, &[a, b])) if uses[inner] == 1 => {
                let reuse = |old: Id, other: Id| Some(vec![*steps.get(&(old, by, block))?, other]);
                if let Some(operands) = reuse(a, b).or_else(|| reuse(b, a)) {
                    code.values[id].definition = Definition::Pure(Op::Add, operands);
                }
            }
            _ if matches!(code[inner], Definition::Phi(_)) => _ = steps.insert((inner, by, block), id),
            _ => {}
        }
    }
}

/// An address `p + (c ? 8 : 16)` is a choice between two fields.
fn choose_fields(code: &mut Code) {
    for id in code.live() {
        let Some(address) = code[id].address().map(|address| address.terms[0].0) else { continue };
        let Some((Op::Add, &[a, b])) = code.as_pure(address) else { continue };
        let offsets = |base: Id, offset: Id| {
            let (Op::Select, &[condition, x, y]) = code.as_pure(offset)? else { return None };
            let is_aligned = |arm: Id| code.as_constant(arm).is_some_and(|bits| bits.is_multiple_of(4));
            (is_aligned(x) && is_aligned(y)).then_some((base, condition, [x, y]))
        };
        let Some((base, condition, arms)) = offsets(a, b).or_else(|| offsets(b, a)) else { continue };
        let width = code.pointer_width();
        let [x, y] = arms.map(|offset| code.insert(address, Op::Add, width, vec![base, offset]));
        code.values[address].definition = Definition::Pure(Op::Select, vec![condition, x, y]);
        [x, y].into_iter().for_each(|arm| code.values[arm].position -= 1);
    }
}

/// Moves steps that follow a loop's only test to before it, so that the loop is a `do ... while`.
fn step_before_test(code: &mut Code) {
    let (live, count) = (code.live(), code.exits.len());
    let (mut contents, mut exits) = (vec![Vec::new(); count], vec![0; count]);
    let mut is_used_after = vec![false; code.values.len()];
    let outline = &code.outline;
    let mut note_use =
        |used: Id, block: usize| is_used_after[used] |= !outline.is_in_loop(block, code.values[used].block);
    for id in live {
        contents[code.values[id].block].push(id);
        code[id].operands().into_iter().for_each(|used| note_use(used, code.values[id].block));
    }
    for block in 0..count {
        code.exits[block].value().into_iter().for_each(|&used| note_use(used, block));
        for to in code.successors(block) {
            outline
                .loops_around(block)
                .take_while(|&header| !outline.is_in_loop(to, header))
                .for_each(|header| exits[header] += 1);
        }
    }
    for latch in 0..count {
        let (&Exit::Jump(header), &[test]) = (&code.exits[latch], &code.outline.predecessors[latch][..]) else {
            continue;
        };
        let Exit::Branch { condition, .. } = code.exits[test] else { continue };
        if header > latch
            || exits[header] != 1
            || code.outline.innermost[test] != Some(header)
            || code.successors(test).iter().all(|&to| code.outline.is_in_loop(to, header))
        {
            continue;
        }
        let phis = || contents[header].iter().copied().filter(|&id| matches!(code[id], Definition::Phi(_)));
        let is_work = |&id: &Id| {
            code[id].has_effect()
                || (!matches!(code[id], Definition::Phi(_)) && phis().any(|phi| code[phi].operands().contains(&id)))
        };
        let step = |&id: &Id| {
            code.as_increment(id)
                .filter(|&(old, _)| phis().any(|phi| phi == old) && !is_used_after[old])
                .map(|(old, by)| (id, old, by))
        };
        let steps: Option<Vec<_>> = contents[latch].iter().map(step).collect();
        let Some(steps) = steps.filter(|_| test != header || contents[header].iter().any(is_work)) else { continue };
        // The test must then be of the new value, or of none that is stepped.
        let retested = steps.iter().find(|step| code[condition].operands().contains(&step.1));
        let retest = match (retested, code.with_constant(condition)) {
            (None, _) => None,
            (Some(&(new, _, by)), Some((op @ (Op::Eq | Op::Ne), _, end))) => {
                Some((op, new, end.wrapping_add_signed(by)))
            }
            _ => continue,
        };
        for &(id, ..) in &steps {
            (code.values[id].block, code.values[id].position) = (test, usize::MAX);
        }
        if let Some((op, new, end)) = retest {
            let end = code.constant(end, code.values[new].width);
            let condition = code.insert(new, op, 1, vec![new, end]);
            code.exits[test].value_mut().into_iter().for_each(|value| *value = condition);
        }
    }
}
