//! From events to a cause, with no I/O and no clock. Internal to kstrace, with no stable API.

pub mod compare;
pub mod model;
pub mod rules;
pub mod summary;
#[cfg(any(test, feature = "testing"))]
pub mod testing;
pub mod text;

use events::{KubeletId, Nanos, SECOND, Source, recording::Trace};

use crate::{
    model::{
        PodStep, RunStep, Timeline,
        path::{CriticalPath, Goal, SegmentKind},
    },
    rules::{Finding, Severity},
    text::{duration, plural},
};

/// A shorter segment is not worth a place in the verdict.
const NOTABLE: Nanos = 5 * SECOND;

pub struct Analysis<'a> {
    pub timeline: Timeline<'a>,
    pub path: CriticalPath<'a>,
    pub findings: Vec<Finding<'a>>,
    /// The rules that could not be judged, and why.
    pub unjudged: Vec<(&'static str, String)>,
    pub verdict: String,
}

impl<'a> Analysis<'a> {
    /// One for each kubelet that ran side by side; never none. `now_ns` extends a recording that is
    /// still being made.
    pub fn each(trace: &'a Trace, now_ns: Option<Nanos>) -> Vec<Self> {
        trace.kubelets().into_iter().map(|node| Self::of_node(trace, node, now_ns)).collect()
    }

    /// That of the first kubelet.
    pub fn of(trace: &'a Trace, now_ns: Option<Nanos>) -> Self {
        Self::of_node(trace, trace.kubelets()[0], now_ns)
    }

    fn of_node(trace: &'a Trace, node: KubeletId, now_ns: Option<Nanos>) -> Self {
        let timeline = Timeline::build(trace, node, now_ns);
        let (path, findings) = (CriticalPath::of(&timeline), rules::find(&timeline));
        let why =
            cause(&findings, &path).or_else(|| longest_wait(&path)).map(|why| format!("; {why}"));
        let is_rebuilt = timeline.first_start().is_some_and(|run| run.is_rebuilt)
            || findings
                .first()
                .is_some_and(|finding| finding.rebuilt && timeline.first_start().is_none());
        let verdict = format!(
            "{}{}{}.",
            outcome(&timeline, &path),
            why.unwrap_or_default(),
            if is_rebuilt { " (rebuilt after the fact)" } else { "" }
        );
        let unjudged = rules::unjudged(&timeline, &findings);
        Self { timeline, path, findings, unjudged, verdict }
    }

    /// From the first exec to the end of the start.
    pub fn start_took_ns(&self) -> Option<Nanos> {
        self.path.reached.map(|(_, at_ns)| at_ns - self.timeline.origin_ns())
    }

    pub fn warnings(&self) -> impl Iterator<Item = &Finding<'a>> {
        self.findings.iter().filter(|finding| finding.severity >= Severity::Warning)
    }
}

fn outcome(timeline: &Timeline<'_>, path: &CriticalPath<'_>) -> String {
    let Some(run) = timeline.runs.last() else {
        return "No kubelet has run during this recording".to_owned();
    };
    if timeline.first_start().is_none() {
        return format!(
            "The start was not seen: the kubelet had been up for {}",
            duration(timeline.start_ns - run.exec.at_ns)
        );
    }
    let after = |at_ns: Nanos| {
        let since_boot =
            timeline.prelude.is_boot.then(|| format!(" ({} after boot)", duration(at_ns)));
        duration(at_ns - timeline.origin_ns()) + &since_boot.unwrap_or_default()
    };
    let so_far = after(timeline.end_ns);
    let is_unstarted =
        |pod: &&crate::model::Pod<'_>| !pod.inherited && pod.at(PodStep::Started).is_none();
    let unstarted = timeline.pods_of(timeline.runs.len() - 1).filter(is_unstarted).count();
    let can_tell = !run.logs.is_empty()
        || timeline.sources.get(&Source::Api).is_some_and(|api| api.available)
        || run.at(RunStep::HealthzOk).is_none();
    match (path.reached, run.exit) {
        (Some((Goal::NodeReady, at_ns)), _) => format!("Ready after {}", after(at_ns)),
        (Some((Goal::PodsStarted(pods), at_ns)), _) => {
            format!("{} started after {}", plural(pods, "static pod"), after(at_ns))
        }
        (Some((Goal::Healthy, at_ns)), _) => format!("The kubelet was up after {}", after(at_ns)),
        (None, Some((event, exit))) => {
            format!("The kubelet {} after {}", text::exit(exit), after(event.at_ns))
        }
        (None, None) if !run.is_standalone() => format!(
            "{} after {so_far}",
            if can_tell { "Not Ready" } else { "Not seen to be Ready" }
        ),
        (None, None) if unstarted > 0 => {
            format!("{} not started after {so_far}", plural(unstarted, "static pod"))
        }
        (None, None) => format!("The kubelet is still starting after {so_far}"),
    }
}

fn cause(findings: &[Finding<'_>], path: &CriticalPath<'_>) -> Option<String> {
    let came_later = |finding: &Finding<'_>| {
        finding
            .lost
            .zip(path.reached)
            .is_some_and(|((from_ns, _), (_, goal_ns))| from_ns >= goal_ns)
    };
    let warnings = findings.iter().filter(|finding| finding.severity >= Severity::Warning);
    let finding = warnings.min_by_key(|finding| came_later(finding))?;
    Some(match finding.lost_ns() {
        _ if came_later(finding) => format!("later, {}", finding.cause),
        Some(lost_ns) if lost_ns >= SECOND => {
            format!("{} were lost because {}", duration(lost_ns), finding.cause)
        }
        _ => finding.cause.clone(),
    })
}

fn longest_wait(path: &CriticalPath<'_>) -> Option<String> {
    if let Some(last) =
        path.segments.last().filter(|last| path.reached.is_none() && last.kind == SegmentKind::Wait)
    {
        return Some(format!("waiting for {}", last.label));
    }
    let unexplained_ns = path.total_ns(SegmentKind::Unexplained);
    let longest = path
        .segments
        .iter()
        .filter(|segment| segment.kind == SegmentKind::Wait)
        .max_by_key(|segment| segment.duration_ns());
    match longest.filter(|longest| longest.duration_ns() >= NOTABLE.max(unexplained_ns)) {
        Some(longest) => Some(format!(
            "the longest wait was {}, for {}",
            duration(longest.duration_ns()),
            longest.label
        )),
        None => (unexplained_ns >= NOTABLE)
            .then(|| format!("{} are unexplained", duration(unexplained_ns))),
    }
}
