//! The path to a registered and Ready Node, through the control plane where that is on this node.

use events::{API_SERVER, Answer, ETCD, Event, Nanos, SECOND, Topic};

use super::{
    chain::{PAUSE, Steps},
    kubelet::STARTING_MANAGERS,
};
use crate::model::{Endpoint, Mark, Pod, PodStep, RunStep};

const CNI: &str = "the runtime's network config (CNI)";
pub const REGISTRATION_BACK_OFF: Nanos = 7 * SECOND;
/// The kubelet asks the runtime for its conditions every 5 s, and reports every 10 s.
const STATUS_PERIOD: Nanos = 15 * SECOND;
/// An informer retries after at most 30 s, with as much again of jitter.
const INFORMER_BACK_OFF: Nanos = 60 * SECOND;

/// The first state from `from_ns` on that `is_wanted`, or that was in force then.
fn reached<'a>(
    endpoint: &Endpoint<'a>,
    from_ns: Nanos,
    is_wanted: impl Fn(&events::EndpointState) -> bool,
) -> Option<&'a Event> {
    let current =
        endpoint.states.partition_point(|(event, _)| event.at_ns <= from_ns).saturating_sub(1);
    endpoint.states[current..].iter().find(|(_, state)| is_wanted(state)).map(|(event, _)| *event)
}

