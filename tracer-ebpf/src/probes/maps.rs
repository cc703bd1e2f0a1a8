//! State shared between the probes and with the loader.

use aya_ebpf::{
    macros::map,
    maps::{Array, HashMap, LruHashMap, PerCpuArray, RingBuf},
};
use tracer_ebpf::{
    Call, MAX_COMMANDS, MAX_EXITED, MAX_NAMES, MAX_PROCESSES, MAX_THREADS, Names, RING_BYTES,
    Settings, lost,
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

/// A zeroed `Call` to insert; it would not fit on the BPF stack.
#[map]
pub static BLANK_CALL: Array<Call> = Array::with_max_entries(1, 0);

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
