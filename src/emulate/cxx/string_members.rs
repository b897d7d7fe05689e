//! The members of `std::string`, public and private. A row's count is of the words before its parameters.

use super::StringRow;
use super::signature::Kind;
use super::string::{OUT_OF_RANGE, Source, Strings};
use crate::emulate::libc::text::{Order, compare};
use crate::emulate::model::Arguments;

const ALL: u64 = u64::MAX;

pub const FUNCTIONS: &[StringRow] = &[
    ("string::string", 1, |strings, arguments @ [this, other, ..]| {
        if strings.signature.parameters() == [Kind::MovedString] {
            return strings.construct_by_moving(this, other);
        }
        let source = source_from(strings, arguments, 0)?;
        strings.construct_from(this, source)
    }),
    ("string::_M_construct string::_M_construct_aux_2", 1, |strings, arguments @ [this, ..]| {
        let source = source_from(strings, arguments, 0)?;
        strings.construct_from(this, source)
    }),
    ("string::~string string::_M_dispose", 1, |strings, [this, ..]| strings.dispose(this).map(|()| 0)),
    ("string::operator= string::assign string::_M_assign", 1, |strings, arguments @ [this, other, ..]| {
        if strings.signature.parameters() == [Kind::MovedString] && this != other {
            strings.dispose(this)?;
            return strings.construct_by_moving(this, other);
        }
        let source = source_from(strings, arguments, 0)?;
        strings.replace(this, 0, ALL, source)
    }),
    ("string::append string::operator+= string::push_back string::_M_append", 1, |strings, arguments @ [this, ..]| {
        let source = source_from(strings, arguments, 0)?;
        strings.append(this, source)
    }),
    ("string::insert", 2, |strings, arguments| edit(strings, arguments, Edit::Insert)),
    ("string::erase string::_M_erase", 2, |strings, arguments| edit(strings, arguments, Edit::Erase)),
    ("string::replace string::_M_replace string::_M_replace_aux string::_M_replace_safe", 1, |strings, arguments| {
        edit(strings, arguments, Edit::Replace)
    }),
    ("string::_M_mutate", 1, |strings, [this, position, removed, fourth, fifth, ..]| {
        if strings.signature.is_old {
            return strings.replace(this, position, removed, Source::Repeated { character: 0, count: fourth });
        }
        let wanted = strings.length(this)?.checked_add(fifth)?.checked_sub(removed)?;
        let (capacity, source) =
            (Strings::grown(wanted, strings.capacity(this)?), Source::Memory { start: fourth, count: fifth });
        strings.rebuild(this, [position, removed, fifth], (fourth != 0).then_some(source), capacity).map(|()| 0)
    }),
    ("string::clear", 1, |strings, [this, ..]| strings.replace(this, 0, ALL, Source::EMPTY)),
    ("string::pop_back", 1, |strings, [this, ..]| {
        let last = strings.length(this)?.checked_sub(1)?;
        strings.replace(this, last, 1, Source::EMPTY)
    }),
    ("string::resize", 1, |strings, [this, wanted, character, ..]| {
        let length = strings.length(this)?;
        strings.replace(
            this,
            wanted.min(length),
            ALL,
            Source::Repeated { character, count: wanted.saturating_sub(length) },
        )
    }),
    ("string::reserve string::shrink_to_fit string::_M_leak string::_M_leak_hard", 1, |strings, [this, wanted, ..]| {
        strings.reserve(this, wanted).map(|()| 0)
    }),
    ("string::swap", 1, |strings, [this, other, ..]| {
        let spare = strings.guest.allocate(strings.object_size())?;
        for (to, from) in [(spare, this), (this, other), (other, spare)].into_iter().filter(|_| this != other) {
            strings.construct_by_moving(to, from)?;
        }
        strings.guest.free(spare).map(|()| 0)
    }),
    ("string::substr", 2, |strings, [result, this, position, count, ..]| {
        let source = strings.part(this, position, count)?;
        strings.pops_result_slot = strings.guest.word() == 4;
        strings.construct_from(result, source)
    }),
    ("operator+", 1, |strings, [result, left, right, ..]| {
        let [first, second, ..] = strings.signature.kinds;
        let (left, right) = (strings.source(&[first], &[left])?, strings.source(&[second], &[right])?);
        strings.pops_result_slot = strings.guest.word() == 4;
        strings.construct_from(result, left)?;
        strings.append(result, right)
    }),
    ("string::copy", 1, |strings, [this, to, count, position, ..]| {
        let source = strings.part(this, position, count)?;
        strings.write(to, source).map(|()| source.count())
    }),
    ("string::size string::length", 1, |strings, [this, ..]| strings.length(this)),
    ("string::empty", 1, |strings, [this, ..]| Some((strings.length(this)? == 0).into())),
    ("string::capacity", 1, |strings, [this, ..]| strings.capacity(this)),
    ("string::max_size", 1, |strings, _| Some(strings.guest.all_ones() / 2 / strings.unit)),
    ("string::c_str string::data", 1, |strings, [this, ..]| strings.data(this)),
    ("string::operator[] string::front", 1, |strings, [this, index, ..]| own_character(strings, this, index)),
    ("string::back", 1, |strings, [this, ..]| {
        let last = strings.length(this)?.wrapping_sub(1);
        own_character(strings, this, last)
    }),
    ("string::at", 1, |strings, [this, index, ..]| {
        if strings.limit(this, index, 1)? == 0 {
            strings.thrown = Some(OUT_OF_RANGE);
            return None;
        }
        own_character(strings, this, index)
    }),
    ("string::begin string::cbegin", 1, |strings, _| boundary(strings, false, strings.guest.word() == 4)),
    ("string::end string::cend", 1, |strings, _| boundary(strings, true, strings.guest.word() == 4)),
    ("string::rbegin string::crbegin", 1, |strings, _| boundary(strings, true, true)),
    ("string::rend string::crend", 1, |strings, _| boundary(strings, false, true)),
    ("string::operatorstring_view", 2, |strings, [first, second, ..]| {
        let is_32 = strings.guest.word() == 4;
        let this = if is_32 { second } else { first };
        let (length, data) = (strings.length(this)?, strings.data(this)?);
        (strings.pops_result_slot, strings.second_result) = (is_32, Some(data));
        if is_32 { strings.guest.store_words(first, &[length, data]).map(|()| first) } else { Some(length) }
    }),
    ("string::compare", 1, |strings, arguments @ [this, position, count, ..]| {
        let is_part = matches!(strings.signature.kinds[0], Kind::Integer { .. });
        let own = if is_part { strings.part(this, position, count)? } else { strings.whole(this)? };
        let other = source_from(strings, arguments, if is_part { 2 } else { 0 })?;
        let (Source::Memory { start: a, .. }, Source::Memory { start: b, .. }) = (own, other) else { return None };
        match compare(strings.guest, strings.unit as u8, [a, b], own.count().min(other.count()), Order::Bytes)? {
            0 => Some(own.count().wrapping_sub(other.count())),
            order => Some(order),
        }
    }),
    ("string::_S_compare", 0, |_, [a, b, ..]| Some(a.wrapping_sub(b))),
    ("string::find", 1, |strings, arguments| search(strings, arguments, true, None)),
    ("string::rfind", 1, |strings, arguments| search(strings, arguments, false, None)),
    ("string::find_first_of", 1, |strings, arguments| search(strings, arguments, true, Some(true))),
    ("string::find_last_of", 1, |strings, arguments| search(strings, arguments, false, Some(true))),
    ("string::find_first_not_of", 1, |strings, arguments| search(strings, arguments, true, Some(false))),
    ("string::find_last_not_of", 1, |strings, arguments| search(strings, arguments, false, Some(false))),
    // What the headers' own templates call.
    ("string::_M_data", 1, |strings, [this, data, ..]| match strings.signature.count() {
        0 => strings.data(this),
        _ => strings.guest.store_word(this, data).map(|()| data),
    }),
    ("string::_Alloc_hider::_Alloc_hider", 1, |strings, [this, data, ..]| {
        strings.guest.store_word(this, data).map(|()| 0)
    }),
    ("string::_M_local_data string::_M_use_local_data", 1, |strings, [this, ..]| Some(strings.local(this))),
    ("string::_M_is_local", 1, |strings, [this, ..]| Some((strings.data(this)? == strings.local(this)).into())),
    ("string::_M_length", 1, |strings, [this, length, ..]| strings.guest.set_field(this, 1, length).map(|()| 0)),
    ("string::_M_capacity", 1, |strings, [this, capacity, ..]| strings.guest.set_field(this, 2, capacity).map(|()| 0)),
    ("string::_M_set_length", 1, |strings, [this, length, ..]| strings.set_length(this, length).map(|()| 0)),
    ("string::_M_create", 1, |strings, [_, wanted, old, ..]| {
        let capacity = Strings::grown(strings.guest.load_word(wanted)?, old);
        strings.guest.store_word(wanted, capacity)?;
        strings.create(capacity)
    }),
    ("string::_M_destroy", 1, |strings, [this, ..]| strings.dispose(this).map(|()| 0)),
    ("string::_M_check", 1, |strings, [this, position, ..]| strings.limit(this, position, 0).map(|_| position)),
    ("string::_M_limit", 1, |strings, [this, position, count, ..]| strings.limit(this, position, count)),
    (
        "string::_S_copy string::_S_move string::_S_assign string::_S_copy_chars string::_M_copy string::_M_move",
        0,
        |strings, arguments| {
            let signature = strings.signature;
            let source = strings.source(signature.parameters().get(1..)?, &arguments[1..])?;
            strings.write(arguments[0], source).map(|()| 0)
        },
    ),
    (
        "string::_M_get_allocator string::_M_check_length string::_M_init_local_buf allocator::allocator allocator::~allocator",
        1,
        |_, [this, ..]| Some(this),
    ),
    ("string::get_allocator", 1, |strings, [result, ..]| {
        strings.pops_result_slot = strings.guest.word() == 4;
        Some(result)
    }),
    // The old ABI's header.
    ("string::_M_rep", 1, |strings, [this, ..]| Some(strings.data(this)?.wrapping_sub(strings.header_size()))),
    ("string::_Rep::_M_refdata", 1, |strings, [header, ..]| Some(header + strings.header_size())),
    ("string::_Rep::_M_refcopy string::_Rep::_M_grab string::_Rep::_M_clone", 1, |strings, [header, ..]| {
        // A copy serves where the real library would share the text.
        let (start, count) = (header + strings.header_size(), strings.guest.load_word(header)?);
        new_old_text(strings, Source::Memory { start, count })
    }),
    ("string::_Rep::_S_create", 0, |strings, [wanted, old, ..]| {
        Some(strings.create(Strings::grown(wanted, old).max(1))? - strings.header_size())
    }),
    ("string::_Rep::_M_set_length_and_sharable", 1, |strings, [header, length, ..]| {
        strings.guest.store_word(header, length)?;
        strings.guest.store(strings.advance(header + strings.header_size(), length), strings.unit as u8, 0).map(|()| 0)
    }),
    ("string::_Rep::_M_destroy", 1, |strings, [header, ..]| match strings.guest.field(header, 1)? {
        0 => Some(0),
        _ => strings.guest.free(header).map(|()| 0),
    }),
    ("string::_Rep::_M_dispose", 1, |strings, [header, ..]| {
        let holder = strings.guest.allocate(strings.object_size())?;
        strings.guest.store_word(holder, header + strings.header_size())?;
        strings.dispose(holder)?;
        strings.guest.free(holder).map(|()| 0)
    }),
    ("string::_Rep::_S_empty_rep string::_S_empty_rep", 0, |strings, _| {
        Some(strings.guest.address_of(crate::emulate::Static::EmptyString))
    }),
    ("string::_S_construct", 0, |strings, arguments| {
        let signature = strings.signature;
        let source = strings.source(signature.kinds.get(..2)?, &arguments)?;
        new_old_text(strings, source)
    }),
];

