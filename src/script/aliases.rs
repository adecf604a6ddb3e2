//! Keeps a module's import aliases apart from those that mean another module elsewhere.
//!
//! When Rhai 1.28 makes a closure, it saves the imports of the whole call chain in reverse. In a closure inside a
//! callback, `pods::put` would then mean the `pods` of the module that called back. So a module with such an alias
//! is parsed again, with a suffix on it.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Mutex;

use rhai::{Engine, Token};

use crate::sync::lock;

const SUFFIX: char = '@';

thread_local! {
    static PARSING: RefCell<Parse> = RefCell::default();
}

/// What each alias has been seen to import, in the order of meeting.
#[derive(Default)]
pub struct Aliases(Mutex<HashMap<String, Vec<String>>>);

/// New names, by the number of their token. Rhai's positions go wrong after some raw strings.
#[derive(Default)]
pub struct Renames(HashMap<usize, String>);

#[derive(Default)]
struct Parse {
    renames: Renames,
    tokens: usize,
    last_name: Option<String>,
    /// The tokens since `import`, while its alias is still to come.
    importing: Option<String>,
    imports: HashMap<String, String>,
    /// Where an alias is declared, and each name that `::` follows.
    mentions: Vec<(usize, String)>,
}

#[allow(deprecated)] // Rhai marks its volatile calls so.
pub fn install(engine: &mut Engine) {
    engine.on_parse_token(|token, _, _| PARSING.with_borrow_mut(|parse| parse.take(token)));
}

impl Aliases {
    /// Calls `parse` with these renames in force. Also returns those that the file needs, if any.
    pub fn watching<T>(&self, renames: Renames, parse: impl FnOnce() -> T) -> (T, Option<Renames>) {
        PARSING.set(Parse { renames, ..Parse::default() });
        let parsed = parse();
        let Parse { imports, mentions, .. } = PARSING.take();
        let mut known = lock(&self.0);
        let rename = |(token, alias): (usize, String)| {
            let (import, meanings) = (imports.get(&alias)?, known.entry(alias.clone()).or_default());
            let number = meanings.iter().position(|meaning| meaning == import).unwrap_or_else(|| {
                meanings.push(import.clone());
                meanings.len() - 1
            });
            (number > 0).then(|| (token, format!("{alias}{SUFFIX}{number}")))
        };
        let needed: HashMap<_, _> = mentions.into_iter().filter_map(rename).collect();
        (parsed, (!needed.is_empty()).then_some(Renames(needed)))
    }
}

/// A message of Rhai's about `alias::name`, with the alias as the file has it.
pub fn as_written(message: &str) -> String {
    let parts = message.split_once(SUFFIX).and_then(|(alias, rest)| Some((alias, rest.split_once("::")?)));
    match parts {
        Some((alias, (number, name))) if number.parse::<usize>().is_ok() => format!("{alias}::{name}"),
        _ => message.into(),
    }
}

impl Parse {
    fn take(&mut self, token: Token) -> Token {
        self.tokens += 1;
        let before = self.last_name.take();
        if let Token::Identifier(name) = &token {
            self.last_name = Some(name.to_string());
        }
        if let Some(alias) = before.filter(|_| token == Token::DoubleColon) {
            self.mentions.push((self.tokens - 1, alias));
        }
        self.importing = match (self.importing.take(), &token) {
            (_, Token::Import) => Some(String::new()),
            (None, _) | (_, Token::SemiColon) => None,
            (Some(import), Token::Identifier(alias)) if import.ends_with(" As") => {
                self.imports.entry(alias.to_string()).or_default().push_str(&import);
                self.mentions.push((self.tokens, alias.to_string()));
                None
            }
            (Some(import), _) => Some(format!("{import} {token:?}")),
        };
        self.renames.0.remove(&self.tokens).map_or(token, |name| Token::Identifier(Box::new(name.into())))
    }
}
