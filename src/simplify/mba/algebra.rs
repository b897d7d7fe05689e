//! Finds the form of each node.
//!
//! A bitwise operation works on truth tables. An operand that has none becomes a *defined* atom, which is replaced by
//! its own form wherever it stands alone, so that arithmetic on it still cancels.

use super::form::{Atoms, Form, ONE, Ring, WHOLE, coefficient, collected, positions, transform};
use crate::ir::{Op, mask};
use crate::simplify::cost::Goal;
use crate::simplify::graph::{Graph, Id, Kind, Node};
use rustc_hash::FxHashMap;
use std::rc::Rc;

/// The most terms in one form. Code has long honest sums, and a node past the limit just becomes an atom.
const CODE_TERMS: usize = 48;
const TEXT_TERMS: usize = 4096;
/// Once forms hold this many terms in all, text gets the limit of code.
const STORED_TERMS: usize = 1 << 21;
const HIGHEST_DEGREE: usize = 64;
/// How many defined atoms are tried in every combination, when looking for a truth table.
const FOLDED_ATOMS: usize = 5;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct FormId(u32);

/// A bitwise function: its value at each corner, where every atom is zero or all ones.
struct Bitwise {
    atoms: Atoms,
    corners: Vec<u64>,
}

struct Entry {
    form: Rc<Form>,
    width: u8,
    bitwise: Option<Rc<Bitwise>>,
    atom: Option<Id>,
}

#[derive(Default)]
pub struct Algebra {
    pub ring: Ring,
    entries: Vec<Entry>,
    numbers: FxHashMap<(Rc<Form>, u8), FormId>,
    nodes: FxHashMap<Id, FormId>,
    definitions: FxHashMap<Id, Rc<Form>>,
    /// Operations that the algebra does not look into, by their operands' forms.
    opaque: FxHashMap<(Kind, u8, [Option<FormId>; 3]), FormId>,
    stored: usize,
}

impl Algebra {
    pub fn form(&self, id: FormId) -> (Rc<Form>, u8) {
        let entry = &self.entries[id.0 as usize];
        (entry.form.clone(), entry.width)
    }

    pub fn definition(&self, atom: Id) -> Option<Rc<Form>> {
        self.definitions.get(&atom).cloned()
    }

    /// The defined atoms in `form`, newest first.
    pub fn defined_atoms(&self, form: &Form) -> Vec<Id> {
        let atoms = form.iter().filter_map(|term| self.ring.factor(term.0)).flat_map(|factor| factor.atoms.iter());
        let mut defined: Vec<Id> = atoms.copied().filter(|atom| self.definitions.contains_key(atom)).collect();
        defined.sort_unstable_by(|a, b| b.cmp(a));
        defined.dedup();
        defined
    }

    /// Whether the form is linear and has no defined atom, so that spelling it is all that it needs.
    pub fn is_plain(&self, id: FormId) -> bool {
        let form = &self.entries[id.0 as usize].form;
        self.ring.degree(form) < 2 && self.defined_atoms(form).is_empty()
    }

    /// Makes `id` an atom, whatever is below it.
    pub fn cut(&mut self, graph: &Graph, id: Id) {
        let form = self.alone(id, graph.width(id));
        self.nodes.insert(id, form);
    }

    pub fn analyse(&mut self, graph: &Graph, top: Id) -> FormId {
        let (mut id, mut waiting) = (top, Vec::new());
        while !self.nodes.contains_key(&top) {
            if let Some(&operand) = graph[id].iter().find(|operand| !self.nodes.contains_key(operand)) {
                waiting.push(std::mem::replace(&mut id, operand));
            } else {
                let form = self.derive(graph, id).unwrap_or_else(|| self.opaque(id, &graph[id]));
                self.nodes.insert(id, form);
                id = waiting.pop().unwrap_or(top);
            }
        }
        self.nodes[&top]
    }

    fn number(&mut self, form: Form, width: u8) -> FormId {
        *self.numbers.entry((form.into(), width)).or_insert_with_key(|(form, _)| {
            self.stored += form.len();
            self.entries.push(Entry { form: form.clone(), width, bitwise: None, atom: None });
            FormId(self.entries.len() as u32 - 1)
        })
    }

    fn alone(&mut self, atom: Id, width: u8) -> FormId {
        let monomial = self.ring.atom(atom);
        let form = self.number(vec![(monomial, 1)], width);
        self.entries[form.0 as usize].atom = Some(atom);
        form
    }

    fn opaque(&mut self, id: Id, node: &Node) -> FormId {
        let key = (node.kind, node.width, [0, 1, 2].map(|index| node.get(index).map(|operand| self.nodes[operand])));
        let form = self.opaque.get(&key).copied().unwrap_or_else(|| self.alone(id, node.width));
        self.opaque.insert(key, form);
        form
    }

