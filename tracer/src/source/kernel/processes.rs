//! The traced processes: decodes their records, and tells discovery which kubelet is current.

use foldhash::HashMap;
use tokio::sync::watch;
use tracer_ebpf::{Call, CallHead, ProcessHead, kind};
use zerocopy::FromBytes;

use super::{
    calls::{Descriptors, until_nul},
    hostname::Hostnames,
};
use crate::{
    event::{Basis, Event, Exit, Kind, Nanos, Process, Source, text_of},
    kubelet::{flags, paths},
    source::discovery::Kubelet,
};

#[derive(Default)]
struct Traced {
    descriptors: Descriptors,
    /// Its config's file name, until it has opened that file.
    unread_config: Option<String>,
}

pub struct Processes {
    traced: HashMap<u32, Traced>,
    /// Oldest first.
    kubelets: Vec<Kubelet>,
    current: watch::Sender<Option<Kubelet>>,
    /// When a traced process last began to listen on a port.
    pub listened: watch::Sender<Option<Nanos>>,
    pub hostnames: Hostnames,
}

impl Processes {
    pub fn new(current: watch::Sender<Option<Kubelet>>) -> Self {
        Self {
            traced: HashMap::default(),
            kubelets: Vec::new(),
            current,
            listened: watch::Sender::new(None),
            hostnames: Hostnames::new(),
        }
    }

    /// Takes in a process that was running before kstrace.
    pub fn adopt(&mut self, pid: u32) -> std::io::Result<Event> {
        Ok(self.begin(Kubelet::running(pid)?).with_basis(Basis::Rebuilt))
    }

    fn begin(&mut self, kubelet: Kubelet) -> Event {
        let Kubelet { pid, ref process, started_ns, .. } = kubelet;
        let unread_config =
            process.flags.get("config").map(|path| paths::file_name(path).to_owned());
        self.traced.insert(pid, Traced { unread_config, ..Traced::default() });
        self.hostnames.follow(process.uts_namespace, pid);
        let event =
            Event::new(Source::Kernel, started_ns, Kind::Exec(Box::new(process.clone()))).by(pid);
        if !process.query {
            self.kubelets.retain(|other| other.pid != pid);
            self.kubelets.push(kubelet);
            self.publish();
        }
        event
    }

    /// The newest kubelet is current, and no impostor displaces a real one.
    fn publish(&self) {
        if let Some(kubelet) = self.kubelets.iter().max_by_key(|kubelet| kubelet.process.privileged)
        {
            self.current.send_replace(Some(kubelet.clone()));
        }
    }

    pub fn decode(&mut self, record: &[u8]) -> Option<Event> {
        if u16::from_ne_bytes(*record.first_chunk()?) < kind::EXEC {
            let (head, data) = CallHead::read_from_prefix(record).ok()?;
            return self.call(&head, data.get(..head.data_len as usize)?);
        }
        let (head, data) = ProcessHead::read_from_prefix(record).ok()?;
        let data = data.get(..head.data_len as usize)?;
        match head.kind {
            kind::EXEC => Some(self.exec(&head, data)),
            kind::EXIT => Some(self.exit(&head)),
            kind::HOSTNAME_SET => self.hostnames.set(&head, data),
            kind::HOSTNAME_FILE_OPEN => {
                self.hostnames.file_opened(&head, data);
                None
            }
            _ => None,
        }
    }

    fn call(&mut self, head: &CallHead, data: &[u8]) -> Option<Event> {
        let traced = self.traced.entry(head.pid).or_default();
        let kind = traced.descriptors.decode(head, data)?;
        if matches!(&kind, Kind::Listen(call) if call.port().is_some()) {
            self.listened.send_replace(Some(head.start_ns as Nanos));
        }
        // The config may have been written since the exec; what counts is what the kubelet read.
        if let Kind::Open(call) = &kind
            && traced.unread_config.take_if(|name| call.path.ends_with(&**name)).is_some()
        {
            self.publish();
        }
        Some(Event::new(Source::Kernel, head.start_ns as Nanos, kind).by(head.pid))
    }

    pub fn pending(&self, call: &Call, now_ns: Nanos) -> Option<Event> {
        let Call { head, data, .. } = call;
        let kind = self.traced.get(&head.pid)?.descriptors.pending(
            head,
            data.get(..head.data_len as usize)?,
            now_ns,
        )?;
        Some(Event::new(Source::Kernel, head.start_ns as Nanos, kind).by(head.pid))
    }

    /// After a loss, an open that replaced a descriptor may be among the dropped.
    pub fn forget_descriptors(&mut self) {
        self.traced.values_mut().for_each(|traced| traced.descriptors = Descriptors::default());
    }

    fn exec(&mut self, head: &ProcessHead, arguments: &[u8]) -> Event {
        // A cut argument would give a wrong value.
        let whole = memchr::memrchr(0, arguments).unwrap_or(0);
        let line = flags::parse(&arguments[..whole]);
        let process = Process {
            comm: text_of(until_nul(&head.comm)).into_owned(),
            host_pid: Some(head.host_pid),
            namespace_pid: head.namespace_pid,
            uts_namespace: head.uts_namespace,
            privileged: head.privileged != 0,
            flags: line.flags,
            flags_incomplete: head.quality != 0,
            query: line.query,
        };
        let ProcessHead { pid, mount_namespace, at_ns, .. } = *head;
        self.begin(Kubelet {
            pid,
            process,
            mount_namespace,
            started_ns: at_ns as Nanos,
            start_seen: true,
        })
    }

    fn exit(&mut self, head: &ProcessHead) -> Event {
        self.traced.remove(&head.pid);
        self.hostnames.forget(head.pid);
        if self.kubelets.extract_if(.., |kubelet| kubelet.pid == head.pid).count() > 0 {
            self.publish();
        }
        let status = head.exit_status as i32;
        let exit = Exit {
            exit_code: libc::WIFEXITED(status).then(|| libc::WEXITSTATUS(status)),
            signal: libc::WIFSIGNALED(status).then(|| libc::WTERMSIG(status)),
        };
        Event::new(Source::Kernel, head.at_ns as Nanos, Kind::Exit(exit)).by(head.pid)
    }
}
