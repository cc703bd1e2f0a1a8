//! Writes a recording, frame by frame.

use std::io::{self, Write};

use super::{FORMAT_VERSION, Header, MAGIC, codec::Encoder, frame};
use crate::Event;

/// A frame is cut at about this size, unpacked, which bounds what one bad byte can cost.
const FRAME_BYTES: usize = 256 << 10;
/// Kept free below the limit for the last events and the end marker.
const RESERVE_BYTES: u64 = 1024;
const COMPRESSION_LEVEL: i32 = 1;

pub struct Writer<W> {
    out: W,
    encoder: Encoder,
    compressor: zstd::bulk::Compressor<'static>,
    content: Vec<u8>,
    written: u64,
    limit: u64,
    /// Events that came after the limit was reached.
    refused: u64,
}

impl<W: Write> Writer<W> {
    pub fn new(mut out: W, header: &Header, limit: u64) -> io::Result<Self> {
        let header = frame::encode(frame::HEADER, &serde_json::to_vec(header)?);
        let start = [MAGIC.as_slice(), &FORMAT_VERSION.to_le_bytes(), &header].concat();
        out.write_all(&start)?;
        Ok(Self {
            out,
            encoder: Encoder::default(),
            compressor: zstd::bulk::Compressor::new(COMPRESSION_LEVEL)?,
            content: Vec::new(),
            written: start.len() as u64,
            limit,
            refused: 0,
        })
    }

    pub fn written(&self) -> u64 {
        self.written
    }

    pub fn limit(&self) -> u64 {
        self.limit
    }

    pub fn lower_limit(&mut self, limit: u64) {
        self.limit = self.limit.min(limit);
    }

    pub fn refused(&self) -> u64 {
        self.refused
    }

    pub fn push(&mut self, event: &Event) -> io::Result<()> {
        if self.refused > 0 {
            self.refused += 1;
            return Ok(());
        }
        self.encoder.push(event)?;
        // Frames shrink as the limit nears, so that the one that does not fit is small.
        if self.encoder.bytes() as u64 >= self.room().min(FRAME_BYTES as u64) {
            self.flush()?;
        }
        Ok(())
    }

    fn room(&self) -> u64 {
        self.limit.saturating_sub(self.written + RESERVE_BYTES)
    }

    /// Writes the events pushed so far as one frame.
    pub fn flush(&mut self) -> io::Result<()> {
        let count = self.encoder.count();
        if count == 0 {
            return Ok(());
        }
        let frame = self.take_frame()?;
        if frame.len() as u64 > self.room() {
            self.refused += count;
            return Ok(());
        }
        self.written += frame.len() as u64;
        self.out.write_all(&frame)
    }

    fn take_frame(&mut self) -> io::Result<Vec<u8>> {
        self.encoder.take(&mut self.content);
        Ok(frame::encode(frame::EVENTS, &self.compressor.compress(&self.content)?))
    }

    /// Ends the recording. `last` is a few small events, which may use the reserve.
    pub fn finish(mut self, last: &[Event]) -> io::Result<W> {
        self.flush()?;
        for event in last {
            self.encoder.push(event)?;
        }
        let tail = [self.take_frame()?, frame::encode(frame::END, &[])].concat();
        self.out.write_all(&tail)?;
        Ok(self.out)
    }
}
