//! Asks one endpoint, one request at a time, and records each change in its answer.

use std::{sync::Arc, time::Duration};

use decode::layout;
use events::{Answer, Check, EndpointLatency, EndpointRole, EndpointState, Kind, Nanos, SECOND};
use system::{
    http::{Client, Failure, Response},
    jitter,
};
use tokio::sync::watch;

use super::{
    Target,
    meter::Meter,
    pace::{MAX_BACK_OFF, Pace, Sample},
};
use crate::source::{
    Sink, changed, clock,
    late_parties::{Late, LateParties},
    procfs, ticker,
};

const MAX_CHECKS: usize = 128;
const MAX_CHECK_NAME: usize = 128;

pub struct Poller {
    sink: Arc<Sink>,
    url: String,
    client: Client,
    last: Option<EndpointState>,
    /// When `last` was seen, until it is recorded.
    unsent_ns: Option<Nanos>,
    /// Until when the answer is known to have been `last`.
    previous_ns: Option<Nanos>,
    samples_us: Vec<u32>,
    flushed_ns: Nanos,
    /// The pause that the last answer asked for.
    retry_after: Option<Duration>,
}

/// Without an API server on this node, a local address for one is a relay, as k3s's agents and
/// kubespray's nodes have.
fn node_runs_api_server() -> bool {
    procfs::pids().filter_map(procfs::name).any(|name| layout::API_SERVERS.contains(&&*name))
}

/// The `[+]name ok` and `[-]name failed` lines of a Kubernetes health answer. The reasons stay out:
/// they are free text.
pub fn parse_checks(body: &[u8]) -> Vec<Check> {
    let check = |line: &str| {
        let ok = line.starts_with("[+]");
        let name = line.strip_prefix(if ok { "[+]" } else { "[-]" })?.split(' ').next()?;
        (1..=MAX_CHECK_NAME).contains(&name.len()).then(|| Check { name: name.to_owned(), ok })
    };
    String::from_utf8_lossy(body).lines().filter_map(check).take(MAX_CHECKS).collect()
}

impl Poller {
    pub fn new(sink: Arc<Sink>, url: String, client: Client) -> Self {
        Self {
            sink,
            url,
            client,
            last: None,
            unsent_ns: None,
            previous_ns: None,
            samples_us: Vec::new(),
            flushed_ns: 0,
            retry_after: None,
        }
    }

    pub(super) async fn run(
        mut self,
        mut target: watch::Receiver<Target>,
        late_parties: LateParties,
        mut watch_broke: watch::Receiver<()>,
    ) {
        let mut good_ns = clock::now();
        let mut current = target.borrow_and_update().clone();
        let mut pace = Pace::new(clock::now(), current.started_ns.is_some());
        let mut listens = self.sink.probe_signals().listens.subscribe();
        let (mut last_answer, mut is_relay) = (None, false);
        loop {
            watch_broke.mark_unchanged();
            let (sent_ns, meter) = (clock::now(), Meter::start());
            let failed_before = self.failed_checks();
            let answer = self.poll().await;
            let good = answer == Answer::Ok;
            let (now_ns, is_local) = (clock::now(), self.client.is_local());
            if last_answer.replace(answer) != Some(answer) {
                is_relay = is_local
                    && current.probe.role == EndpointRole::ApiServer
                    && answer != Answer::Refused
                    && !node_runs_api_server();
            }
            let is_remote = !is_local || is_relay;
            // A closed port stays so until some process listens, which the probes see.
            let is_announced = is_local
                && answer == Answer::Refused
                && listens.borrow_and_update().is_some_and(|seen| seen.are_over_by(sent_ns));
            let sample = Sample {
                good,
                is_denied: matches!(answer, Answer::Unauthorized | Answer::Forbidden),
                is_local: !is_remote,
                is_announced,
                is_recovering: (1..failed_before).contains(&self.failed_checks()),
                has_timed_out: answer == Answer::Timeout,
                took: now_ns - sent_ns,
                cpu: meter.stop(),
            };

            if good {
                good_ns = now_ns;
            } else if late_parties.is_overdue(good_ns)
                && is_local
                && current.probe.role != EndpointRole::Kubelet
            {
                late_parties.claim(Late::Pod(
                    current.probe.name.split('/').next().unwrap_or_default().to_owned(),
                ));
                self.client
                    .port()
                    .into_iter()
                    .filter(|_| answer != Answer::Refused)
                    .for_each(|port| late_parties.claim(Late::Port(port)));
            }
            let pause = pace.pause(now_ns, sample, jitter());
            let due_ns = if is_remote {
                // This much of a remote server's pause is a promise, which nothing cuts short.
                let asked = self.retry_after.unwrap_or_default().mul_f64(1.0 + jitter() / 4.0);
                ticker::until(now_ns + pause.min(MAX_BACK_OFF).max(asked.as_nanos() as Nanos))
                    .await;
                now_ns + pause
            } else {
                ticker::after(now_ns, Duration::from_nanos(pause.unsigned_abs()))
            };
            tokio::select! {
                () = ticker::until(due_ns) => {}
                () = changed(&mut target) => {}
                () = changed(&mut watch_broke), if is_remote => {}
                () = changed(&mut listens), if is_announced => {
                    let first_ns = listens.borrow().and_then(|seen| seen.first_since(sent_ns));
                    self.previous_ns = self.previous_ns.max(first_ns);
                }
            }
            let next = target.borrow_and_update();
            if next.kubeconfig != current.kubeconfig {
                self.client.set_kubeconfig(next.kubeconfig.clone());
            }
            if next.started_ns != current.started_ns {
                pace.kubelet_started(clock::now());
            }
            if *next != current {
                current = next.clone();
            }
        }
    }

