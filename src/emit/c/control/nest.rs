//! Writes each node where `placement` put it, and turns each edge into falling through, `break`, `continue` or `return`.
//!
//! An edge that is none of those sets a flag. The code that it would skip tests the flag, and a loop that it would
//! leave is left by `break` and followed by a test (Erosa and Hendren, "Taming Control Flow", 1994). Only a graph that
//! needs `goto` in any case uses that instead.

use super::placement::Placement;
use super::{End, Node};
use crate::emit::c::syntax::{Arm, Expression, Form, Loop, Role, Statement, Variable, falls_through};
use crate::types::Type;
use std::collections::{BTreeMap, BTreeSet};

/// C promises 127 levels of blocks. This also bounds the recursion here and in every later walk.
const MAX_DEPTH: usize = 120;
/// Flags that one guard tests.
const MAX_FLAGS: usize = 24;
/// Statements in a node that is copied to save a flag.
const MAX_COPIED: usize = 3;
/// An `if` with no `else` around more statements than this becomes an early exit.
const MAX_INDENTED: usize = 8;

pub struct Nested {
    pub body: Vec<Statement>,
    /// The variables added.
    pub flags: Vec<Variable>,
    /// Small nodes that flags lead to or past.
    pub obstacles: BTreeSet<usize>,
}

/// The nodes that C's own jumps reach from some statement.
#[derive(Clone, Copy, Default)]
struct Context {
    next: Option<usize>,
    after_break: Option<usize>,
    after_continue: Option<usize>,
    /// How many loops and switches are around.
    level: usize,
    depth: usize,
}

/// Statements being written, with the targets whose flags may be set as control leaves them.
#[derive(Default)]
struct Body {
    statements: Vec<Statement>,
    falling: BTreeSet<usize>,
    breaking: BTreeSet<usize>,
}

impl Body {
    /// Takes over the flags of a body within, and gives its statements.
    fn adopt(&mut self, inner: Body) -> Vec<Statement> {
        self.falling.extend(inner.falling);
        self.breaking.extend(inner.breaking);
        inner.statements
    }
}

struct Nester<'a> {
    nodes: &'a [Node],
    placement: Placement,
    first_flag: usize,
    flags: BTreeMap<usize, usize>,
    obstacles: BTreeSet<usize>,
    /// For each node that is jumped to, the level that it is written at.
    levels: Vec<usize>,
    is_reached: Vec<bool>,
    /// In an irreducible graph. `polish` drops the labels that nothing uses.
    uses_goto: bool,
    is_too_tangled: bool,
}

/// `None` if the function nests too deep. New variables are numbered from `first_flag`.
pub fn nest(nodes: &[Node], first_flag: usize) -> Option<Nested> {
    let placement = Placement::new(nodes);
    let mut nester = Nester {
        nodes,
        uses_goto: !placement.outline.is_reducible,
        placement,
        first_flag,
        flags: BTreeMap::new(),
        obstacles: BTreeSet::new(),
        levels: vec![0; nodes.len()],
        is_reached: vec![false; nodes.len()],
        is_too_tangled: false,
    };
    let mut body = Body::default();
    nester.tree(0, false, Context::default(), &mut body);
    let flags = vec![Variable { of: Type::BOOL, role: Role::Flag, values: Vec::new() }; nester.flags.len()];
    (!nester.is_too_tangled).then_some(Nested { body: body.statements, flags, obstacles: nester.obstacles })
}