/// Text with a header before it.
fn new_old_text(strings: &mut Strings, source: Source) -> Option<u64> {
    let data = strings.create(source.count().max(1))?;
    strings.write(data, source)?;
    strings.guest.store_word(data - strings.header_size(), source.count()).map(|()| data)
}

/// What the parameters from `first` on name, in a member with only `this` before them.
fn source_from(strings: &mut Strings, arguments: Arguments, first: usize) -> Option<Source> {
    let signature = strings.signature;
    strings.source(signature.parameters().get(first..)?, &arguments[1 + first..])
}

/// The address of a character that the caller may write.
fn own_character(strings: &mut Strings, this: u64, index: u64) -> Option<u64> {
    strings.reserve(this, 0)?;
    strings.at(this, index)
}

/// An iterator at one end, in a slot of the caller's if `has_slot`.
fn boundary(strings: &mut Strings, is_end: bool, has_slot: bool) -> Option<u64> {
    let this = strings.guest.word_argument(has_slot.into())?;
    let index = if is_end { strings.length(this)? } else { 0 };
    let address = own_character(strings, this, index)?;
    give_iterator(strings, address, has_slot)
}

fn give_iterator(strings: &mut Strings, address: u64, has_slot: bool) -> Option<u64> {
    if !has_slot {
        return Some(address);
    }
    let slot = strings.guest.word_argument(0)?;
    strings.pops_result_slot = strings.guest.word() == 4;
    strings.guest.store_word(slot, address).map(|()| slot)
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Edit {
    Insert,
    Erase,
    Replace,
}

/// The place is given by indexes or by iterators, and whatever follows it is the new text.
fn edit(strings: &mut Strings, arguments: Arguments, edit: Edit) -> Option<u64> {
    let signature = strings.signature;
    let kinds = signature.parameters();
    let by_iterator = *kinds.first()? == Kind::Iterator;
    let gives_iterator = by_iterator && edit != Edit::Replace && (!signature.is_old || kinds.len() <= 2);
    let has_slot = gives_iterator && strings.guest.word() == 4;
    let (this, given) = arguments[usize::from(has_slot)..].split_first()?;
    let (data, unit) = (strings.data(*this)?, strings.unit);
    let position = if by_iterator { given[0].checked_sub(data)? / unit } else { given[0] };
    let (removed, used) = match (edit, kinds.len()) {
        (Edit::Insert, _) => (0, 1),
        (_, 1) => (1, 1),
        _ if by_iterator => (given[1].checked_sub(given[0])? / unit, 2),
        _ => (given[1], 2),
    };
    let source = strings.source(&kinds[used..], &given[used..])?;
    strings.replace(*this, position, removed, source)?;
    let address = strings.at(*this, position)?;
    if gives_iterator { give_iterator(strings, address, has_slot) } else { Some(*this) }
}

/// With `is_member`, looks for one character that is in the set, or that is not. Otherwise looks for all of it.
fn search(
    strings: &mut Strings,
    [this, wanted, from, count, ..]: Arguments,
    is_forwards: bool,
    is_member: Option<bool>,
) -> Option<u64> {
    let signature = strings.signature;
    let kinds = signature.parameters();
    let (text, wanted) =
        (strings.whole(this)?, strings.source(&kinds[..kinds.len().checked_sub(1)?], &[wanted, count])?);
    let not_found = strings.guest.all_ones();
    let Some(last) = text.count().checked_sub(if is_member.is_some() { 1 } else { wanted.count() }) else {
        return Some(not_found);
    };
    let mut places = if is_forwards { from..=last } else { 0..=from.min(last) };
    while let Some(place) = if is_forwards { places.next() } else { places.next_back() } {
        // Either the first of the set that is here, or the first of the text that is not.
        let mut index = 0;
        while index < wanted.count() {
            let own = strings.character(text, if is_member.is_some() { place } else { place + index })?;
            if (own == strings.character(wanted, index)?) == is_member.is_some() {
                break;
            }
            index += 1;
        }
        if (index < wanted.count()) == is_member.unwrap_or(false) {
            return Some(place);
        }
    }
    Some(not_found)
}
