//! System calls on files.

use super::{as_signed, kernel_result};
use crate::emulate::files::{Errno, Mode, Node, WORKING_DIRECTORY};
use crate::emulate::{Guest, PAGE_SIZE, PROCESS_ID, Process, Row, UNIX_TIME};
use crate::ir::mask;

const NOT_A_TERMINAL: Errno = Errno(25);
const MOST_VECTORS: u64 = 1024;

pub const CALLS: &[Row] = &[
    ("read", 3, |process, [descriptor, to, most, ..]| kernel_result(process.read_descriptor(descriptor, to, most)?)),
    ("write", 3, |process, [descriptor, from, count, ..]| write(process, descriptor, from, count)),
    ("readv", 3, |process, [descriptor, vectors, count, ..]| {
        let mut total = 0;
        for index in 0..count.min(MOST_VECTORS) {
            let (to, most) = (process.field(vectors, 2 * index)?, process.field(vectors, 2 * index + 1)?);
            // Once something has been read, the call must not pause and be made again.
            if total > 0 && process.files.unread(descriptor).is_ok_and(|unread| unread.is_empty()) {
                break;
            }
            match process.read_descriptor(descriptor, to, most)? {
                Ok(count) => total += count,
                failure => return kernel_result(failure),
            }
        }
        Some(total)
    }),
    ("writev", 3, |process, [descriptor, vectors, count, ..]| {
        let mut total = 0;
        for index in 0..count.min(MOST_VECTORS) {
            let (from, count) = (process.field(vectors, 2 * index)?, process.field(vectors, 2 * index + 1)?);
            match write(process, descriptor, from, count)? {
                written if written == count => total += count,
                failure => return Some(failure),
            }
        }
        Some(total)
    }),
    ("pread64 pread", 4, |process, [descriptor, to, most, offset, ..]| {
        at_offset(process, descriptor, offset, |process| kernel_result(process.read_descriptor(descriptor, to, most)?))
    }),
    ("pwrite64 pwrite", 4, |process, [descriptor, from, count, offset, ..]| {
        at_offset(process, descriptor, offset, |process| write(process, descriptor, from, count))
    }),
    ("sendfile", 4, |process, [to, from, offset, most, ..]| {
        let bytes = Some(process.files.read(from, most)).filter(|_| offset == 0)?;
        kernel_result(bytes.and_then(|bytes| process.files.write(to, &bytes).map(|()| bytes.len() as u64)))
    }),
    ("open", 2, |process, [name, flags, ..]| open(process, name, flags)),
    ("openat", 3, |process, [_, name, flags, ..]| open(process, name, flags)),
    ("creat", 1, |process, [name, ..]| open(process, name, 0o1101)),
    ("memfd_create", 1, |process, _| {
        let mode = Mode { reads: true, writes: true, creates: true, ..Mode::default() };
        kernel_result(process.files.open(&format!("/memfd:{}", process.emulator.steps), mode))
    }),
    ("close", 1, |process, [descriptor, ..]| kernel_result(process.files.close(descriptor).map(|()| 0))),
    ("lseek", 3, |process, [descriptor, offset, whence, ..]| {
        kernel_result(process.files.seek(descriptor, as_signed(process, offset), whence as u32))
    }),
    ("_llseek", 5, |process, [descriptor, high, low, result, whence, ..]| {
        match process.files.seek(descriptor, (high << 32 | low) as i64, whence as u32) {
            Ok(position) => process.store(result, 8, position).map(|()| 0),
            failure => kernel_result(failure),
        }
    }),
    ("dup", 1, |process, [descriptor, ..]| kernel_result(process.files.duplicate(descriptor, None))),
    ("dup2 dup3", 2, |process, [old, new, ..]| kernel_result(process.files.duplicate(old, Some(new & mask(32))))),
    ("pipe pipe2", 1, |process, [result, ..]| match process.files.pipe() {
        Ok([reading, writing]) => process.store(result, 8, writing << 32 | reading).map(|()| 0),
        Err(error) => kernel_result(Err(error)),
    }),
    ("ftruncate ftruncate64", 2, |process, [descriptor, length, ..]| {
        let node = process.files.get(descriptor).map(|file| file.node);
        kernel_result(node.and_then(|node| process.files.resize(node, length)).map(|()| 0))
    }),
    ("fcntl fcntl64", 2, |process, [descriptor, request, ..]| {
        const DUPLICATE: [u32; 2] = [0, 1030];
        const GET_FLAGS: u32 = 3;
        kernel_result(match process.files.get(descriptor).map(|file| file.mode) {
            Ok(_) if DUPLICATE.contains(&(request as u32)) => process.files.duplicate(descriptor, None),
            Ok(mode) if request as u32 == GET_FLAGS => Ok(u64::from(mode.writes) << u8::from(mode.reads)),
            other => other.map(|_| 0),
        })
    }),
    ("ioctl", 3, |process, [descriptor, request, result, ..]| control(process, descriptor, request as u32, result)),
    ("fsync fdatasync flock fadvise64 posix_fadvise fchmod", 1, |process, [descriptor, ..]| {
        kernel_result(process.files.get(descriptor).map(|_| 0))
    }),
    // Every descriptor is ready for whatever is asked, and a read that must wait pauses the run.
    ("poll", 2, |process, [entries, count, ..]| {
        (0..count.min(MOST_VECTORS)).try_fold(0, |ready, index| {
            let asked = process.load(entries + 8 * index + 4, 2)?;
            Some(ready + u64::from(process.give(entries + 8 * index + 6, 2, asked)? != 0))
        })
    }),
    ("access chmod", 1, |process, [name, ..]| kernel_result(find(process, name)?.map(|_| 0))),
    ("faccessat faccessat2", 2, |process, [_, name, ..]| kernel_result(find(process, name)?.map(|_| 0))),
    ("unlink", 1, |process, [name, ..]| unlink(process, name)),
    ("unlinkat", 2, |process, [_, name, ..]| unlink(process, name)),
    ("readlink", 3, |process, [name, to, room, ..]| read_link(process, name, to, room)),
    ("readlinkat", 4, |process, [_, name, to, room, ..]| read_link(process, name, to, room)),
    ("getcwd", 2, |process, [to, room, ..]| {
        let size = WORKING_DIRECTORY.len() as u64 + 1;
        if room < size {
            kernel_result(Err(Errno::RANGE))
        } else {
            process.put_string(to, WORKING_DIRECTORY.as_bytes()).map(|_| size)
        }
    }),
    ("stat lstat", 2, |process, [name, to, ..]| status(process, 0, name, to, Layout::Small)),
    ("stat64 lstat64", 2, |process, [name, to, ..]| status(process, 0, name, to, Layout::Large)),
    ("fstat", 2, |process, [descriptor, to, ..]| status(process, descriptor, 0, to, Layout::Small)),
    ("fstat64", 2, |process, [descriptor, to, ..]| status(process, descriptor, 0, to, Layout::Large)),
    ("__xstat __lxstat", 3, |process, [_, name, to, ..]| status(process, 0, name, to, Layout::Small)),
    ("__xstat64 __lxstat64", 3, |process, [_, name, to, ..]| status(process, 0, name, to, Layout::Large)),
    ("__fxstat", 3, |process, [_, descriptor, to, ..]| status(process, descriptor, 0, to, Layout::Small)),
    ("__fxstat64", 3, |process, [_, descriptor, to, ..]| status(process, descriptor, 0, to, Layout::Large)),
    ("newfstatat fstatat64", 3, |process, [descriptor, name, to, ..]| {
        status(process, descriptor, name, to, Layout::Large)
    }),
    ("statx", 5, |process, [descriptor, name, _, _, to, ..]| status(process, descriptor, name, to, Layout::Extended)),
];

