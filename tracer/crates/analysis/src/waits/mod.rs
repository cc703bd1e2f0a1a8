//! The graph of waits: who could not go on until what. Each kind is derived in one file, once.

mod api_server;
mod awaited;
mod calls;
mod containers;
mod manifests;
mod network;
mod pods;
mod pulls;
mod readiness;
mod registration;
mod runs;
mod runtime;
mod starter;
mod sync_loop;
mod workloads;

use events::{Basis, Event, Nanos, Span};
use foldhash::HashMap;

use crate::{
    limits::PAUSE,
    model::{Mark, Run, Timeline},
};

#[cfg(test)]
mod tests;
mod units;

pub use self::awaited::{Activity, Awaited, NetworkConfig, RuntimeTrouble, Server};
pub use crate::model::PodStage;

/// A file may read the waits of those before it.
const DERIVATIONS: &[for<'a> fn(&Timeline<'a>, &mut Graph<'a>)] = &[
    units::derive,
    runs::derive,
    calls::derive,
    runtime::derive,
    manifests::derive,
    sync_loop::derive,
    pods::derive,
    containers::derive,
    api_server::derive,
    registration::derive,
    network::derive,
    readiness::derive,
    workloads::derive,
    pulls::derive,
];

/// What can wait. A number is an index into the timeline's runs, or for a pod into its pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Subject<'a> {
    /// The node, on its way to Ready.
    Start,
    Unit(&'a str),
    Run(usize),
    /// A run's process, which a signal can stop.
    Process(usize),
    /// A run's threads. Their waits explain only a silence of the whole kubelet.
    Threads(usize),
    Runtime,
    Pod(usize),
    Registration(usize),
    /// The API server that a run registers with.
    ApiServer(usize),
    /// What that API server needs in its turn.
    Datastore(usize),
    /// The node, on its way from Ready to running its first pods.
    Work,
    Taints,
    /// An index into the timeline's pods from the API.
    Workload(usize),
    /// The images of the pod with this UID.
    Images(&'a str),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct WaitId(pub usize);

/// The subject could not go on until the awaited thing happened.
pub struct Wait<'a> {
    pub subject: Subject<'a>,
    pub awaited: Awaited<'a>,
    pub span: Span,
    /// Whose own waits can account for this one.
    pub on: Option<Subject<'a>>,
    /// In order of time.
    pub evidence: Vec<&'a Event>,
    /// The awaited thing never came: the span ends with the run, or with the recording.
    pub is_endless: bool,
}

impl<'a> Wait<'a> {
    pub fn on(&mut self, subject: Subject<'a>) -> &mut Self {
        self.on = Some(subject);
        self
    }

    pub fn citing(&mut self, events: impl IntoIterator<Item = &'a Event>) -> &mut Self {
        self.evidence.extend(events);
        self.evidence.sort_by_key(|event| (event.at_ns, event.id));
        self.evidence.dedup_by_key(|event| event.id);
        self
    }

    /// The weakest of its evidence's.
    pub fn basis(&self) -> Basis {
        let rests_on = |basis: &Basis| self.evidence.iter().any(|event| event.basis == *basis);
        [Basis::Rebuilt, Basis::Inferred].into_iter().find(rests_on).unwrap_or_default()
    }
}

/// Where a wait ends: at the event that it was for, or else at a limit.
#[derive(Clone, Copy)]
pub struct End<'a> {
    pub at_ns: Nanos,
    event: Option<&'a Event>,
    has_come: bool,
}

impl<'a> End<'a> {
    pub fn of_recording(timeline: &Timeline<'a>, awaited: Option<Mark<'a>>) -> Self {
        let last =
            Self { at_ns: timeline.end_ns, event: timeline.trace.events.last(), has_come: false };
        awaited.map_or(last, Self::from)
    }

