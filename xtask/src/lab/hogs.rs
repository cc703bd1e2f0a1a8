//! Starves a guest from outside, as a busy hypervisor does, for as long as its scenario asks.

use std::{sync::Arc, thread};

const BEGIN: &str = "the host is starved";
const END: &str = "the host is left alone";
const PER_CPU: usize = 3;

/// The threads spin for as long as this holds its value.
#[derive(Default)]
pub struct Hogs(Option<Arc<()>>);

impl Hogs {
    /// Takes a line that the scenario said.
    pub fn heed(&mut self, line: &str) {
        if line.ends_with(END) {
            self.0 = None;
        } else if line.ends_with(BEGIN) {
            let wanted = self.0.insert(Arc::new(()));
            for _ in 0..PER_CPU * thread::available_parallelism().map_or(1, usize::from) {
                let wanted = Arc::downgrade(wanted);
                thread::spawn(move || while wanted.strong_count() > 0 {});
            }
        }
    }
}
