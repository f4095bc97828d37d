fn main() -> std::process::ExitCode {
    paddock_agent::main()
}
