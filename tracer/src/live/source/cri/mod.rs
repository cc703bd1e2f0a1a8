//! Polls the container runtime. It keeps its own timestamps, so polling loses no precision.

mod client;
mod identity;
mod messages;

use std::{collections::HashMap, time::Duration};

use events::{self, Condition, ContainerState, Kind, Nanos, Runtime, Sandbox, Source};
use tokio::sync::watch;

use self::{
    client::{Client, Failure},
    messages::*,
};
use super::{
    Observer, Sink, Wiring, clock,
    discovery::{self, ContextWatch, KubeletContext},
};

const STARTING_INTERVAL: Duration = Duration::from_millis(500);
const SETTLED_INTERVAL: Duration = Duration::from_secs(5);
/// Enough to tell containers apart, and what `crictl` shows.
const ID_CHARS: usize = 13;

/// What has been recorded of the things that the runtime still lists.
struct Poller {
    sink: Sink,
    cni_dir: watch::Sender<Option<String>>,
    client: Option<(Client, Runtime)>,
    runtime: Option<Runtime>,
    sandboxes: HashMap<String, bool>,
    /// The runtime's state number, and the last of its times that was recorded.
    containers: HashMap<String, (i32, Option<ContainerState>)>,
}

pub struct CriSource;

impl Observer for CriSource {
    const SOURCE: Source = Source::Cri;

    async fn observe(sink: Sink, wiring: Wiring) {
        run(sink, wiring.contexts, wiring.cni_dir).await
    }
}

async fn run(sink: Sink, mut nodes: ContextWatch, cni_dir: watch::Sender<Option<String>>) {
    let mut poller = Poller {
        sink,
        cni_dir,
        client: None,
        runtime: None,
        sandboxes: HashMap::new(),
        containers: HashMap::new(),
    };
    let mut endpoint = String::new();
    loop {
        let node = discovery::current(&mut nodes, &poller.sink).await;
        if std::mem::replace(&mut endpoint, node.settings.runtime_endpoint.clone()) != endpoint {
            poller.client = None;
        }
        poller.sink.starting("it is connecting to the runtime");
        let before_ns = clock::now();
        let status = poller.poll(&node).await;
        let fault = status.as_ref().err().and_then(|failure| failure.fault);
        poller.sink.status_of_server(status.map_err(|failure| failure.reason), fault);
        // A runtime that is slow to answer is busy, and gets that much more rest.
        let rest =
            Duration::from_nanos((clock::now() - before_ns) as u64 * 10).min(SETTLED_INTERVAL);
        let least = if poller.client.is_some() { STARTING_INTERVAL } else { 2 * STARTING_INTERVAL };
        tokio::time::sleep(rest.max(least)).await;
        if !node.kubelet.is_starting() {
            let _ = tokio::time::timeout(SETTLED_INTERVAL, nodes.changed()).await;
        }
    }
}

fn short(id: &str) -> String {
    id.chars().take(ID_CHARS).collect()
}

/// An RFC 3339 time, in the kubelet's own zone.
fn unix_ns(text: &str) -> Option<Nanos> {
    Nanos::try_from(text.parse::<k8s_openapi::jiff::Timestamp>().ok()?.as_nanosecond()).ok()
}

impl Poller {
    async fn poll(&mut self, node: &KubeletContext) -> Result<(), Failure> {
        let (mut client, runtime) = match self.client.take() {
            Some(connected) => connected,
            None => {
                let mut client = Client::connect(node).await?;
                let runtime = identity::ask(&mut client).await?;
                self.cni_dir.send_replace(runtime.cni_dir.clone());
                (client, runtime)
            }
        };
        self.conditions(&runtime, client.call("Status").await?);
        self.sandboxes(client.call("ListPodSandbox").await?);
        self.containers(&mut client).await?;
        self.client = Some((client, runtime));
        Ok(())
    }

    fn emit_at(&self, unix_ns: Nanos, kind: Kind) {
        self.sink.send_dated(self.sink.event(clock::from_wall(unix_ns), kind));
    }

    fn conditions(&mut self, identity: &Runtime, response: StatusResponse) {
        let conditions = response.status.unwrap_or_default().conditions.into_iter();
        let runtime = Runtime {
            conditions: conditions
                .map(|found| Condition {
                    name: found.name,
                    holds: found.status,
                    reason: found.reason,
                })
                .collect(),
            ..identity.clone()
        };
        if self.runtime.as_ref() != Some(&runtime) {
            self.sink.emit(Kind::Runtime(Box::new(runtime.clone())));
            self.runtime = Some(runtime);
        }
    }

    fn sandboxes(&mut self, response: ListPodSandboxResponse) {
        let known = std::mem::take(&mut self.sandboxes);
        for found in response.items.into_iter().filter(|found| found.created_at > 0) {
            let PodSandboxMetadata { name, uid, namespace } = found.metadata.unwrap_or_default();
            let source = found.annotations.get("kubernetes.io/config.source");
            let (is_static, ready) =
                (source.is_some_and(|source| source != "api"), found.state == SANDBOX_READY);
            let kind = Kind::Sandbox(Box::new(Sandbox {
                sandbox_id: short(&found.id),
                namespace,
                name,
                uid,
                is_static,
                ready,
                seen_ns: found
                    .annotations
                    .get("kubernetes.io/config.seen")
                    .and_then(|text| unix_ns(text))
                    .map(clock::from_wall),
            }));
            match known.get(&found.id) {
                None => self.emit_at(found.created_at, kind),
                Some(was_ready) if *was_ready != ready => self.sink.emit(kind),
                Some(_) => {}
            }
            self.sandboxes.insert(found.id, ready);
        }
    }

    async fn containers(&mut self, client: &mut Client) -> Result<(), Failure> {
        let listed = client.call::<ListContainersResponse>("ListContainers").await?.containers;
        self.containers.retain(|id, _| listed.iter().any(|container| container.id == *id));
        for found in listed {
            let (state, mut recorded) =
                self.containers.get(&found.id).copied().unwrap_or((-1, None));
            if state == found.state {
                continue;
            }
            let request = ContainerStatusRequest { container_id: found.id.clone() };
            let response: Option<ContainerStatusResponse> =
                client.try_call("ContainerStatus", request).await?;
            let Some(status) = response.and_then(|response| response.status) else { continue };
            let metadata = found.metadata.unwrap_or_default();
            let times = [
                (ContainerState::Created, status.created_at),
                (ContainerState::Started, status.started_at),
                (ContainerState::Exited, status.finished_at),
            ];
            for (state, unix_ns) in times {
                if unix_ns > 0 && Some(state) > recorded {
                    recorded = Some(state);
                    let container = events::Container {
                        container_id: short(&found.id),
                        pod_uid: found
                            .labels
                            .get("io.kubernetes.pod.uid")
                            .cloned()
                            .unwrap_or_default(),
                        name: metadata.name.clone(),
                        attempt: metadata.attempt,
                        state,
                        exit_code: (state == ContainerState::Exited).then_some(status.exit_code),
                    };
                    self.emit_at(unix_ns, Kind::Container(Box::new(container)));
                }
            }
            self.containers.insert(found.id, (found.state, recorded));
        }
        Ok(())
    }
}
