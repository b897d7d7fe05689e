//! Chooses the way through a type that best explains an address.
//!
//! Each array takes the terms that its element's size divides, and the constant that is left picks a field. Where
//! several ways fit, as with `a[i + 7]` and its neighbour `b[i - 1]`, the one with the smallest constants wins.

use super::Catalog;
use crate::analysis::ranges::{Interval, Ranges};
use crate::emit::c::code::{Address, Code, Id};
use crate::ir::Scalar;
use crate::types::Type;

/// Types visited for one address. Unions in unions would otherwise take exponential time.
const MAX_VISITS: usize = 2000;
/// `a[i - 1]` is about as common as `a[i + 3]`.
const NEGATIVE_COST: u64 = 3;
/// A subtracted term with a wider range than this may be half of a remainder, and no index by itself.
const LARGEST_STEP_BACK: i128 = 255;

#[derive(Clone, Debug)]
pub enum Step {
    Field(String),
    Index {
        terms: Vec<(Id, i64)>,
        constant: i64,
        /// The array's length, or zero where it has none.
        length: u64,
        /// Whether the index may be outside that length, so that a subscript would be undefined.
        is_doubtful: bool,
    },
}

/// What the address is for.
#[derive(Clone, Copy)]
pub enum Want<'a> {
    /// A load or store of this many bytes, and whether it is of a pointer.
    Access(u64, bool),
    /// A pointer, if possible to this type.
    Pointer(Option<&'a Type>),
}

#[derive(Clone, Debug)]
pub struct Path {
    /// From a pointer the first step is an index; from an object it is whatever its type has.
    pub steps: Vec<Step>,
    /// The type reached, which is constant if any on the way was.
    pub of: Type,
    /// The bytes still to go from there.
    pub rest: Address,
    /// Whether what was reached is what was wanted.
    pub is_exact: bool,
    cost: u64,
}

struct Search<'a> {
    catalog: &'a Catalog<'a>,
    code: &'a Code<'a>,
    ranges: &'a Ranges,
    block: usize,
    want: Want<'a>,
    steps: Vec<Step>,
    found: Vec<(Rank, Path)>,
    visits: usize,
}

/// Lower is better.
type Rank = (bool, usize, u64, bool, isize);

/// A place that the search has come to.
#[derive(Clone)]
struct Position {
    of: Type,
    offset: i64,
    terms: Vec<(Id, i64)>,
    cost: u64,
    /// Whether its bounds were inferred and not declared.
    is_guessed: bool,
}

impl Path {
    /// `of` is the object's type, or for a pointer an array of unknown length.
    pub fn find(
        catalog: &Catalog,
        code: &Code,
        ranges: &Ranges,
        of: &Type,
        address: &Address,
        block: usize,
        want: Want,
    ) -> Path {
        let mut search = Search { catalog, code, ranges, block, want, steps: Vec::new(), found: Vec::new(), visits: 0 };
        let terms = address.terms.clone();
        search.visit(Position { of: of.clone(), offset: address.offset, terms, cost: 0, is_guessed: false });
        search.found.sort_by_key(|&(rank, _)| rank);
        let mut paths = search.found.into_iter().map(|(_, path)| path);
        let mut best = paths.next().expect("the start is always a candidate");
        let is_rival = |other: Path| other.is_exact && other.cost > best.cost && other.cost <= 2 * best.cost;
        if best.is_exact && paths.any(is_rival) {
            for step in &mut best.steps {
                if let Step::Index { terms, constant, length: length @ 1.., is_doubtful } = step {
                    *is_doubtful |= !ranges.sum(code, *constant, terms, block).within(Interval::new(0, *length - 1));
                }
            }
        }
        best
    }
}

