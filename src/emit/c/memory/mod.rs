//! From addresses to places: which value is the pointer, what it points to, and which field an access means.

mod halves;
mod infer;
mod layout;
mod path;
mod sum;
mod typing;

pub use path::{Path, Step, Want};
pub use typing::Typing;

use crate::ir::{Declarations, Module, SharedObject};
use crate::types::{Record, Type, Types};
use std::collections::BTreeMap;
use std::sync::Arc;

/// What the functions of one file must agree on.
pub struct Shared<'a> {
    pub catalog: Catalog<'a>,
    /// The type that the first function to use each global gave it.
    objects: BTreeMap<SharedObject<'a>, Type>,
    is_module: bool,
}

impl<'a> Shared<'a> {
    pub fn new(module: &Module, types: &'a Types) -> Shared<'a> {
        Shared { catalog: Catalog::new(types), objects: BTreeMap::new(), is_module: module.functions.len() > 1 }
    }

    /// Takes over what one function's typing settled.
    pub fn adopt(&mut self, declared: &'a Declarations, typing: &Typing<'a>) {
        self.catalog = typing.catalog.clone();
        let typed = declared.objects.iter().zip(&typing.objects);
        self.objects.extend(typed.filter_map(|(object, of)| object.identity().zip(of.clone())));
    }
}

/// The user's types, and the structs that the emitter made.
#[derive(Clone)]
pub struct Catalog<'a> {
    pub types: &'a Types,
    made: BTreeMap<Arc<str>, Record>,
}

impl Catalog<'_> {
    pub fn new(types: &Types) -> Catalog<'_> {
        Catalog { types, made: BTreeMap::new() }
    }

    pub fn record(&self, tag: &str) -> Option<&Record> {
        self.made.get(tag).or_else(|| self.types.record(tag))
    }

    pub fn is_made(&self, tag: &str) -> bool {
        self.made.contains_key(tag)
    }

    /// Adds a struct under a free tag that starts with `stem`, unless an equal one is there.
    pub fn add(&mut self, stem: &str, record: Record) -> Type {
        let mut tags = (1..).map(|number| format!("{stem}{number}"));
        let is_usable =
            |tag: &String| !self.types.has_tag(tag) && self.made.get(&**tag).is_none_or(|old| *old == record);
        let tag: Arc<str> = tags.find(is_usable).unwrap_or_default().into();
        self.made.insert(tag.clone(), record);
        Type::Record { tag, is_union: false }
    }

    /// `None` for an incomplete type.
    pub fn size_of(&self, of: &Type) -> Option<u64> {
        match of.plain() {
            Type::Record { tag, .. } => self.record(tag).map(|record| record.size),
            Type::Array(element, length) => self.size_of(element)?.checked_mul(*length),
            other => self.types.size_of(other),
        }
    }

    /// The distance between neighbours of this type. `None` if it has none, as with a flexible array at its end.
    pub fn stride_of(&self, of: &Type) -> Option<i64> {
        let is_open = match of.plain() {
            Type::Record { tag, .. } => matches!(self.record(tag)?.fields.last()?.of.plain(), Type::Array(_, 0)),
            _ => false,
        };
        self.size_of(of).filter(|&size| size != 0 && !is_open).and_then(|size| i64::try_from(size).ok())
    }
}

/// An integer that may sit at any address and overlap any other type, as a machine's accesses do.
pub fn unaligned(width: u8, signed: bool) -> Type {
    let names = match width {
        8 => return Type::integer(8, signed),
        16 => ["unaligned_u16", "unaligned_s16"],
        32 => ["unaligned_u32", "unaligned_s32"],
        _ => ["unaligned_u64", "unaligned_s64"],
    };
    Type::Integer { name: names[usize::from(signed)], width, signed }
}

fn common_divisor(numbers: impl IntoIterator<Item = i64>) -> u64 {
    numbers.into_iter().fold(0, |mut a, b| {
        let mut b = b.unsigned_abs();
        while b != 0 {
            (a, b) = (b, a % b);
        }
        a
    })
}
