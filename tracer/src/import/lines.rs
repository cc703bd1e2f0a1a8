//! Reads one log file, and keeps the lines that can tell of a start.

use std::{
    borrow::Cow,
    collections::BTreeMap,
    io::{BufRead, Read},
    rc::Rc,
};

use anyhow::{Result, ensure};
use decode::{
    layout, log,
    syslog::{self, Head, Stamp},
    unit_log,
};
use events::{Nanos, text_of};
use foldhash::HashSet;

const MAX_LINE_BYTES: u64 = 64 << 10;
const MAX_READ_BYTES: u64 = 8 << 30;
const MAX_KEPT_BYTES: usize = 100 << 20;
/// A line that differs from this many before it only in its numbers is thinned out from then on.
const MAX_REPEATS: u32 = 2000;
/// What no other Kubernetes program logs.
const KUBELET_SIGNS: [&str; 5] = [
    " kubelet.go:",
    "kubelet/kubelet.go:",
    "Kubelet version",
    "run Kubelet",
    "kubelet config file",
];
const KERNEL_SIGNS: [&str; 5] =
    ["Linux version ", "ut of memory", "I/O error", "-fs error", "blocked for more than"];

#[derive(Debug, thiserror::Error)]
#[error("it holds {0}; cut it down to the node and the boot in question")]
pub struct TooLarge(pub &'static str);

#[derive(Clone)]
pub struct Saved {
    pub stamp: Stamp,
    pub is_coarse: bool,
    pub host: Rc<str>,
    pub tag: Rc<str>,
    pub unit: Option<Rc<str>>,
    pub pid: Option<u32>,
    pub message: Box<str>,
    /// The log marks a reboot just before it, in the file's order.
    pub follows_reboot: bool,
    /// How long the machine had been up, where the journal says.
    pub uptime_ns: Option<Nanos>,
}

pub struct LogFile {
    /// Its directory, which tells nodes apart where the lines do not.
    pub dir: String,
    pub lines: Vec<Saved>,
}

#[derive(Default)]
pub struct Log {
    pub files: Vec<LogFile>,
    /// The latest time that came with its year, and its zone.
    pub latest: Option<(Nanos, Option<Nanos>)>,
    names: HashSet<Rc<str>>,
    repeats: foldhash::HashMap<u64, u32>,
    read_bytes: u64,
    kept_bytes: usize,
}

/// What is known of a file so far.
#[derive(Default)]
struct Reader {
    lines: Vec<Saved>,
    /// The head of the last line, which a line with none goes on from.
    last: Option<Saved>,
    has_rebooted: bool,
    boot_id: String,
    /// An entry of journalctl's export format.
    fields: BTreeMap<String, String>,
    is_a_kubelets: bool,
}

fn without_colours(text: &str) -> Cow<'_, str> {
    let Some((first, rest)) = text.split_once("\x1b[") else { return text.into() };
    let plain = rest.split("\x1b[").map(|part| {
        part.split_once(|c: char| c.is_ascii_alphabetic()).map_or("", |(_, text)| text)
    });
    [first].into_iter().chain(plain).collect::<String>().into()
}

fn matters(tag: &str, message: &str) -> bool {
    match tag {
        "kernel" => {
            KERNEL_SIGNS.iter().any(|sign| message.contains(sign))
                || syslog::since_boot(message).is_some()
        }
        _ if layout::LOG_TAGS.contains(&tag) => log::may_matter(message),
        _ => true,
    }
}

impl Log {
    pub fn spend(&mut self, bytes: u64) -> Result<()> {
        self.read_bytes = self.read_bytes.saturating_add(bytes);
        ensure!(self.read_bytes <= MAX_READ_BYTES, TooLarge("more than 8 GB"));
        Ok(())
    }

