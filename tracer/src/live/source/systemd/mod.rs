//! The kubelet's unit, and the units that it waits for. systemd keeps their times, so polling loses
//! little, and a start that is over can still be read.

mod bus;
mod socket;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use decode::{files::Root, flags, layout};
use events::{Boot, FlagFile, Kind, Nanos, Source, Unit, text_of};

use self::bus::{Bus, Loaded};
use super::{
    Observer, Sink, Wiring, changed, clock,
    discovery::{ContextWatch, KubeletContext},
};

const INTERVAL: Duration = Duration::from_secs(1);
const MAX_UNITS: usize = 1024;

struct UnitPoller {
    sink: Sink,
    boot: Option<Boot>,
    /// As last recorded, and when.
    units: BTreeMap<String, (Unit, Nanos)>,
    /// Those whose own dependencies have been read since they last changed.
    expanded: BTreeSet<String>,
    flag_files: BTreeMap<String, FlagFile>,
    /// The kubelet units that have a file; asked once, since it makes systemd search its directories.
    installed: Option<Vec<String>>,
}

pub struct SystemdSource;

impl Observer for SystemdSource {
    const SOURCE: Source = Source::Systemd;

    async fn observe(sink: Sink, wiring: Wiring) {
        run(sink, wiring.contexts, wiring.choices.targets.comm).await
    }
}

async fn run(sink: Sink, mut nodes: ContextWatch, comm: Option<String>) {
    let mut patterns: Vec<String> = layout::UNITS.iter().map(|unit| (*unit).to_owned()).collect();
    patterns.extend(comm.map(|comm| format!("{comm}.service")));
    let mut poller = UnitPoller {
        sink,
        boot: None,
        units: BTreeMap::new(),
        expanded: BTreeSet::new(),
        flag_files: BTreeMap::new(),
        installed: None,
    };
    loop {
        let node = nodes.borrow_and_update().clone();
        let root = node.as_ref().map(|node| node.root.clone()).unwrap_or_default();
        let outcome = poller.survey(&root, node.as_deref(), &patterns).await;
        let is_settled =
            node.is_some_and(|node| outcome.clone().unwrap_or(!node.kubelet.is_starting()));
        poller.sink.status(outcome.map(drop));
        if is_settled {
            changed(&mut nodes).await;
            // Each kubelet costs a survey, however fast they come.
            tokio::time::sleep(INTERVAL / 10).await;
        } else {
            let _ = tokio::time::timeout(INTERVAL, changed(&mut nodes)).await;
        }
    }
}

/// The service that a process is the main process of.
async fn own_service(bus: &mut Bus, node: &KubeletContext) -> Option<String> {
    let cgroups = std::fs::read_to_string(format!("/proc/{}/cgroup", node.kubelet.pid)).ok()?;
    let service = cgroups.split(['/', '\n']).rfind(|part| part.ends_with(".service"))?;
    let pids = [Some(node.kubelet.pid), Some(node.kubelet.process.namespace_pid)];
    pids.contains(&bus.main_pid(service).await).then(|| service.to_owned())
}

impl UnitPoller {
    /// Says whether a kubelet runs and no job for its unit is left.
    async fn survey(
        &mut self,
        root: &Root,
        node: Option<&KubeletContext>,
        patterns: &[String],
    ) -> Result<bool, String> {
        // No connection is kept: while there is one, systemd announces every change of every unit.
        let bus = &mut Bus::connect(root).await?;
        if self.boot.as_ref().is_none_or(|boot| boot.finished_ns.is_none()) {
            let boot = bus.boot().await?;
            if self.boot.as_ref() != Some(&boot) {
                self.sink.send_dated(self.sink.event(
                    boot.finished_ns.unwrap_or(boot.userspace_ns),
                    Kind::Boot(Box::new(boot.clone())),
                ));
                self.boot = Some(boot);
            }
        }
        let own = match node {
            Some(node) => own_service(bus, node).await,
            None => None,
        };
        let services = match own {
            Some(service) => vec![service],
            None => match bus.matching(patterns).await? {
                loaded if !loaded.is_empty() => loaded,
                _ => {
                    if self.installed.is_none() {
                        self.installed = Some(bus.installed(patterns).await);
                    }
                    self.installed.clone().unwrap_or_default()
                }
            },
        };
        let mut is_settled = node.is_some();
        for service in services {
            let Loaded { unit, mut files } = bus.unit(&service).await?;
            is_settled &= !unit.has_job;
            if node.is_some() {
                files.extend(bus.environment_files(&service).await?);
                files.iter().for_each(|file| self.note_flags(root, file));
            }
            self.note(Unit { is_kubelet: true, ..unit });
            self.walk(bus, service).await?;
        }
        Ok(is_settled)
    }