    pub async fn poll(&mut self) -> Answer {
        let target = self.client.target().to_owned();
        let sent_ns = clock::now();
        let result = self.client.get(&target).await;
        let at_ns = clock::now();
        self.retry_after = result.as_ref().ok().and_then(|response| response.retry_after);
        let (answer, status, detail, checks) = match result {
            Ok(Response { status, body, latency, .. }) => {
                self.samples_us.push(u32::try_from(latency.as_micros()).unwrap_or(u32::MAX));
                (Answer::of_status(status), Some(status), None, parse_checks(&body))
            }
            Err(Failure { answer, detail }) => (answer, None, Some(detail), Vec::new()),
        };
        let previous_ns = self.previous_ns.replace(sent_ns);
        let state = EndpointState {
            url: self.url.clone(),
            answer,
            status,
            detail,
            checks,
            sent_ns: Some(sent_ns),
            previous_ns,
        };
        let is_new = self.last.as_ref().is_none_or(|last| {
            (last.answer, last.status) != (answer, status)
                || (answer != Answer::Ok && last.checks != state.checks)
        });
        if is_new {
            let lists_nothing = answer == Answer::Ok && state.checks.is_empty();
            self.last = Some(state);
            self.unsent_ns = Some(at_ns);
            if lists_nothing {
                let checks = self.passing_checks(&target).await;
                self.last.iter_mut().for_each(|state| state.checks.clone_from(&checks));
            }
            self.flush_state();
        }
        let interval = if self.samples_us.len() >= 10 { SECOND } else { 5 * SECOND };
        if at_ns - self.flushed_ns >= interval {
            self.flush_latencies();
        }
        answer
    }

    fn failed_checks(&self) -> usize {
        self.last.iter().flat_map(|state| &state.checks).filter(|check| !check.ok).count()
    }

    /// A failure lists its checks, but a success does so only when asked.
    async fn passing_checks(&mut self, target: &str) -> Vec<Check> {
        if !["/readyz", "/livez", "/healthz"].iter().any(|name| target.ends_with(name)) {
            return Vec::new();
        }
        if !self.client.is_local() {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        let response = self.client.get(&format!("{target}?verbose")).await.ok();
        let response = response.filter(|response| Answer::of_status(response.status) == Answer::Ok);
        response.map(|response| parse_checks(&response.body)).unwrap_or_default()
    }

    fn flush_state(&mut self) {
        if let Some((at_ns, state)) = self.unsent_ns.take().zip(self.last.clone()) {
            self.sink.send(self.sink.event(at_ns, Kind::EndpointState(Box::new(state))));
        }
    }

    fn flush_latencies(&mut self) {
        if !self.samples_us.is_empty() {
            self.flushed_ns = clock::now();
            let latency = EndpointLatency {
                url: self.url.clone(),
                samples_us: std::mem::take(&mut self.samples_us),
            };
            self.sink.emit(Kind::EndpointLatency(Box::new(latency)));
        }
    }
}

impl Drop for Poller {
    fn drop(&mut self) {
        self.flush_state();
        self.flush_latencies();
    }
}
