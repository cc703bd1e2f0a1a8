//! The life of one traced syscall: noted at entry, completed and sent at exit.

use aya_ebpf::{
    bindings::{BPF_RB_AVAIL_DATA, BPF_RB_FORCE_WAKEUP, BPF_RB_NO_WAKEUP},
    helpers::{
        bpf_get_current_pid_tgid, bpf_ktime_get_boot_ns, bpf_probe_read_user,
        generated::{bpf_probe_read_user as read_user_bytes, bpf_probe_read_user_str},
    },
};
use tracer_ebpf::{
    Call, CallHead, HOSTNAME_BYTES, PATH_BYTES, PREFIX_BYTES, RING_BYTES, TARGET_OFFSET, kind,
    lost, quality,
};

use crate::{
    maps::{BLANK_CALL, CALLS, EVENTS, SETTINGS, TRACED, count_loss, untraced_slot},
    task,
};

/// Ordinary file calls stop here, so that the events a finding rests on still fit.
const ORDINARY_LIMIT: u64 = RING_BYTES as u64 / 4 * 3;
/// Wake-ups are the largest cost of tracing, so the reader sleeps on a timer unless the ring
/// fills past this mark.
const WAKE_MARK: u64 = RING_BYTES as u64 / 8;
/// Several CPUs can pass the mark at once, so any record that starts this near it wakes.
const WAKE_BAND: u64 = 256;
/// A call that took this long was reported as pending, so its end is needed too.
const HUNG_NS: u64 = 1_000_000_000;
const UTSNAME_NODENAME: u64 = 65;
const SOCKADDR_BYTES: u32 = 128;

/// The current thread's entry. With `may_add`, one is made at a traced thread's first call.
#[inline(always)]
fn current(may_add: bool) -> Option<&'static mut Call> {
    let ids = bpf_get_current_pid_tgid();
    let (thread, (slot, untraced)) = (ids as u32, untraced_slot((ids >> 32) as u32)?);
    // SAFETY: the slot is never freed, and a race on it only costs a lookup.
    if unsafe { slot.read_volatile() } == untraced {
        return None;
    }
    // SAFETY: only this thread writes its entry, and only its own exit removes it.
    let entry = || CALLS.get_ptr_mut(thread).map(|call| unsafe { &mut *call });
    let known = entry();
    if known.is_some() || !may_add {
        return known;
    }
    let pid = task::visible_pid();
    if TRACED.get_ptr(pid).is_none() {
        // SAFETY: as above. The epoch was read before the lookup, so a process that has just been added is not missed.
        unsafe { slot.write_volatile(untraced) };
        return None;
    }
    if CALLS.insert(thread, BLANK_CALL.get(0)?, 0).is_err() {
        count_loss(lost::TABLE_FULL);
        return None;
    }
    let call = entry()?;
    call.head.pid = pid;
    Some(call)
}

/// Notes a call's start, if the current process is traced.
#[inline(always)]
pub fn begin(kind: u16, fd: u64, pointer: u64, flags: u64) -> Option<&'static mut Call> {
    let call = current(true)?;
    if call.head.start_ns != 0 {
        count_loss(lost::EXIT_SKIPPED);
    }
    call.pointer = pointer;
    call.head.kind = kind;
    call.head.fd = fd as i32;
    call.head.flags = flags as u32;
    call.head.quality = 0;
    call.head.data_len = 0;
    // Read now, so that a call that never returns still has its path.
    read_argument(call, kind);
    // SAFETY: the helper takes no argument.
    call.head.start_ns = unsafe { bpf_ktime_get_boot_ns() };
    Some(call)
}

#[inline(always)]
fn read_argument(call: &mut Call, kind: u16) {
    match kind {
        kind::OPEN | kind::STAT | kind::MKDIR | kind::INOTIFY_WATCH => {
            read_string::<PATH_BYTES>(call, call.pointer);
        }
        kind::SYMLINK => read_string::<TARGET_OFFSET>(call, call.pointer),
        kind::CONNECT | kind::BIND => read_socket_address(call),
        _ => {}
    }
}

#[inline(always)]
fn read_string<const LIMIT: usize>(call: &mut Call, from: u64) {
    // SAFETY: the helper checks the source, and no LIMIT exceeds the buffer.
    let read = unsafe {
        bpf_probe_read_user_str(call.data.as_mut_ptr().cast(), LIMIT as u32, from as *const _)
    };
    if read <= 0 {
        call.head.quality = quality::UNREADABLE;
        return;
    }
    call.head.data_len = read as u32 - 1;
    call.head.quality = if read as usize == LIMIT { quality::TRUNCATED } else { 0 };
}

