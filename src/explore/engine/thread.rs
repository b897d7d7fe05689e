//! What `fs` and `gs` lead to: thread-local storage, the stack cookie, and on Windows the TEB and PEB.

use super::attempt::Engine;
use super::inputs::Thread;
use super::stop::Stop;
use crate::emulate::{PEB_OFFSET, THREAD_BLOCKS_OFFSET, THREAD_DATA_OFFSET};
use crate::explore::evidence::live::Live;
use crate::ir::{Flow, Object, Storage, Substitution, Value, signed};
use crate::types::System;
use crate::x86::{Control, Cpu, Slot};

/// The sizes declared for the system's own blocks. They hold every documented field.
const TEB_SIZE: u64 = 0x1800;
const PEB_SIZE: u64 = 0x800;
const TCB_SIZE: u64 = 0x40;

impl Engine<'_> {
    pub(super) fn set_segments(&self, cpu: &mut Cpu) {
        let uses_fs = match self.abi.system {
            System::Windows => self.bits == 32,
            System::Linux => self.bits == 64,
            System::Darwin => false,
        };
        cpu.set(Slot::FS_BASE, if uses_fs { self.thread.pointer } else { self.pointer(0) });
        cpu.set(Slot::GS_BASE, if uses_fs { self.pointer(0) } else { self.thread.pointer });
    }

    /// The fields whose values the platform fixes. `address` is in normal form.
    pub(super) fn load_thread(&mut self, address: Value, width: u8) -> Option<Value> {
        let Thread { pointer, cookie, peb, blocks, block } = self.thread;
        let (base, offset) = (address.base(), signed(address.offset(), self.bits));
        let checks_machine = self.image.loaded().is_some_and(|loaded| !loaded.cpu_checks.is_empty());
        let version = crate::emulate::version_field(self.bits, offset, width).filter(|_| base == peb && checks_machine);
        if let Some(version) = version {
            return Some(Value::constant(version, width));
        }
        if width != self.bits || offset % self.word() as i64 != 0 {
            return None;
        }
        // The fields are all pointers, so one index serves both word sizes.
        match (self.abi.system, offset / self.word() as i64) {
            (System::Linux, 0 | 2) | (System::Windows, 6) if base == pointer => Some(pointer),
            (System::Linux, 5) if base == pointer => Some(cookie),
            (System::Windows, 11) if base == pointer => Some(blocks),
            (System::Windows, 12) if base == pointer => Some(peb),
            (System::Windows, 2) if base == peb => Some(self.pointer(self.image.base())),
            // Whichever index the loader gave this module, its entry is this module's block.
            (System::Windows, _) if crate::memory::Linear::of(&self.terms, base).has_base(blocks) => Some(block),
            _ => None,
        }
    }

    /// Carries out the call by which a library finds one of its own thread-local variables, if `name` is that.
    pub(super) fn find_thread_variable(&mut self, cpu: &mut Cpu, name: &str) -> Result<Option<Control>, Stop> {
        // The argument points to a module and an offset, or on Darwin to a thunk, a key and an offset.
        let (register, position) = match (name, self.bits) {
            ("__tls_get_addr", 64) => (Slot::DI, 1),
            ("___tls_get_addr", 32) => (Slot::AX, 1),
            ("_tlv_bootstrap", bits) => (if bits == 64 { Slot::DI } else { Slot::AX }, 2),
            _ => return Ok(None),
        };
        let field = |index: u64| {
            let at = cpu.stored(register).as_constant()?.wrapping_add(index * self.word());
            self.image.read(at, self.bits / 8)
        };
        // The loader numbers this module 1.
        let offset = field(position).filter(|_| position == 2 || field(0) == Some(1));
        let Some((offset, template)) = offset.zip(self.image.thread_template()) else { return Ok(None) };
        let returns_to = self.return_address(cpu)?;
        cpu.set(Slot::SP, cpu.stored(Slot::SP).plus(self.word()));
        cpu.set(Slot::AX, self.thread.pointer.plus(offset.wrapping_sub(template.size)));
        Ok(Some(Control::Return(returns_to)))
    }

    /// The stack cookie, if that is the variable at `address`.
    pub(super) fn cookie_at(&self, address: u64, width: u8) -> Option<Value> {
        if self.image.stack_cookie() == Some(address) {
            // Its check also wants the top 16 bits clear, as the file's value has them.
            return Some(Value::constant(self.image.read(address, width / 8)?, width));
        }
        let is_guard = width == self.bits
            && self.image.import_at(address).is_some_and(|import| import.name == "__stack_chk_guard");
        is_guard.then_some(self.thread.cookie)
    }

    pub(super) fn declare_thread_objects(&mut self, live: &Live, flow: &mut Flow, substitution: &mut Substitution) {
        let Thread { pointer, peb, blocks, block, .. } = self.thread;
        let template = self.image.thread_template();
        let size = template.map_or(0, |template| template.size);
        let initial = template.map_or(&[][..], |template| self.image.stored(&template.initial));
        let objects: &[(_, _, _, _, _, &[u8])] = match self.abi.system {
            System::Windows => &[
                (pointer, "teb", 0, 0, TEB_SIZE, &[]),
                (peb, "peb", PEB_OFFSET, 0, PEB_SIZE, &[]),
                (blocks, "thread_blocks", THREAD_BLOCKS_OFFSET, 0, self.word(), &[]),
                (block, "thread_data", THREAD_DATA_OFFSET, 0, size.max(1), initial),
            ],
            _ => &[(pointer, "thread_data", 0, size, size + TCB_SIZE, initial)],
        };
        for &(symbol, name, at, below, size, bytes) in objects.iter().filter(|(symbol, ..)| live.has(*symbol)) {
            template.inspect(|template| self.image.record(template.initial.start, bytes.len() as u64));
            let storage = Storage::Thread { offset: at as i64 - below as i64 };
            flow.declarations.objects.push(Object {
                name: name.to_owned(),
                storage,
                size,
                bytes: bytes.to_vec(),
                pointers: Vec::new(),
            });
            let address = self.terms.symbol(self.terms.facts(symbol));
            flow.objects.push(address);
            substitution.replace(symbol, address.plus(below));
        }
    }
}