    fn note_flags(&mut self, root: &Root, file: &str) {
        let found = flags::named_in(file, &text_of(&root.read(file).unwrap_or_default()));
        if self.flag_files.len() < MAX_UNITS
            && self.flag_files.get(file).map_or(!found.flags.is_empty(), |old| *old != found)
        {
            self.flag_files.insert(file.to_owned(), found.clone());
            self.sink.emit(Kind::FlagFile(Box::new(found)));
        }
    }

    fn note(&mut self, unit: Unit) {
        let old = self.units.get(&unit.name);
        if old.is_some_and(|(old, _)| *old == unit)
            || (old.is_none() && self.units.len() >= MAX_UNITS)
        {
            return;
        }
        let stamp_ns = unit
            .ended_ns
            .or(unit.started_ns)
            .filter(|_| !unit.has_job || unit.state == "activating");
        let at_ns = stamp_ns
            .filter(|at_ns| {
                old.is_none_or(|(old, _)| Some(*at_ns) > old.ended_ns.or(old.started_ns))
            })
            .unwrap_or_else(clock::now);
        let at_ns = at_ns.max(old.map_or(Nanos::MIN, |(_, at_ns)| *at_ns));
        self.expanded.remove(&unit.name);
        self.sink.send_dated(self.sink.event(at_ns, Kind::Unit(Box::new(unit.clone()))));
        self.units.insert(unit.name.clone(), (unit, at_ns));
    }

    /// Reads a unit's dependencies, and goes on through those that can have held it up: those with a
    /// job, those that it needs and lacks, and the last to finish before it started.
    async fn walk(&mut self, bus: &mut Bus, service: String) -> Result<(), String> {
        let (mut queue, mut walked, mut read) =
            (vec![service.clone()], BTreeSet::new(), BTreeSet::from([service]));
        while let Some(name) = queue.pop() {
            let Some((unit, _)) =
                self.units.get(&name).cloned().filter(|_| walked.insert(name.clone()))
            else {
                continue;
            };
            let is_new = self.expanded.insert(name);
            let lacking = unit.requires.iter().filter(|_| !unit.is_active());
            let mut last: Option<(Nanos, &String)> = None;
            for other in unit.after.iter().chain(lacking) {
                // A requirement can start and fail between two looks, and leave this unit as it was.
                let is_lacking = |known: &Unit| {
                    !unit.is_active() && !known.is_active() && unit.requires.contains(other)
                };
                let is_stale = self
                    .units
                    .get(other)
                    .is_none_or(|(known, _)| is_new || known.has_job || is_lacking(known));
                if is_stale && read.insert(other.clone()) {
                    self.note(bus.unit(other).await?.unit);
                }
                let Some((known, _)) = self.units.get(other) else { continue };
                if known.has_job || (!known.is_active() && unit.requires.contains(other)) {
                    queue.push(other.clone());
                }
                let ended_ns = known.ended_ns.filter(|ended_ns| {
                    unit.started_ns.is_some_and(|started_ns| *ended_ns <= started_ns)
                });
                last = last.max(ended_ns.map(|ended_ns| (ended_ns, other)));
            }
            queue.extend(last.map(|(_, name)| name.clone()));
        }
        Ok(())
    }
}