#[inline(always)]
fn read_socket_address(call: &mut Call) {
    let length = call.head.flags & (SOCKADDR_BYTES - 1);
    // SAFETY: the helper checks the source, and the mask bounds the length.
    let failed = unsafe {
        read_user_bytes(call.data.as_mut_ptr().cast(), length, call.pointer as *const _) < 0
    };
    call.head.data_len = if failed { 0 } else { length };
    call.head.quality = if failed { quality::UNREADABLE } else { 0 };
}

/// Completes and sends the current thread's call, if it has one.
#[inline(always)]
pub fn finish(result: i64) {
    let Some(call) = current(false) else { return };
    if call.head.start_ns == 0 {
        return;
    }
    // SAFETY: the helper takes no argument.
    call.head.duration_ns = unsafe { bpf_ktime_get_boot_ns() }.wrapping_sub(call.head.start_ns);
    call.head.result = result as i32;
    let kind = call.head.kind;
    if call.head.quality == quality::UNREADABLE {
        // A probe cannot fault a page in, but by now the syscall has.
        read_argument(call, kind);
    }
    if kind == kind::OPEN || read_outcome(call, kind) {
        send(call);
    }
    call.head.start_ns = 0;
}

/// Adds what is known only at exit, and says whether the call is worth sending.
#[inline(always)]
fn read_outcome(call: &mut Call, kind: u16) -> bool {
    match kind {
        kind::LSTAT | kind::STAT if call.head.duration_ns >= HUNG_NS => call.head.kind = kind::STAT,
        kind::LSTAT => return false,
        kind::STAT => {
            // cAdvisor's polling and fstat tell a timeline nothing.
            let polling = starts_with(call, b"/sys/") || starts_with(call, b"/proc/");
            return !polling && call.head.data_len != 0;
        }
        kind::UNAME => read_string::<HOSTNAME_BYTES>(call, call.pointer + UTSNAME_NODENAME),
        kind::SOCKET_ERROR if call.head.result == 0 => {
            // SAFETY: the helper checks the address.
            let error = unsafe { bpf_probe_read_user(call.pointer as *const i32) };
            call.head.result = error.unwrap_or(0).wrapping_neg();
        }
        kind::SYMLINK => {
            let target = call.data[TARGET_OFFSET..].as_mut_ptr().cast();
            let room = (PATH_BYTES - TARGET_OFFSET) as u32;
            // SAFETY: the helper checks the source, and zeroes the room when it cannot read.
            unsafe { bpf_probe_read_user_str(target, room, call.second_pointer as *const _) };
            call.head.data_len = PATH_BYTES as u32;
        }
        _ => {}
    }
    true
}

#[inline(always)]
fn starts_with<const N: usize>(call: &Call, prefix: &[u8; N]) -> bool {
    (0..N).all(|index| call.data[index] == prefix[index])
}

#[inline(always)]
fn is_ordinary(call: &Call) -> bool {
    if call.head.kind != kind::OPEN && call.head.kind != kind::STAT {
        return false;
    }
    let Some(settings) = SETTINGS.get(0) else { return true };
    let length = settings.urgent_prefix_len as usize;
    for index in 0..PREFIX_BYTES {
        if index >= length {
            break;
        }
        if call.data[index] != settings.urgent_prefix[index] {
            return true;
        }
    }
    length == 0
}

#[inline(always)]
fn send(call: &Call) {
    let waiting = EVENTS.query(BPF_RB_AVAIL_DATA.into());
    if waiting > ORDINARY_LIMIT && is_ordinary(call) {
        count_loss(lost::RING_FULL);
        return;
    }
    // SAFETY: a field of a live entry. Volatile, so that the verifier sees the bound below.
    let data_len = unsafe { core::ptr::read_volatile(&raw const call.head.data_len) } as usize;
    let length = size_of::<CallHead>() + data_len.min(PATH_BYTES);
    let passes_mark = waiting < WAKE_MARK && waiting + length as u64 + WAKE_BAND >= WAKE_MARK;
    let wake = if passes_mark { BPF_RB_FORCE_WAKEUP } else { BPF_RB_NO_WAKEUP };
    let head =
        core::ptr::from_ref(call).cast::<u8>().wrapping_add(core::mem::offset_of!(Call, head));
    // SAFETY: `data` follows `head` without padding, and `length` covers no more than the two.
    let record = unsafe { core::slice::from_raw_parts(head, length) };
    if EVENTS.output::<[u8]>(record, wake.into()).is_err() {
        count_loss(lost::RING_FULL);
    }
}
