//! Follows a log file through truncation and rotation.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use decode::files::Root;

use super::{Lines, MAX_LINE_BYTES, Reader};
use crate::live::source::{clock, discovery::Kubelet};

/// Lines carry their own times, so this delays only the live view.
const POLL_INTERVAL: Duration = Duration::from_millis(200);
const SETTLED_INTERVAL: Duration = Duration::from_secs(1);
const BYTES_PER_POLL: u64 = 4 << 20;

#[derive(Default)]
struct Tail {
    file: Option<File>,
    /// What is in the file at the first look is from before.
    has_looked: bool,
}

impl Tail {
    /// What has been added since the last call.
    fn read(&mut self, root: &Root, path: &Path) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        if let Some(file) = &mut self.file {
            if file.metadata()?.len() < file.stream_position()? {
                file.rewind()?;
            }
            file.take(BYTES_PER_POLL).read_to_end(&mut bytes)?;
        }
        if !bytes.is_empty() {
            return Ok(bytes);
        }
        let skips_old_lines = !std::mem::replace(&mut self.has_looked, true);
        let handle = root.find(path)?;
        let found = handle.metadata()?;
        if !found.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        let open = self.file.as_ref().map(File::metadata).transpose()?;
        if open.is_none_or(|open| (open.dev(), open.ino()) != (found.dev(), found.ino())) {
            let file = self.file.insert(File::open(handle.path())?);
            file.seek(if skips_old_lines { SeekFrom::End(0) } else { SeekFrom::Start(0) })?;
        }
        Ok(bytes)
    }
}

pub async fn follow(reader: Reader, root: Arc<Root>, path: PathBuf, kubelet: Kubelet) {
    let (mut tail, mut lines) = (Tail::default(), Lines::default());
    loop {
        let read = tail.read(&root, &path).map(|bytes| {
            let now = clock::anchor();
            lines.feed(&bytes, MAX_LINE_BYTES, |line| {
                reader.line(line, now.boot_ns, Some(now.unix_ns))
            });
        });
        reader
            .sink
            .status(read.map_err(|error| format!("cannot read {}: {error}", path.display())));
        tokio::time::sleep(if kubelet.is_starting() { POLL_INTERVAL } else { SETTLED_INTERVAL })
            .await;
    }
}

#[cfg(test)]
mod tests {
    use std::{fs, io::Write};

    use super::*;

    #[test]
    fn it_skips_what_was_there_and_survives_truncation_and_rotation() {
        let dir = tempfile::tempdir().unwrap();
        let (path, mut tail) = (dir.path().join("log"), Tail::default());
        let mut added = || [(); 3].map(|()| tail.read(&Root::default(), &path).unwrap()).concat();
        let append = |path: &Path, text: &str| {
            File::options().append(true).open(path).unwrap().write_all(text.as_bytes()).unwrap()
        };
        fs::write(&path, "an earlier run\n").unwrap();
        assert_eq!(added(), b"");
        append(&path, "one\n");
        assert_eq!(added(), b"one\n");
        fs::write(&path, "two\n").unwrap();
        assert_eq!(added(), b"two\n");
        append(&path, "three\n");
        fs::rename(&path, dir.path().join("log.1")).unwrap();
        fs::write(&path, "four\n").unwrap();
        assert_eq!(added(), b"three\nfour\n");
    }
}
