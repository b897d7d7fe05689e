//! Writes recovered functions back into their file.
//!
//! Each function is lifted and compiled on its own ([`Patcher::prepare`]). Then the code of all goes into one new
//! section, each old entry becomes a jump there, and the new file is loaded and checked ([`Patcher::finish`]). A
//! function that fails at any step is left as it was.

mod addresses;
mod base;
mod bytes;
mod container;
mod elf;
mod entry;
mod macho;
mod outcome;
mod pe;
mod verify;

pub use outcome::{Patched, PatchedFunction};

use crate::check::{self, Subject};
use crate::codegen::{self, Compiled, Contract, FIRST_VECTOR, Layout, Platform, Slots, Unsupported};
use crate::ir::{Callee, Function, Scalar, Target};
use crate::types::{Abi, Signature};
use crate::{Error, Image, Lifted, Notes, Options, Progress};
use base::Base;
use container::{Container, NewCode, Placed};
use entry::Site;
use std::collections::BTreeSet;

/// Functions start at multiples of this, with breakpoints between them.
const FUNCTION_ALIGNMENT: usize = 16;
const BREAKPOINT: u8 = 0xcc;

/// Patches the functions that `functions` name, one [`Options`] for each.
///
/// A function that is partial or fails its check is no error: it is left as it was, and the result says why.
pub fn patch(image: &Image, functions: &[Options]) -> Result<Patched, Error> {
    let patcher = Patcher::new(image)?;
    let replacements = functions.iter().map(|options| patcher.prepare(options, &mut |_| {}));
    patcher.finish(replacements.collect::<Result<_, _>>()?)
}

/// [`patch`] in two steps, so that functions can be prepared on several threads, and renamed.
pub struct Patcher {
    image: Image,
    was_packed: bool,
    container: Box<dyn Container>,
    base: Base,
    slots: Slots,
}

/// A function that is ready to go into the file, or the reason why it is not.
pub struct Replacement {
    summary: PatchedFunction,
    code: Option<Code>,
}

struct Code {
    lifted: Box<Lifted>,
    /// One for each function of the module.
    units: Vec<Unit>,
}

struct Unit {
    name: String,
    site: Site,
    compiled: Compiled,
}

impl Replacement {
    /// A function at `address` that could not be lifted at all, to be reported with the others.
    pub fn failed(address: u64, cause: String) -> Replacement {
        let summary = PatchedFunction::new(format!("sub_{address:x}"), address);
        Replacement { summary: PatchedFunction { left_because: Some(cause), ..summary }, code: None }
    }

    /// Gives the new code the names that `notes` give its functions.
    pub fn rename(&mut self, notes: &Notes) {
        let units = self.code.iter_mut().flat_map(|code| &mut code.units).map(|unit| &mut unit.name);
        for name in units.chain([&mut self.summary.name]) {
            notes.names.get(&format!("@{name}")).into_iter().for_each(|new| name.clone_from(new));
        }
    }

    fn give_up(&mut self, Unsupported(cause): Unsupported, base: &Base) {
        self.code = None;
        self.summary.left_because = Some(base.restate(&cause));
        (self.summary.symbol, self.summary.code) = (None, None);
    }
}

impl Patcher {
    /// Unpacks the file if it is packed. Fails if nothing can be added to it.
    pub fn new(image: &Image) -> Result<Patcher, Error> {
        let unpacked = unpacked(image)?;
        let (was_packed, image) = (unpacked.is_some(), unpacked.unwrap_or_else(|| image.clone()));
        let container = container::open(&image)?;
        let base = Base::for_lifting(&image, container.rules().is_movable)?;
        Ok(Patcher { image, was_packed, slots: Slots::of(&base.image), container, base })
    }

    /// The file that is patched, in which to look for functions: the unpacked one, if it was packed.
    pub fn image(&self) -> &Image {
        &self.image
    }

    /// Lifts and compiles one function. Only bad options are an error.
    pub fn prepare(&self, options: &Options, progress: &mut dyn FnMut(Progress)) -> Result<Replacement, Error> {
        if options.program || options.region {
            return Err(Error::NotPatchable("only whole functions are patched: name one with --at".into()));
        }
        let mut lifted = self.base.lift(&self.image, options, progress)?;
        let summary = PatchedFunction::of(&lifted, &self.base);
        let mut replacement = Replacement { summary, code: None };
        match self.compile(&mut lifted, options) {
            Ok(units) => replacement.code = Some(Code { lifted: Box::new(lifted), units }),
            Err(cause) => replacement.give_up(cause, &self.base),
        }
        Ok(replacement)
    }

