//! Loads and stores: which are mere bookkeeping, which are effects, and what a store may alias.
//!
//! Memory is *tracked* where only this function's stores at known addresses change it: the frame, private
//! memory, and read-only or pinned data. All other memory is real, and the tracker merely caches it.

use super::attempt::{Engine, RECENT_ACCESSES};
use super::indexes::UNLOADED;
use super::stop::Stop;
use crate::explore::cause::Cause;
use crate::explore::evidence::seen::note_site;
use crate::explore::paths::exposure::Touch;
use crate::explore::paths::state::{as_loaded, describe_position, frame_position};
use crate::explore::paths::symbols::Source;
use crate::explore::plan::Class;
use crate::ir::{Action, Facts, Intrinsic, Terms, Value, signed};
use crate::memory::{Linear, Space, span};
use crate::x86::{Interrupted, Machine};

/// The largest table whose entries are all tried.
const FEW_ENTRIES: u64 = 64;
/// A store this far ahead of an instruction is past the end of its run.
const NEAR_CODE: u64 = 1 << 13;

/// The kinds of real memory, for deciding what a store may alias.
#[derive(Clone, Copy, PartialEq)]
enum Region {
    Global,
    Local,
    Thread,
    /// Reached through a pointer of unknown origin.
    Outside,
}

impl Machine for Engine<'_> {
    #[inline(always)]
    fn terms(&mut self) -> &mut Terms {
        &mut self.terms
    }

    #[inline]
    fn load(&mut self, address: Value, width: u8) -> Result<Value, Interrupted> {
        if address.base() == self.inputs.sp {
            let cell = self.path.memory.frame.starting_at(frame_position(address.offset(), self.bits));
            if cell.width() == width {
                return Ok(cell);
            }
        } else if address.is_constant() && self.request.program.is_some() {
            // A whole program has cells only where it is tracked.
            let cell = self.path.memory.fixed.starting_at(address.offset());
            if cell.width() == width {
                return Ok(cell);
            }
        }
        self.load_anywhere(address, width).map_err(|stop| self.interrupt(stop))
    }

    #[inline]
    fn store(&mut self, address: Value, value: Value) -> Result<(), Interrupted> {
        if address.base() == self.inputs.sp && self.plan.frame.is_empty() && self.allocations.is_empty() {
            self.path.memory.frame.write(&mut self.terms, frame_position(address.offset(), self.bits), value);
            return Ok(());
        }
        if let Some(at) = address.as_constant().filter(|_| self.request.program.is_some())
            && self.path.memory.fixed.starting_at(at).width() == value.width()
            && at.wrapping_sub(self.terms.origin) >= NEAR_CODE
            && self.plan.memory.covers(&span(at, value.width()), Class::Private)
        {
            // The store that made the cell has noted all else.
            self.path.memory.fixed.write(&mut self.terms, at, value);
            return Ok(());
        }
        self.store_anywhere(address, value).map_err(|stop| self.interrupt(stop))
    }

    fn decide(&mut self, condition: Value) -> Result<bool, Interrupted> {
        self.branch(condition).map_err(|stop| self.interrupt(stop))
    }

    fn intrinsic(&mut self, intrinsic: Intrinsic, arguments: &[Value]) -> Result<Vec<Value>, Interrupted> {
        let is_programs = self.request.program.is_some() && matches!(intrinsic, Intrinsic::Syscall | Intrinsic::Int80);
        let results = if is_programs {
            self.system_call(intrinsic, arguments)
        } else {
            self.call_intrinsic(intrinsic, arguments)
        };
        results.map_err(|stop| self.interrupt(stop))
    }

    fn opaque(
        &mut self,
        opaque: crate::ir::Opaque,
        _: u8,
        arguments: &[Value],
    ) -> Result<Option<Vec<Value>>, Interrupted> {
        Ok(Some(self.emit_opaque(opaque, arguments)))
    }

    fn is_shared(&mut self, address: Value) -> bool {
        self.may_be_shared(address)
    }

    fn synchronise(&mut self, instruction: Intrinsic) {
        if !self.survey.is_interpreted() {
            self.emit_barrier(instruction);
        }
    }

    fn may_handle(&self, exception: crate::x86::Exception) -> bool {
        self.has_handler(exception)
    }

    fn untracked(&mut self, name: &'static str, usual: Value) -> Value {
        if name == crate::x86::EMPTY_X87_REGISTER {
            self.note_empty_x87();
        }
        self.undefined(name.to_owned(), usual.width())
    }
}

