//! How often an endpoint is asked: fast while a start on this node waits for it, and gently otherwise.

use events::{MILLISECOND, Nanos, SECOND};

const FAST: Nanos = 30 * MILLISECOND;
const SLOW: Nanos = SECOND;
pub const MAX_BACK_OFF: Nanos = 8 * SECOND;
/// Every node of a cluster asks the same remote server, and it cannot shed health checks. So one
/// that serves is asked this rarely, and one that has failed for five minutes half as rarely.
const RARE: Nanos = 120 * SECOND;
const LASTING_FAILURES: u32 = (FAST_LIMIT / MAX_BACK_OFF) as u32;
const FAST_LIMIT: Nanos = 300 * SECOND;

/// On a starved node, polling would slow the very start that it times. So each pause is at least
/// this many times the CPU that a request costs, which on ordinary hardware never binds.
const CPU_FACTOR: Nanos = 150;
/// The same for a closed port whose opening is announced, and the longest pause that it gets.
const ANNOUNCED_CPU_FACTOR: Nanos = 1000;
const SLOWEST: Nanos = 3 * SECOND;

/// One request.
#[derive(Clone, Copy, Default)]
pub struct Sample {
    pub good: bool,
    /// The server turned kstrace away, which asking again will not change.
    pub is_denied: bool,
    pub is_local: bool,
    /// Something else will say when its answer can change.
    pub is_announced: bool,
    /// Fewer of its checks fail than in the answer before.
    pub is_recovering: bool,
    pub has_timed_out: bool,
    pub took: Nanos,
    pub cpu: Nanos,
}

pub struct Pace {
    /// When fast polling began. It is cleared only by health, so no restart loop renews it.
    fast_since: Option<Nanos>,
    failures: u32,
    /// The next pause for a remote server that serves.
    serving_pause: Nanos,
    previous_took: Nanos,
    previous_cpu: Nanos,
}

impl Pace {
    pub fn new(now_ns: Nanos, is_starting: bool) -> Self {
        Self {
            fast_since: is_starting.then_some(now_ns),
            failures: 0,
            serving_pause: if is_starting { 2 * SLOW } else { RARE },
            previous_took: 0,
            previous_cpu: 0,
        }
    }

    pub fn kubelet_started(&mut self, now_ns: Nanos) {
        self.failures = 0;
        self.hurry(now_ns);
    }

    fn hurry(&mut self, now_ns: Nanos) {
        self.serving_pause = 2 * SLOW;
        self.fast_since.get_or_insert(now_ns);
    }

