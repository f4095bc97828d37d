//! The file in `GITHUB_ENV`, by which a step sets variables for later ones.

/// The error is the runner's complaint.
pub fn parse(text: &str) -> Result<Vec<(String, String)>, String> {
    let (mut lines, mut variables) = (text.split('\n'), Vec::new());
    while let Some(line) = lines.next() {
        let heredoc = line.split_once("<<").filter(|(name, _)| !name.contains('='));
        match (heredoc, line.split_once('=')) {
            _ if line.is_empty() => {}
            (Some((name, delimiter)), _) if !name.is_empty() && !delimiter.is_empty() => {
                let mut value = Vec::new();
                loop {
                    match lines.next() {
                        Some(line) if line == delimiter => break,
                        Some(line) => value.push(line),
                        None => return Err(format!("Invalid value. Matching delimiter not found '{delimiter}'")),
                    }
                }
                variables.push((name.into(), value.join("\n")));
            }
            (None, Some((name, value))) if !name.is_empty() => variables.push((name.into(), value.into())),
            _ => return Err(format!("Invalid format '{line}'")),
        }
    }
    Ok(variables)
}
