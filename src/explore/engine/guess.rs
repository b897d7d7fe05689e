//! Calls with no prototype. The callee's own code says how it is called, if it is in the file, and else the caller's.

use super::attempt::Engine;
use super::floats::DOUBLE;
use super::stop::Stop;
use super::vectors::set_whole_vector;
use crate::analysis::Linear;
use crate::explore::evidence::live::Live;
use crate::explore::paths::state::frame_position;
use crate::explore::paths::symbols::Source;
use crate::ir::{Action, Callee, Facts, Flow, Passing, Scalar, Substitution, Target, Value, mask};
use crate::summary::{Registers, Site, Summary};
use crate::types::{Convention, Place, System};
use crate::x86::{Cpu, Slot};
use crate::xref::Xref;

/// The most arguments guessed for one call, and the most stack slots that a callee's code can show it to read.
const MOST_GUESSED_ARGUMENTS: usize = 12;
const MOST_READ_SLOTS: u64 = 64;
/// Junk that has come through more merges than this passes for an argument, which does no harm.
const DEEPEST_PHI: u32 = 3;
const CX: u8 = 1;

/// How one call is made.
struct Guess {
    passing: Passing,
    /// The words that it takes, in registers and then on the stack.
    count: usize,
    returns: bool,
}

impl Engine<'_> {
    /// `arguments` starts with the address called, for a call through a pointer.
    pub(super) fn call_guessing(
        &mut self,
        cpu: &mut Cpu,
        name: &str,
        target: Target,
        mut arguments: Vec<Value>,
    ) -> Result<Value, Stop> {
        let (convention, returns_to) = (Convention::default_for(self.abi), self.return_address(cpu)?);
        self.seen.guessed_calls.insert(name.to_owned());
        let summary = if let Target::Internal { address } = target { Some(self.summary(address)) } else { None };
        let summary = summary.filter(|summary| summary.is_regular);
        let Guess { passing, count, returns } = match &summary {
            Some(summary) => self.guess_from_callee(cpu, summary, returns_to),
            None => self.guess_from_caller(cpu, name, arguments.first().copied(), returns_to),
        };
        let word = Scalar::Integer { width: self.bits, signed: false };
        let mut parameters = vec![Scalar::Pointer; arguments.len()];
        let is_variadic = summary.as_ref().is_some_and(|summary| summary.is_variadic());
        let told = self.told_vector_count(cpu, convention).filter(|_| is_variadic);
        let scalars = self.guess_types(cpu, summary.as_deref(), count, told);
        for (&scalar, (place, width)) in scalars.iter().zip(convention.call_places(&passing, &scalars, scalars.len())) {
            let argument = self.read_place(cpu, place, width)?;
            arguments.push(if self.unset_results.contains(&argument) { argument.like(0) } else { argument });
            let argument = arguments[arguments.len() - 1];
            // The end of an array less a pointer into it is a length.
            let subtracts = Linear::of(&self.terms, argument).parts.iter().any(|part| part.1 == mask(self.bits));
            let is_pointer = scalar == word && self.is_in_frame(argument) && !subtracts;
            parameters.push(if is_pointer { Scalar::Pointer } else { scalar });
        }
        let site = returns_to.as_constant().unwrap_or(0);
        let returns_float = self.plan.float_calls.contains(&site);
        let returns_long_double = self.plan.long_double_calls.contains(&site);
        let float = if self.plan.whole_vectors { Scalar::VECTOR.to_vec() } else { vec![DOUBLE] };
        let usual = if returns_float { float } else { vec![word; 2] };
        let results = if returns_long_double { Scalar::LONG_DOUBLE.to_vec() } else { usual };
        let (popped, kept) = (passing.popped_bytes, passing.kept);
        let mut callee = Callee {
            name: name.to_owned(),
            target,
            parameters,
            variadic: told.is_some_and(|count| count > 0),
            results,
            passing,
        };
        // One name has one type, so calls that disagree with the first pass the rest as further arguments.
        let is_same = |earlier: &&mut Callee| {
            let floats = |it: &Callee| {
                Vec::from_iter(it.parameters.iter().copied().enumerate().filter(|(_, of)| of.is_in_vector()))
            };
            (earlier.target, &earlier.name, &earlier.passing) == (target, &callee.name, &callee.passing)
                && (floats(earlier), &earlier.results) == (floats(&callee), &callee.results)
        };
        if let Some(earlier) = self.callees.iter_mut().find(is_same).filter(|_| target != Target::Indirect) {
            earlier.variadic |= earlier.parameters.len() != arguments.len();
            earlier.parameters.truncate(arguments.len());
            callee = earlier.clone();
        }
        let results = self.emit_call(callee, arguments, true)?;
        self.unset_results.extend(
            results
                .get(1)
                .filter(|_| !returns_long_double && !returns_float && summary.is_some_and(|it| !it.has_second_result)),
        );
        self.note_possible_throw(cpu, name, returns_to);
        if !returns || self.ends_function(returns_to) {
            return Err(Stop::Trap);
        }
        self.finish_call_keeping(cpu, convention, popped, name, kept);
        self.path.guessed_call = Some(site);
        if returns_long_double {
            cpu.push_x87_number(&mut self.terms, [results[0], results[1]]);
            return Ok(returns_to);
        }
        let unknown = |value| if self.symbols.is_undefined(value) { value } else { results[0] };
        let [low, high] = [0, 1].map(|half| unknown(cpu.stored(Slot::xmm(0, half))));
        if returns_float {
            match results[..] {
                [low, high] => set_whole_vector(cpu, 0, [low, high]),
                _ => self.receive_float(cpu, results[0]),
            }
            self.upper_results.extend((high != results[0]).then_some(high));
            return Ok(returns_to);
        }
        self.guessed_results.push((site, [results[0], low, high]));
        for (slot, result) in [Slot::AX, Slot::DX].into_iter().zip(results) {
            if !slot.is_among(kept) {
                cpu.set(slot, result);
            }
        }
        Ok(returns_to)
    }

    /// The types of `words` integer arguments, and of those that are in vector registers, whose number may be `told`.
    fn guess_types(&self, cpu: &Cpu, summary: Option<&Summary>, words: usize, told: Option<usize>) -> Vec<Scalar> {
        let (convention, word) =
            (Convention::default_for(self.abi), Scalar::Integer { width: self.bits, signed: false });
        let is_read =
            |number: u8| summary.is_some_and(|it| it.reads >> (crate::summary::FIRST_VECTOR + number) & 1 == 1);
        let is_set = |number: u8| !self.symbols.is_undefined(cpu.stored(Slot::xmm(number, 0)));
        let is_passed = |number: u8| (is_read(number) && is_set(number)) || cpu.is_vector_unread(number);
        let count =
            (0..convention.vector_count()).rfind(|&number| is_passed(number)).map_or(0, |last| usize::from(last) + 1);
        if convention == Convention::Windows64 {
            return (0..words.max(count))
                .map(|at| if at < count && is_passed(at as u8) { DOUBLE } else { word })
                .collect();
        }
        let guessed = if summary.is_some() { 0 } else { self.guess_vector_count(cpu, convention) };
        let numbers = 0..told.unwrap_or(count.max(guessed)) as u8;
        let vectors =
            numbers.flat_map(|number| if self.is_whole(cpu, number) { &Scalar::VECTOR[..] } else { &[DOUBLE] });
        vectors.copied().chain(vec![word; words]).collect()
    }

    fn guess_from_callee(&mut self, cpu: &Cpu, summary: &Summary, returns_to: Value) -> Guess {
        let convention = Convention::default_for(self.abi);
        let (usual, registers) = (convention.registers(), summary.argument_registers(convention));
        let is_usual = usual.starts_with(&registers);
        let guessed = self.guess_argument_count(cpu, convention);
        let popped_bytes = summary.popped.unwrap_or_else(|| self.site(cpu, returns_to).popped);
        let Place::Stack(first) = convention.place(usual.len()) else { unreachable!("registers come first") };
        let mut slots = (summary.stack_end.saturating_sub(first).max(popped_bytes).div_ceil(self.word()))
            .min(MOST_READ_SLOTS) as usize;
        if summary.is_stack_open && popped_bytes == 0 {
            slots = slots.max(guessed.saturating_sub(usual.len()));
        }
        let passing = Passing { registers: None, popped_bytes, kept: self.kept_by(summary), further: Vec::new() };
        if !is_usual {
            let count = registers.len() + slots;
            return Guess {
                passing: Passing { registers: Some(registers), ..passing },
                count,
                returns: summary.returns,
            };
        }
        // What it hands on to unknown code counts if the caller has put something there.
        let is_handed_on = |&index: &usize| summary.may_read & 1 << usual[index] != 0;
        let handed_on = (0..guessed.min(usual.len())).rfind(is_handed_on).map_or(0, |last| last + 1);
        let count = if slots > 0 { usual.len() + slots } else { registers.len().max(handed_on) };
        Guess { passing, count, returns: summary.returns }
    }

    /// The registers that a callee leaves alone beyond what the convention asks. GCC's callers rely on that.
    pub(super) fn kept_by(&self, summary: &Summary) -> Registers {
        if summary.is_regular { !summary.writes } else { 0 }
    }

    fn guess_from_caller(&mut self, cpu: &Cpu, name: &str, pointer: Option<Value>, returns_to: Value) -> Guess {
        let (site, word) = (self.site(cpu, returns_to), self.word());
        let guessed = self.guess_argument_count(cpu, Convention::default_for(self.abi));
        let mut count = match site {
            Site { popped: 1.., .. } if self.abi.system == System::Windows => (site.popped / word) as usize,
            Site { cleaned: 1.., .. } => guessed.min(((site.cleaned + site.popped).max(site.pushed) / word) as usize),
            _ => guessed,
        };
        let takes_this = self.bits == 32 && self.abi.system == System::Windows && self.takes_this(cpu, name, pointer);
        count += usize::from(takes_this);
        let passing =
            Passing { registers: takes_this.then(|| vec![CX]), popped_bytes: site.popped, ..Passing::default() };
        Guess { passing, count, returns: true }
    }

    /// Whether a call is of a C++ method that takes its object in `ecx`: by its name, or as an entry of that object's table.
    fn takes_this(&self, cpu: &Cpu, name: &str, pointer: Option<Value>) -> bool {
        let loaded_from = |value: Value| match self.symbols.source(value.base()) {
            Some(&Source::Memory { address }) => Some(address),
            _ => None,
        };
        let (object, first) = (cpu.stored(Slot::CX), self.stack_cell(cpu, self.word()));
        let is_virtual = pointer.and_then(loaded_from).and_then(loaded_from) == Some(object) && first != object;
        // After the scope of a decorated name come its access, the qualifiers of `this`, and `E` for `__thiscall`.
        let kind = name.strip_prefix('?').and_then(|name| name.split_once("@@")).map(|(_, kind)| kind.as_bytes());
        is_virtual || matches!(kind, Some([b'A' | b'E' | b'I' | b'M' | b'Q' | b'U', b'A'..=b'D', b'E', ..]))
    }

    /// What the code of the function that a call returns to shows of it. Only 32-bit callees pop anything.
    fn site(&mut self, cpu: &Cpu, returns_to: Value) -> Site {
        if self.bits == 64 {
            return Site::default();
        }
        let boundary = self.request.boundary;
        let Some(address) = returns_to.as_constant() else {
            // A jump from the function itself pops what that function should.
            let own = boundary.declared.as_ref().filter(|_| returns_to == self.inputs.return_address);
            return Site { popped: own.map_or(0, |own| own.popped_bytes()), ..Site::default() };
        };
        let slot = frame_position(cpu.stored(Slot::SP).offset(), self.bits);
        let caller =
            self.active_calls(cpu).filter(|call| call.slot > slot).last().map_or(boundary.address, |call| call.target);
        let summary = self.summary(caller);
        summary.sites.get(&address).copied().filter(|_| summary.is_regular).unwrap_or_default()
    }

    fn stack_cell(&self, cpu: &Cpu, offset: u64) -> Value {
        self.path.memory.frame.starting_at(frame_position(cpu.stored(Slot::SP).plus(offset).offset(), self.bits))
    }

    /// An argument is set on every path, so a merge of anything with junk is junk.
    pub(super) fn is_junk(&self, value: Value, place: Place) -> bool {
        self.is_junk_within(value, place, DEEPEST_PHI)
    }

    fn is_junk_within(&self, value: Value, place: Place, depth: u32) -> bool {
        match self.symbols.source(value) {
            Some(Source::Undefined { .. } | Source::Token { .. }) => true,
            Some(Source::Phi(phi)) => {
                depth > 0 && phi.samples.iter().any(|&input| self.is_junk_within(input, place, depth - 1))
            }
            _ if value.as_constant().is_some_and(|address| self.is_left_over(address)) => true,
            _ => {
                value == Value::ABSENT || (self.second_results.contains(&value) && matches!(place, Place::Register(_)))
            }
        }
    }

    /// Position-independent code leaves these in registers: the address of its offset table, and the target of a jump
    /// through a table.
    fn is_left_over(&self, address: u64) -> bool {
        let is_label =
            || Xref::of(self.image).and_then(|xref| xref.function_at(address)).is_some_and(|it| it != address);
        self.is_offset_table(address) || (self.survey.code.end_of(address).is_some() && is_label())
    }

    /// Counts the places up to the last that holds something which this function put there.
    pub(super) fn guess_argument_count(&self, cpu: &Cpu, convention: Convention) -> usize {
        let (boundary, mut count) = (self.request.boundary, 0);
        for index in 0..MOST_GUESSED_ARGUMENTS {
            let place = convention.place(index);
            let value = match place {
                Place::Stack(_) if count < index => break,
                // A `double` is one cell over two slots.
                Place::Stack(offset) => {
                    let slot = cpu.stored(Slot::SP).plus(offset);
                    let tracked = self.path.memory.frame.covering(frame_position(slot.offset(), self.bits));
                    // The guessed extent of an array may take in the slots of arguments.
                    let (space, at) = self.cache_place(slot);
                    let real = || self.path.memory.cells(space)?.covering(at);
                    let is_forgotten = self.plan.frame.at(frame_position(slot.offset(), self.bits)).is_some();
                    let unknown = if is_forgotten && self.bits == 32 { slot } else { Value::ABSENT };
                    tracked.or_else(real).map_or(unknown, |(_, cell)| cell)
                }
                Place::Register(number) => cpu.stored(Slot::gpr(number)),
                Place::Vector(_) | Place::Upper(_) => unreachable!("a word is never passed in a vector register"),
            };
            let is_junk = self.is_junk(value, place);
            let mut own = boundary.inputs.iter().zip(&self.inputs.parameters);
            let is_shared = !matches!(place, Place::Stack(_)) || cpu.stored(Slot::SP) == self.inputs.sp;
            let is_untouched = is_shared && own.any(|(input, &own)| input.place == place && own == value);
            if !is_junk && (boundary.declared.is_some() || index == 0 || !is_untouched) {
                count = index + 1;
            }
        }
        count
    }
}

