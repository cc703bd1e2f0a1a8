//! Intervals of time.

use crate::{Nanos, vocabulary};

vocabulary! {
    #[derive(Copy, Default, Eq)]
    pub struct Span {
        pub start_ns: Nanos,
        /// Never before the start.
        pub end_ns: Nanos,
    }
}

impl Span {
    pub fn new(start_ns: Nanos, end_ns: Nanos) -> Self {
        Self { start_ns, end_ns: end_ns.max(start_ns) }
    }

    pub fn len(self) -> Nanos {
        self.end_ns - self.start_ns
    }

    pub fn is_empty(self) -> bool {
        self.end_ns == self.start_ns
    }

    /// Both ends count.
    pub fn contains(self, at_ns: Nanos) -> bool {
        (self.start_ns..=self.end_ns).contains(&at_ns)
    }

    /// Its part within the other; empty if they do not meet.
    pub fn within(self, other: Self) -> Self {
        Self::new(self.start_ns.max(other.start_ns), self.end_ns.min(other.end_ns))
    }

    pub fn touches(self, other: Self) -> bool {
        self.start_ns <= other.end_ns && other.start_ns <= self.end_ns
    }

    /// How much of it the others cover.
    pub fn covered_by(self, others: impl IntoIterator<Item = Self>) -> Nanos {
        let mut parts: Vec<Self> = others.into_iter().map(|other| other.within(self)).collect();
        parts.sort_unstable_by_key(|part| part.start_ns);
        let (mut cursor_ns, mut total_ns) = (self.start_ns, 0);
        for part in parts.into_iter().filter(|part| !part.is_empty()) {
            total_ns += (part.end_ns - part.start_ns.max(cursor_ns)).max(0);
            cursor_ns = cursor_ns.max(part.end_ns);
        }
        total_ns
    }
}
