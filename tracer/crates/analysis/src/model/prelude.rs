//! The units that the kubelet really waited for. From each unit the chain goes back to the one that it
//! is ordered after and that finished last, as long as it started the moment that one had.

use events::{Event, MILLISECOND, Nanos, SECOND, TIME_LIMIT, Unit};

use super::host::Host;

/// systemd starts a job at once. After a longer gap, something else started the unit.
const SLACK: Nanos = 1500 * MILLISECOND;
/// /proc gives a process's start to a tick.
const TICK: Nanos = 20 * MILLISECOND;
/// A unit's job is looked at once a second.
const JOB_GRAIN: Nanos = SECOND;
const MAX_CHAIN: usize = 256;

type Snapshot<'a> = (&'a Event, &'a Unit);

#[derive(Clone, Copy)]
pub struct Wait<'a> {
    pub event: &'a Event,
    pub unit: &'a Unit,
    pub from_ns: Nanos,
    pub to_ns: Nanos,
    /// It had not finished by the end of the recording.
    pub is_pending: bool,
    /// It failed, and the kubelet's unit cannot start without it.
    pub is_fatal: bool,
}

#[derive(Default)]
pub struct Prelude<'a> {
    /// In order of time.
    pub waits: Vec<Wait<'a>>,
    /// The kubelet's own unit, and when that began to start.
    pub kubelet: Option<(Snapshot<'a>, Option<Nanos>)>,
    /// The start was part of the machine's boot.
    pub is_boot: bool,
}

struct Units<'h, 'a> {
    host: &'h Host<'a>,
    /// The first exec, or else the end of the recording.
    until_ns: Nanos,
}

fn bounded(at_ns: Option<Nanos>) -> Option<Nanos> {
    at_ns.map(|at_ns| at_ns.clamp(0, TIME_LIMIT))
}

impl<'a> Units<'_, 'a> {
    fn history(&self, name: &str) -> &[Snapshot<'a>] {
        self.host.units.get(name).map_or(&[], Vec::as_slice)
    }

    /// A device has no start of its own: it is awaited from when its job is first seen.
    fn began_ns(&self, (event, unit): Snapshot<'a>) -> Nanos {
        let earlier = self
            .history(&unit.name)
            .iter()
            .rev()
            .skip_while(|(other, _)| other.id != event.id)
            .skip(1);
        let queued_ns = earlier
            .take_while(|(_, unit)| unit.has_job)
            .last()
            .map_or(event.at_ns, |(queued, _)| queued.at_ns);
        if !unit.name.ends_with(".device") {
            return bounded(unit.started_ns).unwrap_or(queued_ns);
        }
        let boot = self
            .host
            .boot
            .map(|(_, boot)| boot)
            .filter(|boot| boot.finished_ns.is_none_or(|finished_ns| queued_ns <= finished_ns));
        boot.and_then(|boot| bounded(boot.loaded_ns)).unwrap_or(queued_ns).min(queued_ns)
    }

    /// Each time that the unit's start was over. A job that times out leaves no time but ours.
    fn finishes(&self, name: &str) -> impl Iterator<Item = Wait<'a>> {
        let history = self.history(name);
        history.iter().enumerate().filter_map(move |(index, (event, unit))| {
            let had_job = index.checked_sub(1).is_some_and(|before| history[before].1.has_job);
            let to_ns = bounded(unit.ended_ns)
                .or((had_job && !unit.has_job).then_some(event.at_ns - JOB_GRAIN))?;
            Some(Wait {
                event,
                unit,
                from_ns: self.began_ns((event, unit)).min(to_ns),
                to_ns,
                is_pending: false,
                is_fatal: false,
            })
        })
    }

    fn awaited_by(&self, unit: &Unit, started_ns: Nanos) -> Option<Wait<'a>> {
        let finishes = unit.after.iter().flat_map(|name| self.finishes(name));
        finishes
            .filter(|wait| (started_ns - SLACK..=started_ns).contains(&wait.to_ns))
            .min_by_key(|wait| std::cmp::Reverse(wait.to_ns))
    }

    fn latest(&self, name: &str) -> Option<Snapshot<'a>> {
        self.history(name).iter().rfind(|(event, _)| event.at_ns <= self.until_ns).copied()
    }

    /// The running job at the end of a chain of waiting ones; of several, the oldest.
    fn pending(&self, root: &'a Unit) -> Option<Wait<'a>> {
        let (mut queue, mut seen, mut running) = (vec![root], vec![&*root.name], Vec::new());
        while let Some(unit) = queue.pop().filter(|_| seen.len() < MAX_CHAIN) {
            for (event, other) in unit
                .after
                .iter()
                .filter_map(|name| self.latest(name))
                .filter(|(_, other)| other.has_job)
            {
                if seen.contains(&&*other.name) {
                    continue;
                }
                seen.push(&other.name);
                let is_waiting = other.state != "activating"
                    && other
                        .after
                        .iter()
                        .any(|name| self.latest(name).is_some_and(|(_, unit)| unit.has_job));
                if is_waiting { queue.push(other) } else { running.push((event, other)) }
            }
        }
        let waits = running.into_iter().map(|(event, unit)| {
            let from_ns = if unit.state == "activating" || unit.name.ends_with(".device") {
                self.began_ns((event, unit))
            } else {
                event.at_ns
            };
            Wait {
                event,
                unit,
                from_ns: from_ns.min(self.until_ns),
                to_ns: self.until_ns,
                is_pending: true,
                is_fatal: false,
            }
        });
        waits.min_by_key(|wait| wait.from_ns)
    }

    /// A unit that failed while the kubelet's, which requires it, was left unstarted.
    fn failed_requirement(&self, root: &'a Unit) -> Option<Wait<'a>> {
        let is_idle = |(event, unit): &&Snapshot<'a>| {
            event.at_ns <= self.until_ns && !unit.has_job && unit.state == "inactive"
        };
        let (_, idle) = self.history(&root.name).iter().rfind(is_idle)?;
        let (mut queue, mut seen) = (vec![*idle], Vec::new());
        while let Some(unit) = queue.pop().filter(|_| seen.len() < MAX_CHAIN) {
            for name in &unit.requires {
                if seen.contains(&name) {
                    continue;
                }
                seen.push(name);
                let has_failed = |wait: &Wait<'a>| {
                    wait.unit.has_failed()
                        || (wait.unit.ended_ns.is_none() && name.ends_with(".device"))
                };
                let span = bounded(idle.started_ns).unwrap_or(0)..self.until_ns;
                if let Some(failure) =
                    self.finishes(name).find(|wait| has_failed(wait) && span.contains(&wait.to_ns))
                {
                    return Some(Wait { is_fatal: true, ..failure });
                }
                queue.extend(
                    self.history(name)
                        .iter()
                        .map(|(_, unit)| *unit)
                        .rfind(|unit| !unit.is_active()),
                );
            }
        }
        None
    }

    /// The snapshot that shows the start which led to an exec.
    fn start_before(&self, exec_ns: Nanos) -> Option<(Snapshot<'a>, Option<Nanos>)> {
        let own =
            || self.host.units.values().flatten().copied().filter(|(_, unit)| unit.is_kubelet);
        let is_up = |unit: &Unit| unit.is_active() || unit.state == "activating";
        let covering = own().filter(|(_, unit)| {
            is_up(unit) && unit.started_ns.is_some_and(|started_ns| started_ns <= exec_ns + TICK)
        });
        match covering.min_by_key(|(_, unit)| std::cmp::Reverse(unit.started_ns)) {
            Some(snapshot) => Some((snapshot, bounded(snapshot.1.started_ns))),
            // A kubelet that fails at once has its unit's time overwritten before that is read.
            None => own()
                .find(|(_, unit)| unit.started_ns > Some(exec_ns))
                .map(|snapshot| (snapshot, Some(exec_ns))),
        }
    }
}

