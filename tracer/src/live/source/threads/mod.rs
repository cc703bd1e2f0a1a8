//! Samples what the processes of each late party are blocked on, and follows a local peer to its owner.

mod obstacles;

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    time::Duration,
};

use decode::files::Root;
use events::{Blocked, Kind, Nanos, Obstacle, Party, SECOND, Source, Span};

use self::obstacles::Sockets;
use super::{
    Observer, Sink, Wiring,
    attention::{Attention, Late},
    beat::Beat,
    budget::Budget,
    cgroup, changed, clock, discovery, holders, procfs,
};

const INTERVAL: Duration = Duration::from_secs(1);
/// At most one part in this many of a CPU goes to sampling.
const SHARE: Nanos = 200;
const MAX_PROCESSES: usize = 16;
const MAX_TALLIES: usize = 512;
/// A port's owner is looked up again after this long, since that costs a walk of /proc.
const OWNER_LIFETIME: Nanos = 30 * SECOND;
/// What has not been seen for this long is over.
const FORGOTTEN: Nanos = 5 * SECOND;
const REMINDER: Nanos = 10 * SECOND;
/// How many peers in a row are followed.
const MAX_HOPS: usize = 2;

pub struct ThreadSource;

struct Tally {
    blocked: Blocked,
    seen_ns: Nanos,
    reported_ns: Nanos,
}

struct Sampler {
    sink: Sink,
    attention: Attention,
    tallies: BTreeMap<(u32, Obstacle), Tally>,
    owners: BTreeMap<u16, (Option<(Party, String)>, Nanos)>,
    /// Those that are late only because another waits on them.
    followed: BTreeSet<Party>,
}

impl Observer for ThreadSource {
    const SOURCE: Source = Source::Threads;

    async fn observe(sink: Sink, wiring: Wiring) {
        sink.status(Ok(()));
        let mut changes = wiring.attention.changes();
        let mut sampler = Sampler {
            sink,
            attention: wiring.attention,
            tallies: BTreeMap::new(),
            owners: BTreeMap::new(),
            followed: BTreeSet::new(),
        };
        let (mut looked_ns, mut budget) = (clock::now(), Budget::one_part_in(SHARE));
        let mut beat = Beat::of_this_runtime();
        loop {
            if sampler.attention.current().is_empty() && sampler.tallies.is_empty() {
                changed(&mut changes).await;
                looked_ns = clock::now();
            }
            let now_ns = clock::now();
            // Sockets are those of the kubelet's network; a failure leaves kstrace's own.
            let _ = wiring.contexts.borrow().as_ref().map(|context| context.enter_network());
            sampler.look(
                &discovery::root(&wiring.contexts),
                Span::new(std::mem::replace(&mut looked_ns, now_ns), now_ns),
            );
            beat.rest(budget.rest(INTERVAL, 4 * INTERVAL)).await;
        }
    }
}

impl Sampler {
    /// The party that listens on a port, and its cgroup.
    fn owner(&mut self, port: u16, now_ns: Nanos) -> Option<(Party, String)> {
        self.owners.retain(|_, (_, at_ns)| now_ns - *at_ns < OWNER_LIFETIME);
        let look_up = || {
            let found = holders::of_port(port);
            let owner =
                found.holders.first().and_then(|it| it.party.clone().zip(procfs::cgroup(it.pid)));
            self.sink.emit(Kind::Holders(Box::new(found)));
            (owner, now_ns)
        };
        self.owners.entry(port).or_insert_with(look_up).0.clone()
    }

    /// Each sample stands for the time since the look before.
    fn look(&mut self, root: &Root, span: Span) {
        let mut queue: VecDeque<_> = self
            .attention
            .cgroups()
            .into_iter()
            .filter(|(party, _)| !self.followed.contains(party))
            .map(|it| (it, 0))
            .collect();
        for late in self.attention.current() {
            if let Late::Port(port) = late
                && let Some(owner) = self.owner(port, span.end_ns)
            {
                queue.push_back((owner, 1));
            }
        }
        let (sockets, mut seen) = (std::cell::LazyCell::new(Sockets::now), BTreeSet::new());
        while let Some(((party, cgroup), hops)) = queue.pop_front() {
            if !seen.insert(party.clone()) {
                continue;
            }
            if hops > 0 {
                self.followed.insert(party.clone());
                self.attention.claim(Late::Party(party.clone(), Some(cgroup.clone())));
            }
            for pid in cgroup::pids(root, &cgroup).into_iter().rev().take(MAX_PROCESSES) {
                let mut found = obstacles::in_the_kernel(pid);
                for (address, is_connecting, is_here) in sockets.peers_of(pid) {
                    let owner = is_here.then(|| self.owner(address.port(), span.end_ns)).flatten();
                    if owner.as_ref().is_none_or(|(other, _)| *other != party) {
                        found.insert(Obstacle::Peer {
                            address: address.to_string(),
                            is_connecting,
                            owner: owner.clone().map(|(party, _)| party),
                        });
                        queue.extend(
                            owner.filter(|_| hops < MAX_HOPS).map(|owner| (owner, hops + 1)),
                        );
                    }
                }
                found.into_iter().for_each(|obstacle| self.count(&party, pid, obstacle, span));
            }
        }
        let still_late = self.attention.cgroups();
        self.followed.retain(|party| still_late.iter().any(|(late, _)| late == party));
        self.report(span.end_ns);
    }

    fn count(&mut self, party: &Party, pid: u32, on: Obstacle, span: Span) {
        if self.tallies.len() < MAX_TALLIES {
            let tally = self.tallies.entry((pid, on.clone())).or_insert_with(|| {
                let comm = procfs::name(pid).unwrap_or_default();
                Tally {
                    blocked: Blocked {
                        party: party.clone(),
                        comm,
                        on,
                        since_ns: span.start_ns,
                        held_ns: 0,
                    },
                    seen_ns: 0,
                    reported_ns: 0,
                }
            });
            tally.blocked.held_ns += span.len();
            tally.seen_ns = span.end_ns;
        }
    }

    /// Each time that a tally has doubled or grown by much, and at its end.
    fn report(&mut self, now_ns: Nanos) {
        self.tallies.retain(|(pid, _), Tally { blocked, seen_ns, reported_ns }| {
            let (is_over, grown_ns) =
                (now_ns - *seen_ns > FORGOTTEN, blocked.held_ns - *reported_ns);
            if blocked.held_ns >= SECOND
                && (grown_ns >= (*reported_ns).clamp(1, REMINDER) || (is_over && grown_ns > 0))
            {
                *reported_ns = blocked.held_ns;
                self.sink.send(
                    self.sink.event(*seen_ns, Kind::Blocked(Box::new(blocked.clone()))).by(*pid),
                );
            }
            !is_over
        });
    }
}

impl Drop for Sampler {
    fn drop(&mut self) {
        self.report(clock::now() + 2 * FORGOTTEN);
    }
}
