//! Why a run exited: from its last words, and from its calls where it had none.

use std::collections::BTreeMap;

use events::{Effect, Event, FlagFile, Kind, LogLine, Reason, SECOND, Topic, port_resource};

use crate::{
    model::{Run, Timeline},
    rules::{inotify_exhausted, subjects},
    text,
};

pub struct Cause<'a> {
    pub reason: Reason,
    /// A clause.
    pub why: String,
    pub fix: String,
    /// Only its last words can say more.
    pub is_open: bool,
    pub subjects: BTreeMap<&'static str, String>,
    pub evidence: Vec<&'a Event>,
}

struct FailedRun<'i, 'a> {
    timeline: &'i Timeline<'a>,
    run: &'i Run<'a>,
    fatal: Option<&'a LogLine>,
}

fn cause<'a>(reason: Reason, why: impl Into<String>, fix: impl Into<String>) -> Cause<'a> {
    Cause {
        reason,
        why: why.into(),
        fix: fix.into(),
        is_open: matches!(
            reason,
            Reason::Other | Reason::Config | Reason::BadFlag | Reason::Runtime
        ),
        subjects: BTreeMap::new(),
        evidence: Vec::new(),
    }
}

impl<'a> Cause<'a> {
    pub fn of(timeline: &Timeline<'a>, run: &Run<'a>) -> Self {
        let fatal = run
            .logged(Topic::Fatal)
            .min_by_key(|(_, line)| matches!(line.reason(), Some(Reason::Other | Reason::Panic)));
        let failed = FailedRun { timeline, run, fatal: fatal.map(|(_, line)| line) };
        let mut cause =
            failed.stated().or_else(|| failed.traced()).unwrap_or_else(|| failed.unknown());
        cause.evidence.extend(fatal.map(|(event, _)| event));
        cause
    }

    /// Equal for runs that failed alike.
    pub fn key(&self) -> (Reason, [Option<&String>; 3]) {
        let file = self.subjects.get("file").filter(|_| self.reason == Reason::MissingFile);
        (self.reason, [file, self.subjects.get("flag"), self.subjects.get("gate")])
    }
}

