//! The normal form: a polynomial, modulo the width, whose factors are conjunctions of atoms.
//!
//! Any bitwise function is one sum of conjunctions (`x | y` is `x + y - (x & y)`), so linear MBA has exactly one form.
//! An atom is a node, and stands for nothing but that node's value. Equal forms therefore always mean equal values.

use crate::ir::{mask, signed};
use crate::simplify::graph::Id;
use rustc_hash::FxHashMap;
use std::ops::Deref;

/// The most atoms in one truth table.
pub const MOST_ATOMS: usize = 6;
/// The mask of a factor that has none.
pub const WHOLE: u64 = u64::MAX;

/// A small sorted set, with room for a mask to join the atoms.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Atoms {
    count: u32,
    ids: [Id; MOST_ATOMS + 1],
}

impl Deref for Atoms {
    type Target = [Id];

    fn deref(&self) -> &[Id] {
        &self.ids[..self.count as usize]
    }
}

impl Atoms {
    /// Adds `atom`, for which there must be room.
    pub fn with(mut self, atom: Id) -> Atoms {
        if let Err(at) = self.binary_search(&atom) {
            self.ids.copy_within(at..self.count as usize, at + 1);
            (self.ids[at], self.count) = (atom, self.count + 1);
        }
        self
    }

    pub fn union(self, other: &[Id]) -> Option<Atoms> {
        let mut all = self;
        for &atom in other.iter().filter(|atom| !self.contains(atom)) {
            all = (all.len() < MOST_ATOMS).then(|| all.with(atom))?;
        }
        Some(all)
    }

    /// The atoms whose positions are the bits of `corner`.
    pub fn subset(&self, corner: usize) -> Atoms {
        (0..self.len()).filter(|at| corner >> at & 1 == 1).fold(Atoms::default(), |subset, at| subset.with(self[at]))
    }

    /// The positions of the atoms of `subset`, as bits.
    pub fn corner(&self, subset: &[Id]) -> usize {
        (0..self.len()).filter(|&at| subset.contains(&self[at])).map(|at| 1 << at).sum()
    }
}

/// The bitwise and of some atoms and a mask.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Factor {
    pub atoms: Atoms,
    pub mask: u64,
}

/// A product of factors, by its number in a [`Ring`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Monomial(pub u32);

pub const ONE: Monomial = Monomial(0);

/// Monomials in order, each with a coefficient that is not zero.
pub type Form = Vec<(Monomial, u64)>;

pub fn coefficient(form: &Form, monomial: Monomial) -> u64 {
    form.binary_search_by_key(&monomial, |term| term.0).map_or(0, |at| form[at].1)
}

/// `a / b` as signed numbers, if that is whole.
pub fn exact_quotient(a: u64, b: u64, width: u8) -> Option<u64> {
    let (a, b) = (signed(a, width), signed(b, width));
    (b != 0 && a.wrapping_rem(b) == 0).then(|| a.wrapping_div(b) as u64 & mask(width))
}

/// Numbers the monomials, and does arithmetic on forms.
pub struct Ring {
    /// Each monomial as a sorted list of monomials of one factor.
    parts: Vec<Vec<Monomial>>,
    factors: Vec<Option<Factor>>,
    linear: FxHashMap<Factor, Monomial>,
    products: FxHashMap<Vec<Monomial>, Monomial>,
    /// Roughly how many terms have been handled.
    pub work: usize,
}

impl Default for Ring {
    fn default() -> Ring {
        Ring {
            parts: vec![Vec::new()],
            factors: vec![None],
            linear: FxHashMap::default(),
            work: 0,
            products: FxHashMap::default(),
        }
    }
}

impl Ring {
    pub fn parts(&self, monomial: Monomial) -> &[Monomial] {
        &self.parts[monomial.0 as usize]
    }

    /// The one factor of a linear monomial.
    pub fn factor(&self, monomial: Monomial) -> Option<&Factor> {
        self.factors[monomial.0 as usize].as_ref()
    }

    pub fn factors(&self, monomial: Monomial) -> impl Iterator<Item = &Factor> {
        self.parts(monomial).iter().filter_map(|&part| self.factor(part))
    }

    pub fn degree(&self, form: &Form) -> usize {
        form.iter().map(|term| self.parts(term.0).len()).max().unwrap_or(0)
    }

    pub fn conjunction(&mut self, atoms: Atoms, mask: u64) -> Monomial {
        let next = Monomial(self.parts.len() as u32);
        *self.linear.entry(Factor { atoms, mask }).or_insert_with(|| {
            self.parts.push(vec![next]);
            self.factors.push(Some(Factor { atoms, mask }));
            next
        })
    }

    pub fn atom(&mut self, atom: Id) -> Monomial {
        self.conjunction(Atoms::default().with(atom), WHOLE)
    }

