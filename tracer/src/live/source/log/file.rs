//! Follows a kubelet's log in a file.

use std::{path::PathBuf, sync::Arc, time::Duration};

use decode::files::Root;

use super::Reader;
use crate::live::source::{clock, discovery::Kubelet, tail::Tail};

/// Lines carry their own times, so this delays only the live view.
const POLL_INTERVAL: Duration = Duration::from_millis(200);
const SETTLED_INTERVAL: Duration = Duration::from_secs(1);

pub async fn follow(reader: Reader, root: Arc<Root>, path: PathBuf, kubelet: Kubelet) {
    let mut tail = Tail::default();
    loop {
        let now = clock::anchor();
        let read = tail.lines(&root, &path, |line| reader.line(line, now.boot_ns, now.unix_ns));
        reader
            .sink
            .status(read.map_err(|error| format!("cannot read {}: {error}", path.display())));
        tokio::time::sleep(if kubelet.is_starting() { POLL_INTERVAL } else { SETTLED_INTERVAL })
            .await;
    }
}
