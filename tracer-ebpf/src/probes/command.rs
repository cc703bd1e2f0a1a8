//! What all other processes do: their execs and exits, which tell what a slow unit was running, and their listens.

use aya_ebpf::{
    bindings::{BPF_RB_AVAIL_DATA, BPF_RB_FORCE_WAKEUP, BPF_RB_NO_WAKEUP},
    helpers::{
        bpf_ktime_get_boot_ns,
        generated::{bpf_get_current_comm, bpf_probe_read_kernel_str, bpf_probe_read_user},
    },
};
use tracer_ebpf::{
    CGROUP_BYTES, COMMAND_BYTES, CommandHead, LISTEN_GAP_NS, RING_BYTES, kind, quality,
};

use crate::{
    maps::{COMMANDS, EVENTS, LAST_LISTEN},
    task::{self, Kernel, offset},
};

/// A storm of execs must not take the room of the kubelet's own calls.
const RING_LIMIT: u64 = RING_BYTES as u64 / 2;

#[repr(C)]
struct Record<const N: usize> {
    head: CommandHead,
    data: [u8; N],
}

#[inline(always)]
fn report<const N: usize>(kind: u16, pid: u32, complete: impl FnOnce(&mut Record<N>)) {
    let Some(mut entry) = EVENTS.reserve::<Record<N>>(0) else { return };
    // SAFETY: the ring's memory is ours until it is submitted, and any bytes are a valid record.
    let record = unsafe { entry.assume_init_mut() };
    record.head.kind = kind;
    record.head.quality = 0;
    record.head.data_len = 0;
    record.head.pid = pid;
    // SAFETY: the helper takes no argument.
    record.head.at_ns = unsafe { bpf_ktime_get_boot_ns() };
    complete(record);
    // A listen starts the timing of a health endpoint, so it cannot wait for the timer.
    let wake = if kind == kind::ANY_LISTEN { BPF_RB_FORCE_WAKEUP } else { BPF_RB_NO_WAKEUP };
    entry.submit(wake.into());
}

#[inline(always)]
pub fn began(pid: u32) {
    if EVENTS.query(BPF_RB_AVAIL_DATA.into()) > RING_LIMIT || COMMANDS.insert(pid, 1, 0).is_err() {
        return;
    }
    report::<COMMAND_BYTES>(kind::COMMAND, pid, |record| {
        let task = Kernel::current_task();
        let cgroup = task.follow(offset!(task_cgroups)).follow(offset!(css_set_cgroup));
        let name = cgroup.follow(offset!(cgroup_node)).follow(offset!(node_name)).address(0);
        record.head.parent_pid = task.follow(offset!(task_real_parent)).read(offset!(task_tgid));
        let (start, end) = task::argument_range();
        let mut length = end.wrapping_sub(start);
        if length >= COMMAND_BYTES as u64 {
            record.head.quality = quality::TRUNCATED;
            length = COMMAND_BYTES as u64 - 1;
        }
        record.head.data_len = length as u32;
        // SAFETY: the helpers check their sources, and each length is within its buffer. The read is
        // volatile, so that the mask survives for the verifier.
        unsafe {
            let length = core::ptr::read_volatile(&raw const record.head.data_len)
                & (COMMAND_BYTES as u32 - 1);
            bpf_probe_read_user(record.data.as_mut_ptr().cast(), length, start as *const _);
            bpf_get_current_comm(record.head.comm.as_mut_ptr().cast(), 16);
            bpf_probe_read_kernel_str(
                record.head.cgroup.as_mut_ptr().cast(),
                CGROUP_BYTES as u32,
                name.cast(),
            );
        }
    });
}

#[inline(always)]
pub fn ended(pid: u32) {
    if COMMANDS.remove(pid).is_ok() {
        report::<0>(kind::COMMAND_EXIT, pid, |record| {
            record.head.exit_status = task::exit_status()
        });
    }
}

/// The gap bounds what a process that listens in a loop can cost.
#[inline(always)]
pub fn listened() {
    let Some(last_ns) = LAST_LISTEN.get_ptr_mut(0) else { return };
    // SAFETY: the helper takes no argument. The slot is never freed, and a race on it only costs a record.
    unsafe {
        let now_ns = bpf_ktime_get_boot_ns();
        if now_ns < last_ns.read_volatile() + LISTEN_GAP_NS {
            return;
        }
        last_ns.write_volatile(now_ns);
    }
    report::<0>(kind::ANY_LISTEN, 0, |_| {});
}
