//! Several functions that call each other and share their globals.

use super::{Callee, Declarations, Function, Object, Storage, Target};
use crate::Error;
use rustc_hash::FxHashMap;

/// Each function declares for itself the objects that it uses. Where two declare a global at one address, it is one
/// object, and they must declare it alike.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Module {
    /// Never empty. The first is the one that was asked for. Their names differ.
    pub functions: Vec<Function>,
}

impl From<Function> for Module {
    fn from(function: Function) -> Module {
        Module { functions: vec![function] }
    }
}

/// Equal for the declarations of one object in different functions.
pub type SharedObject<'a> = (&'static str, u64, &'a str);

impl Object {
    /// `None` for a local.
    pub fn identity(&self) -> Option<SharedObject<'_>> {
        let place = match self.storage {
            Storage::Global { address, .. } | Storage::External { address } => address,
            Storage::Thread { offset } => offset as u64,
            Storage::Local { .. } => return None,
        };
        Some((self.storage.keyword(), place, &self.name))
    }
}

impl Module {
    /// The position of the function that `caller` reaches through `callee`, if it is one of these.
    pub fn called(&self, caller: &Declarations, callee: &Callee) -> Option<usize> {
        let Target::Internal { address } = callee.target else { return None };
        let named = |name: &str| self.functions.iter().position(|function| function.declarations.name == name);
        // A signature may have given a recursive function another name than its symbol's.
        named(&callee.name).or_else(|| named(&caller.name).filter(|_| address == caller.address))
    }

    /// Checks what the functions promise each other. Each must be valid by itself.
    pub fn verify_links(&self) -> Result<(), Error> {
        let mut globals: FxHashMap<u64, (usize, &Object)> = FxHashMap::default();
        for (index, function) in self.functions.iter().enumerate() {
            let declared = &function.declarations;
            let fail = |cause| Err(Error::InvalidIr { place: format!("function {}", index + 1), cause });
            if self.functions[..index].iter().any(|earlier| earlier.declarations.name == declared.name) {
                return fail("an earlier function has its name");
            }
            if declared.pointer_width != self.functions[0].declarations.pointer_width {
                return fail("its pointers are not as wide as the first function's");
            }
            for object in &declared.objects {
                let Storage::Global { address, .. } = object.storage else { continue };
                let (owner, first) = *globals.entry(address).or_insert((index, object));
                let is_alike =
                    first.identity() == object.identity() && first.size == object.size && first.bytes == object.bytes;
                if owner != index && !is_alike {
                    return fail("it declares a global otherwise than an earlier function does");
                }
            }
        }
        Ok(())
    }
}

impl std::fmt::Display for Module {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        for (index, function) in self.functions.iter().enumerate() {
            write!(f, "{}{function}", if index == 0 { "" } else { "\n" })?;
        }
        Ok(())
    }
}