    pub fn monomial(&mut self, mut parts: Vec<Monomial>) -> Monomial {
        if parts.len() < 2 {
            return parts.pop().unwrap_or(ONE);
        }
        parts.sort_unstable();
        *self.products.entry(parts).or_insert_with_key(|parts| {
            self.parts.push(parts.clone());
            self.factors.push(None);
            Monomial(self.parts.len() as u32 - 1)
        })
    }

    /// `monomial / divisor`, if it divides.
    pub fn without(&mut self, monomial: Monomial, divisor: Monomial) -> Option<Monomial> {
        let mut parts = self.parts(monomial).to_vec();
        for part in self.parts(divisor) {
            parts.remove(parts.binary_search(part).ok()?);
        }
        Some(self.monomial(parts))
    }

    /// `a + scale * b`.
    pub fn sum(&mut self, a: &[(Monomial, u64)], b: &[(Monomial, u64)], scale: u64, width: u8) -> Form {
        let scaled = b.iter().map(|&(monomial, coefficient)| (monomial, coefficient.wrapping_mul(scale)));
        self.normal(a.iter().copied().chain(scaled).collect(), width)
    }

    pub fn product(&mut self, a: &[(Monomial, u64)], b: &[(Monomial, u64)], width: u8) -> Form {
        let mut terms = Vec::with_capacity(a.len() * b.len());
        for &(x, first) in a {
            for &(y, second) in b.iter().filter(|term| term.1.wrapping_mul(first) & mask(width) != 0) {
                let monomial =
                    if x.min(y) == ONE { x.max(y) } else { self.monomial([self.parts(x), self.parts(y)].concat()) };
                terms.push((monomial, first.wrapping_mul(second)));
            }
        }
        self.normal(terms, width)
    }

    /// The form of a sum of `terms` in any order.
    pub fn normal(&mut self, mut terms: Form, width: u8) -> Form {
        self.work += terms.len();
        let mut masked: Vec<(Factor, u64)> = Vec::new();
        terms.retain(|&(monomial, coefficient)| {
            let factor = self.factor(monomial).filter(|factor| factor.mask != WHOLE);
            masked.extend(factor.map(|&factor| (factor, coefficient)));
            factor.is_none()
        });
        masked.sort_unstable();
        for group in masked.chunk_by(|a, b| a.0.atoms == b.0.atoms) {
            self.push_masked(&mut terms, group[0].0.atoms, group.iter().map(|term| (term.0.mask, term.1)), width);
        }
        collected(terms, width)
    }

    /// Adds a sum of masked copies of one conjunction in its one spelling: the weight of bit 0 on the whole, and each
    /// other weight, less that, on the bits that have it.
    pub fn push_masked(&mut self, terms: &mut Form, atoms: Atoms, copies: impl Iterator<Item = (u64, u64)>, width: u8) {
        let mut weights = [0u64; 64];
        for (bits, coefficient) in copies {
            positions(bits & mask(width)).for_each(|at| weights[at] = weights[at].wrapping_add(coefficient));
        }
        let having = |weight: u64, among: u64| -> u64 {
            positions(among)
                .filter(|&at| weights[at].wrapping_sub(weight) << at & mask(width) == 0)
                .map(|at| 1 << at)
                .sum()
        };
        terms.push((self.conjunction(atoms, WHOLE), weights[0]));
        let mut left = mask(width) & !having(weights[0], mask(width));
        while let Some(at) = positions(left).next() {
            let bits = having(weights[at], left);
            let difference = signed(weights[at].wrapping_sub(weights[0]), width - at as u8);
            terms.push((self.conjunction(atoms, bits), difference as u64));
            left &= !bits;
        }
    }
}

/// Sorts `terms`, and adds up those of one monomial.
pub fn collected(mut terms: Form, width: u8) -> Form {
    terms.sort_by_key(|term| term.0);
    terms.dedup_by(|next, kept| {
        kept.1 = kept.1.wrapping_add(if next.0 == kept.0 { next.1 } else { 0 });
        next.0 == kept.0
    });
    terms.retain_mut(|term| {
        term.1 &= mask(width);
        term.1 != 0
    });
    terms
}

/// Where `bits` has ones, lowest first.
pub fn positions(bits: u64) -> impl Iterator<Item = usize> + Clone {
    std::iter::successors(Some(bits), |bits| Some(bits & bits.wrapping_sub(1)))
        .take_while(|&bits| bits != 0)
        .map(|bits| bits.trailing_zeros() as usize)
}

/// Turns coefficients of conjunctions into values at corners if `sign` is 1, and back if it is -1.
pub fn transform(entries: &mut [u64], sign: i64) {
    for bit in positions(entries.len() as u64 - 1) {
        for corner in (0..entries.len()).filter(|corner| corner >> bit & 1 == 1) {
            entries[corner] = entries[corner].wrapping_add(entries[corner ^ 1 << bit].wrapping_mul(sign as u64));
        }
    }
}