    /// The pause after a request. `jitter` is from 0 to 1.
    pub fn pause(&mut self, now_ns: Nanos, sample: Sample, jitter: f64) -> Nanos {
        let Sample { good, is_denied, is_local, is_announced, is_recovering, .. } = sample;
        let good = good || (is_denied && !is_local);
        // A timeout was rest enough, and says nothing of what an answer costs.
        let (took, cpu) = if sample.has_timed_out { (0, 0) } else { (sample.took, sample.cpu) };
        // The lesser of two, so that one TLS handshake, or one wait for a server to begin serving,
        // does not count.
        let took = std::mem::replace(&mut self.previous_took, took).min(took);
        let cpu = std::mem::replace(&mut self.previous_cpu, cpu).min(cpu);
        if good {
            self.failures = 0;
            self.fast_since = None;
        } else {
            self.failures = self.failures.saturating_add(1);
            self.hurry(now_ns);
        }
        if !is_local {
            let base = match self.failures {
                0 => {
                    let next = (4 * self.serving_pause).min(RARE);
                    std::mem::replace(&mut self.serving_pause, next)
                }
                LASTING_FAILURES.. => RARE / 2,
                failures => (SLOW << (failures - 1).min(4)).min(MAX_BACK_OFF),
            };
            return base + (base as f64 * jitter / 4.0) as Nanos;
        }
        if is_announced {
            return (cpu * ANNOUNCED_CPU_FACTOR).clamp(SLOW, SLOWEST);
        }
        if self.fast_since.is_none_or(|since| now_ns - since >= FAST_LIMIT) {
            return SLOW;
        }
        // A server that is slow to answer is busy starting; asking without pause would delay it.
        // But the slow answer of one that recovers may be out of date already.
        let took = if is_recovering { 0 } else { took };
        (FAST - took).max(took).max(cpu * CPU_FACTOR).min(SLOW)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FAILED: Sample = Sample {
        good: false,
        is_denied: false,
        is_local: true,
        is_announced: false,
        is_recovering: false,
        has_timed_out: false,
        took: 0,
        cpu: 0,
    };
    const GOOD: Sample = Sample { good: true, ..FAILED };

    #[test]
    fn fast_polling_ends_after_five_minutes_however_often_the_kubelet_restarts() {
        let (mut pace, quick) = (Pace::new(0, true), Sample { took: MILLISECOND, ..FAILED });
        assert_eq!([(); 2].map(|()| pace.pause(SECOND, quick, 0.0)), [FAST, 29 * MILLISECOND]);
        pace.kubelet_started(299 * SECOND);
        assert_eq!(pace.pause(300 * SECOND, FAILED, 0.0), SLOW);
    }

    #[test]
    fn an_endpoint_is_asked_fast_only_while_it_fails() {
        let mut pace = Pace::new(0, true);
        let pauses = [FAILED, GOOD, FAILED, GOOD].map(|sample| pace.pause(0, sample, 0.0));
        assert_eq!(pauses, [FAST, SLOW, FAST, SLOW]);
        assert_eq!(pace.pause(1000 * SECOND, FAILED, 0.0), FAST);
    }

    #[test]
    fn a_slow_server_gets_a_rest_unless_it_is_recovering() {
        let (mut pace, slow) = (Pace::new(0, true), Sample { took: 3 * SECOND, ..FAILED });
        assert_eq!([(); 3].map(|()| pace.pause(0, slow, 0.0)), [FAST, SLOW, SLOW]);
        assert_eq!(pace.pause(0, Sample { is_recovering: true, ..slow }, 0.0), FAST);
    }

    #[test]
    fn a_server_that_has_not_begun_serving_is_never_left_unwatched() {
        let first_answer = Sample { took: 3 * SECOND, cpu: 20 * MILLISECOND, ..FAILED };
        let timeout = Sample { has_timed_out: true, took: 5 * SECOND, ..first_answer };
        let mut pace = Pace::new(0, true);
        let pauses = [timeout, timeout, first_answer].map(|sample| pace.pause(0, sample, 0.0));
        assert_eq!(pauses, [FAST; 3]);
    }

    #[test]
    fn a_starved_node_is_asked_less_often() {
        let (mut pace, costly) = (Pace::new(0, true), Sample { cpu: 4 * MILLISECOND, ..FAILED });
        assert_eq!([(); 2].map(|()| pace.pause(0, costly, 0.0)), [FAST, 600 * MILLISECOND]);
        assert_eq!(pace.pause(0, Sample { good: true, ..costly }, 0.0), SLOW);
        assert_eq!(pace.pause(0, Sample { is_announced: true, ..costly }, 0.0), SLOWEST);
    }

    #[test]
    fn a_remote_server_gets_at_most_one_request_a_second_and_backs_off() {
        let mut pace = Pace::new(0, true);
        let pauses = [(); 5].map(|()| pace.pause(0, Sample::default(), 0.0) / SECOND);
        assert_eq!(pauses, [1, 2, 4, 8, 8]);
        let later = [(); 40].map(|()| pace.pause(0, Sample::default(), 0.0) / SECOND);
        assert_eq!((later[30], later[39]), (8, 60));
        pace.kubelet_started(0);
        assert_eq!(pace.pause(0, Sample::default(), 1.0), 1250 * MILLISECOND);
    }

    #[test]
    fn a_remote_server_that_serves_is_asked_rarely() {
        let denied = Sample { is_denied: true, ..Sample::default() };
        for sample in [Sample { is_local: false, ..GOOD }, denied] {
            let mut pace = Pace::new(0, true);
            assert_eq!([(); 5].map(|()| pace.pause(0, sample, 0.0) / SECOND), [2, 8, 32, 120, 120]);
            assert_eq!(Pace::new(0, false).pause(0, sample, 1.0), 150 * SECOND);
        }
    }
}
