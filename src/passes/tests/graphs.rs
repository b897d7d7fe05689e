//! The shape of the graph: switches, selects, and code that paths share.

use super::{HEADER, check, finished, no_image};

#[test]
fn a_chain_of_tests_is_a_switch() {
    check(
        "b0:
           %c3: i1 = eq %a, 3
           branch %c3, x, t10
         t10:
           %less: i64 = sub %a, 10
           %c10: i1 = eq %less, 0
           branch %c10, y, t77
         t77:
           %c77: i1 = ne %a, 77
           branch %c77, other, z
         x:
           %v: i64 = load %p
           return %v
         y:
           %w: i64 = call @g(%b)
           return %w
         z:
           store %p, %b
           return 1
         other:
           return 0",
        "b0:
           switch %a, [3: b1], [10: b2], [77: b3], [default: b4]
         b1:
           %0: i64 = load %p
           jump b4
         b2:
           %1: i64 = call @g(%b)
           jump b4
         b3:
           store %p, %b
           jump b4
         b4:
           %3: i64 = phi [b0: 0], [b1: %0], [b2: %1], [b3: 1]
           return %3",
    );
}

#[test]
fn a_jump_table_gets_its_real_case_values() {
    check(
        "b0:
           %index: i64 = sub %a, 100
           %inside: i1 = ult %index, 3
           branch %inside, table, other
         table:
           switch %index, [0: x], [1: y], [2: z]
         x:
           %v: i64 = load %p
           return %v
         y:
           %w: i64 = call @g(%b)
           return %w
         z:
           store %p, %b
           return 1
         other:
           return 0",
        "b0:
           switch %a, [100: b1], [101: b2], [102: b3], [default: b4]
         b1:
           %0: i64 = load %p
           jump b4
         b2:
           %1: i64 = call @g(%b)
           jump b4
         b3:
           store %p, %b
           jump b4
         b4:
           %3: i64 = phi [b0: 0], [b1: %0], [b2: %1], [b3: 1]
           return %3",
    );
}

#[test]
fn a_small_diamond_is_a_select_unless_an_arm_may_fault() {
    let diamond = |op: &str| {
        format!(
            "b0:
               %c: i1 = eq %b, 0
               branch %c, join, arm
             arm:
               %x: i64 = {op} %a, %b
               jump join
             join:
               %r: i64 = phi [b0: 9], [arm: %x]
               return %r"
        )
    };
    check(
        &diamond("mul"),
        "b0:
           %0: i1 = eq %b, 0
           %1: i64 = mul %a, %b
           %2: i64 = select %0, 9, %1
           return %2",
    );
    check(
        &diamond("udiv"),
        "b0:
           %0: i1 = eq %b, 0
           branch %0, b2, b1
         b1:
           %1: i64 = udiv %a, %b
           jump b2
         b2:
           %2: i64 = phi [b0: 9], [b1: %1]
           return %2",
    );
}

#[test]
fn a_flattening_state_leaves_no_trace() {
    check(
        "b0:
           jump dispatch
         dispatch:
           %state: i32 = phi [b0: 0x51], [test: %next], [body: 0x51]
           %x: i64 = phi [b0: %a], [test: %x], [body: %y]
           switch %state, [0x51: test], [0x93: body], [0x27: done]
         test:
           %c: i1 = ult %x, %b
           %next: i32 = select %c, 0x93, 0x27
           jump dispatch
         body:
           %y: i64 = call @g(%x)
           jump dispatch
         done:
           return %x",
        "b0:
           jump b1
         b1:
           %0: i64 = phi [b0: %a], [b2: %2]
           %1: i1 = ult %0, %b
           branch %1, b2, b3
         b2:
           %2: i64 = call @g(%0)
           jump b1
         b3:
           return %0",
    );
}

#[test]
fn a_junk_branch_leaves_nothing_even_around_loops() {
    let arm = |n: u8| {
        format!(
            "arm{n}:
               store %p, %a
               jump loop{n}
             loop{n}:
               %i{n}: i64 = phi [arm{n}: 0], [loop{n}: %j{n}]
               %s{n}: i64 = phi [arm{n}: 0], [loop{n}: %t{n}]
               %t{n}: i64 = call @g(%s{n})
               %j{n}: i64 = add %i{n}, 1
               %c{n}: i1 = ult %j{n}, %a
               branch %c{n}, loop{n}, end{n}
             end{n}:
               return %t{n}\n"
        )
    };
    check(
        &format!("b0:\n %junk: i1 = ult %b, 99\n branch %junk, arm1, arm2\n{}{}", arm(1), arm(2)),
        "b0:
           store %p, %a
           jump b1
         b1:
           %1: i64 = phi [b0: 0], [b1: %4]
           %2: i64 = phi [b0: 0], [b1: %3]
           %3: i64 = call @g(%2)
           %4: i64 = add %1, 1
           %5: i1 = ult %4, %a
           branch %5, b1, b2
         b2:
           return %3",
    );
}

