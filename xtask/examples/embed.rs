//! Preloaded into a real kubelet, this imitates one that is built into another program: its command
//! line shows the other program's arguments, and it starts seconds after its exec.
//!
//! `EMBED_AS` is the name that it runs under, and `EMBED_FLAGS` are the flags that it really gets.

use std::{
    env,
    ffi::{CString, c_char, c_int},
    time::Duration,
};

const DELAY: Duration = Duration::from_secs(3);

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: unsafe extern "C" fn(c_int, *mut *mut c_char) = swap_arguments;

/// Only the pointers change, so /proc still shows the old text. Spare places repeat the last flag.
unsafe extern "C" fn swap_arguments(count: c_int, arguments: *mut *mut c_char) {
    let (Ok(name), Ok(flags)) = (env::var("EMBED_AS"), env::var("EMBED_FLAGS")) else { return };
    // The kubelet's children inherit the preload.
    if !std::fs::read_to_string("/proc/self/comm").is_ok_and(|comm| comm.trim_end() == name) {
        return;
    }
    let flags: Vec<&str> = flags.split_whitespace().collect();
    // SAFETY: glibc passes an initialiser main's own arguments, and no other thread exists yet.
    let places = unsafe { std::slice::from_raw_parts_mut(arguments, count as usize) };
    assert!(flags.len() < places.len(), "each flag needs an argument to take the place of");
    for (index, place) in places.iter_mut().skip(1).enumerate() {
        let flag = flags.get(index).or(flags.last()).copied().unwrap_or_default();
        *place = CString::new(flag).unwrap_or_default().into_raw();
    }
    std::thread::sleep(DELAY);
}
