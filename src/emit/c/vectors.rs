//! Values that fill a vector register. The rest of the emitter knows only their halves, which meet here at each boundary.

use super::syntax::{Expression, Head, Variable};
use crate::ir::Scalar;
use crate::types::{Prototype, Type};

pub const MAKER: &str = "make_u64x2";
pub const MAKER_DEFINITION: &str =
    "static inline u64x2 make_u64x2(uint64_t low, uint64_t high) {\n    return (u64x2){low, high};\n}\n";

/// `items` with each pair of halves made one by `join`.
fn joined<T>(items: Vec<T>, scalars: &[Scalar], join: impl Fn(T, T) -> T) -> Vec<T> {
    let mut all = Vec::new();
    for (index, item) in items.into_iter().enumerate() {
        let low = all.pop_if(|_| scalars.get(index) == Some(&Scalar::VECTOR[1]));
        all.push(if let Some(low) = low { join(low, item) } else { item });
    }
    all
}

/// The prototype as C has it, where `scalars` are those of its parameters.
pub fn prototype(halved: &Prototype, scalars: &[Scalar]) -> Prototype {
    let parameters = joined(halved.parameters.clone(), scalars, |(name, _), _| (name, Type::VECTOR));
    Prototype { parameters, ..halved.clone() }
}

pub fn arguments(halved: Vec<Expression>, scalars: &[Scalar], variables: &[Variable]) -> Vec<Expression> {
    joined(halved, scalars, |low, high| whole([low, high], variables))
}

pub fn whole(halves: [Expression; 2], variables: &[Variable]) -> Expression {
    let variable = halves[0].operands.first().and_then(Expression::as_variable);
    let vector = variable.filter(|&it| variables[it].of == Type::VECTOR).map(Expression::variable);
    let is_split = |vector: &Expression| halves == [false, true].map(|is_high| half(vector.clone(), is_high));
    vector.filter(is_split).unwrap_or_else(|| Expression::call(Expression::atom(MAKER), halves))
}

pub fn half(whole: Expression, is_high: bool) -> Expression {
    Expression::new(Head::Index, [whole, Expression::atom(if is_high { "1" } else { "0" })])
}
