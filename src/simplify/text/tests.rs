//! Each tool's spelling, against the value that the tool means.

use super::{read, simplify_expression};
use crate::simplify::graph::Kind;

const X: u64 = 0xfedc_ba98_8765_43a1;
const Y: u64 = 0x0123_4567_f9ab_cdef;

fn value_of(text: &str) -> u64 {
    let (graph, names) = read(text, 64).unwrap_or_else(|fault| panic!("{text}: {}", fault.cause));
    let is_x = |id| matches!(graph[id].kind, Kind::Symbol(number) if names[number as usize] == "x");
    graph.evaluate(|id| (if is_x(id) { X } else { Y }) & crate::ir::mask(graph.width(id)))[graph.roots[0]]
}

#[test]
fn each_spelling_has_its_tools_value() {
    let (x, y) = (X as u32, Y as u32);
    for (text, expected) in [
        ("(unsigned int)x + (unsigned int)y", x.wrapping_add(y).into()),
        ("(uint)x + (ulong)(uint)y", u64::from(x) + u64::from(y)),
        ("(_BYTE)x + (unsigned __int8)y", 0xa1 + 0xef),
        ("~(byte)x", !0xa1),
        ("(char)x >> 1", (X as i8 >> 1) as u64),
        ("(int)x / 7 + (int)x % 7", (x as i32 / 7 + x as i32 % 7) as u64),
        ("(int)x * 2LL", (i64::from(x as i32) * 2) as u64),
        ("((int)x < 1) + 2 * ((int)x < 1u) + 4 * (x < 0) + 8 * (-1 < y)", 13),
        ("(bool)(x & 0x100) + 'A' + '\\n' + 0FFh", 1 + 65 + 10 + 255),
        ("SLOBYTE(x) + BYTE1(x) + HIDWORD(x)", (X >> 32) + 0x43 - 0x5f),
        ("__ROL4__(x, 35) ^ __ROR1__(x, y)", (x.rotate_left(35) ^ u32::from(0xa1u8.rotate_right(y))).into()),
        ("_byteswap_ulong(x)", x.swap_bytes().into()),
        ("__PAIR64__(x, y)", X << 32 | u64::from(y)),
        ("CONCAT13(x, y) + SUB81(x, 1) + x._2_2_", 0xa1ab_cdef + 0x43 + 0x8765),
        ("SEXT14(x)", 0xffff_ffa1),
        ("CARRY4(x, y) + 2 * SCARRY1(x, x) + 4 * SBORROW1(x, 0x7f) + 8 * SBORROW1(x, y)", 7),
        ("sx.q(x.w + y.w) + zx.d(x:1.b)", 0x1190 + 0x43),
        ("(x.d s>> 4) s< not.d(y)", 1),
        ("x[0:8] + y[0:8]", 0x90),
        ("{x[8:16] 0 8, y 8 16}", 0xef43),
        ("(x[0:8] <s y[0:8])?(x <<< 0x4, x a>> 0x1)", X.rotate_left(4)),
        ("signExt_32(x[0:8])", 0xffff_ffa1),
        ("If(x < y, x >> 4, LShR(x, 4))", (X as i64 >> 4) as u64),
        ("Concat(Extract(3, 0, x), SignExt(4, Extract(7, 4, y)))", 0x1fe),
        ("Extract(7, 0, x) % 7", (X as i8).rem_euclid(7) as u64),
        ("(let ((a!1 (bvadd x y x))) (bvlshr ((_ extract 7 0) a!1) (_ bv1 8)))", 0x31 >> 1),
        ("(ite (bvslt x #x00) ((_ rotate_left 1) x) y)", 0x43),
        ("¬x ∧ y ⊕ 2 × x − 1", !X & Y ^ X.wrapping_mul(2).wrapping_sub(1)),
    ] {
        assert_eq!(value_of(text), expected, "{text}");
        let answer = simplify_expression(text, 64).unwrap();
        if !text.contains('#') {
            assert_eq!(value_of(&answer), expected, "{text} became {answer}");
        }
    }
}

#[test]
fn variables_and_statements_keep_their_spelling() {
    for (text, answer) in [
        ("x#1 - x#2 # versions", "x#1 - x#2"),
        ("a[i+1] - a[i + 1]", "0"),
        ("(*p ^ v) + 2 * (*p & v)", "*p + v"),
        ("*(_BYTE *)(p + 8) & 0xff", "*(_BYTE *)(p + 8)"),
        ("@32[ESP + 0x4] + (@32[ESP + 0x4] ^ 0xFFFFFFFF)", "0xffffffff"),
        ("  v7 += (a | b) + (a & b); // sum", "v7 += a + b;"),
        ("if ( (a ^ a) == b - b + '#' - '=' )", "if ( 0 )"),
        ("return ~~a;", "return a;"),
        ("(word) - word", "0"),
        ("(int)((a | b) + (a & b))", "sext32(a + b)"),
        ("__ROL4__(__ROR4__(v, 3), 3)", "v & 0xffffffff"),
        ("(bvadd (bvxor x #xffffffff) #x00000001) ; negated", "-x"),
        ("(bvsub (bvadd k!0 k!1) k!1)", "k!0"),
        ("k!0 + k!1 - k!1", "k!0"),
    ] {
        assert_eq!(simplify_expression(text, 64).as_deref(), Ok(answer), "{text}");
    }
}

#[test]
fn what_is_ambiguous_or_too_wide_is_refused() {
    for (text, width, cause) in [
        ("a + b // sum", 64, "could be a comment"),
        ("a >>> 3", 64, "could be a rotate"),
        ("(char *)p + 1", 64, "cast to a pointer"),
        ("(__int64)a * b >> 32", 32, "raise --width"),
        ("(unsigned __int128)a", 64, "the most is 64"),
        ("Concat(a, b)", 64, "not known"),
        ("(bvadd x (bvfoo y))", 64, "unknown operator"),
        ("(bvadd x a-b)", 64, "would not read as one variable"),
    ] {
        assert!(simplify_expression(text, width).unwrap_err().to_string().contains(cause), "{text}");
    }
}

#[test]
fn any_run_of_tokens_gives_an_answer_or_a_message() {
    let tokens: Vec<_> =
        "( ( ) ) , x x 0 8 200 { } [ ] : ? * - u>> = ; # ' (int) (bvadd (let ((_ extract bv1 #x1 .d zx.q( \
        Concat( Extract( ZeroExt( SUB84( __PAIR1__( zeroExt_1( [0:8] ._0_4_ @8 é HIBYTE return if"
            .split(' ')
            .collect();
    let mut random = fastrand::Rng::with_seed(1);
    let answers = (0..20_000).filter(|_| {
        let parts =
            (0..random.usize(1..9)).map(|_| [tokens[random.usize(..tokens.len())], ["", " "][random.usize(..2)]]);
        simplify_expression(&parts.flatten().collect::<String>(), [1, 8, 64][random.usize(..3)]).is_ok()
    });
    assert!(answers.count() > 100);
}
