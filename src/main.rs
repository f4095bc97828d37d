//! The `paddock` program: the CLI, and the controller as one of its commands.

mod cli;
#[cfg(test)]
#[path = "../tests/fixtures.rs"]
mod fixtures;

fn main() -> std::process::ExitCode {
    cli::main()
}