    fn derive(&mut self, graph: &Graph, id: Id) -> Option<FormId> {
        let (node, width) = (&graph[id], graph.width(id));
        if let Some(bits) = graph.as_constant(id) {
            return Some(self.number(collected(vec![(ONE, bits)], width), width));
        }
        let op = node.op()?;
        let limit = if graph.goal == Goal::Text && self.stored < STORED_TERMS { TEXT_TERMS } else { CODE_TERMS };
        let [a, b] = [node[0], node[node.len() - 1]].map(|operand| self.form(self.nodes[&operand]).0);
        let mut table = None;
        let form = match op {
            Op::Add => self.ring.sum(&a, &b, 1, width),
            Op::Sub => self.ring.sum(&a, &b, u64::MAX, width),
            Op::Neg => self.ring.sum(&[], &a, u64::MAX, width),
            Op::Not => {
                let known = self.entries[self.nodes[&node[0]].0 as usize].bitwise.as_ref();
                table = known.map(|known| known.complement(width));
                self.complement(&a, width)
            }
            Op::Shl => self.ring.sum(&[], &a, Op::Shl.fold(width, width, [1, graph.as_constant(node[1])?, 0]), width),
            Op::Mul if a.len() * b.len() > 8 * limit => return None,
            Op::Mul if self.ring.degree(&a) + self.ring.degree(&b) > HIGHEST_DEGREE => return None,
            Op::Mul => self.ring.product(&a, &b, width),
            Op::And | Op::Or | Op::Xor => {
                let [a, b] = [node[0], node[1]].map(|operand| self.bitwise(operand));
                let both = a.combined(op, &b, width).or_else(|| {
                    let [a, b] = [node[0], node[1]].map(|operand| self.as_atom(operand));
                    a.combined(op, &b, width)
                })?;
                let folded = self.sum_of(&both, width);
                table = Some(both);
                self.expanded(folded, width)
            }
            _ => return None,
        };
        let number = (form.len() <= limit).then(|| self.number(form, width))?;
        let known = &mut self.entries[number.0 as usize].bitwise;
        *known = known.take().or(table.map(Rc::new));
        Some(number)
    }

    fn complement(&mut self, form: &Form, width: u8) -> Form {
        self.ring.sum(&[(ONE, u64::MAX)], form, u64::MAX, width)
    }

    /// Replaces each defined atom that stands alone.
    fn expanded(&mut self, mut form: Form, width: u8) -> Form {
        for atom in self.defined_atoms(&form) {
            let amount = coefficient(&form, self.ring.atom(atom));
            if amount != 0 {
                form = self.folded(&form, atom, amount.wrapping_neg(), width);
            }
        }
        form
    }

    /// The same value, with `amount` more of the defined `atom` and as much less of its definition.
    fn folded(&mut self, form: &Form, atom: Id, amount: u64, width: u8) -> Form {
        let mut form = form.clone();
        form.push((self.ring.atom(atom), amount));
        self.ring.sum(&form, &self.definitions[&atom], amount.wrapping_neg(), width)
    }

    fn sum_of(&mut self, bitwise: &Bitwise, width: u8) -> Form {
        // Bits that no constant tells apart share their coefficients.
        let mut classes = vec![mask(width)];
        for &corner in bitwise.corners.iter().filter(|&&corner| corner != 0 && corner != mask(width)) {
            classes =
                classes.iter().flat_map(|class| [class & corner, class & !corner]).filter(|&bits| bits != 0).collect();
        }
        let sums = classes.iter().map(|class| {
            let mut entries: Vec<u64> = bitwise.corners.iter().map(|corner| u64::from(corner & class != 0)).collect();
            transform(&mut entries, -1);
            entries
        });
        let (sums, mut terms): (Vec<_>, _) = (sums.collect(), vec![(ONE, bitwise.corners[0])]);
        for corner in (1..bitwise.corners.len()).filter(|&corner| sums.iter().any(|sum| sum[corner] != 0)) {
            let atoms = bitwise.atoms.subset(corner);
            if let [sum] = &sums[..] {
                terms.push((self.ring.conjunction(atoms, WHOLE), sum[corner]));
            } else {
                let copies = classes.iter().zip(&sums).map(|(&class, sum)| (class, sum[corner]));
                self.ring.push_masked(&mut terms, atoms, copies, width);
            }
        }
        collected(terms, width)
    }