impl Engine<'_> {
    #[cold]
    pub(super) fn interrupt(&mut self, stop: Stop) -> Interrupted {
        self.cursor.stop = Some(stop);
        Interrupted
    }

    #[inline]
    pub(super) fn is_private(&self, address: u64) -> bool {
        matches!(self.plan.memory.class_at(address), Some(Class::Private | Class::Scratch))
    }

    /// Whether a settled address is tracked; `None` if only some of the bytes are.
    #[inline]
    fn tracks(&self, address: Value, width: u8) -> Option<bool> {
        if address.is_constant() {
            let at = address.offset();
            let recent = &self.recently_tracked[at as usize % RECENT_ACCESSES];
            let (known_at, known_width, answer) = recent.get();
            if (known_at, known_width) == (at, width) {
                return answer;
            }
            let first = self.is_tracked(at);
            let answer = (width == 8 || first == self.is_tracked(span(at, width).end - 1)).then_some(first);
            recent.set((at, width, answer));
            answer
        } else {
            let bytes = span(frame_position(address.offset(), self.bits), width);
            let is_local = self.plan.frame.overlaps(&bytes, Class::Real);
            (!is_local || self.plan.frame.covers(&bytes, Class::Real)).then_some(!is_local)
        }
    }

    pub(super) fn load_anywhere(&mut self, address: Value, width: u8) -> Result<Value, Stop> {
        let address = self.real_address(address)?;
        if !self.is_settled(address) {
            return self.load_computed(address, width);
        }
        if let Some(link) = self.link_at(address, width) {
            return Ok(link);
        }
        match self.tracks(address, width) {
            Some(true) if address.is_constant() => self.load_fixed(address.offset(), width),
            Some(true) => Ok(self.load_frame(frame_position(address.offset(), self.bits), width)),
            Some(false) if address.is_constant() => self.load_global(address.offset(), width),
            Some(false) => Ok(self.load_real(address, address, width, Source::Memory { address })),
            None => {
                let low = self.load_anywhere(address, width / 2)?;
                let high = self.load_anywhere(address.plus(u64::from(width / 16)), width / 2)?;
                Ok(self.terms.concat(high, low))
            }
        }
    }

    fn load_frame(&mut self, position: u64, width: u8) -> Value {
        let mut gaps = Vec::new();
        let value = self.path.memory.frame.read(&mut self.terms, position, width, |terms, at, width| {
            let name = format!("[{}]", describe_position(at));
            gaps.push((at, self.symbols.make(terms, Facts::unknown(width), Source::Undefined { name })));
            gaps.last().map(|&(_, gap)| gap)
        });
        gaps.into_iter().for_each(|(at, gap)| self.path.memory.frame.write(&mut self.terms, at, gap));
        value.expect("every gap was filled")
    }

    fn load_fixed(&mut self, address: u64, width: u8) -> Result<Value, Stop> {
        let stored = &self.path.memory.fixed;
        let cell = stored.starting_at(address);
        if cell.width() == width {
            return Ok(cell);
        }
        self.doubt_fence(address, width)?;
        let is_stored = stored.touches(address, u64::from(width / 8));
        let value =
            if is_stored { self.read_fixed(address, width) } else { as_loaded(self.image, stored, address, width) };
        let Some(value) = value else { return self.load_lost(address, width) };
        if is_stored {
            return Ok(value);
        }
        self.note_fetch(address)?;
        let value = self.traced_constant(address, value);
        Ok(self.if_present(value))
    }

    /// What tracked memory holds at a constant address, unless some of it is lost or not mapped.
    pub(super) fn read_fixed(&mut self, address: u64, width: u8) -> Option<Value> {
        let stored = &self.path.memory.fixed;
        stored.read(&mut self.terms, address, width, |_, at, width| as_loaded(self.image, stored, at, width))
    }

    /// Gets back from real memory what the tracker has lost.
    #[cold]
    fn load_lost(&mut self, address: u64, width: u8) -> Result<Value, Stop> {
        let (bytes, pointer) = (span(address, width), self.pointer(address));
        if !self.path.memory.fixed.has_lost(&bytes) {
            return Err(Stop::Stuck(Cause::UnmappedLoad(address)));
        }
        let result = self.symbols.make(&mut self.terms, Facts::unknown(width), Source::Memory { address: pointer });
        self.emit(Action::Load { result, address: pointer });
        if !self.plan.memory.covers(&bytes, Class::Mirrored) {
            self.expose(pointer, Touch::Load(result), Some(bytes.end - address), false);
        }
        self.path.memory.fixed.write(&mut self.terms, address, result);
        Ok(result)
    }

    /// Notes the rewritten byte code that the path, which ends here, leaves other than it was loaded.
    pub(super) fn note_changes(&mut self) {
        for at in self.plan.rewritten().ranges().iter().flat_map(Clone::clone) {
            if self.read_fixed(at, 8).and_then(Value::as_constant) != self.image.read(at, 1) {
                self.seen.left_changed.insert(span(at, 8));
            }
        }
    }

    /// Passes the mark of a read from the image, unless the instruction always reads there.
    #[inline]
    pub(super) fn note_fetch(&mut self, address: u64) -> Result<(), Stop> {
        if self.cursor.has_fixed_address {
            return Ok(());
        }
        if self.plan.recurses {
            self.path.fetches.rotate_right(1);
            self.path.fetches[0] = address;
        }
        let known = self.survey.marks.count();
        let mark = self.survey.marks.id(self.terms.origin, Some(address));
        (self.cursor.fetch, self.cursor.decided) = (Some(mark), None);
        self.cursor.is_fetch_new |= mark.index() == known;
        self.pass_mark(mark)
    }

    fn load_global(&mut self, address: u64, width: u8) -> Result<Value, Stop> {
        if self.request.program.is_some() && self.image.import_at(address).is_none() {
            return Err(Stop::Trap);
        }
        let pointer = self.pointer(address);
        if let Some(cookie) = self.cookie_at(address, width) {
            return Ok(cookie);
        }
        if self.image.loaded().is_some() && self.image.import_at(address).is_some_and(|import| !import.is_data) {
            // A protector looks for a breakpoint before it calls an import.
            self.seen.reads_imported_code = true;
            return Ok(Value::constant(0, width));
        }
        let is_the_files =
            self.image.import_at(address).is_none() && self.plan.memory.class_at(address) != Some(Class::Real);
        match self.image.read(address, width / 8).filter(|_| is_the_files) {
            Some(bits) => self.load_writable(address, Value::constant(bits, width)),
            None => {
                self.seen.reads_unmapped |= is_the_files;
                Ok(self.load_real(pointer, pointer, width, Source::Memory { address: pointer }))
            }
        }
    }

    /// The space and offset that real memory is cached at, given an address in normal form.
    pub(super) fn cache_place(&self, normal: Value) -> (Space, u64) {
        let offset = if normal.is_constant() { normal.offset() } else { signed(normal.offset(), self.bits) as u64 };
        (Space::Based(normal.base()), offset)
    }

    pub(super) fn cached(&mut self, normal: Value, width: u8) -> Option<Value> {
        let (space, offset) = self.cache_place(normal);
        self.path.memory.cells(space)?.known(&mut self.terms, offset, width)
    }

    pub(super) fn load_real(&mut self, address: Value, normal: Value, width: u8, source: Source) -> Value {
        self.cached(normal, width).unwrap_or_else(|| {
            let result = self.symbols.make(&mut self.terms, Facts::unknown(width), source);
            self.emit(Action::Load { result, address });
            let (space, offset) = self.cache_place(normal);
            self.path.memory.cells_mut(space).write(&mut self.terms, offset, result);
            result
        })
    }

    fn load_computed(&mut self, address: Value, width: u8) -> Result<Value, Stop> {
        if let Some(bits) = self.path.guards.lookup(address) {
            return self.load_decided(address, bits, width);
        }
        // A jump table's index must stay as its range check spells it.
        let address = if self.is_in_frame(address) { self.with_remainders(address) } else { address };
        let form = Linear::of(&self.terms, address);
        let normal = form.build(&mut self.terms);
        if self.is_settled(normal) {
            return self.load_anywhere(normal, width);
        }
        if let Some(value) = self.load_thread(normal, width) {
            return Ok(value);
        }
        if normal == self.inputs.return_address && width == 8 && self.image.loaded().is_some() {
            // A protector also looks for a breakpoint where it will return.
            self.seen.reads_imported_code = true;
            return Ok(Value::constant(0, width));
        }
        let leaves = self.presume_for_address(address)?;
        self.survey.analyses += 1;
        self.fork_on_return(address)?;
        self.unmask_frame_address(address, &form, &leaves)?;
        if !form.has_base(self.inputs.sp) && !self.frame_addresses_in(address).is_empty() {
            self.note_escape(address);
        } else if form.has_base(self.inputs.sp) {
            if let Some((condition, [first, second])) = self.index_frame(address, width, UNLOADED, &leaves)? {
                let (if_set, if_clear) = (self.load_anywhere(first, width)?, self.load_anywhere(second, width)?);
                return Ok(self.terms.select(condition, if_set, if_clear));
            }
        } else if let Some(only) = self.fork_on_fetch(address)? {
            return self.load_decided(address, only, width);
        } else if let Some(table) = self.table_under(address, &form, &leaves, true)? {
            let entries = self.few_entries(address, &form, width, table)?;
            self.index_private(address, width, table, &leaves, UNLOADED)?;
            let stored = self.path.memory.fixed.clone();
            let is_new = self.cached(normal, width).is_none();
            let result = self.load_real(address, normal, width, Source::Table { address, stored });
            if let Some(entries) = entries.filter(|entries| is_new && !entries.is_empty()) {
                self.terms.restrict(result, entries);
            }
            self.expose_if_used(address, result);
            return Ok(result);
        } else if self.evidence().depends_on_control(&leaves) {
            // A pointer that is merged from constants may be a program counter, so its reads must stay traceable.
            let stored = self.path.memory.fixed.clone();
            return Ok(self.load_real(address, normal, width, Source::Table { address, stored }));
        }
        self.seen.follows_null |= matches!(self.symbols.source(normal), Some(Source::Global { bits: 0, .. }));
        let result = self.load_real(address, normal, width, Source::Memory { address });
        self.expose_if_used(address, result);
        Ok(result)
    }

    /// A load whose address only the guards make constant. A merge drops guards, so the state gets the constant too.
    fn load_decided(&mut self, address: Value, bits: u64, width: u8) -> Result<Value, Stop> {
        let base = address.base();
        if !self.cursor.is_quiet && self.cursor.decided.replace(base) != Some(base) {
            return Err(Stop::Substitute(vec![(base, base.like(bits.wrapping_sub(address.offset())))]));
        }
        self.load_anywhere(self.pointer(bits), width)
    }

    /// All that a load from a small constant table can give. An opaque constant is what they have in common.
    fn few_entries(&mut self, address: Value, form: &Linear, width: u8, table: u64) -> Result<Option<Vec<u64>>, Stop> {
        if !self.is_tracked(table) {
            return Ok(None);
        }
        let Some(cut) = self.find_cut(address, FEW_ENTRIES, false, None) else {
            // A remainder by a constant bounds an index, but compilers spell it as a multiplication.
            let facts = self.terms.facts(address);
            let is_unbounded = self.image.segment_at(facts.min).is_none() || self.image.segment_at(facts.max).is_none();
            if is_unbounded {
                self.spell_remainders(address)?;
                form.parts.iter().try_for_each(|&(index, _)| self.simplify_in_place(index))?;
            }
            return Ok(None);
        };
        let places: Option<Vec<u64>> = cut.cases.iter().map(|case| case.root).collect();
        let is_constant =
            |places: &Vec<u64>| places.iter().all(|&at| self.tracks(self.pointer(at), width) == Some(true));
        let Some(places) = places.filter(is_constant) else { return Ok(None) };
        Ok(places.into_iter().map(|at| self.read_fixed(at, width)?.as_constant()).collect())
    }

    pub(super) fn store_anywhere(&mut self, address: Value, value: Value) -> Result<(), Stop> {
        let address = self.real_address(address)?;
        self.note_handler_link(address);
        if !self.is_settled(address) {
            return self.store_computed(address, value);
        }
        let width = value.width();
        let Some(is_tracked) = self.tracks(address, width) else {
            let [low, high] = [0, width / 2].map(|low| self.terms.extract(value, low, width / 2));
            self.store_anywhere(address, low)?;
            return self.store_anywhere(address.plus(u64::from(width / 16)), high);
        };
        if let Some(at) = address.as_constant() {
            self.note_store(at, value);
        }
        match address.as_constant() {
            Some(_) if !is_tracked && self.request.program.is_some() => return Err(Stop::Trap),
            None if !is_tracked && self.store_link(address, value) => {}
            _ if !is_tracked => self.store_real(address, address, value),
            None => self.path.memory.frame.write(&mut self.terms, frame_position(address.offset(), self.bits), value),
            Some(at) => {
                self.path.memory.fixed.write(&mut self.terms, at, value);
                if !self.is_private(at) {
                    self.emit_store(address, value);
                    if self.plan.memory.class_at(at) == Some(Class::Mirrored) {
                        // Loads through an index are cached under other bases.
                        self.path.memory.retain_bases(Value::is_constant);
                    }
                }
            }
        }
        Ok(())
    }

    pub(super) fn note_store(&mut self, address: u64, value: Value) {
        let bytes = span(address, value.width());
        if self.image.segment_at(address).is_some_and(|segment| segment.executable) {
            self.cursor.written_code.insert(bytes.clone());
            self.cursor.wrote_code |= address.wrapping_sub(self.terms.origin) < NEAR_CODE;
        }
        if !self.is_private(address) && self.plan.memory.class_at(address) != Some(Class::Real) {
            self.seen.written.insert(bytes);
            let is_known = self.is_settled(value) && self.cursor.fetch.is_some();
            let stores = self.seen.stores.entry(address).or_default();
            stores.width = stores.width.max(value.width());
            stores.known_after_fetch += usize::from(is_known);
            stores.holds_frame_address |= value.base() == self.inputs.sp;
            note_site(&mut stores.sites, self.terms.origin);
        }
    }

    fn store_computed(&mut self, address: Value, value: Value) -> Result<(), Stop> {
        if let Some(bits) = self.path.guards.lookup(address) {
            return self.store_anywhere(self.pointer(bits), value);
        }
        let address = self.with_remainders(address);
        let (form, width) = (Linear::of(&self.terms, address), value.width());
        let normal = form.build(&mut self.terms);
        if self.is_settled(normal) {
            return self.store_anywhere(normal, value);
        }
        let leaves = self.presume_for_address(address)?;
        self.survey.analyses += 1;
        self.unmask_frame_address(address, &form, &leaves)?;
        if !form.has_base(self.inputs.sp) && !self.frame_addresses_in(address).is_empty() {
            self.note_escape(address);
            self.seen.stores_outside = true;
        } else if form.has_base(self.inputs.sp) {
            if let Some((condition, [first, second])) = self.index_frame(address, width, Touch::Store, &leaves)? {
                let (old_first, old_second) = (self.load_anywhere(first, width)?, self.load_anywhere(second, width)?);
                let overlap = first.offset().abs_diff(second.offset()) < u64::from(width / 8);
                let new_first = self.terms.select(condition, value, old_first);
                self.store_anywhere(first, new_first)?;
                let old_second = if overlap { self.load_anywhere(second, width)? } else { old_second };
                let new_second = self.terms.select(condition, old_second, value);
                return self.store_anywhere(second, new_second);
            }
        } else if let Some(table) = self.table_under(address, &form, &leaves, false)? {
            self.index_private(address, width, table, &leaves, Touch::Store)?;
        } else {
            if self.request.program.is_some() {
                self.refuse_escape(value)?;
            }
            self.seen.stores_outside = true;
        }
        self.store_real(address, normal, value);
        Ok(())
    }

    fn emit_store(&mut self, address: Value, value: Value) {
        self.note_escape(value);
        if self.plan.recurses {
            self.note_push(value);
        }
        self.emit(Action::Store { address, value });
    }

    fn store_real(&mut self, address: Value, normal: Value, value: Value) {
        self.emit_store(address, value);
        self.note_stored_pointer(value);
        let own = self.region(normal.base());
        let may_alias = |other| match (own, other) {
            (Region::Outside, Region::Local) | (Region::Local, Region::Outside) => self.plan.frame_escapes,
            (Region::Outside, _) | (_, Region::Outside) => true,
            _ => own == other,
        };
        let bases = self.path.memory.bases();
        let is_apart = |base| self.is_isolated(base) && !Linear::of(&self.terms, normal).has_base(base);
        let aliased: Vec<Value> =
            bases.filter(|&base| base != normal.base() && may_alias(self.region(base)) && !is_apart(base)).collect();
        self.path.memory.retain_bases(|base| !aliased.contains(&base));
        let (space, offset) = self.cache_place(normal);
        self.path.memory.cells_mut(space).write(&mut self.terms, offset, value);
    }

    fn region(&self, base: Value) -> Region {
        let form = Linear::of(&self.terms, base);
        if base.is_constant() {
            Region::Global
        } else if form.has_base(self.inputs.sp) {
            Region::Local
        } else if form.has_base(self.thread.pointer) {
            Region::Thread
        } else {
            Region::Outside
        }
    }
}
