//! Connects the TUI to a session or a recording.

use std::{io, path::PathBuf, time::Duration};

use events::{Nanos, recording::Trace};

use super::stop::Stopper;
use crate::{
    live::{
        session::{Live, Session, output_file},
        source::clock,
    },
    tui,
};

pub struct Feed<'f> {
    pub live: &'f mut Live,
    /// Absent for a recording.
    pub session: Option<&'f Session>,
    pub stopper: &'f Stopper,
}

impl tui::Feed for Feed<'_> {
    fn refresh(&mut self) -> Option<Nanos> {
        self.session?;
        self.live.update(|_| {});
        self.stopper.look_for_milestone(&self.live.trace);
        Some(clock::now())
    }

    fn trace(&self) -> &Trace {
        &self.live.trace
    }

    fn should_quit(&self) -> bool {
        self.stopper.wait(Duration::ZERO).is_some() || self.session.is_some_and(Session::has_ended)
    }

    fn save(
        &self,
        extension: &str,
        content: &dyn Fn(&mut dyn io::Write) -> io::Result<()>,
    ) -> String {
        let mut names =
            (1..1000).map(|number| PathBuf::from(format!("kstrace-{number}.{extension}")));
        let path = names.find(|path| path.symlink_metadata().is_err()).unwrap_or_default();
        match output_file::write(&path, false, content) {
            Ok(()) => format!("Saved {}", std::path::absolute(&path).unwrap_or(path).display()),
            Err(error) => format!("{error:#}"),
        }
    }
}
