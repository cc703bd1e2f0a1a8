//! Each health endpoint's answers over time.

use hdrhistogram::Histogram;

use crate::event::{Answer, Event, Kind, Nanos, ProbeState, ProbeTarget};

pub struct Probe<'a> {
    pub target: &'a ProbeTarget,
    pub states: Vec<(&'a Event, &'a ProbeState)>,
    /// In microseconds. Absent until there is an HTTP answer.
    pub latency_us: Option<Histogram<u64>>,
    pub checks: Vec<CheckHistory<'a>>,
}

pub struct CheckHistory<'a> {
    pub name: &'a str,
    /// Whether it passes, each time that changes.
    pub changes: Vec<(&'a Event, bool)>,
}

impl<'a> CheckHistory<'a> {
    pub fn first_ok(&self) -> Option<&'a Event> {
        self.changes.iter().find(|(_, ok)| *ok).map(|(event, _)| *event)
    }

    fn note(&mut self, event: &'a Event, ok: bool) {
        if self.changes.last().is_none_or(|(_, was_ok)| *was_ok != ok) {
            self.changes.push((event, ok));
        }
    }
}

impl<'a> Probe<'a> {
    pub fn first_ok(&self) -> Option<&'a Event> {
        self.states.iter().find(|(_, state)| state.answer == Answer::Ok).map(|(event, _)| *event)
    }

    /// A quantile of 1 is the maximum.
    pub fn latency_ns(&self, quantile: f64) -> Option<Nanos> {
        self.latency_us
            .as_ref()
            .map(|histogram| histogram.value_at_quantile(quantile) as Nanos * 1000)
    }

    fn add_state(&mut self, event: &'a Event, state: &'a ProbeState) {
        self.states.push((event, state));
        for check in &state.checks {
            let index =
                self.checks.iter().position(|known| known.name == check.name).unwrap_or_else(
                    || {
                        self.checks.push(CheckHistory { name: &check.name, changes: Vec::new() });
                        self.checks.len() - 1
                    },
                );
            self.checks[index].note(event, check.ok);
        }
        if state.answer == Answer::Ok {
            self.checks.iter_mut().for_each(|check| check.note(event, true));
        }
    }
}

#[derive(Default)]
pub struct Builder<'a>(Vec<Probe<'a>>);

impl<'a> Builder<'a> {
    fn find(&mut self, url: &str) -> Option<&mut Probe<'a>> {
        self.0.iter_mut().find(|probe| probe.target.url == url)
    }

    pub fn add(&mut self, event: &'a Event) {
        match &event.kind {
            Kind::ProbeTarget(target) => match self.find(&target.url) {
                Some(probe) => probe.target = target,
                None => self.0.push(Probe {
                    target,
                    states: Vec::new(),
                    latency_us: None,
                    checks: Vec::new(),
                }),
            },
            Kind::ProbeState(state) => {
                self.find(&state.url).into_iter().for_each(|probe| probe.add_state(event, state))
            }
            Kind::ProbeLatency(latency) => {
                let Some(probe) = self.find(&latency.url) else { return };
                probe.latency_us = probe
                    .latency_us
                    .take()
                    .or_else(|| Histogram::new_with_max(u32::MAX.into(), 3).ok());
                if let Some(histogram) = &mut probe.latency_us {
                    latency
                        .samples_us
                        .iter()
                        .for_each(|sample| histogram.saturating_record((*sample).into()));
                }
            }
            _ => {}
        }
    }

    pub fn finish(self) -> Vec<Probe<'a>> {
        self.0
    }
}
