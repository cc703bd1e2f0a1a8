//! What /proc says of a process.

use std::{
    fs, io,
    os::{fd::AsFd, unix::fs::MetadataExt},
};

use decode::flags;
use events::{Actor, Nanos, Process, SECOND, text_of};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

const INITIAL_USER_NAMESPACE: u32 = 0xefff_fffd;
pub const INITIAL_PID_NAMESPACE: u32 = 0xefff_fffc;
pub const CAP_SYS_ADMIN: u32 = 21;

/// The inode of one of a process's namespaces. `process` is a pid, or `self`.
pub fn namespace(process: impl std::fmt::Display, kind: &str) -> io::Result<u32> {
    Ok(fs::metadata(format!("/proc/{process}/ns/{kind}"))?.ino() as u32)
}

pub struct Status(String);

impl Status {
    pub fn of(process: impl std::fmt::Display) -> io::Result<Self> {
        Ok(Self(text_of(&fs::read(format!("/proc/{process}/status"))?).into_owned()))
    }

    fn field(&self, name: &str) -> &str {
        self.0
            .lines()
            .find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))
            .unwrap_or_default()
            .trim()
    }

    /// The field's last number: for NStgid, that of the innermost namespace.
    pub fn number(&self, name: &str) -> Option<u32> {
        self.field(name).split_whitespace().last()?.parse().ok()
    }

    pub fn has_capability(&self, bit: u32) -> bool {
        u64::from_str_radix(self.field("CapEff"), 16).is_ok_and(|set| set >> bit & 1 == 1)
    }

    /// A leader is a zombie too while its other threads live on.
    pub fn is_dead(&self) -> bool {
        self.field("State").starts_with(['Z', 'X']) && self.number("Threads") <= Some(1)
    }
}

pub fn tick_ns() -> Nanos {
    SECOND / rustix::param::clock_ticks_per_second() as Nanos
}

pub struct Stat {
    pub is_stopped: bool,
    pub is_zombie: bool,
    pub cpu_ns: Nanos,
    pub started_ns: Nanos,
}

impl Stat {
    pub fn of(pid: u32) -> io::Result<Self> {
        let stat = fs::read(format!("/proc/{pid}/stat"))?;
        let stat = text_of(&stat);
        let fields: Vec<&str> =
            stat.rsplit(')').next().unwrap_or_default().split_whitespace().collect();
        // Numbered as in proc(5); the name is field 2.
        let time = |number: usize| {
            fields.get(number - 3)?.parse::<Nanos>().ok().map(|ticks| ticks * tick_ns())
        };
        let parse = || {
            let state = *fields.first()?;
            Some(Self {
                is_stopped: state == "T",
                is_zombie: state == "Z",
                cpu_ns: time(14)? + time(15)?,
                started_ns: time(22)?,
            })
        };
        parse().ok_or_else(|| io::ErrorKind::InvalidData.into())
    }
}

/// The hostname that a process sees; without one, kstrace's own.
pub fn hostname(pid: Option<u32>) -> Option<String> {
    let own = || text_of(rustix::system::uname().nodename().to_bytes()).into_owned();
    let Some(pid) = pid.filter(|pid| namespace(pid, "uts").ok() != namespace("self", "uts").ok())
    else {
        return Some(own());
    };
    let other = fs::File::open(format!("/proc/{pid}/ns/uts")).ok()?;
    let visit = move || {
        move_into_link_name_space(other.as_fd(), Some(LinkNameSpaceType::HostNameAndNISDomainName))
            .ok()?;
        Some(own())
    };
    std::thread::Builder::new().spawn(visit).ok()?.join().ok()?
}

pub fn comm(pid: u32) -> io::Result<Vec<u8>> {
    let mut comm = fs::read(format!("/proc/{pid}/comm"))?;
    comm.pop();
    Ok(comm)
}

pub fn pids() -> impl Iterator<Item = u32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// The name of a live process, and its parent's.
pub fn actor(pid: u32) -> Option<Actor> {
    let parent = Status::of(pid).ok()?.number("PPid")?;
    Some(Actor { comm: Some(name(pid)?), parent_comm: name(parent) })
}

/// Each open descriptor's number, and what it is open on.
pub fn descriptors(pid: u32) -> impl Iterator<Item = (String, String)> {
    let entries = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
    entries.filter_map(|entry| {
        Some((
            entry.file_name().into_string().ok()?,
            fs::read_link(entry.path()).ok()?.to_str()?.to_owned(),
        ))
    })
}

/// One variable of a process's environment. The rest is not kept.
pub fn variable(pid: u32, name: &str) -> Option<String> {
    let environment = fs::read(format!("/proc/{pid}/environ")).ok()?;
    let value = environment
        .split(|byte| *byte == 0)
        .find_map(|entry| entry.strip_prefix(name.as_bytes())?.strip_prefix(b"="))?;
    Some(text_of(value).into_owned())
}

/// When the process began, and what an exec would have recorded of it.
pub fn describe(pid: u32) -> io::Result<(Nanos, Process)> {
    let status = Status::of(pid)?;
    if status.is_dead() {
        return Err(io::ErrorKind::NotFound.into());
    }
    let line = flags::parse(&fs::read(format!("/proc/{pid}/cmdline"))?);
    let is_in =
        |process: &str, kind, inode| namespace(process, kind).is_ok_and(|found| found == inode);
    let process = Process {
        comm: text_of(&comm(pid)?).into_owned(),
        host_pid: is_in("self", "pid", INITIAL_PID_NAMESPACE).then_some(pid),
        namespace_pid: status.number("NStgid").unwrap_or(pid),
        uts_namespace: namespace(pid, "uts").unwrap_or_default(),
        privileged: status.has_capability(CAP_SYS_ADMIN)
            && is_in(&pid.to_string(), "user", INITIAL_USER_NAMESPACE),
        flags: line.flags,
        flags_incomplete: false,
        query: line.query,
    };
    Ok((Stat::of(pid)?.started_ns, process))
}

/// Its cgroup as systemd places it.
pub fn cgroup(pid: u32) -> Option<String> {
    let text = fs::read_to_string(format!("/proc/{pid}/cgroup")).ok()?;
    let of = |controller: &str| {
        text.lines().find_map(|line| line.split_once(':')?.1.strip_prefix(controller))
    };
    of("name=systemd:").or(of(":")).map(str::to_owned)
}

pub fn threads(pid: u32) -> impl Iterator<Item = u32> {
    let entries = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

pub fn name(pid: u32) -> Option<String> {
    comm(pid).ok().map(|comm| text_of(&comm).into_owned())
}
