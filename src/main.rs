fn main() -> std::process::ExitCode {
    llmd::cli::main()
}