/// Which `struct stat`. The first two are the same on x86-64.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Layout {
    Small,
    Large,
    Extended,
}

fn write(process: &mut Process, descriptor: u64, from: u64, count: u64) -> Option<u64> {
    let bytes = process.bytes(from, count)?;
    kernel_result(process.files.write(descriptor, &bytes).map(|()| count))
}

fn at_offset(
    process: &mut Process,
    descriptor: u64,
    offset: u64,
    access: impl FnOnce(&mut Process) -> Option<u64>,
) -> Option<u64> {
    let position = match process.files.seek(descriptor, 0, 1) {
        Ok(position) => position,
        failure => return kernel_result(failure),
    };
    process.files.seek(descriptor, offset as i64, 0).ok()?;
    let result = access(process);
    process.files.seek(descriptor, position as i64, 0).ok().and(result)
}

fn open(process: &mut Process, name: u64, flags: u64) -> Option<u64> {
    let has = |flag: u64| flags & flag != 0;
    let mode = Mode {
        reads: !has(1),
        writes: has(3),
        creates: has(0o100),
        is_exclusive: has(0o200),
        truncates: has(0o1000),
        appends: has(0o2000),
    };
    let name = process.path(name)?;
    kernel_result(process.files.open(&name, mode))
}

fn find(process: &mut Process, name: u64) -> Option<Result<Node, Errno>> {
    let name = process.path(name)?;
    Some(process.files.find(&name))
}

