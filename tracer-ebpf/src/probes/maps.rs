//! State shared between the probes and with the loader.

use aya_ebpf::{
    macros::map,
    maps::{Array, HashMap, LruHashMap, PerCpuArray, RingBuf},
};
use tracer_ebpf::{
    Call, MAX_COMMANDS, MAX_EXITED, MAX_NAMES, MAX_PROCESSES, MAX_THREADS, Names, RING_BYTES,
    Settings, UNTRACED_SLOTS, lost,
};

#[map]
pub static EVENTS: RingBuf = RingBuf::with_byte_size(RING_BYTES, 0);

/// A process that execs under one of these names is traced. They are written once every probe is
/// attached, so that no call is seen by half.
#[map]
pub static WANTED: HashMap<[u8; 16], u8> = HashMap::with_max_entries(MAX_NAMES, 0);

/// fanotify gives only the pid of a file's writer, and a `cp` is gone before that is read.
#[map]
pub static EXITED: LruHashMap<u32, Names> = LruHashMap::with_max_entries(MAX_EXITED, 0);

/// The processes whose exec was reported as a command, and whose exit therefore is.
#[map]
pub static COMMANDS: LruHashMap<u32, u8> = LruHashMap::with_max_entries(MAX_COMMANDS, 0);

/// Keyed by process id, as kstrace's pid namespace numbers it.
#[map]
pub static TRACED: HashMap<u32, u8> = HashMap::with_max_entries(MAX_PROCESSES, 0);

/// Keyed by thread id. An entry lives as long as its thread: writing one in place costs far less
/// than an insert and a delete for each call.
#[map]
pub static CALLS: HashMap<u32, Call> = HashMap::with_max_entries(MAX_THREADS, 0);

/// Nearly every call is by a process that is not traced, and this says so without a hash. A slot is chosen by the process's
/// id, and holds that id below the epoch in which it was found untraced.
#[map]
static UNTRACED: Array<u64> = Array::with_max_entries(UNTRACED_SLOTS, 0);

/// A process's slot, and what that holds if the process is known to be untraced.
#[inline(always)]
pub fn untraced_slot(host_pid: u32) -> Option<(*mut u64, u64)> {
    // SAFETY: an array's entry is never freed. Volatile, since the loader writes it.
    let epoch = unsafe { core::ptr::read_volatile(&raw const (*SETTINGS.get_ptr(0)?).epoch) };
    Some((
        UNTRACED.get_ptr_mut(host_pid % UNTRACED_SLOTS)?,
        u64::from(epoch) << 32 | u64::from(host_pid),
    ))
}

/// A zeroed `Call` to insert; it would not fit on the BPF stack.
#[map]
pub static BLANK_CALL: Array<Call> = Array::with_max_entries(1, 0);

/// When a listen was last reported.
#[map]
pub static LAST_LISTEN: Array<u64> = Array::with_max_entries(1, 0);

#[map]
pub static SETTINGS: Array<Settings> = Array::with_max_entries(1, 0);

#[map]
static LOST: PerCpuArray<u64> = PerCpuArray::with_max_entries(lost::COUNTERS, 0);

#[inline(always)]
pub fn count_loss(counter: u32) {
    if let Some(count) = LOST.get_ptr_mut(counter) {
        // SAFETY: the slot is this CPU's own, and a probe does not migrate.
        unsafe { *count += 1 };
    }
}
