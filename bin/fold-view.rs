fn main() -> std::process::ExitCode {
    stackpipe::cli::fold_view::main()
}