impl<'t, 'a> Steps<'_, 't, 'a> {
    pub fn register(&mut self) {
        let registered = self.step(RunStep::Registered).or(self.step(RunStep::NodeReady));
        let end_ns = self.end_ns(registered);
        let before = |topic| self.run.logged(topic).filter(move |(event, _)| event.at_ns <= end_ns);
        let first_attempt =
            before(Topic::RegisterAttempt).next().map(|(event, _)| Mark::from(event));
        let last_attempt =
            before(Topic::RegisterAttempt).next_back().map(|(event, _)| Mark::from(event));
        let last_failure = before(Topic::RegisterFailed).next_back();

        self.await_api_server(first_attempt.or(self.step(RunStep::HealthzOk)), registered);
        if first_attempt.is_some() {
            self.work(first_attempt, STARTING_MANAGERS);
        }
        if let Some((failure, line)) = last_failure {
            let awaited = match line.field("reason") {
                Some("forbidden" | "unauthorized") => "the API server to stop refusing this node",
                _ => "the API server to be reachable by the kubelet",
            };
            self.wait(registered.map(|_| failure.into()), awaited);
            let retry = last_attempt.filter(|attempt| attempt.at_ns > failure.at_ns).or(registered);
            self.wait_for_timer(
                retry,
                REGISTRATION_BACK_OFF,
                "the kubelet's registration back-off",
            );
        }
        if last_attempt.is_some() {
            self.work(last_attempt, "registering");
            self.wait(registered, "the API server to answer the registration");
        }
        self.work(registered, STARTING_MANAGERS);
    }

    fn local(&self, component: &str) -> Option<&'t Pod<'a>> {
        let mut pods = self.timeline.pods_of(self.index);
        pods.find(|pod| !pod.inherited && pod.definition.component.as_deref() == Some(component))
    }

    /// Covers the time for which the API server was not there to register with.
    fn await_api_server(&mut self, asking: Option<Mark<'a>>, registered: Option<Mark<'a>>) {
        let Some((server, asking)) = self.timeline.api_server().zip(asking) else { return };
        let end_ns = self.end_ns(registered);
        if self.run.is_rebuilt && end_ns < self.timeline.start_ns {
            return;
        }
        let ready = reached(server, asking.at_ns, |state| state.answer == Answer::Ok);
        let serving = reached(server, asking.at_ns, |state| state.status.is_some()).map(Mark::from);
        // The kubelet's own request can be answered before kstrace's is.
        let seen_serving = serving.filter(|serving| serving.at_ns <= end_ns);
        let serve = if seen_serving.is_none() && registered.is_some() {
            "serve, and answer the registration"
        } else {
            "serve"
        };
        let serving = seen_serving.or(registered);
        if ready.is_some_and(|ready| ready.at_ns <= asking.at_ns)
            || self.end_ns(serving) <= asking.at_ns && ready.is_none()
        {
            return;
        }
        match self.local(API_SERVER).filter(|pod| {
            pod.at(PodStep::Started).is_none_or(|at_ns| at_ns <= end_ns)
                && registered.is_none_or(|_| pod.at(PodStep::Started).is_some())
        }) {
            Some(pod) => {
                self.await_etcd(pod, self.end_ns(serving));
                self.start_pod(pod);
                self.wait_elsewhere(serving, &format!("pod {} to {serve}", pod.definition.name));
            }
            None => {
                // A server that never came may have needed one of the static pods, as a proxy.
                if serving.is_none() && self.timeline.pods_of(self.index).any(|pod| !pod.inherited)
                {
                    self.start_pods();
                }
                self.work(Some(asking), STARTING_MANAGERS);
                let origin = server.target.url.trim_end_matches("/readyz");
                self.wait_elsewhere(serving, &format!("the API server at {origin} to {serve}"));
            }
        }
        // A server can accept a Node before it is ready; then its checks held nothing up.
        let is_unready_to_the_end = registered.is_none()
            && server.states.last().is_some_and(|(_, state)| state.answer == Answer::Failing);
        let ready = ready.filter(|ready| ready.at_ns <= end_ns);
        if ready.is_some() || is_unready_to_the_end {
            let until_ns = ready.map_or(Nanos::MAX, |ready| ready.at_ns);
            let last_failing = server
                .states
                .iter()
                .rfind(|(event, state)| event.at_ns < until_ns && state.answer == Answer::Failing);
            let slowest =
                last_failing.and_then(|(_, state)| state.checks.iter().find(|check| !check.ok));
            let awaited = slowest.map_or("the API server to be ready".to_owned(), |check| {
                format!("the API server's readyz check {}", check.name)
            });
            self.wait_elsewhere(ready.map(Mark::from), &awaited);
        }
    }

    /// The API server serves only once etcd answers, so the path takes whichever came later.
    fn await_etcd(&mut self, api_server: &Pod<'a>, serving_ns: Nanos) {
        let Some(etcd) = self.local(ETCD) else { return };
        let started_ns = etcd.at(PodStep::Started);
        let endpoint = self
            .timeline
            .endpoints
            .iter()
            .find(|endpoint| endpoint.target.name == etcd.definition.name);
        let good = endpoint.zip(started_ns).and_then(|(endpoint, from_ns)| {
            reached(endpoint, from_ns, |state| state.answer == Answer::Ok)
        });
        let good = good.filter(|good| good.at_ns <= serving_ns);
        let etcd_ns = good.map(|good| good.at_ns).or(started_ns).unwrap_or(Nanos::MAX);
        if etcd_ns >= api_server.at(PodStep::Started).unwrap_or(Nanos::MAX) {
            self.start_pod(etcd);
            if let Some(good) = good {
                self.wait_elsewhere(
                    Some(good.into()),
                    &format!("pod {} to be ready", etcd.definition.name),
                );
            }
        }
    }

    pub fn become_ready(&mut self) {
        let ready = self.step(RunStep::NodeReady);
        let end_ns = self.end_ns(ready);
        let [sync_loop, synced] =
            [Topic::SyncLoopStarted, Topic::NodeSynced].map(|topic| self.run.first_logged(topic));
        if let Some(sync_loop) = sync_loop.filter(|mark| mark.at_ns < end_ns) {
            self.work(Some(sync_loop), STARTING_MANAGERS);
        }
        for (condition, awaited) in
            [("RuntimeReady", "the container runtime to be ready"), ("NetworkReady", CNI)]
        {
            if let Some(cured) = self.timeline.cluster.condition_cured(condition, self.now_ns()) {
                self.wait_elsewhere(cured.map(Mark::from), awaited);
            }
        }
        if self.run.is_rebuilt {
            self.wait_while_logged(
                ready,
                Topic::NetworkNotReady,
                STATUS_PERIOD,
                CNI,
                STARTING_MANAGERS,
            );
        }
        // The kubelet reports Ready as soon as its own cache holds the Node, and checks that cache
        // once a second before it logs so.
        if synced.is_some_and(|synced| {
            synced.at_ns - self.now_ns() > PAUSE && synced.at_ns <= end_ns + PAUSE
        }) {
            let until = [synced, ready].into_iter().flatten().min_by_key(|mark| mark.at_ns);
            self.wait_for_timer(
                until,
                INFORMER_BACK_OFF,
                "the kubelet's informer to see the Node (back-off)",
            );
        }
        if end_ns - self.now_ns() > PAUSE && ready.is_some() {
            self.wait_for_timer(ready, STATUS_PERIOD, "the kubelet's next report of its status");
        }
        self.work(ready, "reporting Ready");
    }
}