fn unlink(process: &mut Process, name: u64) -> Option<u64> {
    let name = process.path(name)?;
    kernel_result(process.files.remove(&name).map(|_| 0))
}

/// The only link is that to the program.
fn read_link(process: &mut Process, name: u64, to: u64, room: u64) -> Option<u64> {
    if process.path(name)? != "/proc/self/exe" {
        return kernel_result(Err(Errno::INVALID));
    }
    let target = process.files.resolve(&process.libc.name);
    let fitting = room.min(target.len() as u64);
    process.write(to, &target.as_bytes()[..fitting as usize]).map(|()| fitting)
}

pub fn is_terminal(process: &Process, descriptor: u64) -> bool {
    process.files.is_terminal && (descriptor as u32) < 3
}

fn control(process: &mut Process, descriptor: u64, request: u32, result: u64) -> Option<u64> {
    const GET_SETTINGS: u32 = 0x5401;
    const SETTINGS_SIZE: u64 = 36;
    const GET_WINDOW_SIZE: u32 = 0x5413;
    match request {
        _ if !is_terminal(process, descriptor) => kernel_result(process.files.get(descriptor).and(Err(NOT_A_TERMINAL))),
        GET_SETTINGS => process.fill(result, 0, SETTINGS_SIZE).map(|()| 0),
        GET_WINDOW_SIZE => process.store(result, 8, 80 << 16 | 24).map(|()| 0),
        _ => Some(0),
    }
}

/// Of the file with this name, or else of the descriptor.
fn status(process: &mut Process, descriptor: u64, name: u64, to: u64, layout: Layout) -> Option<u64> {
    let has_name = name != 0 && process.load(name, 1)? != 0;
    let node = match if has_name { find(process, name)? } else { process.files.get(descriptor).map(|file| file.node) } {
        Ok(node) => node,
        Err(error) => return kernel_result(Err(error)),
    };
    let (mode, size, inode) = match node {
        Node::File(index) => (0o100_755, process.files.contents(node).len() as u64, index as u64 + 1),
        Node::Pipe(_) | Node::Console(_) if !is_terminal(process, descriptor) => (0o010_600, 0, 1),
        _ => (0o020_666, 0, 1),
    };
    // The size of the struct, then where it keeps each of the values below.
    let (length, offsets) = match (layout, process.abi.bits) {
        (Layout::Extended, _) => (256, [32, 28, 16, 20, 40, 4, 48, 112]),
        (_, 64) => (144, [8, 24, 16, 28, 48, 56, 64, 88]),
        (Layout::Large, _) => (96, [88, 16, 20, 24, 44, 52, 56, 72]),
        (Layout::Small, _) if process.function_at(process.emulator.pc).is_some() => {
            (88, [12, 16, 20, 24, 44, 48, 52, 64])
        }
        (Layout::Small, _) => (64, [4, 8, 10, 12, 20, 24, 28, 40]),
    };
    process.fill(to, 0, length)?;
    let values = [inode, mode, 1, PROCESS_ID, size, PAGE_SIZE as u64, size.div_ceil(512), UNIX_TIME];
    offsets.into_iter().zip(values).try_for_each(|(offset, value)| process.store(to + offset, 4, value))?;
    const BASIC_FIELDS: u64 = 0x7ff;
    if layout == Layout::Extended { process.store(to, 4, BASIC_FIELDS).map(|()| 0) } else { Some(0) }
}
