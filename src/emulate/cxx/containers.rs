//! What `map`, `list` and `unordered_map` leave to the library: balancing, linking, hashing and growth.

use crate::emulate::{Guest, MemoryRow, Process, Row};
use crate::x86::Slot;

/// The words of a tree's node. The header's parent is the root, and its children are the two extreme nodes.
const COLOUR: u64 = 0;
const PARENT: u64 = 1;
const LEFT: u64 = 2;
const RIGHT: u64 = 3;
/// No balanced tree is this deep, so a longer walk is in a damaged one.
const DEEPEST: usize = 256;
/// The words of a list's node.
const NEXT: u64 = 0;
const PREVIOUS: u64 = 1;

/// The sizes of a hash table, which decide the order in which a program meets its items.
const BUCKET_COUNTS: &[u32] = &[
    2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41, 43, 47, 53, 59, 61, 67, 71, 73, 79, 83, 89, 97, 103, 109, 113, 127,
    137, 139, 149, 157, 167, 179, 193, 199, 211, 227, 241, 257, 277, 293, 313, 337, 359, 383, 409, 439, 467, 503, 541,
    577, 619, 661, 709, 761, 823, 887, 953, 1031, 1109, 1193, 1289, 1381, 1493, 1613, 1741, 1879, 2029, 2179, 2357,
    2549, 2753, 2971, 3209, 3469, 3739, 4027, 4349, 4703, 5087, 5503, 5953, 6427, 6949, 7517, 8123, 8783, 9497, 10273,
    11113, 12011, 12983, 14033, 15173, 16411, 17749, 19183, 20753, 22447, 24281, 26267, 28411, 30727, 33223, 35933,
    38873, 42043, 45481, 49201, 53201, 57557, 62233, 67307, 72817, 78779, 85229, 92203, 99733, 107897, 116731, 126271,
    136607, 147793, 159871, 172933, 187091, 202409, 218971, 236897, 256279, 277261, 299951, 324503, 351061, 379787,
    410857, 444487, 480881, 520241, 562841, 608903, 658753, 712697, 771049, 834181, 902483, 976369, 1056323, 1142821,
    1236397, 1337629, 1447153, 1565659, 1693859, 1832561, 1982627, 2144977, 2320627, 2510653, 2716249, 2938679,
];

pub const IN_MEMORY: &[MemoryRow] = &[
    ("_Rb_tree_increment", 1, |guest, [node, ..]| neighbour(guest, node, RIGHT)),
    ("_Rb_tree_decrement", 1, |guest, [node, ..]| {
        let parent = guest.field(node, PARENT)?;
        let is_header = is_red(guest, node)? && guest.field(parent, PARENT)? == node;
        if is_header { guest.field(node, RIGHT) } else { neighbour(guest, node, LEFT) }
    }),
    ("_Rb_tree_insert_and_rebalance", 4, |guest, [is_left, node, parent, header, ..]| {
        Tree { guest, header }.insert(node, parent, if is_left as u8 != 0 { LEFT } else { RIGHT }).map(|()| 0)
    }),
    ("_Rb_tree_rebalance_for_erase", 2, |guest, [node, header, ..]| Tree { guest, header }.erase(node).map(|()| node)),
    ("_List_node_base::_M_hook _List_node_base::hook", 2, |guest, [node, next, ..]| {
        let previous = guest.field(next, PREVIOUS)?;
        chain(guest, previous, node)?;
        chain(guest, node, next)
    }),
    ("_List_node_base::_M_unhook _List_node_base::unhook", 1, |guest, [node, ..]| {
        let (previous, next) = (guest.field(node, PREVIOUS)?, guest.field(node, NEXT)?);
        chain(guest, previous, next)
    }),
    ("_List_node_base::_M_transfer", 3, |guest, [place, first, end, ..]| {
        let [before_place, before_first, last] = [place, first, end].map(|node| guest.field(node, PREVIOUS));
        let links = [(before_first?, end), (before_place?, first), (last?, place)];
        links.into_iter().filter(|_| place != end).try_fold(0, |_, (from, to)| chain(guest, from, to))
    }),
    ("_List_node_base::_M_reverse", 1, |guest, [head, ..]| {
        let mut node = head;
        loop {
            let (next, previous) = (guest.field(node, NEXT)?, guest.field(node, PREVIOUS)?);
            guest.store_words(node, &[previous, next])?;
            node = next;
            if node == head {
                return Some(0);
            }
        }
    }),
    ("_List_node_base::swap", 2, |guest, [a, b, ..]| {
        let ends = [a, b].map(|head| Some((head, guest.field(head, NEXT)?, guest.field(head, PREVIOUS)?)));
        for (new, (old, first, last)) in [(b, ends[0]?), (a, ends[1]?)] {
            chain(guest, new, if first == old { new } else { first })?;
            chain(guest, if first == old { new } else { last }, new)?;
        }
        Some(0)
    }),
    ("_Hash_bytes", 3, |guest, [start, length, seed, ..]| {
        let bytes = guest.bytes(start, length)?;
        Some(if guest.word() == 8 { murmur_64(&bytes, seed) } else { murmur_32(&bytes, seed as u32).into() })
    }),
    ("_Prime_rehash_policy::_M_next_bkt", 2, |guest, [policy, wanted, ..]| next_bucket_count(guest, policy, wanted)),
];

