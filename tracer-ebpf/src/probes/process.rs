//! Execs, exits, and who renames the host or sets its clock.

use aya_ebpf::{
    bindings::BPF_RB_FORCE_WAKEUP,
    helpers::{
        bpf_ktime_get_boot_ns,
        generated::{
            bpf_get_current_comm, bpf_probe_read_kernel_str, bpf_probe_read_user,
            bpf_probe_read_user_str,
        },
    },
    macros::raw_tracepoint,
    programs::RawTracePointContext,
};
use aya_log_ebpf::warn;
use tracer_ebpf::{ARGS_BYTES, HOSTNAME_BYTES, Names, ProcessHead, kind, lost, quality, wanted};

use crate::{
    command,
    maps::{CALLS, EVENTS, EXITED, TRACED, WANTED, count_loss, untraced_slot},
    task::{self, Kernel, offset},
};

const FIRST_ARGUMENT_BYTES: usize = 256;

#[repr(C)]
struct Record<const N: usize> {
    head: ProcessHead,
    data: [u8; N],
}

/// Sends a record about the current process, once `complete` has added to it.
#[inline(always)]
fn report<const N: usize>(kind: u16, pid: u32, complete: impl FnOnce(&mut Record<N>)) {
    let Some(mut entry) = EVENTS.reserve::<Record<N>>(0) else {
        count_loss(lost::RING_FULL);
        return;
    };
    // SAFETY: the ring's memory is ours until it is submitted, and any bytes are a valid record.
    let record = unsafe { entry.assume_init_mut() };
    describe(&mut record.head, kind, pid);
    complete(record);
    entry.submit(BPF_RB_FORCE_WAKEUP.into());
}

#[inline(always)]
fn describe(head: &mut ProcessHead, kind: u16, pid: u32) {
    let task = Kernel::current_task();
    let namespaces = task.follow(offset!(task_nsproxy));
    let uts = namespaces.follow(offset!(nsproxy_uts));
    let parent = task.follow(offset!(task_real_parent));
    head.kind = kind;
    head.quality = 0;
    head.data_len = 0;
    head.exit_status = 0;
    head.pid = pid;
    head.host_pid = task::host_pid();
    head.namespace_pid = task::namespace_pid();
    head.uts_namespace = uts.read(offset!(uts_inum));
    head.mount_namespace = namespaces.follow(offset!(nsproxy_mount)).read(offset!(mount_inum));
    head.privileged = task::is_privileged().into();
    let parent_comm = parent.address(offset!(task_comm)).cast();
    let hostname = uts.address(offset!(uts_nodename)).cast();
    // SAFETY: the helpers check their sources, and each length is its buffer's.
    unsafe {
        head.at_ns = bpf_ktime_get_boot_ns();
        bpf_get_current_comm(head.comm.as_mut_ptr().cast(), 16);
        bpf_probe_read_kernel_str(head.parent_comm.as_mut_ptr().cast(), 16, parent_comm);
        bpf_probe_read_kernel_str(
            head.hostname.as_mut_ptr().cast(),
            HOSTNAME_BYTES as u32,
            hostname,
        );
    }
}

#[inline(always)]
fn names() -> Names {
    let mut names = Names { comm: [0; 16], parent_comm: [0; 16] };
    let parent = Kernel::current_task().follow(offset!(task_real_parent));
    let parent_comm = parent.address(offset!(task_comm)).cast();
    // SAFETY: the helpers check their sources, and each length is its buffer's.
    unsafe {
        bpf_get_current_comm(names.comm.as_mut_ptr().cast(), 16);
        bpf_probe_read_kernel_str(names.parent_comm.as_mut_ptr().cast(), 16, parent_comm);
    }
    names
}

#[inline(always)]
fn has_wanted_name() -> bool {
    let Names { comm, parent_comm } = names();
    // SAFETY: entries are never removed, so the pointer stays valid.
    let wanted_as = |name: &[u8; 16]| WANTED.get_ptr(name).map_or(0, |value| unsafe { *value });
    wanted_as(&comm) != 0
        || (matches!(comm, [b'e', b'x', b'e', 0, ..])
            && wanted_as(&parent_comm) == wanted::AND_ITS_EXE)
}

#[raw_tracepoint]
fn process_exec(context: RawTracePointContext) -> u32 {
    let pid = task::visible_pid();
    if TRACED.get_ptr(pid).is_some() {
        // A thread that execs takes its leader's id, and its old one never exits.
        let _ = CALLS.remove(context.arg::<u32>(1));
    } else if pid == 0 {
        return 0;
    } else if !has_wanted_name() {
        command::began(pid);
        return 0;
    } else if TRACED.insert(pid, 1, 0).is_err() {
        warn!(&context, "process {} is not traced: too many have its name", pid);
        count_loss(lost::TABLE_FULL);
        return 0;
    }
    if let Some((slot, _)) = untraced_slot(task::host_pid()) {
        // SAFETY: the slot is never freed, and after an exec no other thread of this process is left to fill it.
        unsafe { slot.write_volatile(0) };
    }
    // The arguments are taken here because a kubelet that crashes is gone in milliseconds.
    report::<ARGS_BYTES>(kind::EXEC, pid, |record| {
        let (start, end) = task::argument_range();
        let mut length = end.wrapping_sub(start);
        if length >= ARGS_BYTES as u64 {
            record.head.quality = quality::TRUNCATED;
            length = ARGS_BYTES as u64 - 1;
        }
        record.head.data_len = length as u32;
        // SAFETY: a field of the record. Volatile, so that the mask survives for the verifier.
        let stored = unsafe { core::ptr::read_volatile(&raw const record.head.data_len) };
        let length = stored & (ARGS_BYTES as u32 - 1);
        // SAFETY: the helper checks the source, and the mask bounds the length.
        if unsafe {
            bpf_probe_read_user(record.data.as_mut_ptr().cast(), length, start as *const _)
        } < 0
        {
            warn!(&context, "the arguments of process {} could not be read", pid);
            record.head.quality = quality::UNREADABLE;
        }
    });
    0
}

#[raw_tracepoint]
fn process_exit(_context: RawTracePointContext) -> u32 {
    let pid = task::visible_pid();
    if TRACED.get_ptr(pid).is_none() {
        if task::thread_id() == task::host_pid() {
            let _ = EXITED.insert(pid, names(), 0);
            command::ended(pid);
        }
        return 0;
    }
    let _ = CALLS.remove(task::thread_id());
    let task = Kernel::current_task();
    let signal = task.follow(offset!(task_signal));
    // Two last threads can both see none alive; only one removes the entry.
    if signal.read::<u32>(offset!(signal_live)) != 0 || TRACED.remove(pid).is_err() {
        return 0;
    }
    report::<0>(kind::EXIT, pid, |record| {
        record.head.exit_status = task::exit_status();
    });
    0
}

/// Reports an act of any process, traced or not. The loader picks the renames that matter.
#[inline(always)]
pub fn report_actor(kind: u16) {
    report::<FIRST_ARGUMENT_BYTES>(kind, task::visible_pid(), |record| {
        // `comm` holds 15 characters, which is too few for systemd-hostnamed.
        let (start, _) = task::argument_range();
        let buffer = record.data.as_mut_ptr().cast();
        // SAFETY: the helper checks the source, and the length is the buffer's.
        unsafe { bpf_probe_read_user_str(buffer, FIRST_ARGUMENT_BYTES as u32, start as *const _) };
        record.head.data_len = FIRST_ARGUMENT_BYTES as u32;
    });
}