impl Nester<'_> {
    /// Writes `node` and all that it dominates. What comes last is written by looping, so a long function is no deeper.
    fn tree(&mut self, mut node: usize, mut is_in_own_loop: bool, context: Context, body: &mut Body) {
        self.is_too_tangled |= context.depth > MAX_DEPTH;
        while !self.is_too_tangled {
            let opens_loop = self.placement.outline.is_header(node) && !std::mem::take(&mut is_in_own_loop);
            if self.uses_goto && (opens_loop || !self.placement.outline.is_header(node)) {
                body.statements.push(Form::Label(node).at(self.nodes[node].block));
            }
            let chained = if opens_loop { BTreeMap::new() } else { self.chain_cases(node) };
            let followers = if opens_loop { &self.placement.after_loop[node] } else { &self.placement.followers[node] };
            let followers: Vec<usize> =
                followers.iter().copied().filter(|follower| !chained.values().any(|case| case == follower)).collect();
            followers.iter().for_each(|&follower| self.levels[follower] = context.level);
            let write_first = |this: &mut Self, context: Context, body: &mut Body| match opens_loop {
                true => this.repeat(node, context, body),
                false => this.node(node, &chained, context, body),
            };
            let last = match followers.first() {
                None => write_first(self, context, body),
                Some(&next) => {
                    let (mut first, inner) =
                        (Body::default(), Context { next: Some(next), depth: context.depth + 1, ..context });
                    if let Some(rest) = write_first(self, Context { depth: context.depth, ..inner }, &mut first) {
                        self.tree(rest, false, inner, &mut first);
                    }
                    self.follow(first, &followers, context, body)
                }
            };
            let Some(last) = last else { return };
            node = last;
        }
    }

    /// Writes `followers` after `written`, each guarded by the flags that lead past it. Gives the last back unwritten
    /// if it needs no guard.
    fn follow(&mut self, mut written: Body, followers: &[usize], context: Context, body: &mut Body) -> Option<usize> {
        let (mut resets, mut last) = (Vec::new(), None);
        for (index, &follower) in followers.iter().enumerate() {
            let block = self.nodes[follower].block;
            if written.falling.remove(&follower) {
                resets.push(self.set_flag(follower, false, block));
            }
            let inner = Context {
                next: followers.get(index + 1).copied().or(context.next),
                depth: context.depth + 1,
                ..context
            };
            let guards: Vec<Expression> = written.falling.iter().map(|target| self.flag(*target).prefix("!")).collect();
            self.is_too_tangled |= guards.len() > MAX_FLAGS;
            match guards.into_iter().reduce(|a, b| a.joined("&&", b)) {
                _ if self.is_too_tangled || (!self.is_reached[follower] && !self.uses_goto) => {}
                None if index + 1 == followers.len() => last = Some(follower),
                None => self.tree(follower, false, inner, &mut written),
                Some(guard) => {
                    self.blame(follower);
                    let mut guarded = Body::default();
                    self.tree(follower, false, inner, &mut guarded);
                    let guarded = written.adopt(guarded);
                    written.statements.push(Form::If(guard, guarded, Vec::new()).at(block));
                }
            }
        }
        let statements = body.adopt(written);
        body.statements.extend(resets.into_iter().chain(statements));
        last
    }

    fn repeat(&mut self, header: usize, context: Context, body: &mut Body) -> Option<usize> {
        let (level, depth) = (context.level + 1, context.depth + 1);
        let inner =
            Context { next: Some(header), after_break: context.next, after_continue: Some(header), level, depth };
        self.levels[header] = level;
        let mut repeated = Body::default();
        self.tree(header, true, inner, &mut repeated);
        let statement = Form::Loop(Loop { body: repeated.statements, ..Loop::default() }).at(self.nodes[header].block);
        self.close(statement, repeated.breaking, context, body);
        None
    }

    /// Writes a loop or a switch, and carries on with each jump that had to `break` out of it first.
    fn close(&mut self, statement: Statement, breaking: BTreeSet<usize>, context: Context, body: &mut Body) {
        let block = statement.block;
        let mut tests = Vec::new();
        for target in breaking {
            let form = match self.native_jump(target, context) {
                Some(form) => {
                    body.statements.push(self.set_flag(target, false, block));
                    form
                }
                None if self.levels[target] < context.level => {
                    body.breaking.insert(target);
                    Form::Break
                }
                None => {
                    body.falling.insert(target);
                    continue;
                }
            };
            tests.push(Form::If(self.flag(target), vec![form.at(block)], Vec::new()).at(block));
        }
        body.statements.push(statement);
        body.statements.extend(tests);
    }

    /// Writes one node. Gives back the node that is to be written next in the same context, if there is one.
    fn node(
        &mut self,
        node: usize,
        chained: &BTreeMap<usize, usize>,
        context: Context,
        body: &mut Body,
    ) -> Option<usize> {
        let nodes = self.nodes;
        body.statements.extend(nodes[node].statements.iter().cloned());
        match &nodes[node].end {
            End::Stop => None,
            End::Jump(to) => self.jump(node, *to, context, body),
            End::Branch(condition, taken, not_taken) => {
                self.branch(node, condition.clone(), [*taken, *not_taken], context, body)
            }
            End::Switch(value, arms) => {
                self.switch(node, value.clone(), arms, chained, context, body);
                None
            }
        }
    }

    fn is_inline(&self, from: usize, to: usize) -> bool {
        to > from && self.placement.is_inline[to]
    }

    fn arm(&mut self, from: usize, to: usize, context: Context) -> Body {
        let (mut arm, context) = (Body::default(), Context { depth: context.depth + 1, ..context });
        if let Some(inline) = self.jump(from, to, context, &mut arm) {
            self.tree(inline, false, context, &mut arm);
        }
        arm
    }

    fn branch(
        &mut self,
        node: usize,
        condition: Expression,
        targets: [usize; 2],
        context: Context,
        body: &mut Body,
    ) -> Option<usize> {
        let block = self.nodes[node].block;
        let size = |to: usize| if self.is_inline(node, to) { self.placement.sizes[to] } else { 0 };
        // An arm that leaves the loop is the one to get out of the way, whatever its size.
        let outline = &self.placement.outline;
        let stays = |to: usize| outline.innermost[node].is_some_and(|header| outline.is_in_loop(to, header));
        let weight = |to: usize| (stays(to), size(to), Some(to) == context.next, to);
        let is_taken_lesser = weight(targets[0]) <= weight(targets[1]);
        let (condition, lesser, greater) = if is_taken_lesser {
            (condition, targets[0], targets[1])
        } else {
            (condition.negated(), targets[1], targets[0])
        };
        let is_long = size(greater) > MAX_INDENTED;
        let early_exit = Some(lesser).filter(|&to| is_long && Some(to) == context.next && !self.is_inline(node, to));
        let first = match early_exit.and_then(|to| self.exit_in_place(to, context, block)) {
            Some(statements) => Body { statements, ..Body::default() },
            None => self.arm(node, lesser, context),
        };
        let first = body.adopt(first);
        if !falls_through(&first) {
            body.statements.push(Form::If(condition, first, Vec::new()).at(block));
            return self.jump(node, greater, context, body);
        }
        let second = self.arm(node, greater, context);
        let second = body.adopt(second);
        if !falls_through(&second) {
            body.statements.push(Form::If(condition.negated(), second, Vec::new()).at(block));
            body.statements.extend(first);
        } else {
            body.statements.push(Form::If(condition, first, second).at(block));
        }
        None
    }

    /// For a switch: each case that can fall through into another, with that other.
    fn chain_cases(&self, node: usize) -> BTreeMap<usize, usize> {
        let mut chained = BTreeMap::new();
        let (End::Switch(_, arms), followers) = (&self.nodes[node].end, &self.placement.followers[node]) else {
            return chained;
        };
        let mut cases: BTreeSet<usize> =
            arms.iter().map(|&(_, to)| to).filter(|&to| self.is_inline(node, to)).collect();
        let outline = &self.placement.outline;
        for (index, &follower) in
            followers.iter().enumerate().filter(|&(_, &follower)| arms.iter().any(|&(_, to)| to == follower))
        {
            let is_source = |&case: &usize| {
                outline.forward_predecessors(follower).all(|from| from == node || outline.dominates(case, from))
            };
            let source = cases.iter().copied().find(is_source).filter(|case| !chained.contains_key(case));
            if let Some(source) = source.filter(|_| index + 1 < followers.len() || cases.len() > 1) {
                chained.insert(source, follower);
                cases.insert(follower);
            }
        }
        chained
    }

    fn switch(
        &mut self,
        node: usize,
        value: Expression,
        cases: &[(Option<Expression>, usize)],
        chained: &BTreeMap<usize, usize>,
        context: Context,
        body: &mut Body,
    ) {
        let (block, level) = (self.nodes[node].block, context.level + 1);
        let mut labels: BTreeMap<usize, Vec<Option<Expression>>> = BTreeMap::new();
        cases.iter().for_each(|(label, to)| labels.entry(*to).or_default().push(label.clone()));
        let fallen_into: BTreeSet<usize> = chained.values().copied().collect();
        let (mut arms, mut breaking) = (Vec::new(), BTreeSet::new());
        for &(_, first) in cases.iter().filter(|(_, to)| !fallen_into.contains(to)) {
            for to in std::iter::successors(Some(first), |case| chained.get(case).copied()) {
                let Some(labels) = labels.remove(&to) else { break };
                let into = chained.get(&to).copied();
                into.into_iter().for_each(|into| self.levels[into] = level);
                let inner = Context {
                    next: into.or(context.next),
                    after_break: context.next,
                    level,
                    depth: context.depth + 1,
                    ..context
                };
                let mut arm = if to == first { self.arm(node, to, inner) } else { Body::default() };
                if to != first {
                    self.tree(to, false, inner, &mut arm);
                }
                match into {
                    Some(into) if arm.falling.remove(&into) => {
                        arm.statements.insert(0, self.set_flag(into, false, block))
                    }
                    None if falls_through(&arm.statements) => arm.statements.push(Form::Break.at(block)),
                    _ => {}
                }
                breaking.extend(arm.breaking);
                arms.push(Arm { labels, body: arm.statements });
            }
        }
        self.close(Form::Switch(value, arms).at(block), breaking, context, body);
    }

    /// Writes an edge, or gives back its target if that belongs here.
    fn jump(&mut self, from: usize, to: usize, context: Context, body: &mut Body) -> Option<usize> {
        let block = self.nodes[from].block;
        if self.is_inline(from, to) {
            return Some(to);
        }
        if to <= from && !self.placement.outline.dominates(to, from) {
            body.statements.push(Form::Goto(to).at(block));
        } else if Some(to) == context.next {
            self.is_reached[to] = true;
        } else if let Some(statements) = self.exit_in_place(to, context, block) {
            body.statements.extend(statements);
        } else if self.uses_goto {
            body.statements.push(Form::Goto(to).at(block));
        } else {
            self.is_reached[to] = true;
            self.blame(to);
            body.statements.push(self.set_flag(to, true, block));
            if self.levels[to] < context.level {
                body.breaking.insert(to);
                body.statements.push(Form::Break.at(block));
            } else {
                body.falling.insert(to);
            }
        }
        None
    }

    fn exit_in_place(&mut self, to: usize, context: Context, block: usize) -> Option<Vec<Statement>> {
        let native = self.native_jump(to, context).map(|form| vec![form.at(block)]);
        self.is_reached[to] |= native.is_some();
        native.or_else(|| self.nodes[to].is_bare_stop().then(|| self.nodes[to].statements.clone()))
    }

    fn native_jump(&self, to: usize, context: Context) -> Option<Form> {
        let as_continue = (Some(to) == context.after_continue).then_some(Form::Continue);
        as_continue.or((Some(to) == context.after_break).then_some(Form::Break))
    }

    fn blame(&mut self, node: usize) {
        let Node { statements, end, .. } = &self.nodes[node];
        if statements.len() <= MAX_COPIED
            && matches!(end, End::Jump(_) | End::Stop)
            && !self.placement.outline.is_header(node)
        {
            self.obstacles.insert(node);
        }
    }

    fn flag(&mut self, target: usize) -> Expression {
        let next = self.first_flag + self.flags.len();
        Expression::variable(*self.flags.entry(target).or_insert(next))
    }

    fn set_flag(&mut self, target: usize, is_set: bool, block: usize) -> Statement {
        Form::assign(self.flag(target), Expression::atom(is_set.to_string())).at(block)
    }
}

