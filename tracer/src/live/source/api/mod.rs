//! Watches this Node and its pods, with the kubelet's own credentials. It only ever reads.

mod objects;
mod proxies;
mod stream;
mod wire;

use std::{cell::RefCell, collections::HashMap, time::Duration};

use events::{Basis, Kind, SECOND, Source};

use tokio::sync::watch;

use self::{proxies::Proxies, stream::follow};
use super::{
    Observer, Sink, Wiring, changed, clock,
    discovery::{self, ContextWatch, KubeletContext},
};
use crate::net::http;

const RETRY: Duration = Duration::from_secs(1);
const MAX_RETRY: Duration = Duration::from_secs(8);
/// The server ends each watch after five minutes; one that outlasts that is dead.
const WATCH_LIMIT: Duration = Duration::from_secs(330);

struct Watcher {
    sink: Sink,
    proxies: Proxies,
    last_node: RefCell<Option<wire::Node>>,
    /// Whether each mirror pod is ready, by its own UID.
    mirrors: RefCell<HashMap<String, bool>>,
    /// Whether each of the other pods is ready, and whether it is gone.
    bound: RefCell<HashMap<String, (bool, bool)>>,
}

pub struct ApiSource;

impl Observer for ApiSource {
    const SOURCE: Source = Source::Api;

    async fn observe(sink: Sink, wiring: Wiring) {
        run(sink, wiring.contexts, wiring.logged_name.subscribe(), !wiring.choices.no_api).await
    }
}

async fn run(
    sink: Sink,
    nodes: ContextWatch,
    logged_name: watch::Receiver<Option<(u32, String)>>,
    enabled: bool,
) {
    if !enabled {
        return sink.status(Err("it was turned off with --no-api".to_owned()));
    }
    let watcher = Watcher {
        sink,
        proxies: Proxies::default(),
        last_node: RefCell::default(),
        mirrors: RefCell::default(),
        bound: RefCell::default(),
    };
    tokio::join!(
        watcher.keep_watching(nodes, logged_name),
        watcher.proxies.report_exits(&watcher.sink)
    );
}

impl Watcher {
    async fn keep_watching(
        &self,
        mut nodes: ContextWatch,
        mut logged_name: watch::Receiver<Option<(u32, String)>>,
    ) {
        let mut pause = RETRY;
        loop {
            let node = discovery::current(&mut nodes, &self.sink).await;
            let name_in = |logged: &Option<(u32, String)>| {
                logged
                    .clone()
                    .filter(|(pid, _)| *pid == node.kubelet.pid)
                    .map_or_else(|| node.likely_name(), |(_, name)| name)
            };
            let name = name_in(&logged_name.borrow_and_update());
            // A restart that changes neither must not cost the events in between.
            let is_stale = async {
                loop {
                    tokio::select! { () = changed(&mut nodes) => {} () = changed(&mut logged_name) => {} }
                    let renamed =
                        logged_name.borrow().as_ref().is_some_and(|(_, logged)| *logged != name);
                    if renamed
                        || nodes
                            .borrow()
                            .as_ref()
                            .is_none_or(|new| new.settings.kubeconfig != node.settings.kubeconfig)
                    {
                        return;
                    }
                }
            };
            let outcome = tokio::select! {
                outcome = tokio::time::timeout(WATCH_LIMIT, self.watch(&node, &name)) => outcome.unwrap_or(Ok(())),
                () = is_stale => Ok(()),
            };
            let is_starting = node.kubelet.is_young();
            let is_local =
                node.kubeconfig().is_ok_and(|kubeconfig| http::is_this_node(&kubeconfig.server));
            pause = if outcome.is_ok() || (is_starting && is_local) {
                RETRY
            } else {
                (pause * 2).min(MAX_RETRY)
            };
            outcome.unwrap_or_else(|reason| self.sink.status(Err(reason)));
            tokio::time::sleep(pause.mul_f64(1.0 + crate::net::jitter() / 4.0)).await;
        }
    }

    /// Reads the kubeconfig afresh each time: it can appear late, and its certificate rotates.
    async fn watch(&self, node: &KubeletContext, name: &str) -> Result<(), String> {
        let kubeconfig = node.kubeconfig()?;
        if kubeconfig.identity.is_none() && kubeconfig.token.is_none() {
            return Err(
                "the kubeconfig has no CA with a certificate or token; an exec plugin is never run"
                    .to_owned(),
            );
        }
        node.enter_network()?;
        self.sink.starting("it is connecting to the API server");
        let (connected, mut node_is_watched) = watch::channel(false);
        let nodes = follow(&kubeconfig, "nodes", ("metadata.name", name), |change| match change {
            Some((node, deleted)) => self.node(node, deleted),
            None => {
                self.sink.status(Ok(()));
                connected.send_replace(true);
            }
        });
        let pods = async {
            // One request at a time, until the server is known to answer.
            changed(&mut node_is_watched).await;
            follow(&kubeconfig, "pods", ("spec.nodeName", name), |change| {
                change.into_iter().for_each(|(pod, deleted)| self.pod(&pod, deleted))
            })
            .await
        };
        tokio::select! {
            ended = nodes => ended,
            ended = pods => ended,
        }
    }

    fn node(&self, node: wire::Node, deleted: bool) {
        let mut last = self.last_node.borrow_mut();
        if last.as_ref() == Some(&node) && !deleted {
            return;
        }
        let object = objects::node(&node, last.as_ref(), deleted);
        let was = last.as_ref().map(|last| objects::node(last, None, false));
        let range_changed =
            was.is_some_and(|was| (&was.uid, &was.pod_cidrs) != (&object.uid, &object.pod_cidrs));
        // The first sight of a Node tells how it is, not when it became so.
        let basis = if last.is_none() && object.created_ns < Some(clock::now() - 2 * SECOND) {
            Basis::Rebuilt
        } else {
            Basis::Observed
        };
        self.sink
            .send(self.sink.event(clock::now(), Kind::Node(Box::new(object))).with_basis(basis));
        if range_changed || deleted {
            self.proxies.scan(&self.sink);
        }
        *last = Some(node);
    }

    fn bound_pod(&self, pod: &wire::Pod, deleted: bool) {
        let pod = objects::bound(pod, deleted);
        let (mut known, state) = (self.bound.borrow_mut(), (pod.ready, pod.is_gone));
        let was =
            if deleted { known.remove(&pod.uid) } else { known.insert(pod.uid.clone(), state) };
        if was != Some(state) {
            self.sink.emit(Kind::BoundPod(Box::new(pod)));
        }
    }

    fn pod(&self, pod: &wire::Pod, deleted: bool) {
        let Some(mirror) = objects::mirror(pod, deleted) else {
            return self.bound_pod(pod, deleted);
        };
        let (mut mirrors, uid) = (self.mirrors.borrow_mut(), pod.metadata.uid.clone());
        let was_ready =
            if deleted { mirrors.remove(&uid) } else { mirrors.insert(uid, mirror.ready) };
        if deleted || was_ready != Some(mirror.ready) {
            self.sink.emit(Kind::MirrorPod(Box::new(mirror)));
        }
    }
}