#[test]
fn arms_that_end_alike_share_their_end() {
    check(
        "b0:
           %c: i1 = eq %a, 0
           branch %c, left, right
         left:
           %x: i64 = load %p
           %x3: i64 = xor %x, %b
           %r: i64 = call @g(%x3)
           return %r
         right:
           store %p, %a
           %a3: i64 = xor %a, %b
           %s: i64 = call @g(%a3)
           return %s",
        "b0:
           %0: i1 = eq %a, 0
           branch %0, b1, b2
         b1:
           %1: i64 = load %p
           jump b3
         b2:
           store %p, %a
           jump b3
         b3:
           %3: i64 = phi [b1: %1], [b2: %a]
           %4: i64 = xor %b, %3
           %5: i64 = call @g(%4)
           return %5",
    );
}

#[test]
fn a_computation_that_ends_both_arms_follows_them() {
    check(
        "b0:
           %c: i1 = eq %a, 0
           branch %c, left, right
         left:
           %v: i64 = load %p
           %x: i64 = add %v, 1
           %x6: i64 = lshr %x, 6
           %r: i64 = add %x, %x6
           return %r
         right:
           %y: i64 = call @g(%a)
           %y6: i64 = lshr %y, 6
           %s: i64 = add %y6, %y
           return %s",
        "b0:
           %0: i1 = eq %a, 0
           branch %0, b1, b2
         b1:
           %1: i64 = load %p
           %2: i64 = add %1, 1
           jump b3
         b2:
           %3: i64 = call @g(%a)
           jump b3
         b3:
           %4: i64 = phi [b1: %2], [b2: %3]
           %5: i64 = lshr %4, 6
           %6: i64 = add %4, %5
           return %6",
    );
}

#[test]
fn a_peeled_round_goes_back_into_its_loop() {
    check(
        "b0:
           %first: i64 = call @g(%a)
           %c: i1 = ult %first, %b
           branch %c, loop, done
         loop:
           %x: i64 = phi [b0: %first], [loop: %y]
           %y: i64 = call @g(%x)
           %d: i1 = ult %y, %b
           branch %d, loop, done
         done:
           %r: i64 = phi [b0: %first], [loop: %y]
           return %r",
        "b0:
           jump b1
         b1:
           %0: i64 = phi [b0: %a], [b1: %1]
           %1: i64 = call @g(%0)
           %2: i1 = ult %1, %b
           branch %2, b1, b2
         b2:
           return %1",
    );
}

#[test]
fn an_update_on_every_back_edge_ends_the_body() {
    check(
        "b0:
           jump head
         head:
           %i: i64 = phi [b0: %a], [body: %half], [odd: %half]
           %half: i64 = lshr %i, 1
           %stop: i1 = eq %i, 0
           branch %stop, done, body
         body:
           %c: i1 = ult %i, %b
           branch %c, odd, head
         odd:
           %r: i64 = call @g(%i)
           jump head
         done:
           return 0",
        "b0:
           jump b1
         b1:
           %0: i64 = phi [b0: %a], [b5: %4]
           %1: i1 = eq %0, 0
           branch %1, b2, b3
         b2:
           return 0
         b3:
           %2: i1 = ult %0, %b
           branch %2, b4, b5
         b4:
           %3: i64 = call @g(%0)
           jump b5
         b5:
           %4: i64 = lshr %0, 1
           jump b1",
    );
}

#[test]
fn a_short_cut_for_division_is_the_division() {
    check(
        "b0:
           %both: i64 = or %a, %b
           %high: i64 = lshr %both, 32
           %fits: i1 = eq %high, 0
           branch %fits, narrow, wide
         narrow:
           %x: i32 = trunc %a
           %y: i32 = trunc %b
           %short: i32 = urem %x, %y
           %q: i64 = zext %short
           return %q
         wide:
           %r: i64 = srem %a, %b
           return %r",
        "b0:
           %0: i64 = srem %a, %b
           return %0",
    );
}

#[test]
fn an_opaque_predicate_goes_and_an_unproved_one_stays() {
    let squares = |factor: u8| {
        format!(
            "b0:
               %aa: i64 = mul %a, %a
               %bb: i64 = mul %b, %b
               %many: i64 = mul %bb, {factor}
               %less: i64 = sub %many, 1
               %c: i1 = eq %aa, %less
               branch %c, junk, done
             junk:
               trap
             done:
               return %a"
        )
    };
    check(&squares(7), "b0:\nreturn %a");
    assert_eq!(finished(&format!("{HEADER}{}", squares(5)), &no_image()).blocks.len(), 3);
}
