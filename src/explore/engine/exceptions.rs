//! Faults and exceptions. Where a handler is known, control goes on in it. Where one may run and cannot be followed,
//! the path is unresolved: a trap would say that the program ends there.

use super::attempt::Engine;
use super::stop::Stop;
use crate::explore::cause::Cause;
use crate::explore::learn::Learner;
use crate::explore::paths::state::ActiveCall;
use crate::explore::plan::{Lesson, Reason};
use crate::handlers::{Handlers, Landing};
use crate::ir::{Action, BlockId, Callee, Edge, Exit, Facts, Flow, FlowBlock, Intrinsic, Scalar, Target, Value};
use crate::types::{Convention, System};
use crate::x86::{Control, Cpu, Exception, Slot};

const INSTALLERS: [&str; 6] = [
    "sigaction",
    "__sigaction",
    "AddVectoredExceptionHandler",
    "RtlAddVectoredExceptionHandler",
    "AddVectoredContinueHandler",
    "SetUnhandledExceptionFilter",
];
const THROWERS: [&str; 5] =
    ["__cxa_throw", "__cxa_rethrow", "_CxxThrowException", "RaiseException", "RtlRaiseException"];
/// Where the exception being handled is kept in the tracker, so that paths merge it. No address is this high.
const CAUGHT: u64 = u64::MAX << 17;
/// No system maps the first page.
pub const NULL_PAGE: u64 = 0x1000;

