//! How a command ends, and how it prints.

/// Prints a line to standard output, with colour only on a terminal. A closed pipe is not an error.
macro_rules! say {
    ($($text:tt)*) => { anstream::println!($($text)*) };
}
pub(crate) use say;

/// How a command that could do its work ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Good,
    Bad,
    /// The exit code of the program that the command ran.
    Exit(u8),
}

impl Outcome {
    /// The command could not do its work.
    pub const UNABLE: Self = Self::Exit(3);

    pub fn of(all_is_well: bool) -> Self {
        if all_is_well { Self::Good } else { Self::Bad }
    }
}
