//! The wire format between kstrace's probes and its loader. It is private to the two, and may
//! change in any release.
#![no_std]

/// The compiled probes. `cargo xtask probes` rebuilds them.
#[cfg(feature = "user")]
pub static OBJECT: &[u8] = aya::include_bytes_aligned!("../prebuilt/probes.o");

pub const RING_BYTES: u32 = 4 << 20;
/// Threads of traced processes that can have a call in flight.
pub const MAX_THREADS: u32 = 1024;
pub const MAX_PROCESSES: u32 = 256;
pub const UNTRACED_SLOTS: u32 = 4096;
pub const MAX_NAMES: u32 = 16;
/// Processes whose names are kept after their exit.
pub const MAX_EXITED: u32 = 1024;
/// Programs of other processes that can be running at once.
pub const MAX_COMMANDS: u32 = 2048;
pub const COMMAND_BYTES: usize = 512;
pub const CGROUP_BYTES: usize = 96;
pub const PATH_BYTES: usize = 4096;
/// Where a symlink's target starts in [`Call::data`]; its own path comes first.
pub const TARGET_OFFSET: usize = PATH_BYTES / 2;
pub const ARGS_BYTES: usize = 16 << 10;
pub const HOSTNAME_BYTES: usize = 72;
pub const PREFIX_BYTES: usize = 64;
/// After an `ANY_LISTEN`, there is no other for this long.
pub const LISTEN_GAP_NS: u64 = 10_000_000;

/// The first field of every record.
pub mod kind {
    /// Reported only if it hangs.
    pub const LSTAT: u16 = 0;
    pub const OPEN: u16 = 1;
    pub const STAT: u16 = 2;
    pub const MKDIR: u16 = 3;
    pub const SYMLINK: u16 = 4;
    pub const INOTIFY_WATCH: u16 = 5;
    pub const INOTIFY_INIT: u16 = 6;
    pub const UNAME: u16 = 7;
    pub const CONNECT: u16 = 8;
    pub const BIND: u16 = 9;
    pub const LISTEN: u16 = 10;
    pub const SOCKET_ERROR: u16 = 11;
    pub const EXEC: u16 = 12;
    pub const EXIT: u16 = 13;
    pub const HOSTNAME_SET: u16 = 14;
    pub const HOSTNAME_FILE_OPEN: u16 = 15;
    pub const CLOCK_SET: u16 = 16;
    pub const COMMAND: u16 = 17;
    pub const COMMAND_EXIT: u16 = 18;
    /// Some process began to listen. Only its time counts.
    pub const ANY_LISTEN: u16 = 19;
}

/// What a wanted name stands for.
pub mod wanted {
    pub const ITSELF: u8 = 1;
    /// It also runs itself again as a child, through /proc/self/exe, under the name `exe`.
    pub const AND_ITS_EXE: u8 = 2;
}

/// Bits of `quality`.
pub mod quality {
    pub const UNREADABLE: u16 = 1;
    pub const TRUNCATED: u16 = 2;
}

/// Indices of the per-CPU loss counters.
pub mod lost {
    pub const RING_FULL: u32 = 0;
    pub const TABLE_FULL: u32 = 1;
    /// The kernel skipped an exit probe, as it does while another BPF program runs on that CPU.
    pub const EXIT_SKIPPED: u32 = 2;
    pub const COUNTERS: u32 = 3;
}

macro_rules! wire_structs {
    ($($(#[$meta:meta])* pub struct $name:ident $fields:tt)*) => {$(
        $(#[$meta])*
        #[repr(C)]
        #[derive(Clone, Copy)]
        #[cfg_attr(
            feature = "user",
            derive(zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable, zerocopy::KnownLayout)
        )]
        pub struct $name $fields

        // SAFETY: the zerocopy derives prove that it has no padding and no invalid bit pattern.
        #[cfg(feature = "user")]
        unsafe impl aya::Pod for $name {}
    )*};
}

wire_structs! {
    /// A finished syscall. In the ring, `data_len` bytes of data follow.
    pub struct CallHead {
        pub kind: u16,
        pub quality: u16,
        pub data_len: u32,
        /// As kstrace's own pid namespace numbers it.
        pub pid: u32,
        pub fd: i32,
        /// Zero while the thread is in no traced call.
        pub start_ns: u64,
        pub duration_ns: u64,
        pub flags: u32,
        pub result: i32,
    }

    /// A thread's current call. It is sent from where it lies, so no scratch buffer is shared.
    pub struct Call {
        pub pointer: u64,
        pub second_pointer: u64,
        pub head: CallHead,
        pub data: [u8; PATH_BYTES],
    }

    /// Something a whole process did. In the ring, its arguments follow an exec, and its first
    /// argument follows a rename or a step of the clock.
    pub struct ProcessHead {
        pub kind: u16,
        pub quality: u16,
        pub data_len: u32,
        pub at_ns: u64,
        pub pid: u32,
        pub host_pid: u32,
        pub namespace_pid: u32,
        pub uts_namespace: u32,
        pub mount_namespace: u32,
        /// Non-zero when it has CAP_SYS_ADMIN in the initial user namespace.
        pub privileged: u32,
        /// As `wait` reports it.
        pub exit_status: u32,
        pub padding: u32,
        pub comm: [u8; 16],
        pub parent_comm: [u8; 16],
        pub hostname: [u8; HOSTNAME_BYTES],
    }

    /// The exec of a process that is not traced, or its exit. In the ring, an exec's arguments follow.
    pub struct CommandHead {
        pub kind: u16,
        pub quality: u16,
        pub data_len: u32,
        pub at_ns: u64,
        pub pid: u32,
        /// In the initial pid namespace.
        pub parent_pid: u32,
        /// As `wait` reports it.
        pub exit_status: u32,
        pub padding: u32,
        pub comm: [u8; 16],
        /// The last part of its cgroup's path.
        pub cgroup: [u8; CGROUP_BYTES],
    }

    /// Byte offsets of kernel fields, from BTF: Rust has no CO-RE.
    pub struct Offsets {
        pub task_mm: u32,
        pub task_nsproxy: u32,
        pub task_group_leader: u32,
        pub task_thread_pid: u32,
        pub task_signal: u32,
        pub task_exit_code: u32,
        pub task_real_parent: u32,
        pub task_comm: u32,
        pub task_cred: u32,
        pub task_tgid: u32,
        pub task_cgroups: u32,
        pub css_set_cgroup: u32,
        pub cgroup_node: u32,
        pub node_name: u32,
        pub mm_arg_start: u32,
        pub mm_arg_end: u32,
        pub nsproxy_uts: u32,
        pub nsproxy_mount: u32,
        pub uts_inum: u32,
        pub uts_nodename: u32,
        pub mount_inum: u32,
        pub pid_level: u32,
        pub pid_numbers: u32,
        pub pid_namespace_inum: u32,
        pub signal_live: u32,
        pub signal_group_exit_code: u32,
        pub cred_cap_effective: u32,
        pub cred_user_namespace: u32,
        pub user_namespace_level: u32,
    }

    pub struct Names {
        pub comm: [u8; 16],
        pub parent_comm: [u8; 16],
    }

    pub struct Settings {
        /// Calls on paths that start so may use the last quarter of the ring.
        pub urgent_prefix: [u8; PREFIX_BYTES],
        pub urgent_prefix_len: u32,
        /// Raised after each process that the loader adds, which voids what is known of the untraced.
        pub epoch: u32,
    }
}

const _: () = assert!(size_of::<CallHead>() == 40);
const _: () = assert!(size_of::<ProcessHead>() == 152);
