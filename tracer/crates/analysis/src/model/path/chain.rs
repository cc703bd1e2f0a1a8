//! Lays segments end to end. Each step covers the time up to an event, if that is still ahead.

use events::{Event, MILLISECOND, Nanos, Topic};

use super::{
    Segment, SegmentKind,
    activity::{self, Sign},
    silence,
};
use crate::model::{Mark, Run, Timeline};

/// A longer silence is not work. The kubelet's own loops tick once a second.
pub const PAUSE: Nanos = 1500 * MILLISECOND;

pub struct Chain<'t, 'a> {
    pub timeline: &'t Timeline<'a>,
    pub segments: Vec<Segment<'a>>,
    pub cursor_ns: Nanos,
}

impl<'t, 'a> Chain<'t, 'a> {
    pub fn new(timeline: &'t Timeline<'a>, start_ns: Nanos) -> Self {
        Self { timeline, segments: Vec::new(), cursor_ns: start_ns }
    }

    pub fn push(
        &mut self,
        kind: SegmentKind,
        label: &str,
        end_ns: Nanos,
        evidence: impl IntoIterator<Item = &'a Event>,
    ) {
        let start_ns = self.cursor_ns;
        if end_ns <= start_ns {
            return;
        }
        self.cursor_ns = end_ns;
        match self.segments.last_mut().filter(|last| last.kind == kind && last.label == label) {
            Some(last) => {
                last.end_ns = end_ns;
                last.evidence.truncate(1);
                last.evidence.extend(evidence.into_iter().last());
            }
            None => self.segments.push(Segment {
                kind,
                label: label.to_owned(),
                start_ns,
                end_ns,
                evidence: evidence.into_iter().collect(),
            }),
        }
    }

    /// While no kubelet runs: until the next one's exec, or the end.
    pub fn between_runs(&mut self, exec: Option<Mark<'a>>, end_ns: Nanos) {
        let ended_by = exec.map(|exec| exec.event).or(self.timeline.trace.events.last());
        self.push(
            SegmentKind::Wait,
            "the kubelet to be restarted",
            exec.map_or(end_ns, |exec| exec.at_ns),
            ended_by,
        );
    }

    pub fn in_run<'c>(&'c mut self, index: usize, end_ns: Nanos) -> Steps<'c, 't, 'a> {
        let (timeline, run) = (self.timeline, &self.timeline.runs[index]);
        let next_exec_ns = timeline
            .runs
            .get(index + 1)
            .filter(|_| run.exit.is_none())
            .map_or(Nanos::MAX, |next| next.exec.at_ns);
        let limit_ns = run.end_ns.min(end_ns).min(next_exec_ns);
        Steps {
            signs: activity::signs(timeline, run, limit_ns),
            chain: self,
            timeline,
            index,
            run,
            limit_ns,
        }
    }
}

/// The chain within one run. A step whose event never came covers the rest of the run.
pub struct Steps<'c, 't, 'a> {
    chain: &'c mut Chain<'t, 'a>,
    pub timeline: &'t Timeline<'a>,
    pub index: usize,
    pub run: &'t Run<'a>,
    limit_ns: Nanos,
    signs: Vec<Sign<'a>>,
}

impl<'a> Steps<'_, '_, 'a> {
    pub fn now_ns(&self) -> Nanos {
        self.chain.cursor_ns
    }

    pub fn end_ns(&self, until: Option<Mark<'a>>) -> Nanos {
        until.map_or(self.limit_ns, |until| until.at_ns.min(self.limit_ns))
    }

