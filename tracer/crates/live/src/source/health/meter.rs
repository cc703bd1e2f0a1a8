//! The CPU that one request costs. Pollers share a thread and a beat, so their requests overlap,
//! and the thread's clock alone would charge each for all of them.

use std::cell::Cell;

use events::Nanos;

use crate::source::clock;

thread_local! {
    /// The requests that this thread has begun, and those that it has ended.
    static HALVES: Cell<i64> = const { Cell::new(0) };
}

pub struct Meter {
    cpu_ns: Nanos,
    halves: i64,
}

impl Meter {
    pub fn start() -> Self {
        Self::start_at(clock::thread_cpu())
    }

    pub fn stop(self) -> Nanos {
        self.stop_at(clock::thread_cpu())
    }

    fn start_at(cpu_ns: Nanos) -> Self {
        Self { cpu_ns, halves: HALVES.replace(HALVES.get() + 1) }
    }

    fn stop_at(self, cpu_ns: Nanos) -> Nanos {
        HALVES.set(HALVES.get() + 1);
        (cpu_ns - self.cpu_ns) * 2 / (HALVES.get() - self.halves).max(2)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_costs_the_same_alone_and_among_others() {
        assert_eq!(Meter::start_at(0).stop_at(100), 100);
        let [first, second, third] = [0, 50, 100].map(Meter::start_at);
        assert_eq!([first.stop_at(200), second.stop_at(250), third.stop_at(300)], [100; 3]);
    }
}
