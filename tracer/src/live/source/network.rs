//! Whether the kubelet's network namespace has a default route, and which addresses.

use std::{
    fs::File,
    io::{BufRead, BufReader},
    net::IpAddr,
    time::Duration,
};

use events::{Kind, Network, Source};

use super::{
    Observer, Sink, Wiring,
    budget::Budget,
    discovery::{self, ContextWatch, KubeletContext},
};

const INTERVAL: Duration = Duration::from_secs(1);
/// While something is missing, its arrival ends a delay, and is timed more closely.
const WAITING_INTERVAL: Duration = Duration::from_millis(250);
const MAX_ADDRESSES: usize = 16;
const MAX_ROUTES: usize = 1 << 16;

fn has_default_route() -> bool {
    let any = |table: &str, is_default: fn(&[&str]) -> bool| {
        let lines = File::open(format!("/proc/thread-self/net/{table}"))
            .into_iter()
            .flat_map(|file| BufReader::new(file).lines().map_while(Result::ok));
        lines.take(MAX_ROUTES).any(|line| is_default(&line.split_whitespace().collect::<Vec<_>>()))
    };
    any("route", |fields| matches!(fields, [_, "00000000", _, _, _, _, _, "00000000", ..]))
        || any("ipv6_route", |fields| matches!(fields, [_, "00", .., device] if *device != "lo"))
}

fn look(node: &KubeletContext, wanted: &[IpAddr]) -> Result<Network, String> {
    node.enter_network()?;
    let interfaces = nix::ifaddrs::getifaddrs()
        .map_err(|error| format!("cannot list the addresses: {error}"))?;
    let addresses = interfaces.filter_map(|interface| {
        let address = interface.address?;
        let v6 =
            address.as_sockaddr_in6().map(|v6| v6.ip()).filter(|ip| !ip.is_unicast_link_local());
        address.as_sockaddr_in().map(|v4| IpAddr::from(v4.ip())).or(v6.map(IpAddr::from))
    });
    let mut addresses: Vec<IpAddr> =
        addresses.filter(|ip| !ip.is_loopback() || wanted.contains(ip)).collect();
    addresses.sort_by_key(|ip| !wanted.contains(ip));
    Ok(Network {
        default_route: has_default_route(),
        addresses: addresses.iter().take(MAX_ADDRESSES).map(IpAddr::to_string).collect(),
    })
}

pub struct NetworkSource;

impl Observer for NetworkSource {
    const SOURCE: Source = Source::Network;

    async fn observe(sink: Sink, wiring: Wiring) {
        run(sink, wiring.contexts).await
    }
}

async fn run(sink: Sink, mut nodes: ContextWatch) {
    let (mut recorded, mut budget) = (None::<Network>, Budget::of_safety_net());
    loop {
        let node = discovery::current(&mut nodes, &sink).await;
        let wanted = node.settings.node_ips();
        let found = look(&node, &wanted);
        let is_whole = |network: &Network| {
            network.default_route
                && wanted.iter().all(|ip| network.addresses.contains(&ip.to_string()))
        };
        let interval = if found.as_ref().is_ok_and(|network| !is_whole(network)) {
            WAITING_INTERVAL
        } else {
            budget.rest(INTERVAL, 5 * INTERVAL)
        };
        sink.status(found.map(|network| {
            if recorded.as_ref() != Some(&network) {
                sink.emit(Kind::Network(Box::new(recorded.insert(network).clone())));
            }
        }));
        discovery::rest(&mut nodes, &node, interval).await;
    }
}
