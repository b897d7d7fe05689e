//! Weak imports, whose address is zero if no library defines them.

use super::attempt::Engine;
use crate::explore::evidence::live::Live;
use crate::ir::{Facts, Flow, Object, Storage, Value};
use crate::x86::{LONGEST_INSTRUCTION, decode};

impl Engine<'_> {
    /// A word that was read from the image. If it is a weak import's address, it may be zero instead.
    #[inline]
    pub(super) fn if_present(&mut self, word: Value) -> Value {
        let import = word.as_constant().filter(|_| word.width() == self.bits).and_then(|it| self.image.import_at(it));
        // Start-up, or the run up to a program's input, has already decided which libraries are there.
        match import.filter(|import| import.is_weak && self.request.started.is_none() && self.request.program.is_none())
        {
            Some(import) if !self.is_jumping() => {
                let unknown = || self.terms.symbol(Facts::unknown(self.bits));
                let address = *self.inputs.weak_imports.entry(import.address).or_insert_with(unknown);
                let is_absent = self.terms.equal(address, address.like(0));
                self.terms.select(is_absent, word.like(0), word)
            }
            _ => word,
        }
    }

    /// Code that calls through the word has no doubt about it.
    #[cold]
    fn is_jumping(&self) -> bool {
        let mut bytes = [0; LONGEST_INSTRUCTION];
        let length = self.image.peek_into(self.terms.origin, &mut bytes);
        decode(&bytes[..length], self.terms.origin, self.bits).ends_run()
    }

    pub(super) fn declare_weak_imports(&self, live: &Live, flow: &mut Flow) {
        for (&address, &symbol) in self.inputs.weak_imports.iter().filter(|(_, symbol)| live.has(**symbol)) {
            let Some(import) = self.image.import_at(address) else { continue };
            let (name, storage, size) = (import.name.clone(), Storage::External { address }, import.size);
            flow.declarations.objects.push(Object { name, storage, size, bytes: Vec::new(), pointers: Vec::new() });
            flow.objects.push(symbol);
        }
    }
}
