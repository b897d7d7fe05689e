//! What the CPU cannot be asked. `src/x86/tests` compares the arithmetic with it.

use super::*;
use crate::ir::Facts;

fn on_doubles(kind: FloatKind, inputs: &[f64]) -> f64 {
    let (mut terms, double) = (Terms::default(), Format::Double);
    let widen = FloatOp::new(FloatKind::Convert(double), Format::Extended);
    let inputs: Vec<_> = inputs.iter().map(|x| terms.extended(widen, &[Value::constant(x.to_bits(), 64)])).collect();
    let operands = match inputs[..] {
        [a, b] => terms.extended_operands(a, b).to_vec(),
        _ => inputs[0].to_vec(),
    };
    let result = terms.extended(FloatOp::new(kind, Format::Extended), &operands);
    let narrow = FloatOp::new(FloatKind::Convert(Format::Extended), double);
    f64::from_bits(terms.apply(Op::Float(narrow), 64, &result).offset())
}

#[test]
fn elementary_functions_agree_with_the_host() {
    use FloatKind::*;
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..50 {
        let [x, y] = [0; 2].map(|_| random.f64() * 20.0 - 10.0);
        let small = x / 40.0;
        for (kind, inputs, expected) in [
            (Sin, &[x][..], x.sin()),
            (Cos, &[x], x.cos()),
            (Tan, &[x], x.tan()),
            (Atan2, &[y, x], y.atan2(x)),
            (Exp2Minus1, &[small], (small * std::f64::consts::LN_2).exp_m1()),
            (MulLog2, &[y, x.abs()], y * x.abs().log2()),
            (MulLog2Plus1, &[y, small], y * small.ln_1p() / std::f64::consts::LN_2),
        ] {
            let found = on_doubles(kind, inputs);
            assert!((found / expected - 1.0).abs() < 1e-15, "{kind:?} of {inputs:?} is {found}, not {expected}");
        }
    }
}

#[test]
fn logic_on_comparisons_is_one_comparison() {
    let mut terms = Terms::default();
    let operands = [0; 2].map(|_| terms.symbol(Facts::unknown(64)));
    let [carry, zero, greater] = [0b1001, 0b1010, Outcomes::GREATER].map(|wanted| {
        terms.apply(Op::Float(FloatOp::new(FloatKind::Compare(Outcomes(wanted)), Format::Double)), 1, &operands)
    });
    let status = terms.concat(zero, carry);
    assert_eq!(terms.equal(status, status.like(0)), greater);
}

#[test]
fn names_are_read_back() {
    for name in ["fadd.f32", "fmul.f80.f64.up", "fcmp.f64.ule", "fconvert.f32.f80.zero", "ftoi.f64.zero"] {
        assert_eq!(FloatOp::named(name).map(|op| op.to_string()).as_deref(), Some(name));
    }
    for name in ["fadd", "fcmp.f64", "fadd.f64.f64", "fadd.f16"] {
        assert_eq!(FloatOp::named(name), None);
    }
}
