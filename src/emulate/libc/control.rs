//! Functions that steer the program: `setjmp`, and those that call a comparison.

use crate::emulate::{Guest, Process, Row};
use crate::types::Convention;
use crate::x86::Slot;

pub const FUNCTIONS: &[Row] = &[
    ("setjmp _setjmp _setjmp3 __intrinsic_setjmp __intrinsic_setjmpex", 1, |process, [buffer, ..]| {
        set_jump(process, buffer, false)
    }),
    ("sigsetjmp __sigsetjmp", 2, |process, [buffer, saves_mask, ..]| set_jump(process, buffer, saves_mask as u32 != 0)),
    ("longjmp _longjmp siglongjmp", 2, |process, [buffer, value, ..]| {
        let slots = saved_slots(process);
        for (index, &slot) in (0..).zip(&slots) {
            let bits = process.field(buffer, index)?;
            process.emulator.set(slot, bits);
        }
        let rest = buffer + slots.len() as u64 * process.word();
        if process.field(rest, 1)? != 0 {
            process.linux.signals.blocked = process.load(rest + 2 * process.word(), 8)?;
        }
        process.emulator.set(Slot::AX, if value as u32 == 0 { 1 } else { value & 0xffff_ffff });
        let target = process.field(rest, 0)?;
        process.divert(target)
    }),
    ("qsort", 4, |process, [base, count, size, compare, ..]| sort(process, base, count, size, [compare, 0])),
    ("qsort_r", 5, |process, [base, count, size, compare, extra, ..]| {
        sort(process, base, count, size, [compare, extra])
    }),
    ("bsearch", 5, |process, [key, base, count, size, compare, ..]| {
        search(process, [key, base, size, compare], 0, count)
    }),
];

fn saved_slots(process: &Process) -> Vec<Slot> {
    Convention::default_for(process.abi).preserved().iter().map(|&number| Slot::gpr(number)).chain([Slot::SP]).collect()
}

/// The buffer holds the registers that a callee keeps, the return address, and the mask of signals if it is saved.
fn set_jump(process: &mut Process, buffer: u64, saves_mask: bool) -> Option<u64> {
    let (top, word) = (process.emulator.get(Slot::SP), process.word());
    let saved = |slot| if slot == Slot::SP { top + word } else { process.emulator.get(slot) };
    let mut words: Vec<u64> = saved_slots(process).into_iter().map(saved).collect();
    words.extend([process.load_word(top)?, saves_mask.into()]);
    process.store_words(buffer, &words)?;
    if saves_mask {
        process.store(buffer + words.len() as u64 * word, 8, process.linux.signals.blocked)?;
    }
    Some(0)
}

/// A merge sort, as glibc's is: the order of equal items, and of the comparisons, can show in a program's output.
#[derive(Clone)]
struct Sort {
    base: u64,
    size: u64,
    /// The comparison, and its third argument.
    compare: [u64; 2],
    /// The merges still to do, the next one last: where its two runs start, and where the second ends.
    merges: Vec<[u64; 3]>,
    /// How many items of each run the present merge has taken, and their bytes in order.
    taken: [u64; 2],
    merged: Vec<u8>,
}

fn sort(process: &mut Process, base: u64, count: u64, size: u64, compare: [u64; 2]) -> Option<u64> {
    const MOST_ITEMS: u64 = 1 << 22;
    let (mut merges, mut parts) = (Vec::new(), vec![(0, Some(count).filter(|&count| count <= MOST_ITEMS)?)]);
    while let Some((start, end)) = parts.pop() {
        if end - start > 1 {
            let middle = start + (end - start) / 2;
            merges.push([start, middle, end]);
            parts.extend([(start, middle), (middle, end)]);
        }
    }
    process.emulator.steps += count;
    Sort { base, size, compare, merges, taken: [0; 2], merged: Vec::new() }.go_on(process)
}

impl Sort {
    fn item(&self, index: u64) -> u64 {
        self.base.wrapping_add(index.wrapping_mul(self.size))
    }

    fn go_on(mut self, process: &mut Process) -> Option<u64> {
        while let Some(&[start, middle, end]) = self.merges.last() {
            let [left, right] = [start + self.taken[0], middle + self.taken[1]];
            if left < middle && right < end {
                let (items, [function, extra]) = ([self.item(left), self.item(right)], self.compare);
                let then = move |process: &mut Process, order: u64| {
                    let run = usize::from(order as i32 > 0);
                    self.merged.extend(process.bytes(items[run], self.size)?);
                    self.taken[run] += 1;
                    self.go_on(process)
                };
                return process.call_then(function, &[items[0], items[1], extra], Box::new(then));
            }
            self.merged.extend(process.bytes(self.item(left), (middle - left).checked_mul(self.size)?)?);
            process.write(self.item(start), &std::mem::take(&mut self.merged))?;
            self.merges.pop();
            self.taken = [0; 2];
        }
        Some(0)
    }
}

fn search(process: &mut Process, query @ [key, base, size, compare]: [u64; 4], low: u64, high: u64) -> Option<u64> {
    if low >= high {
        return Some(0);
    }
    let middle = low.midpoint(high);
    let item = base.wrapping_add(middle.wrapping_mul(size));
    let then = move |process: &mut Process, order: u64| match order as i32 {
        0 => Some(item),
        ..0 => search(process, query, low, middle),
        _ => search(process, query, middle + 1, high),
    };
    process.call_then(compare, &[key, item], Box::new(then))
}