impl<'a> Prelude<'a> {
    pub(super) fn of(host: &Host<'a>, exec_ns: Option<Nanos>, end_ns: Nanos) -> Self {
        let units = Units { host, until_ns: exec_ns.unwrap_or(end_ns) };
        let kubelet = match exec_ns {
            Some(exec_ns) => units.start_before(exec_ns),
            None => {
                let own = host
                    .units
                    .values()
                    .filter_map(|history| history.last().copied())
                    .filter(|(_, unit)| unit.is_kubelet);
                let own = own.max_by_key(|(_, unit)| {
                    (unit.has_job, units.failed_requirement(unit).is_some())
                });
                own.map(|own| {
                    (
                        own,
                        bounded(own.1.started_ns)
                            .filter(|_| own.1.is_active() || own.1.state == "activating"),
                    )
                })
            }
        };
        let Some(((_, root), released_ns)) = kubelet else { return Self::default() };
        let fatal = units.failed_requirement(root).map(|failure| Wait {
            to_ns: released_ns.unwrap_or(end_ns).max(failure.to_ns),
            is_pending: released_ns.is_none(),
            ..failure
        });
        let last = fatal.or_else(|| match released_ns {
            Some(released_ns) => units.awaited_by(root, released_ns + TICK),
            None => units.pending(root).filter(|_| root.has_job),
        });
        let mut waits: Vec<Wait<'a>> = Vec::new();
        for wait in std::iter::successors(last, |wait| units.awaited_by(wait.unit, wait.from_ns))
            .take(MAX_CHAIN)
        {
            if waits.iter().any(|later| later.unit.name == wait.unit.name) {
                break;
            }
            waits.push(wait);
        }
        waits.reverse();
        let began_ns = waits.first().map(|wait| wait.from_ns).or(released_ns);
        let is_boot = host.boot.zip(began_ns).is_some_and(|((_, boot), began_ns)| {
            boot.finished_ns.is_none_or(|finished_ns| began_ns <= finished_ns)
        });
        Self { waits, kubelet, is_boot }
    }
}
