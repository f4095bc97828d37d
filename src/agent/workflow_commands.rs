//! Writes to a job's log from one of its steps. Text from the job or its containers never becomes a command.

use paddock_protocol::text::{fingerprint, one_line};

fn escaped(text: &str) -> String {
    one_line(text, 2000).replace('%', "%25")
}

pub fn error(text: &str) {
    println!("\n::error::Paddock: {}", escaped(text));
}

pub fn warning(text: &str) {
    println!("::warning::Paddock: {}", escaped(text));
}

/// Prints `text` in a group that the log shows folded.
pub fn quote(title: &str, text: &str) {
    // The text cannot contain its own hash, and so cannot end the quotation.
    let token = fingerprint(&[text], 32);
    println!("::group::{}\n::stop-commands::{token}\n{}\n::{token}::\n::endgroup::", escaped(title), text.trim_end());
}
