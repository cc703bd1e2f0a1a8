//! A process for the probe tests to trace. Its arguments are steps, run in order; flags are skipped.

use std::{
    env,
    ffi::OsStr,
    fs::{self, File},
    io,
    net::{TcpListener, TcpStream},
    os::unix::{ffi::OsStrExt, fs::symlink},
    path::Path,
    process, thread,
};

use anyhow::{Context, Result, bail};
use rustix::fs::{Mode, OFlags, ResolveFlags};

fn main() -> Result<()> {
    let mut words = env::args().skip(1).filter(|word| !word.starts_with('-'));
    while let Some(step) = words.next() {
        let mut next = || words.next().with_context(|| format!("{step} lacks an argument"));
        match step.as_str() {
            "wait" => drop(io::stdin().read_line(&mut String::new())?),
            "say" => println!("{}", next()?),
            "open" => drop(File::open(next()?)),
            "opens" => opens(next()?.parse()?, next()?.parse()?, &next()?),
            "calls" => one_of_each(Path::new(&next()?))?,
            "chroot" => std::os::unix::fs::chroot(next()?)?,
            "uname" => drop(rustix::system::uname()),
            "sethostname" => rustix::system::sethostname(next()?.as_bytes())?,
            "write" => fs::write(next()?, next()?)?,
            "sleep" => thread::sleep(humantime::parse_duration(&next()?)?),
            "child" => drop(process::Command::new("cat").arg(next()?).output()?),
            "exit" => {
                let code = next()?.parse()?;
                // Go exits from whichever thread it happens to be on.
                let _ = thread::spawn(move || process::exit(code)).join();
            }
            "kill" => rustix::process::kill_process(
                rustix::process::getpid(),
                rustix::process::Signal::KILL,
            )?,
            _ => bail!("no step is called {step}"),
        }
    }
    Ok(())
}

fn opens(threads: u32, each: u32, path: &str) {
    thread::scope(|scope| {
        for _ in 0..threads {
            scope.spawn(|| (0..each).for_each(|_| drop(File::open(path))));
        }
    });
}

fn one_of_each(dir: &Path) -> Result<()> {
    fs::create_dir(dir.join("made"))?;
    symlink("the-target", dir.join("link"))?;
    let _ = fs::metadata(dir.join("absent"));
    let _ = File::open(dir.join(OsStr::from_bytes(b"caf\xe9")));
    let _ = File::open(dir.join("long/".repeat(600)));
    let made = File::open(dir.join("made"))?;
    rustix::fs::openat2(
        &made,
        "relative",
        OFlags::CREATE | OFlags::WRONLY,
        Mode::RUSR,
        ResolveFlags::empty(),
    )?;
    open_from_a_page_not_yet_resident(dir)?;
    inotify::Inotify::init()?.watches().add(dir, inotify::WatchMask::CREATE)?;

    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?;
    TcpStream::connect(address)?;
    drop(listener);
    // As in Go, this connect does not block, and SO_ERROR gives its outcome.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let _ = runtime.block_on(tokio::net::TcpStream::connect(address));
    Ok(())
}

fn open_from_a_page_not_yet_resident(dir: &Path) -> Result<()> {
    use std::os::fd::AsRawFd;
    fs::write(dir.join("name"), [dir.join("paged-out").as_os_str().as_bytes(), b"\0"].concat())?;
    let file = File::open(dir.join("name"))?;
    // SAFETY: the mapping is fresh and never unmapped, and the file ends in a NUL.
    unsafe {
        let page = libc::mmap(
            std::ptr::null_mut(),
            4096,
            libc::PROT_READ,
            libc::MAP_PRIVATE,
            file.as_raw_fd(),
            0,
        );
        libc::open(page.cast(), libc::O_RDONLY);
    }
    Ok(())
}
