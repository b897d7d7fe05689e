use super::{Access, Memory};
use crate::Image;

fn memory() -> Memory {
    Memory::new(&Image::raw([7; 0x2000], 0x1000, 64).unwrap(), std::rc::Rc::new(|_, _| false), 64)
}

#[test]
fn permissions_hold_for_pages_already_in_use() {
    let mut memory = memory();
    assert_eq!(memory.store(0x2000, 1, 9), Some(()));
    assert!(memory.protect(0x2000..0x2001, Access::READ));
    assert_eq!((memory.store(0x2000, 1, 1), memory.load(0x2000, 2)), (None, Some(0x0709)));
    assert!(memory.holds_code(0x1fff) && !memory.holds_code(0x2000));

    // A store that reaches into the protected page changes nothing.
    assert_eq!(memory.store(0x1ffe, 4, 0), None);
    assert_eq!((memory.last_fault, memory.load(0x1ffe, 2)), ((0x2000, Access::WRITE), Some(0x0707)));

    assert!(memory.protect(0x1000..0x3000, Access::NONE));
    assert_eq!((memory.load(0x1ffe, 2), memory.poke(0x1000, &[1])), (None, Some(())));
    assert!(!memory.protect(0x2000..0x4000, Access::ALL));
    assert_eq!(memory.access_at(0x2000), Some(Access::NONE));
}

#[test]
fn mapping_replaces_and_reset_restores() {
    let mut memory = memory();
    assert_eq!(memory.find_free(0x1001, 0x1000, 0..0x10000), Some(0x3000));
    memory.map(0x2000..0x8000, Access::READ_WRITE);
    assert_eq!((memory.load(0x2000, 8), memory.store(0x7000, 1, 5)), (Some(0), Some(())));
    memory.unmap(0x2000..0x5000);
    assert_eq!((memory.load(0x2000, 1), memory.load(0x7000, 1)), (None, Some(5)));
    assert_eq!(memory.find_free(0x2000, 0x1000, 0x1000..0x10000), Some(0x3000));
    assert_eq!(memory.find_free(0x3000, 0x1000, 0x1000..0x10000), Some(0x8000));

    memory.reset(std::rc::Rc::new(|_, _| false));
    assert_eq!((memory.load(0x2000, 1), memory.load(0x7000, 1)), (Some(7), None));
}

#[test]
fn the_image_can_be_held_to_its_own_permissions() {
    let mut memory = memory();
    memory.protect_as_image();
    assert_eq!((memory.access_at(0x2fff), memory.access_at(0x3000)), (Some(Access::from_bits(7)), None));
}
