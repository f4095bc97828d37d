fn main() -> std::process::ExitCode {
    testbed::runner::main()
}
