//! Simplifying keeps meaning, and finds the short form of what compilers and protectors write.

use super::*;
use crate::ir::tests::Grower;

#[test]
fn random_terms_keep_their_meaning() {
    for seed in 0..4000 {
        let mut grower = Grower::new(seed);
        let (roots, expected): (Vec<_>, Vec<_>) = (0..4).map(|_| grower.grow(4)).unzip();
        let effort = if seed % 4 == 0 { Effort::Quick } else { Effort::Full };
        let simpler = match seed % 5 {
            0 => window::each(&mut grower.terms, &roots, 7, |graph| improve(graph, effort)).0,
            _ => terms(&mut grower.terms, &roots, effort),
        };
        for ((root, simpler), expected) in roots.into_iter().zip(simpler).zip(expected) {
            assert_eq!((simpler.width(), grower.samples_of(simpler)), (root.width(), expected), "seed {seed}");
            let before = grower.terms.cone([root]);
            let is_available = |term| grower.terms.node(term).is_some() || before.contains(&term);
            assert!(grower.terms.cone([simpler]).into_iter().all(is_available), "seed {seed}");
        }
    }
}

#[track_caller]
fn check(width: u8, cases: &[(&str, &str)]) {
    let answers = cases.iter().map(|&(input, wanted)| (input, wanted, simplify_expression(input, width).unwrap()));
    let wrong: Vec<_> = answers.filter(|(_, wanted, answer)| answer != wanted).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn nor_chains_become_plain_operations() {
    check(
        32,
        &[("~(~(x | x) | ~(y | y))", "x & y"), ("~(~(~x | ~y) | ~(x | y))", "x ^ y"), ("~(~(x & x) + y)", "x - y")],
    );
}

#[test]
fn linear_and_semi_linear_mba_is_solved() {
    check(
        64,
        &[
            ("(x ^ y) + 2 * (x & y)", "x + y"),
            ("7 * (x | y) - 7 * (x & y) + 3 * ~z + 3 * z + 3", "7 * (x ^ y)"),
            ("(x & 0xff0) + (x & ~0xff0)", "x"),
            ("x + 77 - 2 * (x & 77)", "x ^ 0x4d"),
            ("((a / b) | c) + ((a / b) & c) - c", "a / b"),
        ],
    );
}

#[test]
fn polynomial_mba_is_solved() {
    check(
        64,
        &[
            ("(x & y) * (x | y) + (x & ~y) * (~x & y)", "x * y"),
            ("(x + y) ** 2 - (x - y) ** 2", "4 * x * y"),
            ("x + 0x8000000000000000 * x * x + 0x8000000000000000 * x", "x"),
            ("((x * y) | z) - ((x * y) & z)", "z ^ (x * y)"),
        ],
    );
}

#[test]
fn moved_bits_become_rotates_and_swaps() {
    check(
        32,
        &[
            ("(x << 5) + (x >> 27)", "rotl(x, 5)"),
            ("(x << (n & 31)) | (x >> (-n & 31))", "rotl(x, n)"),
            ("x << 24 | (x & 0xff00) << 8 | (x >> 8) & 0xff00 | x >> 24", "bswap(x)"),
            ("rotl(x & 0xff00ff00, 8) | rotr(x & 0x00ff00ff, 8)", "bswap(x)"),
        ],
    );
}

#[test]
fn flags_become_comparisons() {
    check(
        32,
        &[
            ("(((a < b) | (a == b) << 6 | 2) & 0x41) == 0", "b < a"),
            ("((~a & b) | (~(a ^ b) & (a - b))) >> 31 == 0", "a >= b"),
            ("(((a - b) ^ ((a ^ b) & (a ^ (a - b)))) >> 31) != 0", "slt(a, b)"),
            ("slt(x | -x, 0)", "x != 0"),
        ],
    );
}

#[test]
fn magic_numbers_become_divisions() {
    check(
        32,
        &[
            ("umulh(x, 0xcccccccd) >> 3", "x / 10"),
            ("x - (umulh(x, 0xcccccccd) >> 3) * 10", "x % 10"),
            ("(((x - umulh(x, 0x24924925)) >> 1) + umulh(x, 0x24924925)) >> 2", "x / 7"),
            ("sar(smulh(x, 0x66666667), 2) - sar(x, 31)", "sdiv(x, 10)"),
            ("sar(smulh(x, 0x92492493) + x, 2) + (x >> 31)", "sdiv(x, 7)"),
        ],
    );
}

/// Asserts that `input` and its answer agree on each of `samples`, which gives the bits of a variable by its name.
fn assert_equal(input: &str, width: u8, samples: impl Iterator<Item = impl Fn(&str) -> u64>) -> String {
    let answer = simplify_expression(input, width).unwrap();
    let sides =
        [input, &answer].map(|text| text::read(text, width).unwrap_or_else(|fault| panic!("{text}: {}", fault.cause)));
    for sample in samples {
        let [before, after] = sides.each_ref().map(|(graph, names)| {
            let bits = graph.evaluate(|id| match graph[id].kind {
                graph::Kind::Symbol(number) => sample(names[number as usize]) & crate::ir::mask(width),
                _ => unreachable!(),
            });
            bits[graph.roots[0]]
        });
        assert_eq!(before, after, "{input} became {answer} at {width} bits");
    }
    answer
}

#[test]
fn only_exact_magic_numbers_become_divisions() {
    let mut divisions = 0;
    for (magic, shift) in (1..256).flat_map(|magic| (0..4).map(move |shift| (magic, shift))) {
        for input in [
            format!("umulh(x, {magic}) >> {shift}"),
            format!("(((x - umulh(x, {magic})) >> 1) + umulh(x, {magic})) >> {shift}"),
            format!("sar(smulh(x, {magic}), {shift}) - sar(x, 7)"),
            format!("sar(smulh(x, {magic}) + x, {shift}) + (x >> 7)"),
            format!("((x & 15) * {magic}) >> {}", shift + 3),
        ] {
            let answer = assert_equal(&input, 8, (0..256).map(|bits| move |_: &str| bits));
            divisions += usize::from(answer.contains('/') || answer.contains("sdiv"));
        }
    }
    assert!(divisions > 40, "{divisions}");
}

#[test]
fn an_identity_that_fails_once_is_not_applied() {
    let input = "(x ^ y) + 2 * (x & y) + (x * 0x1234567 == 0xdeadbeef0001)";
    assert!(simplify_expression(input, 64).unwrap().contains("=="));
}

/// A random expression, some of whose operations are in disguise.
fn expression(random: &mut fastrand::Rng, depth: u8, kinds: usize) -> String {
    #[rustfmt::skip]
    const SHAPES: [&str; 24] = [
        "A + B", "A - B", "A & B", "A | B", "A ^ B", "~A", "-A", "A * 3", "(A | B) - (A & B)", "(A ^ B) + 2 * (A & B)",
        "A * B", "A * A", "(A & B) * (A | B) + (A & ~B) * (~A & B)", "A << 2", "A >> 3", "A < B", "A == B",
        "A ? B : A + 1", "!A || B", "A / B", "A % B", "slt(A, B)", "sar(A, B)", "rotl(A, 1)",
    ];
    if depth == 0 || random.u8(..8) == 0 {
        let variable = char::from(b'a' + random.u8(..8).min(random.u8(..8)));
        return if random.u8(..5) == 0 { crate::ir::tests::edgy(random, 64).to_string() } else { variable.into() };
    }
    let [a, b] = [(); 2].map(|()| expression(random, depth - 1, kinds));
    format!("({})", SHAPES[random.usize(..kinds)].replace('A', &a).replace('B', &b))
}

#[test]
fn random_expressions_keep_their_meaning() {
    for seed in 0..2000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (width, kinds) = ([64, 64, 32, 8, 3, 1][random.usize(..6)], [5, 10, 14, 24][random.usize(..4)]);
        let input = expression(&mut random, 2 + seed as u8 % 3, kinds);
        let samples = (0..24).map(|_| [(); 8].map(|()| crate::ir::tests::edgy(&mut random, width)));
        assert_equal(&input, width, samples.map(|bits| move |name: &str| bits[usize::from(name.as_bytes()[0] - b'a')]));
    }
}

