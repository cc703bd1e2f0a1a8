//! Events within a frame. Opens and stats, which are nearly all of them, have a compact form; the
//! rest are JSON, so that new fields need no new format.

use std::sync::Arc;

use foldhash::HashMap;

use super::Trace;
use crate::{Basis, Event, FileCall, Kind, PathQuality, Source};

const JSON: u8 = 0;
const OPEN: u8 = 1;
const STAT: u8 = 2;
const NODE: u8 = 3;

/// What the compact form is relative to.
#[derive(Default)]
struct Previous {
    id: u64,
    at_ns: i64,
    node: u8,
}

/// Keeps the noisy numbers apart from the rest, which then repeats and compresses well.
#[derive(Default)]
pub struct Encoder {
    shapes: Vec<u8>,
    times: Vec<u8>,
    paths: HashMap<Arc<str>, u64>,
    previous: Previous,
    count: u64,
}

fn put(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

fn put_signed(out: &mut Vec<u8>, value: i64) {
    put(out, ((value << 1) ^ (value >> 63)) as u64);
}

fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    put(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

impl Encoder {
    pub fn bytes(&self) -> usize {
        self.shapes.len() + self.times.len()
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    pub fn push(&mut self, event: &Event) -> serde_json::Result<()> {
        let is_plain = |call: &FileCall| {
            (event.source, event.basis, call.path_quality)
                == (Source::Kernel, Basis::Observed, PathQuality::Whole)
        };
        match (&event.kind, event.pid) {
            (Kind::Open(call), Some(pid)) if is_plain(call) => {
                self.push_call(OPEN, event, pid, call)
            }
            (Kind::Stat(call), Some(pid)) if is_plain(call) => {
                self.push_call(STAT, event, pid, call)
            }
            _ => {
                let json = serde_json::to_vec(event)?;
                self.shapes.push(JSON);
                put_bytes(&mut self.shapes, &json);
            }
        }
        self.count += 1;
        Ok(())
    }

    fn push_call(&mut self, tag: u8, event: &Event, pid: u32, call: &FileCall) {
        let shapes = &mut self.shapes;
        if event.node != self.previous.node {
            shapes.extend([NODE, event.node]);
        }
        shapes.push(tag);
        put(shapes, event.id.wrapping_sub(self.previous.id));
        put(shapes, pid.into());
        put(shapes, call.flags.into());
        put_signed(shapes, call.result.into());
        if let Some(number) = self.paths.get(&call.path) {
            put(shapes, *number);
        } else {
            put(shapes, 0);
            put_bytes(shapes, call.path.as_bytes());
            self.paths.insert(call.path.clone(), self.paths.len() as u64 + 1);
        }
        put_signed(&mut self.times, event.at_ns.wrapping_sub(self.previous.at_ns));
        put_signed(&mut self.times, call.duration_ns);
        self.previous = Previous { id: event.id, at_ns: event.at_ns, node: event.node };
    }

    /// Moves the frame's content into `out`, and starts afresh.
    pub fn take(&mut self, out: &mut Vec<u8>) {
        out.clear();
        put_bytes(out, &self.shapes);
        out.append(&mut self.times);
        self.shapes.clear();
        self.paths.clear();
        self.previous = Previous::default();
        self.count = 0;
    }
}

struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    fn number(&mut self) -> Option<u64> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(value);
            }
        }
        None
    }

    fn signed(&mut self) -> Option<i64> {
        self.number().map(|value| (value >> 1) as i64 ^ -((value & 1) as i64))
    }

    fn bytes(&mut self) -> Option<&'a [u8]> {
        let length = usize::try_from(self.number()?).ok()?;
        self.0.split_off(..length)
    }
}

/// Appends a frame's events. `None` means that some could not be read.
pub fn decode(content: &[u8], trace: &mut Trace) -> Option<()> {
    let mut times = Cursor(content);
    let mut shapes = Cursor(times.bytes()?);
    let mut paths: Vec<Arc<str>> = Vec::new();
    let mut previous = Previous::default();
    let mut whole = true;
    while let Some(tag) = shapes.byte() {
        let kind = match tag {
            OPEN => Kind::Open,
            STAT => Kind::Stat,
            NODE => {
                previous.node = shapes.byte()?;
                continue;
            }
            JSON => {
                whole &= trace.push_json(shapes.bytes()?).is_ok();
                continue;
            }
            _ => return None,
        };
        previous.id = previous.id.wrapping_add(shapes.number()?);
        previous.at_ns = previous.at_ns.wrapping_add(times.signed()?);
        let pid = shapes.number()?.try_into().ok()?;
        let flags = shapes.number()?.try_into().ok()?;
        let result = shapes.signed()?.try_into().ok()?;
        let path = match shapes.number()? {
            0 => {
                paths.push(str::from_utf8(shapes.bytes()?).ok()?.into());
                paths.last()?
            }
            number => paths.get(usize::try_from(number - 1).ok()?)?,
        };
        let duration_ns = times.signed()?;
        let call = FileCall {
            path: path.clone(),
            path_quality: PathQuality::Whole,
            flags,
            result,
            duration_ns,
        };
        trace.events.push(Event {
            id: previous.id,
            node: previous.node,
            ..Event::new(Source::Kernel, previous.at_ns, kind(call)).by(pid)
        });
    }
    whole.then_some(())
}
