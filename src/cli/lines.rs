//! Finds the line on which a field is written.

use std::collections::HashMap;

use serde_saphyr::granit_parser::{Event, Options, Parser};

use super::documents::Place;

/// The line of each field in each document of one file. A field's path starts with a dot.
pub struct Lines(Vec<HashMap<String, usize>>);

enum Open {
    /// A map, with the key whose value comes next.
    Map(String, Option<String>),
    /// A list, with the number of its items so far.
    List(String, usize),
}

impl Lines {
    pub fn of(text: &str) -> Self {
        let (mut documents, mut open) = (Vec::<HashMap<_, _>>::new(), Vec::new());
        let mut options = Options::default();
        options.emit_comments = false;
        for (event, span) in Parser::new_from_str_with_options(text, options).map_while(Result::ok) {
            let word = match &event {
                Event::MappingEnd | Event::SequenceEnd => {
                    open.pop();
                    continue;
                }
                Event::Scalar(word, ..) => Some(word.as_ref()),
                Event::MappingStart(..) | Event::SequenceStart(..) | Event::Alias(_) => None,
                _ => continue,
            };
            let path = match open.last_mut() {
                None if matches!(word, Some("" | "~" | "null")) => continue,
                None => {
                    documents.push(HashMap::new());
                    String::new()
                }
                Some(Open::List(path, count)) => format!("{path}[{}]", std::mem::replace(count, *count + 1)),
                Some(Open::Map(path, key)) => match key.take() {
                    Some(key) => format!("{path}.{key}"),
                    None => format!("{path}.{}", key.insert(word.unwrap_or_default().into())),
                },
            };
            documents.last_mut().map(|lines| lines.entry(path.clone()).or_insert(span.start.line()));
            match event {
                Event::MappingStart(..) => open.push(Open::Map(path, None)),
                Event::SequenceStart(..) => open.push(Open::List(path, 0)),
                _ => {}
            }
        }
        Self(documents)
    }

    /// For a field that is missing, or that comes from an alias, this is the line of the nearest field around it.
    pub fn find(&self, place: &Place, field: &str) -> Option<usize> {
        let (lines, path) = (self.0.get(place.index)?, format!("{}.{field}", place.item));
        let ends = path.match_indices(['.', '[']).map(|(end, _)| end).chain([path.len()]);
        ends.rev().find_map(|end| lines.get(&path[..end]).copied())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_has_its_own_line_or_that_of_the_field_around_it() {
        let text = "---\n# empty\n---\na: 1\n---\nitems:\n- a: &shared\n    b.c: [x,\n      y]\n- a: *shared\n";
        for (index, item, field, line) in [
            (0, "", "a", 4),
            (0, "", "missing", 4),
            (1, ".items[0]", "a.b.c", 8),
            (1, ".items[0]", "a.b.c[1]", 9),
            (1, ".items[0]", "a.missing[2].d", 7),
            (1, ".items[1]", "a.b.c", 10),
        ] {
            let place = Place { text: text.into(), index, item: item.into() };
            assert_eq!(Lines::of(text).find(&place, field), Some(line), "{item} {field}");
        }
    }
}