    fn compile(&self, lifted: &mut Lifted, options: &Options) -> Result<Vec<Unit>, Unsupported> {
        verify::is_whole(lifted)?;
        let ask = &|| Base::second_opinion(&self.image, options);
        let has_named = addresses::name_all(&mut lifted.module.functions, &lifted.image, &self.base, ask)?;
        // The check may have failed only because an address was left as a number.
        if has_named && lifted.failed_check() {
            lifted.report.check = Some(check::check(&lifted.subject(), lifted.check_steps));
        }
        if let Some(check) = lifted.report.check.as_ref().filter(|_| lifted.failed_check()) {
            return Err(Unsupported(format!("its lift failed the check {check}")));
        }
        let unit = |(function, signature)| self.compile_one(lifted, function, signature);
        lifted.module.functions.iter().zip(&lifted.signatures).map(unit).collect()
    }

    fn compile_one(&self, lifted: &Lifted, function: &Function, signature: &Signature) -> Result<Unit, Unsupported> {
        let (rules, declared) = (self.container.rules(), &function.declarations);
        let site = Site::at(declared.address, &self.base, &lifted.image, &*self.container)?;
        let subject = Subject { function, signature, ..lifted.subject() };
        let platform = Platform {
            image: &self.base.image,
            slots: &self.slots,
            abi: Abi::of(&self.image),
            addressing: rules.addressing.moved(self.base.slide),
            thread_data: rules.thread_data.moved(self.base.slide),
            prototype: &|callee: &Callee| subject.prototype(callee),
        };
        let compiled = codegen::compile(function, &contract(lifted, function, signature), platform)?;
        Ok(Unit { name: self.base.restate(&declared.name), site, compiled })
    }

    /// Writes the new file, and checks each function in it. Of two replacements for one function, the first counts.
    pub fn finish(&self, mut replacements: Vec<Replacement>) -> Result<Patched, Error> {
        let mut seen = BTreeSet::new();
        replacements.retain(|replacement| seen.insert(replacement.summary.address));
        // Leaving a function out moves the others, so they are written and checked again.
        loop {
            let (mut warnings, count) = (Vec::new(), ready_count(&replacements));
            let file = match self.write(&mut replacements, &mut warnings)? {
                Some(file) => file,
                None if count == 0 => self.image.file().to_vec(),
                None => continue,
            };
            if count > 0 {
                self.check(&file, &mut replacements)?;
            }
            if ready_count(&replacements) == count {
                let functions = replacements.into_iter().map(|replacement| replacement.summary).collect();
                if self.was_packed {
                    warnings.push("it was unpacked first, and no longer runs its loader".into());
                }
                return Ok(Patched { file, functions, warnings });
            }
        }
    }

    /// `None` if there is nothing to write, or a function had to be left out.
    fn write(&self, replacements: &mut [Replacement], warnings: &mut Vec<String>) -> Result<Option<Vec<u8>>, Error> {
        let (mut file, mut bytes, mut placed) = (self.image.file().to_vec(), Vec::new(), Vec::new());
        let mut names: BTreeSet<String> = self.image.functions().map(|symbol| symbol.name.clone()).collect();
        let mut sites = BTreeSet::new();
        for (index, replacement) in replacements.iter_mut().enumerate() {
            for (position, unit) in replacement.code.iter().flat_map(|code| &code.units).enumerate() {
                // Several functions may call one that was recovered with each of them.
                let is_new = sites.insert(unit.site.overwritten.start);
                if !is_new && position > 0 {
                    continue;
                }
                let address = match self.place(unit, &mut file, &mut bytes) {
                    Ok(address) => address,
                    Err(cause) => {
                        replacement.give_up(cause, &self.base);
                        return Ok(None);
                    }
                };
                let name = unused_name(&unit.name, &mut names);
                if position == 0 {
                    replacement.summary.code = Some(address..address + unit.compiled.size() as u64);
                    replacement.summary.symbol = Some(name.clone());
                }
                placed.push((index, position, name, address));
            }
        }
        if placed.is_empty() {
            return Ok(None);
        }
        let functions = placed.iter().map(|(index, position, name, address)| {
            let Unit { site, compiled, .. } =
                &replacements[*index].code.as_ref().expect("it was placed").units[*position];
            Placed { name, address: *address, compiled, overwritten: site.overwritten.clone() }
        });
        self.container.extend(file, NewCode { bytes, functions: functions.collect() }, warnings).map(Some)
    }

