//! No-break spaces and their kin, which come with text that is pasted from a web page or a chat.

use std::borrow::Cow;

use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle};

fn is_odd_space(character: char) -> bool {
    matches!(character, '\u{a0}' | '\u{2000}'..='\u{200a}' | '\u{202f}' | '\u{3000}')
}

/// If any such space stands where YAML needs a plain one, all become plain but those between quotes.
pub fn mended(text: &str) -> Cow<'_, str> {
    if !text.contains(is_odd_space) {
        return text.into();
    }
    let written: Vec<char> = text.chars().collect();
    let mut plain: Vec<char> = written.iter().map(|&c| if is_odd_space(c) { ' ' } else { c }).collect();
    let mut is_content = vec![false; written.len()];
    for event in Parser::new_from_str(&String::from_iter(&plain)) {
        let Ok((event, span)) = event else { return text.into() };
        let range = span.start.index()..span.end.index().min(written.len());
        match event {
            Event::Scalar(_, ScalarStyle::SingleQuoted | ScalarStyle::DoubleQuoted, ..) => {
                plain[range.clone()].copy_from_slice(&written[range.clone()]);
                is_content[range].fill(true);
            }
            Event::Scalar(..) | Event::Comment(..) => is_content[range].fill(true),
            _ => {}
        }
    }
    let is_pasted = written.iter().zip(is_content).any(|(&c, is_content)| is_odd_space(c) && !is_content);
    if is_pasted { String::from_iter(plain).into() } else { text.into() }
}
