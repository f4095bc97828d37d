fn main() -> std::process::ExitCode {
    paddock::agent::main()
}