    /// Appends a function to the new code, and makes its old entry jump there. Gives its address.
    fn place(&self, unit: &Unit, file: &mut [u8], code: &mut Vec<u8>) -> Result<u64, Unsupported> {
        code.resize(code.len().next_multiple_of(FUNCTION_ALIGNMENT), BREAKPOINT);
        let (address, bits) = (self.container.code_address() + code.len() as u64, self.image.bits());
        code.extend(unit.compiled.link(Layout { bits, address, slide: self.base.slide })?);
        unit.site.redirect(file, address, bits).map(|()| address)
    }

    fn check(&self, file: &[u8], replacements: &mut [Replacement]) -> Result<(), Error> {
        let loaded = self.base.load(file)?;
        for replacement in replacements {
            let Some(code) = &replacement.code else { continue };
            match verify::patch(code, &loaded, self.container.code_address() + self.base.slide) {
                Ok(check) => replacement.summary.check = check.map(|check| self.base.restate_check(check)),
                Err(cause) => replacement.give_up(cause, &self.base),
            }
        }
        Ok(())
    }
}

/// The file that the loader leaves, if it changes the program's code. A loader that only prepares for it stays.
fn unpacked(image: &Image) -> Result<Option<Image>, Error> {
    let unpacked = crate::is_packed(image).then(|| crate::unpack(image, crate::LOADER_STEPS, &mut |_| {}));
    let Some(unpacked) = unpacked.and_then(Result::ok).filter(|unpacked| unpacked.was_packed) else { return Ok(None) };
    match unpacked.stop {
        Some(cause) => Err(Error::NotPatchable(format!("it is packed, and its loader stopped: {cause}"))),
        None => Image::parse_within(&unpacked.file, base::NO_LIMITS).map(Some),
    }
}

/// A compiler may know which registers a function really changes, and have its callers keep values in the others.
fn contract(lifted: &Lifted, function: &Function, signature: &Signature) -> Contract {
    const STACK_POINTER: u8 = 4;
    let (bits, is_first) = (function.declarations.pointer_width, std::ptr::eq(function, lifted.function()));
    let results: &[u8] = match function.declarations.result {
        None => &[],
        Some(Scalar::Float { .. }) => &[FIRST_VECTOR],
        Some(result) if result.width(bits) > bits || function.declarations.second_result().is_some() => &[0, 2],
        Some(_) => &[0],
    };
    // Of a further function, only what its callers here found is known.
    let callees = lifted.module.functions.iter().flat_map(|caller| &caller.declarations.callees);
    let calls = callees.filter(|callee| callee.target == Target::Internal { address: function.declarations.address });
    let own = if is_first { !lifted.changed_registers } else { 0 };
    let kept = calls.fold(own, |kept, callee| kept | callee.passing.kept);
    let is_untouched = |number: &u8| kept >> number & 1 == 1 && !results.contains(number);
    let is_preserved = |number: &u8| signature.convention.preserved().contains(number) || is_untouched(number);
    let numbers = (0..bits / 4).filter(|&number| number != STACK_POINTER).chain(FIRST_VECTOR..FIRST_VECTOR + bits / 4);
    Contract {
        parameters: signature.places(),
        popped_bytes: if is_first { lifted.popped_bytes } else { signature.popped_bytes() },
        preserved: numbers.filter(is_preserved).collect(),
    }
}

fn ready_count(replacements: &[Replacement]) -> usize {
    replacements.iter().filter(|replacement| replacement.code.is_some()).count()
}

/// The old entry keeps its symbol, and an address is not a name.
fn unused_name(wanted: &str, taken: &mut BTreeSet<String>) -> String {
    let wanted = wanted.replace('\0', "");
    let plain = Some(wanted.clone()).filter(|name| !name.is_empty() && !name.starts_with("sub_"));
    let suffixed =
        (1..).map(|count| if count == 1 { format!("{wanted}_unvirt") } else { format!("{wanted}_unvirt{count}") });
    plain.into_iter().chain(suffixed).find(|name| taken.insert(name.clone())).expect("there is no end of names")
}
