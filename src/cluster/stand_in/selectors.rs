//! Label and field selectors.

use std::sync::LazyLock;

use regex::Regex;

static TERM: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(!?)([\w./-]+)(?:\s*(==?|!=)\s*([^,]*)|\s+(in|notin)\s*\(([^)]*)\))?")
        .expect("a fixed pattern")
});

/// `read` gives the value of a label or a field.
pub fn matches<'a>(selector: &str, read: impl Fn(&str) -> Option<&'a str>) -> bool {
    TERM.captures_iter(selector).all(|term| {
        let found = read(&term[2]);
        let Some((operator, values)) = term.get(3).zip(term.get(4)).or(term.get(5).zip(term.get(6))) else {
            return found.is_some() == term[1].is_empty();
        };
        let is_among = values.as_str().split(',').any(|value| Some(value.trim()) == found);
        is_among != ["!=", "notin"].contains(&operator.as_str())
    })
}

#[test]
fn every_form_of_term_is_understood() {
    let holds = |selector| matches(selector, |key| (key == "a.io/b").then_some("x"));
    assert!(["", "a.io/b", "a.io/b=x,!c", "a.io/b in (y, x),c!=x", "c notin (x)"].into_iter().all(holds));
    assert!(!["c", "!a.io/b", "a.io/b==y", "a.io/b notin (x),!c", "a.io/b=x,c=x"].into_iter().any(holds));
}