    fn ending(&self, until: Option<Mark<'a>>) -> Option<&'a Event> {
        let came = until.filter(|until| until.at_ns <= self.limit_ns).map(|until| until.event);
        came.or(self.run.exit.map(|(event, _)| event)).or(self.timeline.trace.events.last())
    }

    /// Pushes a segment, less any time in which the kubelet was stopped.
    fn push(
        &mut self,
        kind: SegmentKind,
        label: &str,
        end_ns: Nanos,
        evidence: [Option<&'a Event>; 2],
    ) {
        for (stop, resumed) in &self.run.stops {
            let resumed_ns = resumed.map_or(self.limit_ns, |resumed| resumed.at_ns);
            if stop.at_ns < end_ns && resumed_ns > self.now_ns() {
                self.chain.push(kind, label, stop.at_ns, [*stop]);
                let evidence =
                    [Some(*stop), self.ending(resumed.map(Mark::from))].into_iter().flatten();
                self.chain.push(
                    SegmentKind::Wait,
                    "the kubelet, which was stopped by a signal",
                    resumed_ns.min(end_ns),
                    evidence,
                );
            }
        }
        self.chain.push(kind, label, end_ns, evidence.into_iter().flatten());
    }

    pub fn wait(&mut self, until: Option<Mark<'a>>, awaited: &str) {
        self.push(SegmentKind::Wait, awaited, self.end_ns(until), [None, self.ending(until)]);
    }

    /// A wait for something that goes on whether or not the kubelet does.
    pub fn wait_elsewhere(&mut self, until: Option<Mark<'a>>, awaited: &str) {
        self.chain.push(SegmentKind::Wait, awaited, self.end_ns(until), self.ending(until));
    }

    /// A wait for one of the kubelet's timers, which cannot explain more than its `period`.
    pub fn wait_for_timer(&mut self, until: Option<Mark<'a>>, period: Nanos, awaited: &str) {
        let (start_ns, end_ns) = (self.now_ns(), self.end_ns(until));
        if end_ns - start_ns - self.run.stopped_ns(start_ns, end_ns) <= period.saturating_add(PAUSE)
        {
            self.wait(until, awaited);
        }
    }

    /// A wait of which the kubelet logs `topic` at least every `period`, up to `until`.
    pub fn wait_while_logged(
        &mut self,
        until: Option<Mark<'a>>,
        topic: Topic,
        period: Nanos,
        awaited: &str,
        before: &str,
    ) {
        let end_ns = self.end_ns(until);
        let mut lines = self
            .run
            .logged(topic)
            .map(|(event, _)| event)
            .filter(|event| event.at_ns < end_ns)
            .rev();
        let mut first: Option<&'a Event> = None;
        while let Some(line) = lines
            .next()
            .filter(|line| first.map_or(end_ns, |first| first.at_ns) - line.at_ns <= period + PAUSE)
        {
            first = Some(line);
        }
        if let Some(first) = first.filter(|first| end_ns - first.at_ns.max(self.now_ns()) > PAUSE) {
            self.work(Some(first.into()), before);
            self.push(SegmentKind::Wait, awaited, end_ns, [Some(first), self.ending(until)]);
        }
    }

    /// Work where the kubelet shows activity, and unexplained where it falls silent.
    pub fn work(&mut self, until: Option<Mark<'a>>, label: &str) {
        let end_ns = self.end_ns(until);
        let mut burst: Option<(&'a Event, &'a Event)> = None;
        let mut busy_until_ns = self.now_ns();
        for index in 0..self.signs.len() {
            let Sign { start_ns, end_ns: sign_end_ns, event } = self.signs[index];
            if start_ns >= end_ns {
                break;
            }
            if sign_end_ns <= self.now_ns() {
                continue;
            }
            if start_ns - busy_until_ns > PAUSE {
                self.push(
                    SegmentKind::Work,
                    label,
                    busy_until_ns,
                    burst.take().map_or([None; 2], |(first, last)| [Some(first), Some(last)]),
                );
                self.silence(start_ns);
            }
            burst = Some((burst.map_or(event, |(first, _)| first), event));
            busy_until_ns = busy_until_ns.max(sign_end_ns).min(end_ns);
        }
        let is_unbroken = end_ns - busy_until_ns <= PAUSE;
        let last = if is_unbroken { self.ending(until) } else { burst.map(|(_, last)| last) };
        self.push(
            SegmentKind::Work,
            label,
            if is_unbroken { end_ns } else { busy_until_ns },
            [burst.map(|(first, _)| first), last],
        );
        self.silence(end_ns);
    }

    fn silence(&mut self, end_ns: Nanos) {
        let span = self.now_ns()..end_ns;
        if span.is_empty() {
            return;
        }
        match silence::explain(self.run, span) {
            Some((event, awaited)) => {
                self.push(SegmentKind::Wait, &awaited, end_ns, [None, Some(event)])
            }
            None => self.push(SegmentKind::Unexplained, "no sign of activity", end_ns, [None; 2]),
        }
    }
}
