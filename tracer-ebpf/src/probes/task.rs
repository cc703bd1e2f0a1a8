//! Reads of the current task's kernel structures.

use aya_ebpf::{
    Global,
    helpers::{bpf_get_current_pid_tgid, bpf_get_current_task, bpf_probe_read_kernel},
};
use tracer_ebpf::Offsets;

/// The inode of kstrace's pid namespace, or zero in the initial one.
#[unsafe(no_mangle)]
static PID_NAMESPACE: Global<u32> = Global::new(0);

// SAFETY: `Offsets` is all integers. The loader overwrites it.
#[unsafe(no_mangle)]
pub static OFFSETS: Offsets = unsafe { core::mem::zeroed() };

macro_rules! offset {
    ($field:ident) => {
        // SAFETY: a field of a static. Volatile, or the compiler would fold in the zeros.
        unsafe { core::ptr::read_volatile(&raw const crate::task::OFFSETS.$field) }
    };
}
pub(crate) use offset;

const MAX_PID_NAMESPACE_DEPTH: u32 = 8;
/// `struct upid` is an int and a pointer.
const UPID_BYTES: u32 = 16;
const UPID_NAMESPACE: u32 = 8;
const CAP_SYS_ADMIN: u32 = 21;

/// The address of a kernel structure. A read that faults gives zero.
#[derive(Clone, Copy)]
pub struct Kernel(u64);

impl Kernel {
    #[inline(always)]
    pub fn current_task() -> Self {
        // SAFETY: the helper takes no argument and is allowed in tracing programs.
        Self(unsafe { bpf_get_current_task() })
    }

    #[inline(always)]
    pub fn address(self, offset: u32) -> *const u8 {
        self.0.wrapping_add(u64::from(offset)) as *const u8
    }

    #[inline(always)]
    pub fn read<T: Default>(self, offset: u32) -> T {
        // SAFETY: the helper checks the address, and `T` is only ever plain integers.
        unsafe { bpf_probe_read_kernel(self.address(offset).cast()) }.unwrap_or_default()
    }

    #[inline(always)]
    pub fn follow(self, offset: u32) -> Self {
        Self(self.read(offset))
    }
}

#[inline(always)]
pub fn thread_id() -> u32 {
    bpf_get_current_pid_tgid() as u32
}

#[inline(always)]
pub fn host_pid() -> u32 {
    (bpf_get_current_pid_tgid() >> 32) as u32
}

#[inline(always)]
fn process_pid_struct() -> Kernel {
    let leader = Kernel::current_task().follow(offset!(task_group_leader));
    leader.follow(offset!(task_thread_pid))
}

/// The current process's id as kstrace sees it, or zero when kstrace cannot see it.
#[inline(always)]
pub fn visible_pid() -> u32 {
    let ours = PID_NAMESPACE.load();
    if ours == 0 {
        return host_pid();
    }
    let pid = process_pid_struct();
    let depth: u32 = pid.read(offset!(pid_level));
    for level in 1..=MAX_PID_NAMESPACE_DEPTH {
        if level > depth {
            break;
        }
        let upid = offset!(pid_numbers) + level * UPID_BYTES;
        let namespace = pid.follow(upid + UPID_NAMESPACE);
        if namespace.read::<u32>(offset!(pid_namespace_inum)) == ours {
            return pid.read(upid);
        }
    }
    0
}

/// The current process's id as it sees itself.
#[inline(always)]
pub fn namespace_pid() -> u32 {
    let pid = process_pid_struct();
    let depth: u32 = pid.read(offset!(pid_level));
    pid.read(offset!(pid_numbers) + depth * UPID_BYTES)
}

#[inline(always)]
pub fn is_privileged() -> bool {
    let cred = Kernel::current_task().follow(offset!(task_cred));
    let capabilities: u32 = cred.read(offset!(cred_cap_effective));
    let user_namespace = cred.follow(offset!(cred_user_namespace));
    capabilities & (1 << CAP_SYS_ADMIN) != 0
        && user_namespace.read::<u32>(offset!(user_namespace_level)) == 0
}

#[inline(always)]
pub fn argument_range() -> (u64, u64) {
    let mm = Kernel::current_task().follow(offset!(task_mm));
    (mm.read(offset!(mm_arg_start)), mm.read(offset!(mm_arg_end)))
}

/// As `wait` will report it.
#[inline(always)]
pub fn exit_status() -> u32 {
    let task = Kernel::current_task();
    match task.follow(offset!(task_signal)).read(offset!(signal_group_exit_code)) {
        0 => task.read(offset!(task_exit_code)),
        status => status,
    }
}