#[test]
fn text_is_read_as_people_paste_it() {
    check(
        64,
        &[
            ("\u{feff}\tx\u{a0}+ 0X10ull; // sixteen", "x + 16"),
            ("in[0] + s->a.b - in[0] # a member", "s->a.b"),
            ("1 + 2 * 3 ** 2 << 1 == 38 ? -0b11 : 0", "-3"),
            ("  // nothing", ""),
        ],
    );
    check(8, &[("x >> 256", "0"), ("x * 257", "x")]);
}

#[test]
fn a_bad_line_is_placed_and_the_rest_run() {
    let text = "x +\r\n(x\nx)\n\né $ y\nf(x)\nrotl(x)\n010\n99999999999999999999\nx ? y\nx ** y\nx - x";
    let lines: Vec<_> = simplify_lines(text, 64).map(|line| line.unwrap_or_else(|error| error.to_string())).collect();
    let expected = [
        "line 1, column 4: expected a number, a variable or '(', found the end of the line",
        "line 2, column 1: this '(' is never closed",
        "line 3, column 2: this ')' closes nothing",
        "",
        "line 5, column 3: expected an operator, found '$'",
        "line 6, column 1: unknown function \"f\"",
        "line 7, column 1: rotl takes two operands",
        "line 8, column 1: a leading 0 could mean octal or decimal: remove it, or use 0x",
        "line 9, column 1: this number does not fit in 64 bits",
        "line 10, column 3: this '?' has no ':'",
        "line 11, column 3: an exponent must be a number from 0 to 64",
        "0",
    ];
    assert_eq!(lines, expected);
    assert!(simplify_expression("x", 0).is_err() && simplify_expression(&"x+".repeat(1 << 20), 64).is_err());
}

#[test]
fn depth_needs_no_stack() {
    let depth = 20_000;
    check(64, &[(&format!("{}x{}", "(1 + ".repeat(depth), ")".repeat(depth)), "x + 20000")]);
    let chain = format!("{}x{}", "(".repeat(depth), " / y)".repeat(depth));
    assert_eq!(simplify_expression(&chain, 64).unwrap().matches('/').count(), depth);
}
