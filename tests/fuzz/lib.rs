//! Feeds inputs to the tests named `fuzz_TARGET`. They check the files in `inputs/TARGET`, and under `make fuzz` also
//! whatever libFuzzer derives from those.

use std::{fs, panic::RefUnwindSafe, path::Path};

/// `check` panics at a fault, and returns whether the input was well-formed. Each stored input must be, or the fuzzer
/// would start from nothing.
pub fn each_input(target: &str, check: impl Fn(&[u8]) -> bool + RefUnwindSafe) {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("inputs").join(target);
    for file in directory.read_dir().expect("the target has no inputs").flatten().map(|entry| entry.path()) {
        println!("checking {}", file.display());
        assert!(check(&fs::read(&file).expect("the input cannot be read")), "{} is malformed", file.display());
    }
    #[cfg(fuzzing_libfuzzer)]
    bolero::check!().for_each(|bytes: &[u8]| _ = check(bytes));
}
