//! Turns the walk's steps into segments: waits, the kubelet's work, and what is left.

use events::{Event, Nanos, Span};
use foldhash::HashMap;

use super::{
    Content, Segment, Step,
    activity::{self, Sign},
    walk,
};
use crate::{
    limits::PAUSE,
    model::Timeline,
    waits::{Activity, Awaited, Graph, Subject, Wait, WaitId, Work},
};

/// Targets and sockets take no time, and are not worth a segment each.
const BRIEF: Nanos = PAUSE / 30;

pub struct Builder<'b, 'a> {
    timeline: &'b Timeline<'a>,
    graph: &'b Graph<'a>,
    until_ns: Nanos,
    signs: HashMap<usize, Vec<Sign<'a>>>,
    /// Where a stretch began that counts with the next segment.
    carried_ns: Option<Nanos>,
    segments: Vec<Segment<'a>>,
}

impl<'b, 'a> Builder<'b, 'a> {
    pub fn build(
        timeline: &'b Timeline<'a>,
        graph: &'b Graph<'a>,
        goal: Subject<'a>,
        window: Span,
    ) -> Vec<Segment<'a>> {
        let mut builder = Self {
            timeline,
            graph,
            until_ns: window.end_ns,
            signs: HashMap::default(),
            carried_ns: None,
            segments: Vec::new(),
        };
        walk(graph, goal, window).iter().for_each(|step| builder.step(step));
        match (builder.segments.last_mut(), builder.carried_ns) {
            (Some(last), _) => last.end_ns = window.end_ns,
            (None, Some(_)) => builder.push(Content::Unaccounted, window, &[], []),
            (None, None) => {}
        }
        builder.segments
    }

    fn push(
        &mut self,
        content: Content<'a>,
        span: Span,
        chain: &[WaitId],
        evidence: impl IntoIterator<Item = &'a Event>,
    ) {
        if span.is_empty() {
            return;
        }
        let start_ns = self.carried_ns.take().unwrap_or(span.start_ns);
        match self.segments.last_mut().filter(|last| last.content == content && last.chain == chain)
        {
            Some(last) => {
                last.end_ns = span.end_ns;
                if matches!(content, Content::Work(_)) {
                    last.evidence.truncate(1);
                    last.evidence.extend(evidence.into_iter().last());
                }
            }
            None => self.segments.push(Segment {
                content,
                start_ns,
                end_ns: span.end_ns,
                chain: chain.to_vec(),
                evidence: evidence.into_iter().collect(),
                finding: None,
            }),
        }
    }

    fn step(&mut self, Step { span, chain, busy }: &Step<'a>) {
        let graph = self.graph;
        if let Some(work) = busy.and_then(|subject| graph.work.get(&subject)) {
            return self.work(work, *span, chain);
        }
        let wait = chain.last().map(|id| &graph[*id]).filter(|wait| !wait.awaited.only_leads_on());
        let is_brief = match wait {
            Some(wait) => matches!(wait.awaited, Awaited::Unit(_)) && span.len() < BRIEF,
            // systemd is going from one job to the next.
            None => span.len() <= PAUSE,
        };
        match wait {
            _ if is_brief => drop(self.carried_ns.get_or_insert(span.start_ns)),
            Some(_) => self.wait(*span, chain),
            None => self.push(Content::Unaccounted, *span, chain, []),
        }
    }

    fn wait(&mut self, span: Span, chain: &[WaitId]) {
        if let Some(wait) = chain.last().map(|id| &self.graph[*id]) {
            self.push(Content::Wait(wait.awaited), span, chain, wait.evidence.iter().copied());
        }
    }

    /// The kubelet's own time, less any in which a signal had stopped it.
    fn work(&mut self, work: &Work<'a>, span: Span, chain: &[WaitId]) {
        for step in walk(self.graph, Subject::Process(work.run), span) {
            if step.busy.is_none() {
                self.wait(step.span, &[chain, &step.chain].concat());
                continue;
            }
            let mut from_ns = step.span.start_ns;
            for (activity, until_ns) in &work.phases {
                let phase = Span::new(from_ns, step.span.end_ns.min(*until_ns));
                self.phase(work.run, *activity, phase, chain);
                from_ns = phase.end_ns;
            }
        }
    }

    /// Work where the kubelet shows activity, and a silence where it does not.
    fn phase(&mut self, index: usize, activity: Activity<'a>, span: Span, chain: &[WaitId]) {
        let (run, content) = (&self.timeline.runs[index], Content::Work(activity));
        let signs = self
            .signs
            .remove(&index)
            .unwrap_or_else(|| activity::signs(self.timeline, run, self.until_ns.min(run.end_ns)));
        let before = &signs[..signs.partition_point(|sign| sign.start_ns < span.end_ns)];
        let (mut burst, mut seen) = (Span::new(span.start_ns, span.start_ns), [None; 2]);
        for sign in before.iter().filter(|sign| sign.end_ns > span.start_ns) {
            if sign.start_ns - burst.end_ns > PAUSE {
                self.push(content, burst, chain, std::mem::take(&mut seen).into_iter().flatten());
                self.silence(index, Span::new(burst.end_ns, sign.start_ns), chain);
                burst = Span::new(sign.start_ns, sign.start_ns);
            }
            seen = [seen[0].or(Some(sign.event)), Some(sign.event)];
            burst.end_ns = burst.end_ns.max(sign.end_ns).min(span.end_ns);
        }
        if span.end_ns - burst.end_ns <= PAUSE {
            burst.end_ns = span.end_ns;
        }
        seen[0] = seen[0].or(Some(before.last().map_or(run.exec, |sign| sign.event)));
        self.push(content, burst, chain, seen.into_iter().flatten());
        self.silence(index, Span::new(burst.end_ns, span.end_ns), chain);
        self.signs.insert(index, signs);
    }

    /// A thread's wait explains a silence that it fills and ends with. One that goes on afterwards was
    /// in the background.
    fn silence(&mut self, run: usize, span: Span, chain: &[WaitId]) {
        let fills = |wait: &Wait<'a>| {
            wait.span.start_ns <= span.start_ns + PAUSE
                && (wait.span.end_ns - span.end_ns).abs() <= PAUSE
        };
        match self.graph.waits_of(Subject::Threads(run)).find(|(_, wait)| fills(wait)) {
            Some((id, _)) => self.wait(span, &[chain, &[id]].concat()),
            None => self.push(Content::Silence, span, chain, []),
        }
    }
}
