//! Shared bases, and tables in the image.

use super::{HEADER, check, finished};
use crate::Image;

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
        "b0:
           %0: i64 = shl %a, 3
           %1: i64 = add %p, %0
           %2: i1 = eq %b, 0
           branch %2, b1, b2
         b1:
           %3: i64 = add %1, 8
           %4: i64 = load %3
           jump b3
         b2:
           %5: i64 = add %1, 24
           store %5, %b
           jump b3
         b3:
           %7: i64 = phi [b1: %4], [b2: 0]
           return %7",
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
        "b0:
           %0: i64 = shl %a, 3
           %1: i64 = add %p, %0
           %2: i64 = add %1, 8
           %3: i64 = add %1, 16
           jump b1
         b1:
           %4: i64 = phi [b0: 0], [b1: %7]
           %5: i64 = load %2
           store %3, %4
           %7: i64 = call @g(%5)
           %8: i1 = ult %7, %b
           branch %8, b1, b2
         b2:
           return %7",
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

#[test]
fn an_address_of_32_bits_in_64_bit_code_still_names_its_object() {
    let text = "b0:
           %first: i1 = eq %a, 0
           branch %first, read, other
         other:
           %ignored: i64 = call @g(%a)
           jump read
         read:
           %narrow: i32 = phi [b0: 0x400000], [other: 0x600000], [read: %next]
           %address: i64 = zext %narrow
           %r: i64 = load %address
           %next: i32 = add %narrow, 8
           %again: i1 = ult %r, %b
           branch %again, read, done
         done:
           return %r";
    let function = finished(&format!("{HEADER}{text}"), &Image::raw(vec![1; 0x200010], 0x400000, 64).unwrap());
    let text = function.to_string();
    assert!(text.contains("i64 = phi [b0: @") && !text.contains("zext"), "{text}");
}
