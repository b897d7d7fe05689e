//! C types.

use super::Convention;
use crate::ir::Scalar;
use std::sync::Arc;

const FLOATS: [&str; 5] = ["float", "double", "long double", "unaligned_f32", "unaligned_f64"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Type {
    Void,
    /// `name` spells a type of this width on Linux too, which `long` from Windows would not.
    Integer {
        name: &'static str,
        width: u8,
        signed: bool,
    },
    /// A built-in type that is no integer of up to 64 bits, such as `double`.
    Opaque {
        name: &'static str,
        size: u64,
        align: u64,
    },
    Pointer(Arc<Type>),
    /// A length of zero is an unknown one.
    Array(Arc<Type>, u64),
    /// The definition is looked up by tag, because it may come later or never.
    Record {
        tag: Arc<str>,
        is_union: bool,
    },
    Enumeration(Arc<Enumeration>),
    Function(Arc<Prototype>),
    Alias(Arc<Alias>),
    Const(Arc<Type>),
}

/// A `typedef`.
#[derive(Debug, PartialEq, Eq)]
pub struct Alias {
    pub name: String,
    pub target: Type,
    depth: usize,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Enumeration {
    pub tag: Option<String>,
    pub members: Vec<(String, i128)>,
    /// An integer type.
    pub representation: Type,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Prototype {
    pub result: Type,
    pub parameters: Vec<(Option<String>, Type)>,
    pub variadic: bool,
    pub never_returns: bool,
    /// As written; it may not apply to the ABI.
    pub convention: Option<Convention>,
}

/// A struct or union with its layout.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    pub is_union: bool,
    /// False when the tag was made up.
    pub is_tagged: bool,
    pub fields: Vec<Field>,
    pub size: u64,
    pub align: u64,
    /// How deep records nest in it by value.
    pub depth: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Field {
    /// `None` for an anonymous struct or union, and for a bit-field that only pads.
    pub name: Option<String>,
    pub of: Type,
    pub offset: u64,
    /// A bit-field's first bit, counted from `offset`, and its width.
    pub bits: Option<(u8, u8)>,
}

impl Type {
    pub const CHAR: Type = Type::Integer { name: "char", width: 8, signed: true };
    pub const BOOL: Type = Type::Integer { name: "bool", width: 8, signed: false };
    /// As 64-bit System V has it.
    pub const LONG_DOUBLE: Type = Type::Opaque { name: "long double", size: 16, align: 16 };
    /// Whatever fills a vector register, such as a `__m128i` or a `__float128`.
    pub const VECTOR: Type = Type::Opaque { name: "u64x2", size: 16, align: 16 };
    pub const INT: Type = Type::Integer { name: "int", width: 32, signed: true };

    /// The `<stdint.h>` type of 8, 16, 32 or 64 bits.
    pub fn integer(width: u8, signed: bool) -> Type {
        let names = match width {
            8 => ["uint8_t", "int8_t"],
            16 => ["uint16_t", "int16_t"],
            32 => ["uint32_t", "int32_t"],
            _ => ["uint64_t", "int64_t"],
        };
        Type::Integer { name: names[usize::from(signed)], width, signed }
    }

    pub fn of_scalar(scalar: Scalar) -> Type {
        match scalar {
            Scalar::Integer { width: 1, .. } => Type::BOOL,
            Scalar::Integer { width, signed } => Type::integer(width, signed),
            Scalar::Half { .. } => Type::integer(64, false),
            Scalar::Pointer => Type::Void.pointer(),
            Scalar::Float { width: 32 } => Type::Opaque { name: "float", size: 4, align: 4 },
            Scalar::Float { .. } => Type::Opaque { name: "double", size: 8, align: 8 },
        }
    }

    pub fn pointer(self) -> Type {
        Type::Pointer(Arc::new(self))
    }

    pub fn array(self, length: u64) -> Type {
        Type::Array(Arc::new(self), length)
    }

    pub fn constant(self) -> Type {
        match self {
            Type::Array(element, length) => Type::clone(&element).constant().array(length),
            _ if self.is_const() => self,
            _ => Type::Const(Arc::new(self)),
        }
    }

    pub(super) fn named(self, name: &str) -> Type {
        Type::Alias(Arc::new(Alias { name: name.to_owned(), depth: self.depth() + 1, target: self }))
    }

    /// Without the typedefs and qualifiers on the outside.
    pub fn plain(&self) -> &Type {
        match self {
            Type::Alias(alias) => alias.target.plain(),
            Type::Const(inner) => inner.plain(),
            _ => self,
        }
    }

    /// A type that a variable can be assigned in: the same, without `const` on the outside.
    pub fn unqualified(&self) -> Type {
        match self {
            Type::Const(inner) => inner.unqualified(),
            Type::Alias(alias) if self.is_const() => alias.target.unqualified(),
            _ => self.clone(),
        }
    }

    /// Whether C takes both for one type, but for a `const` on the outside. It may say no where C says yes.
    pub fn is_compatible(&self, other: &Type) -> bool {
        let spelling = |name: &'static str| match name {
            "uint8_t" => "unsigned char",
            "int8_t" => "signed char",
            "uint16_t" => "unsigned short",
            "int16_t" => "short",
            "uint32_t" => "unsigned",
            "int32_t" => "int",
            _ => name,
        };
        match (self.plain(), other.plain()) {
            (Type::Integer { name: a, .. }, Type::Integer { name: b, .. }) => spelling(a) == spelling(b),
            (Type::Pointer(a), Type::Pointer(b)) => a.is_const() == b.is_const() && a.is_compatible(b),
            (Type::Array(a, m), Type::Array(b, n)) => m == n && a.is_compatible(b),
            (a, b) => a == b,
        }
    }

    pub fn is_const(&self) -> bool {
        match self {
            Type::Alias(alias) => alias.target.is_const(),
            Type::Array(element, _) => element.is_const(),
            _ => matches!(self, Type::Const(_)),
        }
    }

    pub fn pointee(&self) -> Option<&Type> {
        match self.plain() {
            Type::Pointer(target) => Some(target),
            _ => None,
        }
    }

    /// `None` unless this is an integer, a pointer, a `float` or a `double`.
    pub fn scalar(&self) -> Option<Scalar> {
        match self.plain() {
            &Type::Integer { width, signed, .. } => Some(Scalar::Integer { width, signed }),
            Type::Enumeration(enumeration) => enumeration.representation.scalar(),
            Type::Pointer(_) => Some(Scalar::Pointer),
            // On Windows, a `long double` is a `double`.
            &Type::Opaque { name, size: size @ (4 | 8), .. } if FLOATS.contains(&name) => {
                Some(Scalar::Float { width: 8 * size as u8 })
            }
            _ => None,
        }
    }

    /// How deep a walk over this type recurses, not counting the fields of records.
    pub(super) fn depth(&self) -> usize {
        match self {
            Type::Pointer(inner) | Type::Array(inner, _) | Type::Const(inner) => inner.depth() + 1,
            Type::Function(prototype) => {
                let parameters = prototype.parameters.iter().map(|(_, of)| of.depth());
                parameters.fold(prototype.result.depth(), usize::max) + 1
            }
            Type::Alias(alias) => alias.depth,
            _ => 0,
        }
    }
}