    pub fn of_run(timeline: &Timeline<'a>, run: &Run<'a>, awaited: Option<Mark<'a>>) -> Self {
        let event = run.exit.map(|(event, _)| event).or(timeline.trace.events.last());
        let in_time = awaited.filter(|mark| mark.at_ns <= run.end_ns);
        in_time.map_or(Self { at_ns: run.end_ns, event, has_come: false }, Self::from)
    }
}

impl<'a> From<&'a Event> for End<'a> {
    fn from(event: &'a Event) -> Self {
        Mark::from(event).into()
    }
}

impl<'a> From<Mark<'a>> for End<'a> {
    fn from(Mark { at_ns, event, .. }: Mark<'a>) -> Self {
        Self { at_ns, event: Some(event), has_come: true }
    }
}

/// What a kubelet is at for a subject, whenever that is not waiting.
pub struct Work<'a> {
    pub run: usize,
    /// Each activity and its end, in order.
    pub phases: Vec<(Activity<'a>, Nanos)>,
}

#[derive(Default)]
pub struct Graph<'a> {
    waits: Vec<Wait<'a>>,
    by_subject: HashMap<Subject<'a>, Vec<WaitId>>,
    pub work: HashMap<Subject<'a>, Work<'a>>,
}

impl<'a> Graph<'a> {
    pub fn of(timeline: &Timeline<'a>) -> Self {
        let mut graph = Self::default();
        DERIVATIONS.iter().for_each(|derive| derive(timeline, &mut graph));
        graph
    }

    pub fn add(
        &mut self,
        subject: Subject<'a>,
        awaited: Awaited<'a>,
        from_ns: Nanos,
        end: impl Into<End<'a>>,
    ) -> &mut Wait<'a> {
        let (end, index) = (end.into(), self.waits.len());
        self.by_subject.entry(subject).or_default().push(WaitId(index));
        self.waits.push(Wait {
            subject,
            awaited,
            span: Span::new(from_ns.min(end.at_ns), end.at_ns),
            on: None,
            evidence: Vec::from_iter(end.event),
            is_endless: !end.has_come,
        });
        &mut self.waits[index]
    }

    /// A wait for one of the kubelet's timers, which cannot explain more than its `period`.
    fn add_timer(
        &mut self,
        timeline: &Timeline<'a>,
        (subject, run): (Subject<'a>, usize),
        awaited: Awaited<'a>,
        (from_ns, end): (Nanos, End<'a>),
        period: Nanos,
    ) -> Option<&mut Wait<'a>> {
        let waited_ns = end.at_ns - from_ns - timeline.runs[run].stopped_ns(from_ns, end.at_ns);
        (1..=period.saturating_add(PAUSE))
            .contains(&waited_ns)
            .then(|| self.add(subject, awaited, from_ns, end).on(Subject::Process(run)))
    }

    pub fn all(&self) -> impl DoubleEndedIterator<Item = (WaitId, &Wait<'a>)> + Clone {
        self.waits.iter().enumerate().map(|(index, wait)| (WaitId(index), wait))
    }

    pub fn waits_of(
        &self,
        subject: Subject<'a>,
    ) -> impl DoubleEndedIterator<Item = (WaitId, &Wait<'a>)> + Clone {
        self.by_subject.get(&subject).into_iter().flatten().map(|id| (*id, &self[*id]))
    }

    pub fn relist_of(&self, pod: usize) -> Option<(WaitId, &Wait<'a>)> {
        self.waits_of(Subject::Pod(pod))
            .find(|(_, wait)| matches!(wait.awaited, Awaited::Relist(_)))
    }

    /// When the last of a subject's waits so far ended.
    fn free_ns(&self, subject: Subject<'a>) -> Option<Nanos> {
        self.waits_of(subject).map(|(_, wait)| wait.span.end_ns).max()
    }
}

impl<'a> std::ops::Index<WaitId> for Graph<'a> {
    type Output = Wait<'a>;

    fn index(&self, id: WaitId) -> &Wait<'a> {
        &self.waits[id.0]
    }
}
