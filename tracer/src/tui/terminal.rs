//! Takes the terminal over, and gives it back however kstrace ends.

use std::{
    io::{self, Stdout},
    mem::ManuallyDrop,
    sync::mpsc::{self, Receiver},
};

use ratatui::{
    backend::CrosstermBackend,
    buffer::Buffer,
    crossterm::{cursor, event, execute, terminal},
};

pub struct Terminal {
    /// Its own `drop` prints, which panics once the terminal has hung up.
    screen: ManuallyDrop<ratatui::Terminal<CrosstermBackend<Stdout>>>,
    pub input: Receiver<event::Event>,
}

fn restore() {
    // Nothing more can be done for a terminal that is gone.
    let _ = terminal::disable_raw_mode();
    let _ = execute!(io::stdout(), terminal::LeaveAlternateScreen, cursor::Show);
}

impl Terminal {
    pub fn enter() -> io::Result<Self> {
        // A serial console has no size until someone gives it one.
        let is_sized = terminal::size().is_ok_and(|(columns, rows)| columns > 0 && rows > 0);
        let viewport = if is_sized {
            ratatui::Viewport::Fullscreen
        } else {
            ratatui::Viewport::Fixed(ratatui::layout::Rect::new(0, 0, 80, 24))
        };
        let screen = ratatui::Terminal::with_options(
            CrosstermBackend::new(io::stdout()),
            ratatui::TerminalOptions { viewport },
        )?;
        let (sender, input) = mpsc::sync_channel(64);
        let entered = Self { screen: ManuallyDrop::new(screen), input };
        let report_panic = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            restore();
            report_panic(panic);
        }));
        terminal::enable_raw_mode()?;
        execute!(
            io::stdout(),
            terminal::EnterAlternateScreen,
            terminal::Clear(terminal::ClearType::All)
        )?;
        // On a thread of its own, because crossterm's read never returns after a hang-up.
        let forward = move || while event::read().is_ok_and(|event| sender.send(event).is_ok()) {};
        std::thread::Builder::new().name("keys".into()).spawn(forward)?;
        Ok(entered)
    }

    /// Makes the next draw send every cell, and not only those that changed.
    pub fn forget_screen(&mut self) -> io::Result<()> {
        self.screen.swap_buffers();
        execute!(io::stdout(), terminal::Clear(terminal::ClearType::All))
    }

    /// Returns what was drawn.
    pub fn draw(&mut self, draw: impl FnOnce(&mut Buffer)) -> io::Result<&Buffer> {
        Ok(self.screen.draw(|frame| draw(frame.buffer_mut()))?.buffer)
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        restore();
    }
}
