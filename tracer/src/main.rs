fn main() -> std::process::ExitCode {
    kstrace::main()
}