    fn name(&mut self, name: &str) -> Rc<str> {
        let name = &name[..name.floor_char_boundary(255)];
        self.names.get(name).cloned().unwrap_or_else(|| {
            let shared: Rc<str> = name.into();
            self.kept_bytes += name.len() + 32;
            self.names.insert(shared.clone());
            shared
        })
    }

    fn note_date(&mut self, stamp: Option<Stamp>) {
        if let Some(Stamp::Dated { local_ns, zone_ns }) = stamp {
            self.latest = self.latest.max(Some((local_ns, zone_ns)));
        }
    }

    /// A node that has been up for months says the same few things millions of times.
    fn is_worn(&mut self, head: &Head<'_>) -> bool {
        let letters =
            head.message.bytes().take(96).filter(u8::is_ascii_alphabetic).chain(head.tag.bytes());
        let key = letters.fold(0_u64, |key, byte| key.wrapping_mul(131).wrapping_add(byte.into()));
        if self.repeats.len() > 1 << 18 {
            self.repeats.retain(|_, count| *count > MAX_REPEATS / 10);
        }
        let count = self.repeats.entry(key).or_default();
        *count = count.saturating_add(1);
        *count > MAX_REPEATS && !count.is_multiple_of(MAX_REPEATS / 10)
    }

    fn keep(
        &mut self,
        file: &mut Reader,
        head: &Head<'_>,
        unit: Option<&str>,
        uptime_ns: Option<Nanos>,
    ) {
        let own_pid = syslog::klog(head.message).and_then(|(_, pid)| pid);
        let same = |last: &Saved| &*last.host == head.host && &*last.tag == head.tag;
        let (host, tag, pid) = match file.last.take().filter(same) {
            Some(last) => (
                last.host,
                last.tag,
                head.pid.or(own_pid).or(last.pid.filter(|_| head.host.is_empty())),
            ),
            None => (self.name(head.host), self.name(head.tag), head.pid.or(own_pid)),
        };
        let unit = unit.map(|unit| self.name(unit));
        let saved = Saved {
            stamp: head.stamp,
            is_coarse: head.is_coarse,
            host,
            tag,
            unit,
            pid,
            message: Box::default(),
            follows_reboot: false,
            uptime_ns,
        };
        // A run begins with its first line, whatever that says.
        let is_first = head.pid.or(own_pid).is_some()
            && layout::LOG_TAGS.contains(&head.tag)
            && self.repeats.insert(u64::from(pid.unwrap_or(0)), 0).is_none();
        if is_first || file.has_rebooted || (matters(head.tag, head.message) && !self.is_worn(head))
        {
            self.note_date(Some(head.stamp));
            self.note_date(
                syslog::own_stamp(head.message)
                    .filter(|_| !matches!(head.stamp, Stamp::Dated { .. })),
            );
            file.is_a_kubelets =
                file.is_a_kubelets || KUBELET_SIGNS.iter().any(|sign| head.message.contains(sign));
            self.kept_bytes += size_of::<Saved>() + head.message.len();
            file.lines.push(Saved {
                message: head.message.into(),
                follows_reboot: std::mem::take(&mut file.has_rebooted),
                ..saved.clone()
            });
        }
        file.last = Some(saved);
    }

    fn journal_entry(
        &mut self,
        file: &mut Reader,
        fields: &BTreeMap<String, String>,
    ) -> Option<()> {
        let field = |name: &str| fields.get(name).map(String::as_str);
        let time_ns = |name| {
            Some(
                field(name)?
                    .parse::<Nanos>()
                    .ok()?
                    .saturating_mul(1000)
                    .clamp(0, events::TIME_LIMIT),
            )
        };
        let stamp = Stamp::Dated { local_ns: time_ns("__REALTIME_TIMESTAMP")?, zone_ns: Some(0) };
        let before =
            std::mem::replace(&mut file.boot_id, field("_BOOT_ID").unwrap_or_default().to_owned());
        file.has_rebooted |= !before.is_empty() && before != file.boot_id;
        let (host, tag) = (
            field("_HOSTNAME").unwrap_or_default(),
            field("SYSLOG_IDENTIFIER").or(field("_COMM")).unwrap_or_default(),
        );
        for message in field("MESSAGE")?.lines() {
            let head = Head {
                stamp,
                is_coarse: false,
                host,
                tag,
                pid: field("_PID").and_then(|pid| pid.parse().ok()),
                message,
            };
            self.keep(
                file,
                &head,
                field("UNIT").or(field("_SYSTEMD_UNIT")),
                time_ns("__MONOTONIC_TIMESTAMP"),
            );
        }
        Some(())
    }

