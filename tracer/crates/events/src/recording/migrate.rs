//! Brings the events of older releases up to today's vocabulary.

use crate::{Event, Kind, Source, SourceFault};

/// Format 1 told why the runtime was out of reach only in words.
const RUNTIME_FAULTS: [(&str, SourceFault); 4] = [
    ("DeadlineExceeded", SourceFault::Silent),
    ("cannot reach ", SourceFault::Absent),
    ("cannot connect ", SourceFault::Refusing),
    (" failed: ", SourceFault::Failing),
];

pub fn migrate(event: &mut Event) {
    if event.source == Source::Cri
        && let Kind::SourceStatus { reason: Some(reason), fault: fault @ None, .. } =
            &mut event.kind
    {
        *fault = RUNTIME_FAULTS.iter().find(|(words, _)| reason.contains(words)).map(|(_, it)| *it);
    }
}