impl Engine<'_> {
    /// The current instruction, and the calls that led to it.
    fn active_addresses(&self) -> impl Iterator<Item = u64> {
        let calls = self.path.calls.iter().filter(|call| call.is_intact(&self.path.memory.frame));
        calls.map(|call| call.returns_to.offset().wrapping_sub(1)).chain([self.terms.origin])
    }

    /// Whether a fault here may reach a handler that is not followed.
    fn is_guarded(&self) -> bool {
        let scopes = &self.image.listed().try_scopes;
        self.seen.installs_handler || self.active_addresses().any(|at| scopes.iter().any(|scope| scope.contains(&at)))
    }

    pub(super) fn has_handler(&self, exception: Exception) -> bool {
        self.seen.installed_signals.contains(&self.signal_for(exception)) || self.is_guarded()
    }

    fn signal_for(&self, exception: Exception) -> u64 {
        match exception {
            Exception::InvalidOpcode => 4,
            Exception::Breakpoint | Exception::Debug => 5,
            Exception::Divide => 8,
            _ => 11,
        }
    }

    /// Where control goes when an instruction faults.
    pub(super) fn fault(&mut self, cpu: &mut Cpu, exception: Option<Exception>) -> Result<Control, Stop> {
        let number = exception.map(|exception| self.signal_for(exception));
        if let Some(handler) = number.map(|number| self.deliver_fault(cpu, number)).transpose()?.flatten() {
            return Ok(handler);
        }
        let is_handled = self.is_guarded() || number.is_some_and(|number| self.plan.real_signals.contains(&number));
        Err(if is_handled { Stop::Stuck(Cause::UnfollowedHandler) } else { Stop::Trap })
    }

    /// An access through a null pointer is a common way to raise an exception on purpose.
    #[cold]
    pub(super) fn require_unguarded(&self, address: u64) -> Result<(), Stop> {
        let faults = self.image.segment_at(address).is_none();
        if faults && self.has_handler(Exception::Privileged) {
            Err(Stop::Stuck(Cause::UnfollowedHandler))
        } else {
            Ok(())
        }
    }

    /// A store to the first word of a 32-bit thread's block links in an exception handler.
    pub(super) fn note_handler_link(&mut self, address: Value) {
        self.seen.installs_handler |=
            address == self.thread.pointer && self.bits == 32 && self.abi.system == System::Windows;
    }

    /// The innermost `catch` around the call that returns to `returns_to`, and whether it is in that very frame.
    fn landing(&mut self, cpu: &Cpu, returns_to: Value) -> Option<(Landing, bool)> {
        let outer: Vec<Value> = self.active_calls(cpu).map(|call| call.returns_to).collect();
        let handlers = self.survey.handlers.get_or_insert_with(|| Handlers::of(self.image));
        let mut sites = std::iter::once(returns_to).chain(outer.into_iter().rev());
        sites.find_map(|site| Some((handlers.landing(self.image, site.as_constant()?)?, site == returns_to)))
    }

    /// The followed callee that would do the catching, if it might as well stay a call. One with a name can be linked.
    fn catching_callee(&mut self, cpu: &Cpu, returns_to: Value) -> Option<u64> {
        let calls: Vec<ActiveCall> = self.active_calls(cpu).copied().collect();
        let mut sites = calls.iter().skip(1).map(|call| call.returns_to).chain([returns_to]).take(calls.len());
        let handlers = self.survey.handlers.get_or_insert_with(|| Handlers::of(self.image));
        let catches = |site: Value| site.as_constant().and_then(|site| handlers.landing(self.image, site)).is_some();
        let owner = sites.position(catches).filter(|_| self.request.program.is_none())?;
        let is_named =
            |at: &usize| self.image.symbol_at(calls[*at].target).is_some_and(|it| it.address == calls[*at].target);
        let kept = (0..=owner).rfind(is_named).unwrap_or(owner);
        let may_stay = |call: &ActiveCall| !self.plan.followed.contains(&call.target) && self.looks_plain(call.target);
        calls[kept..].iter().all(may_stay).then_some(calls[kept].target)
    }

    /// Whether a `catch` covers the call that has just been entered.
    pub(super) fn may_catch(&mut self, cpu: &Cpu) -> bool {
        self.return_address(cpu).map_or(true, |returns_to| self.landing(cpu, returns_to).is_some())
    }

    /// Carries out the steps of a C++ exception that its own function catches.
    pub(super) fn call_exception_function(&mut self, cpu: &mut Cpu, name: &str) -> Result<Option<Control>, Stop> {
        self.seen.installs_handler |= INSTALLERS.contains(&name);
        if name.contains("setjmp") {
            self.keep_frame(cpu);
        }
        if !THROWERS.contains(&name) && !name.starts_with("__cxa_") {
            return Ok(None);
        }
        let (convention, none) = (Convention::default_for(self.abi), self.pointer(0));
        let caught = self.path.memory.fixed.known(&mut self.terms, CAUGHT, self.bits).unwrap_or(none);
        let returns_to = self.return_address(cpu)?;
        match name {
            "__cxa_begin_catch" | "__cxa_get_exception_ptr" if caught != none => {
                self.finish_call(cpu, convention, 0, name);
                cpu.set(Slot::AX, caught);
            }
            "__cxa_end_catch" if caught != none => {
                let (name, parameters) = ("__cxa_free_exception".to_owned(), vec![Scalar::Pointer]);
                let free = Callee {
                    name,
                    target: Target::Import,
                    parameters,
                    variadic: false,
                    results: Vec::new(),
                    passing: Default::default(),
                };
                // A whole program's exception is a block of its heap, which need not be freed.
                if self.request.program.is_none() {
                    self.emit_call(free, vec![caught], true)?;
                }
                self.path.memory.fixed.write(&mut self.terms, CAUGHT, none);
                self.finish_call(cpu, convention, 0, "__cxa_end_catch");
            }
            _ if THROWERS.contains(&name) => return self.throw(cpu, name, returns_to, caught != none),
            _ => return Ok(None),
        }
        Ok(Some(Control::Return(returns_to)))
    }

    fn throw(
        &mut self,
        cpu: &mut Cpu,
        name: &str,
        returns_to: Value,
        is_nested: bool,
    ) -> Result<Option<Control>, Stop> {
        let (unfollowed, catching) = (Err(Stop::Stuck(Cause::UnfollowedHandler)), &self.image.listed().catching);
        let is_caught_on_windows = self.abi.system == System::Windows
            && (self.is_guarded()
                || self
                    .active_addresses()
                    .chain([returns_to.offset()])
                    .any(|at| catching.iter().any(|it| it.contains(&at))));
        let landing = match self.landing(cpu, returns_to) {
            _ if is_nested || is_caught_on_windows => return unfollowed,
            None => return Ok(None),
            Some((landing, true)) if name == "__cxa_throw" && self.bits == 64 => landing,
            Some(_) => return unfollowed,
        };
        let [object, thrown, destructor] = [Slot::DI, Slot::SI, Slot::DX].map(|slot| cpu.stored(slot));
        let Some(thrown) = thrown.as_constant().filter(|_| destructor == destructor.like(0)) else { return unfollowed };
        // A class or a pointer may be caught as another type, and a pointer is handed over in another way.
        let mangled = self.type_name(thrown);
        let is_fundamental = mangled.as_ref().is_some_and(|name| name.len() == 1);
        let takes =
            |caught| caught == 0 || (caught == thrown && mangled.as_ref().is_some_and(|name| !name.starts_with('P')));
        let Some(clause) =
            landing.clauses.iter().find(|it| takes(it.caught) || !is_fundamental).filter(|it| takes(it.caught))
        else {
            return unfollowed;
        };
        self.seen.catches = true;
        self.path.memory.fixed.write(&mut self.terms, CAUGHT, object);
        self.finish_call(cpu, Convention::default_for(self.abi), 0, name);
        cpu.set(Slot::AX, object);
        cpu.set(Slot::DX, self.pointer(clause.selector));
        Ok(Some(Control::Jump(self.pointer(landing.pad))))
    }

    /// The mangled name of the type whose `type_info` is at `address`.
    fn type_name(&self, address: u64) -> Option<String> {
        let symbol =
            self.image.symbol_at(address).map(|it| &it.name).or(self.image.import_at(address).map(|it| &it.name));
        Some(symbol?.strip_prefix("_ZTI")?.split('@').next()?.to_owned())
    }

    /// Marks a call that has just been emitted, if a `catch` covers it. [`branch_on_exceptions`] makes the edge.
    pub(super) fn note_possible_throw(&mut self, cpu: &Cpu, name: &str, returns_to: Value) {
        let is_c = self.request.types.is_shipped(name) && !name.starts_with("_Z") && !name.starts_with("__cxa_");
        if is_c || name == "__cxa_allocate_exception" {
            return;
        }
        if let Some(callee) = self.catching_callee(cpu, returns_to) {
            self.restart.get_or_insert((Learner::Calls, vec![(Lesson::KeepCall(callee), Reason::Catches)]));
        } else if let Some((landing, _)) = self.landing(cpu, returns_to) {
            let bit = vec![Scalar::Integer { width: 1, signed: false }];
            let callee = self.declare_intrinsic(Intrinsic::Threw, Intrinsic::Threw.to_string(), Vec::new(), bit);
            let action =
                Action::Call { callee, arguments: Vec::new(), results: vec![self.terms.symbol(Facts::unknown(1))] };
            self.body.effects.push(crate::ir::Effect { action, origin: landing.pad });
        }
    }
}

