//! Turns a form back into a short expression.

use super::algebra::{Algebra, FormId};
use super::boolean::Formulas;
use super::form::{Atoms, Form, MOST_ATOMS, Monomial, ONE, WHOLE, coefficient, collected, exact_quotient};
use super::linear;
use super::sum::{Sum, Summand};
use crate::ir::{Op, mask};
use crate::simplify::cost::OPERATION;
use crate::simplify::graph::{Graph, Id};
use std::rc::Rc;

/// Longer polynomials are not factored.
const MOST_PRODUCTS: usize = 40;
/// How many atoms get a second try with other amounts folded back.
const RETRIED_ATOMS: usize = 3;

struct Speller<'a> {
    graph: &'a mut Graph,
    algebra: &'a mut Algebra,
    formulas: &'a mut Formulas,
    width: u8,
}

/// A node with this form and at most this size, if one is found.
pub fn shortest(
    graph: &mut Graph,
    algebra: &mut Algebra,
    formulas: &mut Formulas,
    id: FormId,
    size: f64,
) -> Option<Id> {
    let (mut form, width) = algebra.form(id);
    if algebra.ring.degree(&form) > 1 {
        form = algebra.ring.without_nulls(&form, width, MOST_PRODUCTS)?.into();
    }
    let ring = &algebra.ring;
    let atoms = || form.iter().flat_map(|term| ring.factors(term.0)).flat_map(|factor| factor.atoms.iter());
    let mut distinct: Vec<Id> = atoms().copied().collect();
    distinct.sort_unstable();
    distinct.dedup();
    // With no definition to fold back, every atom is written, and an operation joins each to the next.
    let sizes = distinct.iter().map(|&atom| graph.sizes[atom]);
    let least = if distinct.iter().any(|&atom| algebra.definition(atom).is_some()) {
        sizes.fold(0.0, f64::max)
    } else {
        sizes.reduce(|a, b| a + b + f64::from(OPERATION)).unwrap_or(0.0)
    };
    if least >= size {
        return None;
    }
    let mut speller = Speller { graph, algebra, formulas, width };
    let form = speller.unmasked(&form);
    let spelled = speller.refolded(&form, RETRIED_ATOMS);
    (graph.sizes[spelled] <= size).then_some(spelled)
}

