#![cfg_attr(fuzzing, no_main)]

#[cfg(fuzzing)]
libfuzzer_sys::fuzz_target!(|bytes: &[u8]| kstrace::fuzzing::saved_log(bytes));

#[cfg(not(fuzzing))]
fn main() {}