pub const IN_PROCESS: &[Row] = &[("_Prime_rehash_policy::_M_need_rehash", 2, need_rehash)];

fn chain(guest: &mut dyn Guest, from: u64, to: u64) -> Option<u64> {
    guest.set_field(from, NEXT, to)?;
    guest.set_field(to, PREVIOUS, from).map(|()| 0)
}

fn opposite(side: u64) -> u64 {
    LEFT + RIGHT - side
}

fn is_red(guest: &mut dyn Guest, node: u64) -> Option<bool> {
    Some(node != 0 && guest.load(node + COLOUR, 4)? == 0)
}

fn extreme(guest: &mut dyn Guest, mut node: u64, side: u64) -> Option<u64> {
    for _ in 0..DEEPEST {
        match guest.field(node, side)? {
            0 => return Some(node),
            child => node = child,
        }
    }
    None
}

/// The next node towards `side`. After the last comes the header.
fn neighbour(guest: &mut dyn Guest, mut node: u64, side: u64) -> Option<u64> {
    if let child @ 1.. = guest.field(node, side)? {
        return extreme(guest, child, opposite(side));
    }
    for _ in 0..DEEPEST {
        let parent = guest.field(node, PARENT)?;
        // The root and the header are each other's parents.
        if guest.field(parent, side)? != node || guest.field(parent, PARENT)? == node {
            return Some(parent);
        }
        node = parent;
    }
    None
}

struct Tree<'a> {
    guest: &'a mut dyn Guest,
    header: u64,
}

impl Tree<'_> {
    fn get(&mut self, node: u64, field: u64) -> Option<u64> {
        self.guest.field(node, field)
    }

    fn paint(&mut self, node: u64, is_red: bool) -> Option<()> {
        self.guest.store(node + COLOUR, 4, (!is_red).into())
    }

    fn side_of(&mut self, node: u64, parent: u64) -> Option<u64> {
        Some(if self.get(parent, LEFT)? == node { LEFT } else { RIGHT })
    }

    fn attach(&mut self, parent: u64, field: u64, child: u64) -> Option<()> {
        self.guest.set_field(parent, field, child)?;
        if child == 0 { Some(()) } else { self.guest.set_field(child, PARENT, parent) }
    }

    /// Puts `new` where `old` hangs.
    fn substitute(&mut self, old: u64, new: u64) -> Option<()> {
        let parent = self.get(old, PARENT)?;
        let field = if parent == self.header { PARENT } else { self.side_of(old, parent)? };
        self.attach(parent, field, new)
    }

    /// Moves `node` down towards `side`.
    fn rotate(&mut self, node: u64, side: u64) -> Option<()> {
        let risen = self.get(node, opposite(side))?;
        let middle = self.get(risen, side)?;
        self.substitute(node, risen)?;
        self.attach(node, opposite(side), middle)?;
        self.attach(risen, side, node)
    }

    fn insert(&mut self, mut node: u64, parent: u64, side: u64) -> Option<()> {
        self.guest.store_words(node, &[0, parent, 0, 0])?;
        if parent == self.header {
            self.guest.store_words(parent + self.guest.word(), &[node; 3])?;
        } else {
            self.attach(parent, side, node)?;
            if self.get(self.header, side)? == parent {
                self.guest.set_field(self.header, side, node)?;
            }
        }
        for _ in 0..DEEPEST {
            let mut parent = self.get(node, PARENT)?;
            if parent == self.header {
                return self.paint(node, false);
            } else if !is_red(self.guest, parent)? {
                return Some(());
            }
            let grandparent = self.get(parent, PARENT)?;
            let side = self.side_of(parent, grandparent)?;
            let uncle = self.get(grandparent, opposite(side))?;
            self.paint(grandparent, true)?;
            if !is_red(self.guest, uncle)? {
                if self.side_of(node, parent)? != side {
                    self.rotate(parent, side)?;
                    parent = node;
                }
                self.paint(parent, false)?;
                return self.rotate(grandparent, opposite(side));
            }
            self.paint(parent, false)?;
            self.paint(uncle, false)?;
            node = grandparent;
        }
        None
    }

    fn erase(&mut self, node: u64) -> Option<()> {
        let (left, right) = (self.get(node, LEFT)?, self.get(node, RIGHT)?);
        // The node that leaves its place has at most one child, which takes that place.
        let moved = if left == 0 || right == 0 { node } else { extreme(self.guest, right, LEFT)? };
        let (child, was_red) = (self.get(moved, LEFT)?.max(self.get(moved, RIGHT)?), is_red(self.guest, moved)?);
        let mut parent = self.get(moved, PARENT)?;
        self.substitute(moved, child)?;
        if moved != node {
            let (right, colour) = (self.get(node, RIGHT)?, is_red(self.guest, node)?);
            self.substitute(node, moved)?;
            self.attach(moved, LEFT, left)?;
            self.attach(moved, RIGHT, right)?;
            self.paint(moved, colour)?;
            parent = if parent == node { moved } else { parent };
        }
        for side in [LEFT, RIGHT] {
            if self.get(self.header, side)? == node {
                let next = if child == 0 { parent } else { extreme(self.guest, child, side)? };
                self.guest.set_field(self.header, side, next)?;
            }
        }
        if was_red { Some(()) } else { self.restore_black(child, parent) }
    }

    /// Paths through `node`, which may be null, lack one black node.
    fn restore_black(&mut self, mut node: u64, mut parent: u64) -> Option<()> {
        for _ in 0..DEEPEST {
            if parent == self.header || is_red(self.guest, node)? {
                return if node == 0 { Some(()) } else { self.paint(node, false) };
            }
            let side = self.side_of(node, parent)?;
            let sibling = self.get(parent, opposite(side))?;
            let (near, far) = (self.get(sibling, side)?, self.get(sibling, opposite(side))?);
            if is_red(self.guest, sibling)? {
                self.paint(sibling, false)?;
                self.paint(parent, true)?;
                self.rotate(parent, side)?;
            } else if is_red(self.guest, far)? {
                let colour = is_red(self.guest, parent)?;
                self.paint(sibling, colour)?;
                self.paint(parent, false)?;
                self.paint(far, false)?;
                return self.rotate(parent, side);
            } else if is_red(self.guest, near)? {
                self.paint(near, false)?;
                self.paint(sibling, true)?;
                self.rotate(sibling, opposite(side))?;
            } else {
                self.paint(sibling, true)?;
                (node, parent) = (parent, self.get(parent, PARENT)?);
            }
        }
        None
    }
}

fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte))
}

/// Austin Appleby's MurmurHash64A.
fn murmur_64(bytes: &[u8], seed: u64) -> u64 {
    const FACTOR: u64 = 0xc6a4_a793_5bd1_e995;
    let spread = |value: u64| value ^ value >> 47;
    let mix = |hash: u64, chunk: &[u8]| {
        let word = little_endian(chunk);
        (hash ^ if chunk.len() == 8 { spread(word.wrapping_mul(FACTOR)).wrapping_mul(FACTOR) } else { word })
            .wrapping_mul(FACTOR)
    };
    spread(spread(bytes.chunks(8).fold(seed ^ (bytes.len() as u64).wrapping_mul(FACTOR), mix)).wrapping_mul(FACTOR))
}

/// His MurmurHash2.
fn murmur_32(bytes: &[u8], seed: u32) -> u32 {
    const FACTOR: u32 = 0x5bd1_e995;
    let spread = |value: u32, shift: u32| value ^ value >> shift;
    let mix = |hash: u32, chunk: &[u8]| match little_endian(chunk) as u32 {
        word if chunk.len() == 4 => {
            hash.wrapping_mul(FACTOR) ^ spread(word.wrapping_mul(FACTOR), 24).wrapping_mul(FACTOR)
        }
        word => (hash ^ word).wrapping_mul(FACTOR),
    };
    spread(spread(bytes.chunks(4).fold(seed ^ bytes.len() as u32, mix), 13).wrapping_mul(FACTOR), 15)
}

/// A policy is its largest load as a `float`, then the size at which to look again.
fn load_factor(guest: &mut dyn Guest, policy: u64) -> Option<f64> {
    Some(f32::from_bits(guest.load(policy, 4)? as u32).into())
}

fn next_bucket_count(guest: &mut dyn Guest, policy: u64, wanted: u64) -> Option<u64> {
    if wanted == 0 {
        return Some(1);
    }
    let count = u64::from(*BUCKET_COUNTS.iter().find(|&&count| u64::from(count) >= wanted)?);
    let next = count as f64 * load_factor(guest, policy)?;
    guest.set_field(policy, 1, next as u64).map(|()| count)
}

/// Gives whether to grow, and to what.
fn need_rehash(process: &mut Process, arguments: crate::emulate::model::Arguments) -> Option<u64> {
    const FIRST_ITEMS: u64 = 11;
    let is_32 = process.word() == 4;
    let [policy, buckets, items, added] = *arguments[usize::from(is_32)..].first_chunk()?;
    let (limit, factor, items) = (process.field(policy, 1)?, load_factor(process, policy)?, items.checked_add(added)?);
    let least = items.max(if limit == 0 { FIRST_ITEMS } else { 0 }) as f64 / factor;
    let mut count = 0;
    if items > limit && least >= buckets as f64 {
        count = next_bucket_count(process, policy, (least as u64).saturating_add(1).max(buckets.saturating_mul(2)))?;
    } else if items > limit {
        process.set_field(policy, 1, (buckets as f64 * factor) as u64)?;
    }
    if is_32 {
        process.store_words(arguments[0], &[(count != 0).into(), count])?;
        return super::in_slot(process, arguments[0]);
    }
    process.emulator.set(Slot::DX, count);
    Some((count != 0).into())
}