    fn line(&mut self, file: &mut Reader, text: &str) {
        if text.starts_with("__CURSOR=") || !file.fields.is_empty() {
            match text.split_once('=') {
                Some((name, value)) if file.fields.len() < 128 => {
                    drop(file.fields.insert(name.to_owned(), value.to_owned()))
                }
                _ if text.is_empty() => {
                    let fields = std::mem::take(&mut file.fields);
                    self.journal_entry(file, &fields);
                }
                _ => {}
            }
        } else if let Some(head) = Head::parse(text) {
            self.keep(file, &head, None, None);
        } else if let Some(remark) = text.strip_prefix("-- ") {
            file.has_rebooted |= remark.starts_with("Boot ") || remark.starts_with("Reboot");
            let end =
                remark.rsplit_once(" at ").and_then(|(_, when)| syslog::dated(when.get(4..)?));
            self.note_date(end.map(|(stamp, _)| stamp));
        } else if text.starts_with('{') && text.contains("\"__REALTIME_TIMESTAMP\"") {
            let all: BTreeMap<String, serde_json::Value> =
                serde_json::from_str(text).unwrap_or_default();
            let fields = all
                .into_iter()
                .filter_map(|(name, value)| Some((name, serde_json::from_value(value).ok()?)));
            self.journal_entry(file, &fields.collect());
        } else if let Some(last) = file.last.clone().filter(|last| {
            !text.is_empty() && (last.host.is_empty() || text.starts_with([' ', '\t']))
        }) {
            // `journalctl -o cat` gives systemd's lines with no head.
            let is_systemds = last.host.is_empty() && unit_log::subject(text).is_some();
            // An exit comes just after the line before it. A start can come any time later.
            if is_systemds && !text.contains(".service: ") {
                return;
            }
            let tag = if is_systemds { "systemd" } else { &last.tag };
            let head = Head {
                stamp: last.stamp,
                is_coarse: last.is_coarse,
                host: &last.host,
                tag,
                pid: last.pid,
                message: text,
            };
            self.keep(file, &head, None, None);
            file.last = Some(last);
        }
    }

    pub fn read(&mut self, input: &mut dyn BufRead, dir: &str) -> Result<()> {
        let (mut file, mut bytes) = (Reader::default(), Vec::new());
        let outcome = (|| {
            while input.take(MAX_LINE_BYTES).read_until(b'\n', &mut bytes)? > 0 {
                self.spend(bytes.len() as u64)?;
                ensure!(
                    self.kept_bytes <= MAX_KEPT_BYTES,
                    TooLarge("more than 100 MB of lines that can tell of a start")
                );
                self.line(
                    &mut file,
                    without_colours(&text_of(bytes.trim_ascii_end()))
                        .trim_start_matches('\u{feff}'),
                );
                bytes.clear();
            }
            Ok(())
        })();
        self.line(&mut file, "");
        // Its last line tells how long the node was watched.
        file.lines.extend(file.last.map(|last| Saved { tag: self.name(""), ..last }));
        // The API server and the rest write the same header.
        file.lines.retain(|line| {
            file.is_a_kubelets || !line.host.is_empty() || &*line.tag == "containerd"
        });
        self.files.push(LogFile { dir: dir.to_owned(), lines: file.lines });
        outcome
    }
}
