fn main() -> std::process::ExitCode {
    stackpipe::cli::stackcollapse::main()
}
