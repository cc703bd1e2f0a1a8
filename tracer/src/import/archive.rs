//! Opens directories and archives, by what they hold and not by their names. Nothing is written to disk.

use std::{
    ffi::{OsStr, OsString},
    fs::{self, File},
    io::{BufRead, BufReader, Cursor, Read, Seek},
    path::Path,
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use flate2::bufread::MultiGzDecoder;

use super::lines::{Log, TooLarge};

const MAX_ENTRIES: usize = 100_000;
const MAX_NESTING: usize = 4;
const MAX_DIRECTORY_DEPTH: usize = 32;
/// A zip's index is at its end, so one that is no file of its own is held in memory.
const MAX_INNER_ZIP: u64 = 64 << 20;
const BUFFER_BYTES: usize = 256 << 10;
const TAR_BLOCK: u64 = 512;
const GZIP: &[u8] = b"\x1f\x8b";
const ZIP: &[u8] = b"PK\x03\x04";
const JOURNAL: &[u8] = b"LPKSHHRH";

#[derive(Default)]
pub struct Unpacker {
    log: Log,
    entries: usize,
    notes: Vec<String>,
}

fn buffered(input: impl Read) -> BufReader<impl Read> {
    BufReader::with_capacity(BUFFER_BYTES, input)
}

impl Unpacker {
    pub fn finish(mut self) -> (Log, Vec<String>) {
        self.notes.dedup();
        self.notes.truncate(3);
        (self.log, self.notes)
    }

    fn count(&mut self) -> Result<()> {
        self.entries += 1;
        ensure!(self.entries <= MAX_ENTRIES, TooLarge("more than 100,000 files"));
        Ok(())
    }

    /// What was read of a broken part stays. Only a limit ends it all.
    fn tolerate(&mut self, name: &str, outcome: Result<()>) -> Result<()> {
        match outcome {
            Err(error) if !error.is::<TooLarge>() => self.notes.push(format!(
                "{} was not read to its end: {error}",
                if name.is_empty() { "it" } else { name }
            )),
            other => other?,
        }
        Ok(())
    }

    /// Links and special files within a directory are passed over.
    pub fn walk(&mut self, path: &Path, depth: usize) -> Result<()> {
        let name = path.to_string_lossy();
        if !path.is_dir() {
            let mut file = BufReader::with_capacity(BUFFER_BYTES, File::open(path)?);
            let outcome = match file.fill_buf()? {
                start if start.starts_with(ZIP) => self.zip(file, 0),
                start if start.starts_with(JOURNAL) => {
                    let mut flag = OsString::from("--file=");
                    flag.push(path);
                    self.journal(&flag)
                }
                _ => self.read(&mut file, &name, 0),
            };
            return self.tolerate(&name, outcome);
        }
        ensure!(depth < MAX_DIRECTORY_DEPTH, TooLarge("directories more than 32 deep"));
        let mut entries = fs::read_dir(path)?.collect::<Result<Vec<_>, _>>()?;
        entries.sort_by_key(fs::DirEntry::file_name);
        for entry in entries
            .iter()
            .filter(|entry| entry.file_type().is_ok_and(|it| it.is_dir() || it.is_file()))
        {
            self.count()?;
            let outcome = self.walk(&entry.path(), depth + 1);
            self.tolerate(&entry.path().to_string_lossy(), outcome)?;
        }
        Ok(())
    }

    /// `choice` is the flag that tells journalctl which entries.
    pub fn journal(&mut self, choice: &OsStr) -> Result<()> {
        let mut command = Command::new("journalctl");
        command
            .args(["--all", "--quiet", "--output=export"])
            .arg(choice)
            .stderr(Stdio::null())
            .stdin(Stdio::null())
            .stdout(Stdio::piped());
        let mut child =
            command.spawn().context("a binary journal needs journalctl, which cannot be run")?;
        let outcome =
            child.stdout.take().map_or(Ok(()), |out| self.log.read(&mut buffered(out), ""));
        child.wait()?;
        outcome
    }

    fn zip(&mut self, input: impl Read + Seek, depth: usize) -> Result<()> {
        let mut archive =
            zip::ZipArchive::new(input).context("it is a zip that is cut short or damaged")?;
        for index in 0..archive.len() {
            self.count()?;
            let name = archive.name_for_index(index).unwrap_or_default().to_owned();
            let outcome = archive
                .by_index(index)
                .map_err(Into::into)
                .and_then(|file| self.read(&mut buffered(file), &name, depth + 1));
            self.tolerate(&name, outcome)?;
        }
        Ok(())
    }

    fn tar(&mut self, input: &mut dyn BufRead, depth: usize) -> Result<()> {
        for entry in tar::Archive::new(input).entries()? {
            self.count()?;
            let entry = entry?;
            self.log.spend(entry.size() / 8)?;
            if entry.header().entry_type().is_file() {
                let name = entry.path()?.to_string_lossy().into_owned();
                self.read(&mut buffered(entry), &name, depth + 1)?;
            }
        }
        Ok(())
    }

    pub fn read(&mut self, input: &mut dyn BufRead, name: &str, depth: usize) -> Result<()> {
        ensure!(depth <= MAX_NESTING, TooLarge("archives more than 4 deep"));
        let mut start = Vec::new();
        input.take(TAR_BLOCK).read_to_end(&mut start)?;
        let mut input = start.as_slice().chain(input);
        let outcome = match &start[..] {
            start if start.starts_with(GZIP) => {
                self.read(&mut buffered(MultiGzDecoder::new(input)), name, depth + 1)
            }
            start if start.starts_with(b"age-encryption.org") => Err(anyhow::anyhow!(
                "it is encrypted; decrypt it with age, or make the bundle with `talosctl support --no-encryption`"
            )),
            start if start.starts_with(JOURNAL) => {
                Err(anyhow::anyhow!("it is a binary journal; unpack it, and name that file"))
            }
            start if start.starts_with(ZIP) => {
                let mut bytes = Vec::new();
                input.take(MAX_INNER_ZIP).read_to_end(&mut bytes)?;
                self.zip(Cursor::new(bytes), depth)
            }
            start if start.get(257..262) == Some(b"ustar") => self.tar(&mut input, depth),
            start if start.starts_with(b"\xff\xfe") => {
                Err(anyhow::anyhow!("it is UTF-16; save it as UTF-8"))
            }
            _ => self.log.read(&mut input, name),
        };
        self.tolerate(name, outcome)
    }
}