/// A loop around a switch on the next node: flat, however tangled the graph is.
pub fn dispatch(nodes: &[Node], state: usize) -> Nested {
    let number = |node: usize| Expression::atom(node.to_string());
    let arm = |(index, node): (usize, &Node)| {
        let go = |to: usize| Form::assign(Expression::variable(state), number(to)).at(node.block);
        let case = |(label, to): &(Option<Expression>, usize)| Arm {
            labels: vec![label.clone()],
            body: vec![go(*to), Form::Break.at(node.block)],
        };
        let mut body = node.statements.clone();
        body.extend(match &node.end {
            End::Jump(to) => Some(go(*to)),
            End::Branch(condition, taken, not_taken) => {
                Some(Form::If(condition.clone(), vec![go(*taken)], vec![go(*not_taken)]).at(node.block))
            }
            End::Switch(value, cases) => {
                Some(Form::Switch(value.clone(), cases.iter().map(case).collect()).at(node.block))
            }
            End::Stop => None,
        });
        body.extend((node.end != End::Stop).then(|| Form::Break.at(node.block)));
        Arm { labels: vec![Some(number(index))], body }
    };
    let switch = Form::Switch(Expression::variable(state), nodes.iter().enumerate().map(arm).collect()).at(0);
    let body = vec![
        Form::assign(Expression::variable(state), number(0)).at(0),
        Form::Loop(Loop { body: vec![switch], ..Loop::default() }).at(0),
    ];
    Nested {
        body,
        flags: vec![Variable { of: Type::INT, role: Role::State, values: Vec::new() }],
        obstacles: BTreeSet::new(),
    }
}
