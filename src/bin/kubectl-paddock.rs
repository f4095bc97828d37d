//! Makes `kubectl paddock` work, by becoming the `paddock` that is installed beside it.

use std::{
    os::unix::process::CommandExt,
    process::{Command, ExitCode},
};

fn main() -> ExitCode {
    let beside = std::env::current_exe().unwrap_or_default().with_file_name("paddock");
    let error = Command::new(&beside).args(std::env::args_os().skip(1)).exec();
    eprintln!("kubectl-paddock: cannot run {}: {error}", beside.display());
    ExitCode::from(3)
}