/// Cuts each block after a call that may throw into a `catch`, with an unresolved edge to that.
pub fn branch_on_exceptions(flow: &mut Flow) {
    let mut index = 0;
    while index < flow.blocks.len() {
        let (callees, count, block) = (&flow.declarations.callees, flow.blocks.len(), &mut flow.blocks[index]);
        let is_mark = |action: &Action| matches!(action, Action::Call { callee, .. } if callees[callee.0].target == Target::Intrinsic(Intrinsic::Threw));
        if let Some(position) = block.effects.iter().position(|effect| is_mark(&effect.action)) {
            let (condition, address) = (block.effects[position].action.results()[0], block.effects[position].origin);
            let [taken, not_taken] =
                [count, count + 1].map(|target| Edge { target: BlockId(target), inputs: Vec::new() });
            let exit = std::mem::replace(&mut block.exit, Exit::Branch { condition, taken, not_taken });
            let rest = FlowBlock {
                phis: Vec::new(),
                effects: block.effects.split_off(position + 1),
                exit,
                origin: block.origin,
            };
            let exit = Exit::Unresolved { address, cause: Cause::UnfollowedHandler.to_string() };
            flow.blocks.extend([FlowBlock { phis: Vec::new(), effects: Vec::new(), exit, origin: address }, rest]);
        }
        index += 1;
    }
}
