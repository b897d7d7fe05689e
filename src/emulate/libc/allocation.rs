//! `malloc` and its kin, and the operators `new` and `delete`.

use crate::emulate::{Guest, MemoryRow, PAGE_SIZE};

const NO_MEMORY: u32 = 12;
/// A real heap would refuse a block of this size. Between our heap's size and this, the run fails instead.
const ABSURD: u64 = 1 << 40;

const NEW: &str = "_Znwm _Znam _Znwj _Znaj _ZnwmRKSt9nothrow_t _ZnamRKSt9nothrow_t _ZnwjRKSt9nothrow_t \
    _ZnajRKSt9nothrow_t _Znwy _Znay ??2@YAPAXI@Z ??2@YAPEAX_K@Z ??_U@YAPAXI@Z ??_U@YAPEAX_K@Z";
const FREE: &str = "free cfree __libc_free _aligned_free _ZdlPv _ZdaPv _ZdlPvm _ZdlPvj _ZdaPvm _ZdaPvj _ZdlPvy _ZdaPvy \
    _ZdlPvRKSt9nothrow_t _ZdaPvRKSt9nothrow_t _ZdlPvSt11align_val_t _ZdaPvSt11align_val_t _ZdlPvmSt11align_val_t \
    _ZdlPvjSt11align_val_t ??3@YAXPAX@Z ??3@YAXPEAX@Z ??_V@YAXPAX@Z ??_V@YAXPEAX@Z";
const ALIGNED_NEW: &str =
    "_ZnwmSt11align_val_t _ZnamSt11align_val_t _ZnwjSt11align_val_t _ZnajSt11align_val_t _aligned_malloc";

pub const FUNCTIONS: &[MemoryRow] = &[
    ("malloc __libc_malloc", 1, |guest, [size, ..]| resize(guest, 0, size)),
    (NEW, 1, |guest, [size, ..]| guest.allocate(size)),
    ("calloc", 2, |guest, [count, size, ..]| resize(guest, 0, count.saturating_mul(size))),
    ("realloc", 2, |guest, [old, size, ..]| resize(guest, old, size)),
    ("reallocarray", 3, |guest, [old, count, size, ..]| resize(guest, old, count.saturating_mul(size))),
    (FREE, 1, |guest, [block, ..]| if block == 0 { Some(0) } else { guest.free(block).map(|()| 0) }),
    ("aligned_alloc memalign", 2, |guest, [alignment, size, ..]| guest.allocate_aligned(size, alignment)),
    (ALIGNED_NEW, 2, |guest, [size, alignment, ..]| guest.allocate_aligned(size, alignment)),
    ("valloc pvalloc", 1, |guest, [size, ..]| guest.allocate_aligned(size, PAGE_SIZE as u64)),
    ("posix_memalign", 3, |guest, [result, alignment, size, ..]| {
        let block = guest.allocate_aligned(size, alignment)?;
        guest.store_word(result, block).map(|()| 0)
    }),
    ("malloc_usable_size _msize", 1, |guest, [block, ..]| if block == 0 { Some(0) } else { guest.block_size(block) }),
    ("strdup _strdup __strdup", 1, |guest, [text, ..]| duplicate(guest, text, 1, u64::MAX)),
    ("strndup __strndup", 2, |guest, [text, most, ..]| duplicate(guest, text, 1, most)),
    ("wcsdup _wcsdup", 1, |guest, [text, ..]| {
        let unit = guest.wide_unit();
        duplicate(guest, text, unit, u64::MAX)
    }),
];

fn resize(guest: &mut dyn Guest, old: u64, size: u64) -> Option<u64> {
    if size > ABSURD.min(guest.all_ones() / 2) {
        return guest.set_error_number(NO_MEMORY).map(|()| 0);
    }
    if old != 0 && size == 0 { guest.free(old).map(|()| 0) } else { guest.reallocate(old, size) }
}

fn duplicate(guest: &mut dyn Guest, text: u64, unit: u8, most: u64) -> Option<u64> {
    let size = guest.length(text, unit, most)? * u64::from(unit);
    let block = guest.allocate(size + u64::from(unit))?;
    guest.copy(block, text, size).map(|()| block)
}
