use super::{finished, lines, no_image};
use crate::Image;

const HEADER: &str = "function @f(%a: u64, %b: u64, %p: ptr) -> u64 bits 64\nimport @g(u64) -> u64\n";

#[track_caller]
fn check(before: &str, after: &str) {
    let actual = lines(&finished(&format!("{HEADER}{before}"), &no_image()).to_string());
    assert!(actual == lines(after), "the passes gave:\n{actual}");
}

#[test]
fn a_phi_has_an_input_for_each_of_many_predecessors() {
    check(
        "b0:
           switch %a, [1: one], [5: five], [9: nine], [default: join]
         one:
           %x: i64 = call @g(1)
           jump join
         five:
           %y: i64 = load %p
           jump join
         nine:
           jump empty
         empty:
           jump join
         join:
           %r: i64 = phi [b0: 0], [one: %x], [five: %y], [empty: %b]
           %same: i64 = phi [b0: %a], [one: %a], [five: %a], [empty: %a]
           %s: i64 = xor %r, %same
           return %s",
        "",
    );
}

#[test]
fn a_loop_loses_its_cyclic_dead_and_congruent_phis() {
    check(
        "b0:
           jump head
         head:
           %i: i64 = phi [b0: 0], [body: %i1]
           %j: i64 = phi [b0: 1], [body: %j1]
           %x: i64 = phi [b0: %a], [body: %y]
           %y: i64 = phi [b0: %a], [body: %x]
           %dead: i64 = phi [b0: %b], [body: %square]
           %more: i1 = ult %i, %x
           branch %more, body, done
         body:
           %r: i64 = call @g(%j)
           %i1: i64 = add %i, 1
           %j1: i64 = add %j, 1
           %square: i64 = mul %dead, %dead
           jump head
         done:
           return %y",
        "",
    );
}

#[test]
fn a_short_circuit_needs_no_flag() {
    check(
        "b0:
           %first: i1 = eq %a, 0
           branch %first, join, second
         second:
           %x: i64 = load %p
           %test: i1 = ult %x, %b
           branch %test, set, join
         set:
           jump join
         join:
           %flag: i64 = phi [b0: 0], [second: 0], [set: 1]
           %both: i1 = eq %flag, 1
           branch %both, then, done
         then:
           %r: i64 = call @g(%a)
           jump done
         done:
           return %b",
        "",
    );
}

#[test]
fn a_value_may_be_half_built_when_paths_meet() {
    check(
        "local @v[8] at -8
         b0:
           %c: i1 = eq %a, 0
           %low: i32 = trunc %b
           branch %c, whole, half
         whole:
           %x: i64 = call @g(0)
           store @v, %x
           jump join
         half:
           store @v, %low
           jump join
         join:
           %top: i64 = add @v, 4
           store %top, i32 7
           %r: i64 = load @v
           return %r",
        "",
    );
}

#[test]
fn a_load_from_one_of_two_slots_is_one_of_two_values() {
    check(
        "local @v[16] at -16
         b0:
           %second: i64 = add @v, 8
           store @v, %b
           %c: i1 = eq %a, 0
           branch %c, call, join
         call:
           %x: i64 = call @g(0)
           store %second, %x
           jump join
         join:
           %offset: i64 = phi [b0: 0], [call: 8]
           %slot: i64 = add @v, %offset
           %r: i64 = load %slot
           return %r",
        "",
    );
}

#[test]
fn both_arms_share_one_base() {
    check(
        "b0:
           %c: i1 = eq %b, 0
           branch %c, left, right
         left:
           %next: i64 = add %a, 1
           %scaled: i64 = mul %next, 8
           %x: i64 = add %p, %scaled
           %r: i64 = load %x
           return %r
         right:
           %field: i64 = add %p, 24
           %shifted: i64 = shl %a, 3
           %y: i64 = add %shifted, %field
           store %y, %b
           return 0",
        "",
    );
}

#[test]
fn a_loop_shares_one_base_computed_before_it() {
    check(
        "b0:
           jump loop
         loop:
           %sum: i64 = phi [b0: 0], [loop: %more]
           %scaled: i64 = shl %a, 3
           %field: i64 = add %p, 8
           %x: i64 = add %field, %scaled
           %v: i64 = load %x
           %third: i64 = add %a, 2
           %far: i64 = mul %third, 8
           %y: i64 = add %far, %p
           store %y, %sum
           %more: i64 = call @g(%v)
           %again: i1 = ult %more, %b
           branch %again, loop, done
         done:
           return %more",
        "",
    );
}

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
        "",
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
        "",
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
    check(&diamond("mul"), "");
    check(&diamond("udiv"), "");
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
        "",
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
    check(&format!("b0:\n %junk: i1 = ult %b, 99\n branch %junk, arm1, arm2\n{}{}", arm(1), arm(2)), "");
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
        "",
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
        "",
    );
}

#[test]
fn a_phi_that_follows_from_another_is_computed_from_it() {
    check(
        "b0:
           %a3: i64 = lshr %a, 3
           jump loop
         loop:
           %x: i64 = phi [b0: %a], [loop: %y]
           %x3: i64 = phi [b0: %a3], [loop: %y3]
           store %p, %x
           %y: i64 = call @g(%x3)
           %y3: i64 = lshr %y, 3
           %c: i1 = ult %y, %b
           branch %c, loop, done
         done:
           return 0",
        "",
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
        "",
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
        "",
    );
}

#[test]
fn facts_come_through_phis_and_down_from_branches() {
    check(
        "b0:
           %small: i1 = ult %a, 10
           branch %small, loop, done
         loop:
           %i: i64 = phi [b0: 0], [next: %j]
           %odd: i1 = trunc %i
           branch %odd, never, test
         test:
           %large: i1 = ult 20, %a
           branch %large, never, next
         next:
           %r: i64 = call @g(%i)
           %j: i64 = add %i, 2
           %more: i1 = ult %r, %b
           branch %more, loop, done
         never:
           trap
         done:
           return 0",
        "",
    );
}

#[test]
fn a_table_becomes_an_object_even_in_an_image_based_at_zero() {
    let text = "b0:
           %inside: i1 = ult %a, 4
           branch %inside, read, other
         read:
           %offset: i64 = shl %a, 3
           %address: i64 = add %offset, 0x20
           %r: i64 = load %address
           return %r
         other:
           return 0";
    let bytes: Vec<u8> = (0..=255).collect();
    let function = finished(&format!("{HEADER}{text}"), &Image::raw(&bytes, 0, 64).unwrap());
    let [table] = &function.declarations.objects[..] else { panic!("{function}") };
    assert_eq!(table.bytes, bytes[0x20..0x40]);
}