impl Speller<'_> {
    /// Makes each mask an atom like any other.
    fn unmasked(&mut self, form: &Form) -> Form {
        let mut terms = Vec::with_capacity(form.len());
        for &(monomial, mut coefficient) in form {
            let ring = &mut self.algebra.ring;
            if let Some(factor) = ring.factor(monomial).filter(|factor| factor.mask != WHOLE) {
                // Low bits that are masked out leave the coefficient's top bits free to match another's.
                let scaled = |other: u64| [1, -1, 2, -2].map(|times: i64| other.wrapping_mul(times as u64));
                let is_same = |&other: &u64| {
                    other.wrapping_sub(coefficient) << factor.mask.trailing_zeros() & mask(self.width) == 0
                };
                let whole = form.iter().filter(|term| ring.factor(term.0).is_some_and(|other| other.mask == WHOLE));
                coefficient = whole.flat_map(|term| scaled(term.1)).find(is_same).unwrap_or(coefficient);
            }
            if ring.factors(monomial).all(|factor| factor.mask == WHOLE) {
                terms.push((monomial, coefficient));
                continue;
            }
            let factors: Vec<_> = ring.factors(monomial).copied().collect();
            let parts = factors.into_iter().map(|factor| match factor.mask {
                WHOLE => ring.conjunction(factor.atoms, WHOLE),
                bits => ring.conjunction(factor.atoms.with(self.graph.constant(bits, self.width)), WHOLE),
            });
            let parts = parts.collect();
            terms.push((ring.monomial(parts), coefficient));
        }
        collected(terms, self.width)
    }

    /// What `atom` may be traded for: its definition, or a mask's number.
    fn definition(&mut self, atom: Id) -> Option<Rc<Form>> {
        match self.graph.as_constant(atom) {
            Some(bits) => Some(vec![(ONE, bits)].into()),
            None => self.algebra.definition(atom).map(|form| self.unmasked(&form).into()),
        }
    }

    /// `form` with likely amounts of `atom` in place of its definition, fewest terms first.
    fn trades(&mut self, form: &Form, atom: Id) -> Vec<Form> {
        let Some(definition) = self.definition(atom) else { return Vec::new() };
        let (alone, width) = (self.algebra.ring.atom(atom), self.width);
        let held = coefficient(form, alone);
        let cancelling =
            definition.iter().rev().take(2).map(|term| exact_quotient(coefficient(form, term.0), term.1, width));
        let mut amounts: Vec<u64> = cancelling.flatten().filter(|_| self.graph.as_constant(atom).is_none()).collect();
        // The amounts that make an or, an and-not or an xor of a conjunction.
        let has_atom = |monomial| self.algebra.ring.factor(monomial).is_some_and(|factor| factor.atoms.contains(&atom));
        if let Some(&(_, shared)) = form.iter().find(|term| term.0 != alone && has_atom(term.0)) {
            let wanted = [Some(0), Some(shared.wrapping_neg()), exact_quotient(shared, mask(width) - 1, width)];
            amounts.extend(wanted.into_iter().flatten().map(|wanted| wanted.wrapping_sub(held) & mask(width)));
        }
        amounts.sort_unstable();
        amounts.dedup();
        let traded = amounts.into_iter().filter(|&amount| amount != 0).map(|amount| {
            let taken = definition.iter().map(|term| (term.0, term.1.wrapping_mul(amount).wrapping_neg()));
            collected(form.iter().copied().chain(taken).chain([(alone, amount)]).collect(), width)
        });
        let mut traded: Vec<Form> = traded.collect();
        traded.sort_by_key(Vec::len);
        traded
    }

    /// The atoms that `form` has in conjunctions and might trade, newest first.
    fn tradable(&self, form: &Form) -> Vec<Id> {
        let factors = form.iter().filter_map(|term| self.algebra.ring.factor(term.0));
        let mut atoms: Vec<Id> = factors.flat_map(|factor| factor.atoms.iter().copied()).collect();
        atoms.retain(|&atom| self.graph.as_constant(atom).is_some() || self.algebra.definition(atom).is_some());
        atoms.sort_unstable_by(|a, b| b.cmp(a));
        atoms.dedup();
        atoms
    }

    /// Folds definitions back into their atoms: first where that removes terms, then where it spells shorter.
    fn refolded(&mut self, form: &Form, retried: usize) -> Id {
        let (mut form, atoms) = (form.clone(), self.tradable(form));
        for &atom in atoms.iter().take(MOST_PRODUCTS) {
            if let Some(traded) = self.trades(&form, atom).into_iter().find(|traded| traded.len() < form.len()) {
                form = traded;
            }
        }
        let mut best = self.polynomial(&form, true);
        let mut factors_linear = true;
        if retried > 0 && self.algebra.ring.degree(&form) > 1 {
            let apart = self.polynomial(&form, false);
            if self.graph.sizes[apart] < self.graph.sizes[best] {
                (best, factors_linear) = (apart, false);
            }
        }
        for atom in self.tradable(&form).into_iter().take(retried) {
            for traded in self.trades(&form, atom) {
                let spelled = self.polynomial(&traded, factors_linear);
                if self.graph.sizes[spelled] < self.graph.sizes[best] {
                    (best, form) = (spelled, traded);
                }
            }
        }
        best
    }

    /// With `factors_linear`, linear terms may join a product. Recurses only on factors, which have a lower degree.
    fn polynomial(&mut self, form: &Form, factors_linear: bool) -> Id {
        let (mut rest, apart): (Form, Form) =
            form.iter().partition(|term| factors_linear || self.algebra.ring.parts(term.0).len() > 1);
        let mut summands = Vec::new();
        while let Some(split) = self.algebra.ring.split(&rest, self.width) {
            let [a, b] = split.factors.map(|factor| self.refolded(&factor, 0));
            let value = self.graph.binary(Op::Mul, a, b);
            summands.push(Summand { coefficient: split.scale, value, complement: self.graph.unary(Op::Not, value) });
            rest = split.rest;
        }
        let rest = self.algebra.ring.sum(&rest, &apart, 1, self.width);
        for (atoms, terms) in self.components(&rest) {
            self.algebra.ring.work += terms.len() << atoms.len();
            if atoms.len() > MOST_ATOMS || terms.len() == 1 && atoms.len() == 1 {
                let value = atoms[1..].iter().fold(atoms[0], |all, &atom| self.graph.binary(Op::And, all, atom));
                summands.push(Summand { coefficient: terms[0].1, value, complement: self.graph.unary(Op::Not, value) });
                continue;
            }
            let mut conjunctions = vec![0; 1 << atoms.len()];
            for (monomial, coefficient) in terms {
                conjunctions[atoms.corner(&self.atoms(monomial))] = coefficient;
            }
            for (truth, coefficient) in linear::shortest(self.formulas, conjunctions, self.width) {
                let [value, complement] = [truth, !truth].map(|truth| self.formulas.build(self.graph, truth, &atoms));
                summands.push(Summand { coefficient, value, complement });
            }
        }
        Sum { summands, constant: coefficient(&rest, ONE), width: self.width }.build(self.graph)
    }

    fn atoms(&self, monomial: Monomial) -> Atoms {
        self.algebra.ring.factor(monomial).map_or(Atoms::default(), |factor| factor.atoms)
    }

    /// Groups the terms of a linear form that share atoms, as far as one truth table holds them.
    fn components(&self, form: &Form) -> Vec<(Atoms, Form)> {
        let mut terms: Form = form.iter().copied().filter(|term| term.0 != ONE).collect();
        terms.sort_by_key(|term| std::cmp::Reverse(self.atoms(term.0).len()));
        let mut components: Vec<(Atoms, Form)> = Vec::new();
        for term in terms {
            let (mut atoms, mut terms) = (self.atoms(term.0), vec![term]);
            components.retain_mut(|(theirs, their_terms)| {
                let joined = theirs
                    .iter()
                    .any(|atom| atoms.contains(atom))
                    .then(|| Atoms::default().union(theirs)?.union(&atoms));
                let Some(joined) = joined.flatten() else { return true };
                atoms = joined;
                terms.append(their_terms);
                false
            });
            components.push((atoms, terms));
        }
        components.sort_by_key(|component| component.0[0]);
        components
    }
}
