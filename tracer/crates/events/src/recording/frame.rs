//! Frames. Each starts with a marker, so that a reader can find the next one after damage.

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, little_endian::U32};

pub const MARKER: [u8; 4] = [0xf7, b'K', b'S', b'F'];
/// The most that a frame may hold, packed or unpacked.
pub const MAX_BYTES: usize = 16 << 20;

pub const HEADER: u32 = 1;
pub const EVENTS: u32 = 2;
pub const END: u32 = 3;

#[derive(FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Head {
    marker: [u8; 4],
    pub kind: U32,
    pub length: U32,
    payload_crc: U32,
    /// Of the fields above, so that a damaged length is never trusted.
    head_crc: U32,
}

pub const HEAD_BYTES: usize = size_of::<Head>();

impl Head {
    fn checksum(&self) -> u32 {
        crc32fast::hash(&self.as_bytes()[..HEAD_BYTES - 4])
    }

    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let (head, _) = Self::read_from_prefix(bytes).ok()?;
        let sound = head.marker == MARKER && head.head_crc == head.checksum();
        (sound && head.length.get() as usize <= MAX_BYTES).then_some(head)
    }

    pub fn matches(&self, payload: &[u8]) -> bool {
        self.payload_crc == crc32fast::hash(payload)
    }
}

pub fn encode(kind: u32, payload: &[u8]) -> Vec<u8> {
    let mut head = Head {
        marker: MARKER,
        kind: kind.into(),
        length: (payload.len() as u32).into(),
        payload_crc: crc32fast::hash(payload).into(),
        head_crc: 0.into(),
    };
    head.head_crc = head.checksum().into();
    [head.as_bytes(), payload].concat()
}
