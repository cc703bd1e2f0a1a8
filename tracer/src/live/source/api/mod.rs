//! Watches this Node and its pods, with the kubelet's own credentials. It only ever reads.

mod objects;
mod proxies;

use std::{cell::RefCell, collections::HashMap, fmt::Debug, pin::pin, time::Duration};

use decode::kubeconfig::Kubeconfig;
use events::{Basis, Kind, SECOND, Source};
use futures_util::TryStreamExt;
use k8s_openapi::api::core::v1 as core;
use kube::api::{Api, WatchEvent, WatchParams};
use serde::de::DeserializeOwned;
use tokio::sync::watch;

use self::proxies::Proxies;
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
    last_node: RefCell<Option<core::Node>>,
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

/// The kube crate's requests go through kstrace's own connections, which verify the server, follow
/// no redirect, and run no exec plugin.
fn client(kubeconfig: Kubeconfig) -> Result<kube::Client, String> {
    let server = http::parse_url(&kubeconfig.server)
        .map_err(|why| format!("the kubeconfig's server is unusable: {why}"))?;
    let service = tower::service_fn(move |request: hyper::Request<kube::client::Body>| {
        let target = format!("{}{}", server.path().trim_end_matches('/'), request.uri());
        let client = http::Client::new(server.clone(), Some(kubeconfig.clone()));
        async move { client.stream(&target).await }
    });
    Ok(kube::Client::new(service, "default"))
}

/// The server's own message is free text, and stays out.
fn reason(error: &kube::Error, what: &str) -> String {
    match error {
        kube::Error::Api(status) => {
            format!("the API server answered {} to a watch of {what}", status.code)
        }
        kube::Error::Service(error) => format!("cannot reach the API server: {error}"),
        _ => format!("the watch of {what} broke off"),
    }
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
            let is_starting = node.kubelet.is_starting();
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
        let client = client(kubeconfig)?;
        self.sink.starting("it is connecting to the API server");
        let (connected, mut node_is_watched) = watch::channel(false);
        let nodes =
            follow(Api::all(client.clone()), "metadata.name", name, |change| match change {
                Some((node, deleted)) => self.node(node, deleted),
                None => {
                    self.sink.status(Ok(()));
                    connected.send_replace(true);
                }
            });
        let pods = async {
            // One request at a time, until the server is known to answer.
            changed(&mut node_is_watched).await;
            follow(Api::all(client.clone()), "spec.nodeName", name, |change| {
                change.into_iter().for_each(|(pod, deleted)| self.pod(&pod, deleted))
            })
            .await
        };
        tokio::select! {
            ended = nodes => ended.map_err(|error| reason(&error, &format!("node {name}"))),
            ended = pods => ended.map_err(|error| reason(&error, &format!("the pods of {name}"))),
        }
    }

    fn node(&self, node: core::Node, deleted: bool) {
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

    fn bound_pod(&self, pod: &core::Pod, deleted: bool) {
        let Some(pod) = objects::bound(pod, deleted) else { return };
        let (mut known, state) = (self.bound.borrow_mut(), (pod.ready, pod.is_gone));
        let was =
            if deleted { known.remove(&pod.uid) } else { known.insert(pod.uid.clone(), state) };
        if was != Some(state) {
            self.sink.emit(Kind::BoundPod(Box::new(pod)));
        }
    }

    fn pod(&self, pod: &core::Pod, deleted: bool) {
        let Some((mirror, uid)) = objects::mirror(pod, deleted).zip(pod.metadata.uid.clone())
        else {
            return self.bound_pod(pod, deleted);
        };
        let mut mirrors = self.mirrors.borrow_mut();
        let was_ready =
            if deleted { mirrors.remove(&uid) } else { mirrors.insert(uid, mirror.ready) };
        if deleted || was_ready != Some(mirror.ready) {
            self.sink.emit(Kind::MirrorPod(Box::new(mirror)));
        }
    }
}

/// Calls `each` with nothing once the watch is up, and then with each object and whether it was
/// deleted. The Node authorizer demands the selector.
async fn follow<K>(
    api: Api<K>,
    field: &str,
    name: &str,
    each: impl Fn(Option<(K, bool)>),
) -> Result<(), kube::Error>
where
    K: Clone + Debug + DeserializeOwned,
{
    let params = WatchParams::default().fields(&format!("{field}={name}")).disable_bookmarks();
    // From version 0 the server's cache answers, starting with each object as it is.
    let mut events = pin!(api.watch(&params, "0").await?);
    each(None);
    while let Some(event) = events.try_next().await? {
        match event {
            WatchEvent::Added(object) | WatchEvent::Modified(object) => each(Some((object, false))),
            WatchEvent::Deleted(object) => each(Some((object, true))),
            WatchEvent::Error(status) => return Err(kube::Error::Api(status)),
            WatchEvent::Bookmark(_) => {}
        }
    }
    Ok(())
}
