//! Which phis are left, and what is known through them.

use super::check;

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
        "b0:
           switch %a, [1: b1], [5: b2], [9: b4], [default: b3]
         b1:
           %0: i64 = call @g(1)
           jump b4
         b2:
           %1: i64 = load %p
           jump b4
         b3:
           jump b4
         b4:
           %2: i64 = phi [b0: %b], [b1: %0], [b2: %1], [b3: 0]
           %3: i64 = xor %a, %2
           return %3",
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
        "b0:
           jump b1
         b1:
           %0: i64 = phi [b0: 0], [b2: %2]
           %1: i1 = ult %0, %a
           branch %1, b2, b3
         b2:
           %2: i64 = add %0, 1
           %3: i64 = call @g(%2)
           jump b1
         b3:
           return %a",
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
        "b0:
           %0: i1 = eq %a, 0
           branch %0, b3, b1
         b1:
           %1: i64 = load %p
           %2: i1 = ult %1, %b
           branch %2, b2, b3
         b2:
           %3: i64 = call @g(%a)
           jump b3
         b3:
           return %b",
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
        "b0:
           %0: i1 = eq %a, 0
           branch %0, b1, b2
         b1:
           %1: i64 = call @g(0)
           %2: i32 = trunc %1
           jump b3
         b2:
           %3: i32 = trunc %b
           jump b3
         b3:
           %4: i32 = phi [b1: %2], [b2: %3]
           %5: i64 = zext %4
           %6: i64 = or 0x700000000, %5
           return %6",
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
        "b0:
           %0: i1 = eq %a, 0
           branch %0, b1, b2
         b1:
           %1: i64 = call @g(0)
           jump b2
         b2:
           %2: i64 = phi [b0: %b], [b1: %1]
           return %2",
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
        "b0:
           jump b1
         b1:
           %0: i64 = phi [b0: %a], [b1: %3]
           store %p, %0
           %2: i64 = lshr %0, 3
           %3: i64 = call @g(%2)
           %4: i1 = ult %3, %b
           branch %4, b1, b2
         b2:
           return 0",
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
        "b0:
           %0: i1 = ult %a, 10
           branch %0, b1, b3
         b1:
           %1: i64 = phi [b0: 0], [b2: %4]
           %2: i64 = call @g(%1)
           %3: i1 = ult %2, %b
           branch %3, b2, b3
         b2:
           %4: i64 = add %1, 2
           jump b1
         b3:
           return 0",
    );
}