/// An unknown callee may return a register pair. Where no call uses the second register, it returns one word. In 32-bit
/// code a pair is one number, since C would return a struct of two words in memory.
pub fn settle_results(live: &Live, flow: &mut Flow, substitution: &mut Substitution) {
    let (callees, bits) = (&mut flow.declarations.callees, flow.declarations.pointer_width);
    let is_guessed: Vec<bool> = callees
        .iter()
        .map(|callee| {
            callee.results == [Scalar::Integer { width: bits, signed: false }; 2]
                && !matches!(callee.target, Target::Intrinsic(_))
        })
        .collect();
    let (mut is_pair, mut calls) = (vec![false; callees.len()], Vec::new());
    for effect in flow.blocks.iter_mut().flat_map(|block| &mut block.effects) {
        if let Action::Call { callee, results, .. } = &mut effect.action
            && is_guessed[callee.0]
        {
            is_pair[callee.0] |= live.has(results[1]);
            calls.push((callee.0, results));
        }
    }
    for (callee, results) in calls {
        if !is_pair[callee] {
            results.truncate(1);
            callees[callee].results.truncate(1);
        } else if bits == 32 {
            let wide = flow.terms.symbol(Facts::unknown(64));
            for (&half, low) in results.iter().zip([0, 32]) {
                substitution.replace(half, flow.terms.extract(wide, low, 32));
            }
            *results = vec![wide];
            callees[callee].results = vec![Scalar::Integer { width: 64, signed: false }];
        }
    }
}
