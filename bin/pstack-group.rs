fn main() -> std::process::ExitCode {
    stackpipe::cli::pstack_group::main()
}
