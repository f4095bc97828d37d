//! Finds the runner, and a directory that it can write to.

use std::{
    fs, io,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use nix::unistd::{AccessFlags, access};

/// Images usually keep the runner in a child of one of these directories.
const LIKELY_PARENTS: [&str; 7] = ["/", "/home", "/home/runner", "/opt", "/usr/local", "/srv", "/root"];

pub fn listener_path(runner_directory: &Path) -> PathBuf {
    runner_directory.join("bin/Runner.Listener")
}

/// Checks that `directory` has a runner. The error names another directory that has one, if any does.
pub fn find_runner(directory: &Path) -> Result<(), String> {
    if listener_path(directory).is_file() {
        return Ok(());
    }
    let children = |parent: &Path| fs::read_dir(parent).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut likely = LIKELY_PARENTS.iter().map(Path::new).chain([directory]).flat_map(children);
    let found = likely.find(|candidate| listener_path(candidate).is_file());
    let hint = found.map(|found| format!(", but there is one in {}", found.display())).unwrap_or_default();
    Err(format!("{} has no bin/Runner.Listener{hint}", directory.display()))
}

pub fn is_writable(path: &Path) -> bool {
    access(path, AccessFlags::W_OK).is_ok()
}

/// The runner writes its configuration and its logs beside `bin`. Where it cannot, because the root
/// is read-only or the directory is another user's, it gets a mirror of that directory in `spare`.
/// With `needs_mirror` it gets one in any case.
pub fn writable(directory: &Path, spare: &Path, needs_mirror: bool) -> io::Result<PathBuf> {
    let logs = directory.join("_diag");
    if !needs_mirror && is_writable(directory) && (!logs.exists() || is_writable(&logs)) {
        return Ok(directory.to_owned());
    }
    mirror(directory, spare).map(|()| spare.to_owned())
}

fn mirror(directory: &Path, spare: &Path) -> io::Result<()> {
    fs::create_dir_all(spare.join("bin"))?;
    for entry in fs::read_dir(directory)? {
        let name = entry?.file_name();
        match name.to_str() {
            // The runner resolves symlinks to find its home directory, so `bin` must be a real copy.
            Some("bin") => copy_contents(&directory.join("bin"), &spare.join("bin"))?,
            Some("_diag") => {}
            // The setup command used `spare` as its home directory, so it may have created this entry.
            _ if spare.join(&name).exists() => {}
            _ => symlink(directory.join(&name), spare.join(&name))?,
        }
    }
    Ok(())
}

pub fn copy_contents(from: &Path, to: &Path) -> io::Result<()> {
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let (kind, source, target) = (entry.file_type()?, entry.path(), to.join(entry.file_name()));
        if kind.is_dir() {
            fs::create_dir(&target).and_then(|()| copy_contents(&source, &target))?;
        } else if kind.is_symlink() {
            symlink(fs::read_link(source)?, target)?;
        } else {
            fs::copy(source, target)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_likeness_has_a_true_bin_and_links_to_the_rest() {
        let root = tempfile::tempdir().unwrap();
        let (image, spare) = (root.path().join("image"), root.path().join("spare"));
        for directory in ["bin/de", "_diag", "_work"] {
            fs::create_dir_all(image.join(directory)).unwrap();
        }
        fs::write(image.join("bin/de/text.dll"), "text").unwrap();
        mirror(&image, &spare).unwrap();
        let real = |path| spare.join(path).canonicalize().ok();
        let root = root.path().canonicalize().unwrap();
        assert_eq!(
            ["bin/de/text.dll", "_work", "_diag"].map(real),
            [Some(root.join("spare/bin/de/text.dll")), Some(root.join("image/_work")), None]
        );
    }
}
