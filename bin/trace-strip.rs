fn main() -> std::process::ExitCode {
    stackpipe::cli::trace_strip::main()
}
