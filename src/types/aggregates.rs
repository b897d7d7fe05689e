//! Small structs that are passed by value, as the scalars that carry them.

use super::{Convention, System, Type, Types};
use crate::ir::Scalar;

/// A larger struct would be too many parameters to read.
const MOST_WORDS: u64 = 16;

impl Types {
    /// The types that stand for a parameter of the struct type `of`. `None` if it is copied to the stack of a 64-bit
    /// function, which no list of scalars can say.
    pub(super) fn carriers(&self, of: &Type, convention: Convention) -> Option<Vec<Type>> {
        let size = self.size_of(of).filter(|&size| size > 0)?;
        match convention {
            Convention::Windows64 if matches!(size, 1 | 2 | 4 | 8) => Some(vec![Type::integer(8 * size as u8, false)]),
            Convention::Windows64 => Some(vec![of.clone().pointer()]),
            Convention::SystemV if size <= 16 => {
                let mut has_integer = [false; 2];
                self.classify(of, 0, &mut has_integer)?;
                let carrier = |start: u64| {
                    let width = 8 * (size - start).min(8).next_power_of_two() as u8;
                    let is_integer = has_integer[start as usize / 8];
                    if is_integer { Type::integer(width, false) } else { Type::of_scalar(Scalar::Float { width }) }
                };
                Some((0..size).step_by(8).map(carrier).collect())
            }
            Convention::Cdecl | Convention::Stdcall if size <= 4 * MOST_WORDS => {
                Some(vec![Type::integer(32, false); size.div_ceil(4) as usize])
            }
            _ => None,
        }
    }

    /// The type that carries a struct result. `Some(None)` if the caller passes a place for it, as a first argument
    /// that is also returned.
    pub(super) fn result_carrier(&self, of: &Type, convention: Convention) -> Option<Option<Type>> {
        match (self.size_of(of)?, convention) {
            (17.., Convention::SystemV) => Some(None),
            (_, Convention::SystemV) => {
                <[Type; 1]>::try_from(self.carriers(of, convention)?).ok().map(|[only]| Some(only))
            }
            // A System V callee pops that argument, which no convention here says.
            _ if self.abi.bits == 32 && self.abi.system != System::Windows => None,
            (size @ (1 | 2 | 4 | 8), _) => Some(Some(Type::integer(8 * size as u8, false))),
            _ => Some(None),
        }
    }

    /// Notes which eight bytes hold something other than floating-point numbers. `None` for a misaligned field.
    fn classify(&self, of: &Type, offset: u64, has_integer: &mut [bool; 2]) -> Option<()> {
        match of.plain() {
            Type::Record { tag, .. } => self.record(tag)?.fields.iter().try_for_each(|field| match field.bits {
                Some(_) => has_integer.get_mut((offset + field.offset) as usize / 8).map(|it| *it = true),
                None => self.classify(&field.of, offset + field.offset, has_integer),
            }),
            Type::Array(element, length) => {
                let size = self.size_of(element)?;
                (0..(*length).min(16)).try_for_each(|index| self.classify(element, offset + index * size, has_integer))
            }
            _ => {
                let scalar = of.scalar().filter(|scalar| offset.is_multiple_of((scalar.width(64) / 8).into()))?;
                *has_integer.get_mut(offset as usize / 8)? |= !matches!(scalar, Scalar::Float { .. });
                Some(())
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::types::Place::{Register, Stack, Vector};
    use crate::types::{Abi, System, Types};

    #[test]
    fn numbers_and_small_structs_go_where_the_abi_says() {
        let header = "struct mixed { float x, y; int n; }; struct large { long long a[3]; };";
        let places = |bits, system, text| {
            Types::parse(Some(header), Abi { bits, system }).unwrap().signature(text).map(|it| it.places())
        };
        let plain = "int f(double a, int b, struct mixed c)";
        assert_eq!(places(64, System::Linux, plain).unwrap(), [Vector(0), Register(7), Vector(1), Register(6)]);
        assert_eq!(places(64, System::Windows, plain).unwrap(), [Vector(0), Register(2), Register(8)]);
        assert_eq!(places(32, System::Linux, plain).unwrap(), [4, 12, 16, 20, 24].map(Stack));
        assert_eq!(places(64, System::Linux, "struct large f(int a)").unwrap(), [Register(7), Register(6)]);
        assert!(places(64, System::Linux, "int f(struct large a)").is_err());
    }
}
