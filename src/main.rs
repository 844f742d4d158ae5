fn main() -> std::process::ExitCode {
    enlist::cli::main()
}
