//! What the fuzzers and the property tests call with arbitrary bytes. No release holds it.

use std::io::sink;

use analysis::Analysis;
use decode::{flags, log};
use events::{
    Event,
    recording::{self, Trace, codec},
    text_of,
};

use crate::{
    live::source::health::poller::parse_checks,
    output::{html, json, otlp, perfetto, prometheus, report, why},
};

/// Computes all that can be computed of a trace.
pub(crate) fn explain(trace: &Trace) {
    let analyses = Analysis::each(trace, None);
    for write in
        [why::write, report::write, json::write, html::write, perfetto::write, prometheus::write]
    {
        assert!(write(&mut sink(), &analyses).is_ok());
    }
    assert!(otlp::encode(&analyses, otlp::Encoding::Protobuf).is_ok());
}

/// As a file, and as the content of a frame, which a fuzzer could not get past its checksum.
pub fn recording(bytes: &[u8]) {
    recording::read(bytes).iter().for_each(explain);
    let mut trace = Trace::default();
    codec::decode(bytes, &mut trace);
    trace.events.iter_mut().for_each(Event::bound_times);
    trace.sort();
    explain(&trace);
}

pub fn log_line(bytes: &[u8]) {
    let text = text_of(bytes);
    let line = log::Line::parse(&text);
    assert!(line.lag(1_800_000_000_000_000_000) >= 0);
    let fields = log::interpret(&line).into_iter().flat_map(|line| line.fields.into_values());
    fields.for_each(|value| assert!(!value.contains(char::is_control), "{value:?}"));
}

pub fn readyz_body(bytes: &[u8]) {
    assert!(parse_checks(bytes).len() <= bytes.split(|byte| *byte == b'\n').count());
}

pub fn flags(bytes: &[u8]) {
    assert!(!flags::parse(bytes).flags.contains_key("token"));
    flags::named_in("file", &text_of(bytes));
}
