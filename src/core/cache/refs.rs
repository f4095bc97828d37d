//! Finds the commit of an action's ref in the list that a Git server gives at `info/refs`.

pub fn is_commit(text: &str) -> bool {
    text.len() == 40 && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

/// As in a workflow, a tag wins over a branch. The line that ends in `^{}` has the commit of an annotated tag.
pub fn commit_of<'a>(git_ref: &str, listing: &'a str) -> Option<&'a str> {
    let find = |wanted: String| {
        listing.lines().find_map(|line| {
            let (length_and_id, name) = line.split('\0').next()?.split_once(' ')?;
            length_and_id.get(length_and_id.len().checked_sub(40)?..).filter(|id| name == wanted && is_commit(id))
        })
    };
    [format!("refs/tags/{git_ref}^{{}}"), format!("refs/tags/{git_ref}"), format!("refs/heads/{git_ref}")]
        .into_iter()
        .find_map(find)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tags_commit_comes_before_a_branch() {
        let [a, b, c, d] = ["a", "b", "c", "d"].map(|digit| digit.repeat(40));
        let listing = format!(
            "001e# service=git-upload-pack\n0000015b{a} refs/heads/main\0multi_ack thin-pack\n003b{b} refs/heads/v4\n\
             003a{c} refs/tags/v4\n003d{d} refs/tags/v4^{{}}\n003c{b} refs/tags/v4.1\n0000"
        );
        let found = ["main", "v4", "v4.1", "v"].map(|name| commit_of(name, &listing));
        assert_eq!(found, [Some(&*a), Some(&*d), Some(&*b), None]);
    }
}
