//! kstrace's kernel probes.
//!
//! They also compile for the host, as an empty program, so that clippy needs no BPF toolchain.
#![cfg_attr(target_arch = "bpf", no_std, no_main)]

mod call;
mod command;
mod maps;
mod process;
mod syscalls;
mod task;

// The helpers that read memory are GPL-only.
#[unsafe(link_section = "license")]
#[unsafe(no_mangle)]
static LICENSE: [u8; 13] = *b"Dual MIT/GPL\0";

#[cfg(target_arch = "bpf")]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // Unreachable: the verifier refuses a program that could get here.
    loop {}
}

#[cfg(not(target_arch = "bpf"))]
fn main() {}