    /// The node as a bitwise function, if need be of itself.
    fn bitwise(&mut self, node: Id) -> Rc<Bitwise> {
        let id = self.nodes[&node];
        if let Some(known) = &self.entries[id.0 as usize].bitwise {
            return known.clone();
        }
        let (form, width) = self.form(id);
        let defined = self.defined_atoms(&form);
        let found = self.recognised(&form, &defined[..defined.len().min(FOLDED_ATOMS)], width);
        let bitwise = Rc::new(found.unwrap_or_else(|| self.as_atom(node)));
        self.entries[id.0 as usize].bitwise = Some(bitwise.clone());
        bitwise
    }

    /// In a bitwise function an atom stands alone with the coefficient 0, 1 or -1, so each of those is tried.
    fn recognised(&mut self, form: &Form, defined: &[Id], width: u8) -> Option<Bitwise> {
        if let Some((&atom, rest)) = defined.split_first() {
            return [1, u64::MAX, 0].into_iter().find_map(|amount| {
                let folded = self.folded(form, atom, amount, width);
                self.is_hopeful(&folded, rest).then(|| self.recognised(&folded, rest, width))?
            });
        }
        let linear = || form.iter().filter(|term| term.0 != ONE).map(|term| (self.ring.factor(term.0), term.1));
        let atoms = linear().try_fold(Atoms::default(), |atoms, (factor, _)| atoms.union(&factor?.atoms))?;
        let mut corners = vec![0; 1 << atoms.len()];
        corners[0] = coefficient(form, ONE);
        for (factor, coefficient) in linear() {
            let corner = &mut corners[atoms.corner(&factor?.atoms)];
            *corner = corner.wrapping_add(coefficient.wrapping_mul(factor?.mask));
        }
        transform(&mut corners, 1);
        corners.iter_mut().for_each(|corner| *corner &= mask(width));
        let has_constants = atoms.is_empty() || linear().any(|(factor, _)| factor.is_some_and(|f| f.mask != WHOLE));
        let is_plausible = has_constants || corners.iter().all(|&corner| corner == 0 || corner == mask(width));
        Some(Bitwise { atoms, corners }).filter(|bitwise| is_plausible && self.sum_of(bitwise, width) == *form)
    }

    /// Whether the terms that folding `defined` cannot change could be those of a bitwise function.
    fn is_hopeful(&self, form: &Form, defined: &[Id]) -> bool {
        let can_change = |monomial| defined.iter().any(|atom| coefficient(&self.definitions[atom], monomial) != 0);
        let mut fixed = form.iter().map(|term| term.0).filter(|&monomial| monomial != ONE && !can_change(monomial));
        fixed.try_fold(Atoms::default(), |atoms, monomial| atoms.union(&self.ring.factor(monomial)?.atoms)).is_some()
    }

    /// The node as an atom, or as the complement of one.
    fn as_atom(&mut self, node: Id) -> Bitwise {
        let id = self.nodes[&node];
        let (form, width) = self.form(id);
        let of = |atom| Bitwise { atoms: Atoms::default().with(atom), corners: vec![0, mask(width)] };
        if let Some(atom) = self.entries[id.0 as usize].atom {
            return of(atom);
        }
        let opposite = self.complement(&form, width);
        let opposite = self.number(opposite, width);
        if let Some(atom) = self.entries[opposite.0 as usize].atom {
            return of(atom).complement(width);
        }
        self.entries[id.0 as usize].atom = Some(node);
        self.definitions.insert(node, form);
        of(node)
    }
}

impl Bitwise {
    fn complement(&self, width: u8) -> Bitwise {
        Bitwise { atoms: self.atoms, corners: self.corners.iter().map(|corner| !corner & mask(width)).collect() }
    }

    /// `self op other`, over the atoms that it depends on. `None` if together they have too many.
    fn combined(&self, op: Op, other: &Bitwise, width: u8) -> Option<Bitwise> {
        let atoms = self.atoms.union(&other.atoms)?;
        let [mine, theirs] = [self, other].map(|side| atoms.corner(&side.atoms));
        let at = |side: &Bitwise, own: usize, corner: usize| {
            let index = positions(own as u64).enumerate().map(|(to, from)| (corner >> from & 1) << to);
            side.corners[index.sum::<usize>()]
        };
        let all = (0..1 << atoms.len())
            .map(|corner| op.fold(width, width, [at(self, mine, corner), at(other, theirs, corner), 0]));
        let all: Vec<u64> = all.collect();
        let matters = |bit: &usize| (0..all.len()).any(|corner| all[corner] != all[corner ^ bit]);
        let used: usize = (0..atoms.len()).map(|at| 1 << at).filter(matters).sum();
        let corners = (0..all.len()).filter(|corner| corner & !used == 0).map(|corner| all[corner]).collect();
        Some(Bitwise { atoms: atoms.subset(used), corners })
    }
}