impl Search<'_> {
    fn visit(&mut self, at: Position) {
        self.visits += 1;
        self.consider(&at);
        if self.visits > MAX_VISITS {
            return;
        }
        let inherit = |inner: &Type| if at.of.is_const() { inner.clone().constant() } else { inner.clone() };
        match at.of.plain() {
            Type::Array(element, length) => self.index(&at, inherit(element), *length),
            Type::Record { tag, .. } => self.fields(&at, tag, &inherit),
            _ => {}
        }
    }

    fn fields(&mut self, at: &Position, tag: &str, inherit: &dyn Fn(&Type) -> Type) {
        let catalog = self.catalog;
        for field in catalog.record(tag).into_iter().flat_map(|record| &record.fields) {
            let offset = at.offset.wrapping_sub(field.offset as i64);
            let size = catalog.size_of(&field.of).unwrap_or(0);
            let is_inside = offset >= 0 && (size == 0 || (offset as u64) < size);
            let may_index = !at.terms.is_empty() && field.of.scalar().is_none();
            if field.bits.is_some() || !(is_inside || may_index) {
                continue;
            }
            let inner = Position { of: inherit(&field.of), offset, is_guessed: catalog.is_made(tag), ..at.clone() };
            match (&field.name, field.of.plain()) {
                (Some(name), _) => self.step(Step::Field(name.clone()), inner),
                // An anonymous member has no name to stop at.
                (None, Type::Record { tag, .. }) => self.fields(&inner, tag, inherit),
                (None, _) => {}
            }
        }
    }

    fn index(&mut self, at: &Position, element: Type, length: u64) {
        let Some(size) = self.catalog.stride_of(&element) else {
            if matches!(element.plain(), Type::Record { tag, .. } if self.catalog.record(tag).is_some()) {
                let first = Step::Index { terms: Vec::new(), constant: 0, length, is_doubtful: false };
                self.step(first, Position { of: element, ..at.clone() });
            }
            return;
        };
        // In `m[i][i]` one term serves two arrays.
        let may_share = matches!(element.plain(), Type::Array(..));
        let (mut taken, mut left) = (Vec::new(), Vec::new());
        for &(index, stride) in &at.terms {
            let steps = if may_share || stride % size == 0 { stride / size } else { 0 };
            taken.extend((steps != 0).then_some((index, steps)));
            left.extend((stride != steps * size).then_some((index, stride - steps * size)));
        }
        // Terms that may cancel must be added up first, or the pointer between two steps could be anywhere.
        let is_large = |&(index, stride): &(Id, i64)| {
            let range = self.ranges.at(self.code, index, self.block).signed;
            stride < 0 && range.high - range.low > LARGEST_STEP_BACK
        };
        if !taken.is_empty() && !left.is_empty() && at.terms.iter().any(is_large) {
            return;
        }
        let below = at.offset.div_euclid(size);
        for constant in below..=below.saturating_add(i64::from(!left.is_empty())) {
            let range = self.ranges.sum(self.code, constant, &taken, self.block);
            let bounds = Interval::new(0, i128::from(length) - 1);
            if length != 0 && (range.high < 0 || range.low > bounds.high) {
                continue;
            }
            let is_proved = length != 0 && range.within(bounds);
            // A wide range says only that nothing is known. A narrow one that sticks out is evidence.
            let sticks_out = range.high.saturating_sub(range.low) < i128::from(u8::MAX);
            let is_doubtful = length != 0 && !is_proved && (at.is_guessed || sticks_out);
            let weight = if constant < 0 { NEGATIVE_COST } else { 1 };
            let cost = if is_proved { 0 } else { constant.unsigned_abs().saturating_mul(weight).min(1 << 32) };
            let offset = at.offset.wrapping_sub(constant.wrapping_mul(size));
            let inner = Position { of: element.clone(), offset, terms: left.clone(), cost: at.cost + cost, ..*at };
            self.step(Step::Index { terms: taken.clone(), constant, length, is_doubtful }, inner);
        }
    }

    fn step(&mut self, step: Step, to: Position) {
        self.steps.push(step);
        self.visit(to);
        self.steps.pop();
    }

    fn consider(&mut self, at: &Position) {
        let size = self.catalog.size_of(&at.of).unwrap_or(0);
        if !self.steps.is_empty() && (at.offset < 0 || (size != 0 && at.offset as u64 >= size)) {
            return;
        }
        let is_there = at.offset == 0 && at.terms.is_empty();
        let depth = self.steps.len() as isize;
        let is_array = |of: &Type| matches!(of.plain(), Type::Array(..));
        let (is_exact, is_unlike) = match self.want {
            Want::Access(bytes, is_pointer) => match at.of.scalar() {
                Some(scalar) if is_there && size == bytes => (true, is_pointer != (scalar == Scalar::Pointer)),
                _ => (false, false),
            },
            Want::Pointer(target) => {
                let is_exact = is_there && (!is_array(&at.of) || (size != 0 && target.is_some_and(is_array)));
                (is_exact, is_exact && target.is_some_and(|target| !target.is_compatible(&at.of)))
            }
        };
        // A pointer is to the outermost thing at its address. Of a union's members that fit, the first wins.
        let order = match self.want {
            _ if !is_exact => -depth,
            Want::Pointer(_) => depth,
            Want::Access(..) => 0,
        };
        let cost = if self.steps.is_empty() && !is_exact { u64::MAX } else { at.cost };
        let rank = (!is_exact, at.terms.len(), cost, is_unlike, order);
        let rest = Address { base: None, offset: at.offset, terms: at.terms.clone() };
        self.found.push((rank, Path { steps: self.steps.clone(), of: at.of.clone(), rest, is_exact, cost: at.cost }));
    }
}
