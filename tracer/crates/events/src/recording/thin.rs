//! Keeps a long recording in bounded memory, for a reader that explains it and does not show each event.

use std::sync::Arc;

use foldhash::HashMap;

use crate::{Event, Kind, MILLISECOND, Nanos, SECOND};

/// A start has far fewer events than this, and is kept whole.
const WHOLE: usize = 200_000;
pub const MAX_BYTES: usize = 100 << 20;
/// A call that takes this long may be a cause.
const SLOW: Nanos = 100 * MILLISECOND;
/// What an event holds besides itself, roughly, and what a table's entry does.
const BOXED_BYTES: usize = 256;
const ENTRY_BYTES: usize = 96;

/// Its process, whether it is an open, its error, and its path.
type Key = (Option<u32>, bool, i32, Arc<str>);

/// Of the opens and stats that repeat another, one a second is kept; of the polling, none.
#[derive(Default)]
pub struct Thinner {
    last_ns: HashMap<Key, (Arc<str>, Nanos)>,
    seen: usize,
    bytes: usize,
    pub dropped: u64,
}

impl Thinner {
    fn keeps(&mut self, event: &mut Event) -> bool {
        self.seen += 1;
        let (is_open, is_polling) = (matches!(event.kind, Kind::Open(_)), event.is_polling());
        let (Kind::Open(call) | Kind::Stat(call)) = &mut event.kind else {
            self.bytes += size_of::<Event>() + BOXED_BYTES;
            return true;
        };
        let key = (event.pid, is_open, call.result.min(0), call.path.clone());
        match self.last_ns.get_mut(&key) {
            Some((path, last_ns)) => {
                let is_due = call.duration_ns >= SLOW
                    || (!is_polling && event.at_ns.saturating_sub(*last_ns) >= SECOND);
                if self.seen > WHOLE && !is_due {
                    self.dropped += 1;
                    return false;
                }
                (call.path, *last_ns) = (path.clone(), event.at_ns);
            }
            None => {
                self.bytes += ENTRY_BYTES + call.path.len();
                self.last_ns.insert(key, (call.path.clone(), event.at_ns));
            }
        }
        self.bytes += size_of::<Event>();
        true
    }

    /// Thins the events from `from` on. Says whether all that was kept still fits.
    pub fn thin(&mut self, events: &mut Vec<Event>, from: usize) -> bool {
        events.extract_if(from.., |event| !self.keeps(event)).for_each(drop);
        self.bytes <= MAX_BYTES
    }
}
