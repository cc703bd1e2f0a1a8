//! File calls, totalled by path.

use events::{Event, Nanos};
use foldhash::HashMap;

#[derive(Clone, Copy)]
pub struct FileUse<'a> {
    pub path: &'a str,
    pub calls: u64,
    pub failures: u64,
    pub time_ns: Nanos,
    /// The result of the last call that failed.
    pub last_failure: i32,
}

/// In order of time spent, and in order of failures.
pub fn totals(events: &[Event]) -> [Vec<FileUse<'_>>; 2] {
    let mut by_path = HashMap::default();
    for call in events.iter().filter_map(Event::file_call) {
        let path = &*call.path;
        let total = by_path.entry(path).or_insert(FileUse {
            path,
            calls: 0,
            failures: 0,
            time_ns: 0,
            last_failure: 0,
        });
        total.calls += 1;
        total.time_ns = total.time_ns.saturating_add(call.duration_ns);
        if !call.succeeded() {
            total.failures += 1;
            total.last_failure = call.result;
        }
    }
    let mut files: Vec<FileUse<'_>> = by_path.into_values().collect();
    files.sort_unstable_by_key(|file| (std::cmp::Reverse(file.time_ns), file.path));
    let mut by_failures = files.clone();
    by_failures.sort_by_key(|file| std::cmp::Reverse(file.failures));
    [files, by_failures]
}
