//! One entry program for each shape of arguments, and one exit program for nearly all.

use aya_ebpf::{
    EbpfContext,
    helpers::{bpf_probe_read_user, generated::bpf_probe_read_user_str},
    macros::tracepoint,
    programs::TracePointContext,
};
use tracer_ebpf::kind;

use crate::{call, command, process};

const AT_FDCWD: u64 = -100_i64 as u64;
const AT_SYMLINK_NOFOLLOW: u64 = 0x100;
const O_ACCMODE: u64 = 3;
const SOL_SOCKET: u32 = 1;
const SO_ERROR: u32 = 4;
const CLOCK_REALTIME: u32 = 0;
const ADJ_SETOFFSET: u32 = 0x100;
/// Arguments, or at exit the result, follow the common fields and the syscall's number.
const FIRST_ARGUMENT: usize = 2;

#[inline(always)]
fn argument(context: &TracePointContext, index: usize) -> u64 {
    // SAFETY: the kernel refuses to attach a program that reads past its tracepoint's fields.
    unsafe { context.as_ptr().cast::<u64>().add(FIRST_ARGUMENT + index).read_volatile() }
}

macro_rules! programs {
    ($($name:ident($($argument:ident: $index:literal),*) => $body:expr;)*) => {$(
        #[tracepoint]
        fn $name(_context: TracePointContext) -> u32 {
            $(let $argument = argument(&_context, $index);)*
            $body;
            // Zero would hide the event from perf and every other user of this tracepoint.
            1
        }
    )*};
}

programs! {
    enter_open(path: 0, flags: 1) => open(AT_FDCWD, path, flags);
    enter_openat(dir: 0, path: 1, flags: 2) => open(dir, path, flags);
    enter_openat2(dir: 0, path: 1, how: 2) => open(dir, path, flags_of_open_how(how));
    enter_newfstatat(dir: 0, path: 1, flags: 3) => stat(dir, path, flags);
    enter_statx(dir: 0, path: 1, flags: 2) => stat(dir, path, flags);
    enter_mkdir(path: 0) => call::begin(kind::MKDIR, AT_FDCWD, path, 0);
    enter_mkdirat(dir: 0, path: 1) => call::begin(kind::MKDIR, dir, path, 0);
    enter_symlink(target: 0, path: 1) => symlink(target, AT_FDCWD, path);
    enter_symlinkat(target: 0, dir: 1, path: 2) => symlink(target, dir, path);
    enter_uname(buffer: 0) => call::begin(kind::UNAME, 0, buffer, 0);
    enter_inotify_init() => call::begin(kind::INOTIFY_INIT, 0, 0, 0);
    enter_inotify_add_watch(path: 1, mask: 2) => call::begin(kind::INOTIFY_WATCH, AT_FDCWD, path, mask);
    enter_connect(fd: 0, address: 1, length: 2) => call::begin(kind::CONNECT, fd, address, length);
    enter_bind(fd: 0, address: 1, length: 2) => call::begin(kind::BIND, fd, address, length);
    enter_listen(fd: 0) => call::begin(kind::LISTEN, fd, 0, 0);
    enter_getsockopt(fd: 0, level: 1, option: 2, value: 3) => getsockopt(fd, level, option, value);
    enter_settimeofday(time: 0) => if time != 0 { process::report_actor(kind::CLOCK_SET) };
    enter_clock_settime(clock: 0) => if clock as u32 == CLOCK_REALTIME { process::report_actor(kind::CLOCK_SET) };
    enter_adjtimex(timex: 0) => adjust_clock(CLOCK_REALTIME, timex);
    enter_clock_adjtime(clock: 0, timex: 1) => adjust_clock(clock as u32, timex);
    exit_call(result: 0) => call::finish(result as i64);
    exit_listen(result: 0) => { call::finish(result as i64); if result == 0 { command::listened() } };
    exit_sethostname(result: 0) => if result == 0 { process::report_actor(kind::HOSTNAME_SET) };
}

#[inline(always)]
fn open(dir: u64, path: u64, flags: u64) {
    // A write to this file renames the host. Its open names the writer without a hook on `write`.
    if flags & O_ACCMODE != 0 && is_hostname_file(path) {
        process::report_actor(kind::HOSTNAME_FILE_OPEN);
    }
    call::begin(kind::OPEN, dir, path, flags);
}

#[inline(always)]
fn is_hostname_file(path: u64) -> bool {
    const fn word(bytes: &[u8; 8]) -> u64 {
        u64::from_le_bytes(*bytes)
    }
    let mut text = [0_u64; 4];
    // SAFETY: the helper checks the source, and the length is the buffer's.
    unsafe { bpf_probe_read_user_str(text.as_mut_ptr().cast(), 32, path as *const _) };
    text[0] == word(b"/proc/sy")
        && text[1] == word(b"s/kernel")
        && text[2] == word(b"/hostnam")
        && text[3] == word(b"e\0\0\0\0\0\0\0")
}

#[inline(always)]
fn flags_of_open_how(how: u64) -> u64 {
    // SAFETY: the helper checks the address. `flags` is the first field of `struct open_how`.
    unsafe { bpf_probe_read_user(how as *const u64) }.unwrap_or(0)
}

#[inline(always)]
fn stat(dir: u64, path: u64, flags: u64) {
    // Disk accounting lstats every file of every container. It is still followed while in
    // flight, since that is where a dead mount hangs.
    if let Some(call) = call::begin(kind::STAT, dir, path, flags)
        && flags & AT_SYMLINK_NOFOLLOW != 0
    {
        call.head.kind = kind::LSTAT;
    }
}

#[inline(always)]
fn symlink(target: u64, dir: u64, path: u64) {
    if let Some(call) = call::begin(kind::SYMLINK, dir, path, 0) {
        call.second_pointer = target;
    }
}

/// Go's `connect` returns EINPROGRESS; it learns the outcome from SO_ERROR.
#[inline(always)]
fn getsockopt(fd: u64, level: u64, option: u64, value: u64) {
    if level as u32 == SOL_SOCKET && option as u32 == SO_ERROR {
        call::begin(kind::SOCKET_ERROR, fd, value, 0);
    }
}

/// NTP daemons step the clock with the same call that slews it.
#[inline(always)]
fn adjust_clock(clock: u32, timex: u64) {
    // SAFETY: the helper checks the address. `modes` is the first field of `struct timex`.
    let modes = unsafe { bpf_probe_read_user(timex as *const u32) }.unwrap_or(0);
    if clock == CLOCK_REALTIME && modes & ADJ_SETOFFSET != 0 {
        process::report_actor(kind::CLOCK_SET);
    }
}
