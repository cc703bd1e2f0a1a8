//! Syscalls of a traced process.

use std::sync::Arc;

use super::{Nanos, is_default, vocabulary};

/// The address of every netlink socket.
pub const NETLINK: &str = "netlink";

vocabulary! {
    pub struct FileCall {
        /// As passed, joined to its directory descriptor's path. A byte that is not UTF-8 reads `\xNN`.
        pub path: Arc<str>,
        #[serde(default, skip_serializing_if = "is_default")]
        pub path_quality: PathQuality,
        /// The open or stat flags, or the inotify mask.
        pub flags: u32,
        /// The return value, or minus the errno.
        pub result: i32,
        pub duration_ns: Nanos,
    }

    #[derive(Copy, Default)]
    #[serde(rename_all = "snake_case")]
    pub enum PathQuality {
        #[default]
        Whole,
        Truncated,
        Unreadable,
        /// Relative to a descriptor whose open was not seen.
        Unresolved,
    }

    pub struct Symlink {
        pub path: Arc<str>,
        pub target: String,
        pub result: i32,
    }

    pub struct SocketCall {
        /// `IP:PORT`, a socket's path, `@NAME` or `netlink`; empty when unknown.
        pub address: Arc<str>,
        pub fd: i32,
        /// Zero, or minus the errno.
        pub result: i32,
        pub duration_ns: Nanos,
    }

    pub struct PendingCall {
        pub call: String,
        /// Its path or address.
        pub subject: String,
        pub seen_until_ns: Nanos,
    }
}

impl PendingCall {
    /// A connect is meant to block.
    pub fn is_on_a_file(&self) -> bool {
        !["connect", "bind", crate::LOOKUP].contains(&&*self.call)
    }
}

impl FileCall {
    pub fn succeeded(&self) -> bool {
        self.result >= 0
    }
}

impl SocketCall {
    pub fn port(&self) -> Option<u16> {
        self.address.parse::<std::net::SocketAddr>().ok().map(|address| address.port())
    }
}

/// Text from the node, with bytes that are not UTF-8 spelt out.
pub fn text_of(bytes: &[u8]) -> std::borrow::Cow<'_, str> {
    if let Ok(text) = str::from_utf8(bytes) {
        return text.into();
    }
    let chunks = bytes
        .utf8_chunks()
        .map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii()));
    chunks.collect::<String>().into()
}
