use std::process::ExitCode;

/// One program under several names, which keeps the image small.
fn main() -> anyhow::Result<ExitCode> {
    if std::env::current_exe()?.ends_with("flood") {
        return testbed::flood::main().map(|()| ExitCode::SUCCESS);
    }
    Ok(testbed::runner::main())
}