impl<'a> FailedRun<'_, 'a> {
    fn field(&self, name: &str) -> Option<&'a str> {
        self.fatal?.field(name)
    }

    fn stated(&self) -> Option<Cause<'a>> {
        Some(match self.fatal.and_then(LogLine::reason)? {
            Reason::UnknownFlag => {
                self.setting(Reason::UnknownFlag, "flag", "it does not know the flag --")
            }
            Reason::BadFlag => self.setting(Reason::BadFlag, "flag", "it refuses the value of --"),
            Reason::FeatureGate => {
                self.setting(Reason::FeatureGate, "gate", "it refuses the feature gate ")
            }
            Reason::Swap => self.swap(),
            Reason::PortInUse => self.port(self.field("port")?.parse().ok()?),
            Reason::MissingFile => {
                self.missing(self.field("file").filter(|file| file.starts_with('/'))?)
            }
            Reason::Checkpoint => {
                let file = self.field("file");
                let why = format!(
                    "it cannot restore the checkpoint {}",
                    file.unwrap_or("of one of its managers")
                );
                Cause {
                    subjects: subjects([("file", file)]),
                    ..cause(
                        Reason::Checkpoint,
                        why,
                        "Drain the node, and delete that file. A change of CPU or memory policy needs the same.",
                    )
                }
            }
            Reason::KernelFlag => {
                let sysctl = self.field("sysctl");
                let why = format!(
                    "protectKernelDefaults is on and {} differs",
                    sysctl.unwrap_or("a sysctl")
                );
                Cause {
                    subjects: subjects([("sysctl", sysctl)]),
                    ..cause(
                        Reason::KernelFlag,
                        why,
                        "Set the sysctls that the kubelet expects before it starts.",
                    )
                }
            }
            Reason::Runtime => cause(
                Reason::Runtime,
                "the container runtime did not answer",
                "Start the runtime first, and order the kubelet after it.",
            ),
            Reason::CgroupDriver => cause(
                Reason::Runtime,
                "its cgroup driver is not the runtime's",
                "Give both the same cgroup driver.",
            ),
            Reason::CgroupV1 => cause(
                Reason::CgroupV1,
                "it refuses a host with cgroup v1",
                "Boot with systemd.unified_cgroup_hierarchy=1, or set failCgroupV1: false.",
            ),
            Reason::Config => self.config(),
            Reason::Inotify => Self::inotify(),
            _ => return None,
        })
    }

    fn traced(&self) -> Option<Cause<'a>> {
        let (run, settings) = (self.run, self.run.settings()?);
        if inotify_exhausted::first_refusal(run).is_some() {
            return Some(Self::inotify());
        }
        // A health port that is taken is only retried.
        let taken = run.calls.iter().find_map(|event| match &event.kind {
            Kind::Bind(call) if call.result == -libc::EADDRINUSE => {
                call.port().filter(|port| *port != settings.healthz_port)
            }
            _ => None,
        });
        let problem = settings.problems.iter().find(|problem| {
            matches!(problem.effect, Effect::Missing | Effect::Refused | Effect::Empty)
        });
        taken.map(|port| self.port(port)).or(problem.map(|problem| {
            if problem.effect == Effect::Missing {
                self.missing(&problem.file)
            } else {
                self.config()
            }
        }))
    }

    fn unknown(&self) -> Cause<'a> {
        let why = match (
            self.fatal.and_then(LogLine::reason),
            self.run.exit.and_then(|(_, exit)| exit.signal),
        ) {
            (Some(Reason::Panic), _) => "it panicked",
            (_, Some(libc::SIGKILL)) => "something killed it, perhaps for memory",
            _ => "it reported an error",
        };
        cause(Reason::Other, why, "Correct what its last words name.")
    }

    fn inotify() -> Cause<'a> {
        cause(Reason::Inotify, "it could not use inotify", "Raise the inotify limits.")
    }

    fn config(&self) -> Cause<'a> {
        let settings = self.run.settings();
        let refused = settings.and_then(|settings| {
            settings.problems.iter().find(|problem| problem.effect == Effect::Refused)
        });
        let file = refused
            .map(|problem| &*problem.file)
            .or(settings.and_then(|settings| settings.config_file.as_deref()));
        let why = format!(
            "it refuses its config{}",
            file.map(|file| format!(" {file}")).unwrap_or_default()
        );
        Cause {
            subjects: subjects([("file", file)]),
            ..cause(Reason::Config, why, "Correct the config. `kstrace lint` checks it.")
        }
    }

    fn missing(&self, file: &str) -> Cause<'a> {
        let failed = self.run.calls_on(file).filter(|(_, call)| !call.succeeded()).last();
        Cause {
            subjects: subjects([("file", Some(file))]),
            evidence: failed.map(|(event, _)| event).into_iter().collect(),
            ..cause(
                Reason::MissingFile,
                format!("{file} does not exist"),
                format!(
                    "Write {file} before the kubelet starts, or order the kubelet after whatever does."
                ),
            )
        }
    }

    /// A flag or a gate, and the file that set it.
    fn setting(&self, reason: Reason, field: &'static str, complaint: &str) -> Cause<'a> {
        let Some(name) = self.field(field) else {
            return cause(reason, "it refuses one of its flags", "Correct the kubelet's flags.");
        };
        let line_in = |file: &FlagFile| {
            if field == "gate" { &file.gates } else { &file.flags }.get(name).copied()
        };
        // A file is read just after the exec, which can be after the exit.
        let files = self.timeline.host.flag_files.iter().filter(|(event, _)| {
            self.run.is_rebuilt || event.at_ns <= self.run.end_ns + 5 * SECOND
        });
        let passed =
            files.rev().find_map(|(event, file)| Some((*event, &*file.file, Some(line_in(file)?))));
        let configured = self
            .run
            .config
            .and_then(|(event, settings)| Some((event, &**settings.gate_files.get(name)?, None)));
        let origin = configured.or(passed);
        let place = origin
            .map(|(_, file, line)| line.map_or(file.to_owned(), |line| format!("{file}:{line}")));
        Cause {
            subjects: subjects([(field, Some(name)), ("file", origin.map(|(_, file, _)| file))]),
            evidence: origin.map(|(event, ..)| event).into_iter().collect(),
            ..cause(
                reason,
                format!(
                    "{complaint}{name}{}",
                    place.as_ref().map(|place| format!(", set in {place}")).unwrap_or_default()
                ),
                format!(
                    "Remove or correct it in {}. Releases drop old flags and gates.",
                    place.as_deref().unwrap_or("the kubelet's command line")
                ),
            )
        }
    }

    fn swap(&self) -> Cause<'a> {
        let swap = self.timeline.host.swap.iter().rfind(|(event, devices)| {
            !devices.is_empty() && event.at_ns <= self.run.end_ns + SECOND
        });
        let devices = swap.map(|(_, devices)| devices.join(", "));
        Cause {
            evidence: swap.map(|(event, _)| *event).into_iter().collect(),
            subjects: subjects([("device", devices.as_deref())]),
            ..cause(
                Reason::Swap,
                format!(
                    "swap is on{}",
                    devices.as_ref().map(|devices| format!(" ({devices})")).unwrap_or_default()
                ),
                "Turn swap off, in /etc/fstab too, or set failSwapOn: false.",
            )
        }
    }

    fn port(&self, port: u16) -> Cause<'a> {
        let found = self
            .timeline
            .host
            .holders_of(&port_resource(port), self.run.exec.at_ns, self.run.end_ns)
            .filter(|(_, found)| !found.holders.is_empty());
        let holder =
            found.map(|(_, found)| format!(" by {}", text::holders(found))).unwrap_or_default();
        Cause {
            evidence: found.map(|(event, _)| event).into_iter().collect(),
            subjects: subjects([
                ("port", Some(&port.to_string())),
                ("process", found.map(|(_, found)| &*found.holders[0].comm)),
            ]),
            ..cause(
                Reason::PortInUse,
                format!("port {port} is in use{holder}"),
                "Stop the port's holder, or give one of the two another port.",
            )
        }
    }
}
