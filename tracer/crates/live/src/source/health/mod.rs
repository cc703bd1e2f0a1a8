//! Times health endpoints: the kubelet's, its static pods', its API server's, and any named by hand.

mod meter;
mod pace;
pub mod poller;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, net::IpAddr, sync::Arc, time::Duration};

use decode::{kubeconfig::Kubeconfig, manifest::PodEndpoint};
use events::{API_SERVER, EndpointRole, EndpointTarget, Kind, Nanos, Source};
use system::http::{Client, parse_url};
use tokio::{sync::watch, task::JoinSet};

use self::poller::Poller;
use super::{
    Observer, Sink, Wiring, changed, clock,
    discovery::{ContextWatch, KubeletContext, NO_KUBELET},
    late_parties::LateParties,
    ticker,
};

const MAX_TARGETS: usize = 32;
/// The kubeconfig can appear late, and its certificate rotates.
const RELOAD_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone, PartialEq)]
struct Target {
    probe: EndpointTarget,
    kubeconfig: Option<Kubeconfig>,
    /// The start that is being timed, if one was seen.
    started_ns: Option<Nanos>,
}

/// The running pollers, by URL. Each stops when its entry is dropped.
struct Pollers {
    sink: Arc<Sink>,
    late_parties: LateParties,
    watch_broke: watch::Receiver<()>,
    running: BTreeMap<String, (watch::Sender<Target>, JoinSet<()>)>,
}

impl Pollers {
    fn reconcile(&mut self, targets: Vec<Target>) {
        self.running.retain(|url, _| targets.iter().any(|target| target.probe.url == *url));
        for target in targets {
            let url = &target.probe.url;
            let Ok(uri) = parse_url(url) else { continue };
            let running = self.running.get(url).map(|(sender, _)| sender);
            if running.is_none_or(|sender| sender.borrow().probe != target.probe) {
                self.sink.emit(Kind::EndpointTarget(Box::new(target.probe.clone())));
            }
            if let Some(sender) = running {
                sender.send_if_modified(|current| std::mem::replace(current, target) != *current);
                continue;
            }
            let poller = Poller::new(
                self.sink.clone(),
                url.clone(),
                Client::new(uri, target.kubeconfig.clone()),
            );
            let (sender, receiver) = watch::channel(target.clone());
            let mut task = JoinSet::new();
            task.spawn(poller.run(receiver, self.late_parties.clone(), self.watch_broke.clone()));
            self.running.insert(target.probe.url, (sender, task));
        }
    }
}

pub struct HealthSource;

impl Observer for HealthSource {
    const SOURCE: Source = Source::Health;
    const IS_TIMING: bool = true;

    async fn observe(sink: Sink, wiring: Wiring) {
        run(
            sink,
            wiring.contexts,
            wiring.pod_endpoints.subscribe(),
            wiring.choices.probes,
            !wiring.choices.no_api,
            wiring.late_parties,
            wiring.watch_broke.subscribe(),
        )
        .await
    }
}

async fn run(
    sink: Sink,
    mut nodes: ContextWatch,
    mut endpoints: watch::Receiver<Vec<PodEndpoint>>,
    custom: Vec<EndpointTarget>,
    uses_credentials: bool,
    late_parties: LateParties,
    watch_broke: watch::Receiver<()>,
) {
    let mut pollers =
        Pollers { sink: Arc::new(sink), late_parties, watch_broke, running: BTreeMap::new() };
    let began_ns = clock::now();
    loop {
        let node = nodes.borrow_and_update().clone();
        let started_ns = node
            .as_ref()
            .filter(|node| node.kubelet.start_seen)
            .map(|node| node.kubelet.started_ns);
        let by_hand = |probe: &EndpointTarget| Target {
            probe: probe.clone(),
            kubeconfig: None,
            started_ns: started_ns.or(Some(began_ns)),
        };
        let mut targets: Vec<Target> = custom.iter().map(by_hand).collect();
        let network = node.as_ref().map_or(Ok(()), |node| node.enter_network());
        if network.is_ok() {
            for found in discover(node.as_deref(), &endpoints.borrow_and_update(), started_ns) {
                match targets.iter().position(|target| target.probe.url == found.probe.url) {
                    Some(index) => {
                        targets[index].kubeconfig =
                            targets[index].kubeconfig.take().or(found.kubeconfig)
                    }
                    None if targets.len() < MAX_TARGETS => targets.push(found),
                    None => {}
                }
            }
        }
        let idle = if node.is_some() {
            "the kubelet has no health port, kubeconfig or pod probe"
        } else {
            NO_KUBELET
        };
        let status = network.and(if targets.is_empty() { Err(idle.to_owned()) } else { Ok(()) });
        if !uses_credentials {
            for kubeconfig in targets.iter_mut().filter_map(|target| target.kubeconfig.as_mut()) {
                (kubeconfig.identity, kubeconfig.token) = (None, None);
            }
        }
        pollers.reconcile(targets);
        pollers.sink.status(status);
        let is_starting = node.as_ref().is_some_and(|node| node.kubelet.is_starting());
        let has_kubeconfig = node.is_some_and(|node| node.settings.kubeconfig.is_some());
        let reload = if is_starting { RELOAD_INTERVAL } else { 5 * RELOAD_INTERVAL };
        tokio::select! {
            () = changed(&mut nodes) => {}
            () = changed(&mut endpoints) => {}
            () = ticker::rest(reload), if has_kubeconfig => {}
        }
    }
}

fn url(https: bool, host: &str, port: u16, path: &str) -> String {
    let host = match host.parse() {
        Ok(IpAddr::V4(ip)) if ip.is_unspecified() => "127.0.0.1".to_owned(),
        Ok(IpAddr::V6(ip)) if ip.is_unspecified() => "[::1]".to_owned(),
        Ok(IpAddr::V6(ip)) => format!("[{ip}]"),
        _ => host.to_owned(),
    };
    format!("{}://{host}:{port}{path}", if https { "https" } else { "http" })
}

fn discover(
    node: Option<&KubeletContext>,
    endpoints: &[PodEndpoint],
    started_ns: Option<Nanos>,
) -> Vec<Target> {
    let target = |name: &str, url, role, kubeconfig| Target {
        probe: EndpointTarget { name: name.to_owned(), url, role },
        kubeconfig,
        started_ns,
    };
    let node_ip = node
        .and_then(|node| node.settings.node_ip.as_deref()?.split(',').next())
        .unwrap_or("127.0.0.1");
    let pods: Vec<Target> = endpoints
        .iter()
        .map(|endpoint| {
            let url = url(
                endpoint.https,
                endpoint.host.as_deref().unwrap_or(node_ip),
                endpoint.port,
                &endpoint.path,
            );
            target(&endpoint.name, url, EndpointRole::Pod, None)
        })
        .collect();
    let mut targets = Vec::new();
    if let Some(node) = node {
        let settings = &node.settings;
        if settings.healthz_port != 0 {
            let url = url(false, &settings.healthz_bind_address, settings.healthz_port, "/healthz");
            targets.push(target("kubelet", url, EndpointRole::Kubelet, None));
        }
        if let Ok(kubeconfig) = node.kubeconfig() {
            let url = format!("{}/readyz", kubeconfig.server);
            // Behind a load balancer it is not this node's own API server.
            let is_taken =
                pods.iter().any(|pod| pod.probe.name == API_SERVER && pod.probe.url != url);
            let name = if is_taken { "cluster-endpoint" } else { API_SERVER };
            targets.push(target(name, url, EndpointRole::ApiServer, Some(kubeconfig)));
        }
    }
    targets.extend(pods);
    targets
}
