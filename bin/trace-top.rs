fn main() -> std::process::ExitCode {
    stackpipe::cli::trace_top::main()
}
