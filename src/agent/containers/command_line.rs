//! Splits a command line as .NET does when the runner starts `docker`. Single quotes mean nothing to it.

pub fn split(line: &str) -> Vec<String> {
    let (mut words, mut word, mut is_quoted) = (Vec::new(), None::<String>, false);
    let mut rest = line.chars().peekable();
    while let Some(character) = rest.next() {
        match character {
            ' ' | '\t' if !is_quoted => words.extend(word.take()),
            '\\' => {
                let count = 1 + std::iter::from_fn(|| rest.next_if_eq(&'\\')).count();
                // Backslashes escape each other only before a quote.
                let before_quote = rest.peek() == Some(&'"');
                let word = word.get_or_insert_default();
                word.push_str(&"\\".repeat(if before_quote { count / 2 } else { count }));
                word.extend(rest.next_if(|_| before_quote && count % 2 == 1));
            }
            '"' if is_quoted && rest.next_if_eq(&'"').is_some() => word.get_or_insert_default().push('"'),
            '"' => {
                word.get_or_insert_default();
                is_quoted = !is_quoted;
            }
            other => word.get_or_insert_default().push(other),
        }
    }
    words.into_iter().chain(word).collect()
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*};

    use super::*;

    #[test]
    fn follows_the_rules_of_dotnet() {
        for (line, expected) in [
            (" -e  /__w/a.sh ", &["-e", "/__w/a.sh"][..]),
            (r#"-c "echo  \"a b\"" """#, &["-c", r#"echo  "a b""#, ""]),
            (r#"a\b "c\\" d"#, &[r"a\b", r"c\", "d"]),
            (r#""a""b" 'c d'"#, &[r#"a"b"#, "'c", "d'"]),
            (r#"--cmd="a b"c "open"#, &["--cmd=a bc", "open"]),
        ] {
            assert_eq!(split(line), expected, "{line}");
        }
    }

    proptest! {
        #[test]
        fn an_actions_arguments_survive_the_runners_quoting(words in vec("[a \"'\n$]{0,6}", 0..4)) {
            let line: String = words.iter().map(|word| format!(" \"{}\"", word.replace('"', "\\\""))).collect();
            prop_assert_eq!(split(&line), words);
        }
    }
}
