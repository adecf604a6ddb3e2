//! Finds what was meant to replace a built-in, and so would do nothing without a word.

use std::path::Path;

use super::STDLIB;
use super::file::{File, Function};
use crate::error::Error;
use crate::{builtin, text};

/// llmd calls hooks by name, so a public function with any other name would never run.
const HOOKS: &str = "stdlib/hooks.rhai";

pub fn stray_functions(name: &str, file: &File, original: &File) -> Vec<Error> {
    let replaces =
        |own: &Function, other: &Function| !own.is_private && own.is(&other.name, other.parameters.len());
    let inherited =
        || original.functions.iter().filter(|other| !file.functions.iter().any(|own| replaces(own, other)));
    let stray = |own: &Function| {
        let must_be_hook = name == HOOKS && !own.is_private;
        let is_helper = !must_be_hook && file.calls(&own.name);
        if is_helper || original.functions.iter().any(|other| replaces(own, other)) {
            return None;
        }
        let problem = |words: String| Error::input(format!("{name}: `{}` {words}", own.name));
        let names = || inherited().map(|other| other.name.as_str());
        Some(match inherited().find(|other| other.name == own.name) {
            Some(_) if own.is_private => {
                problem("is private, so it replaces nothing".into()).hint("remove `private`")
            }
            Some(other) => problem(format!("must take ({})", other.parameters.join(", "))),
            None if must_be_hook => {
                problem("is neither a hook nor a `private fn`".into()).suggest(&own.name, names())
            }
            None => {
                let meant = text::nearest(&own.name, names())?;
                problem("replaces nothing".into())
                    .hint(format!("did you mean `{meant}`? If it is new, name it less alike"))
            }
        })
    };
    file.functions.iter().filter_map(stray).collect()
}

/// The built-in module that a file of the team's own is named much like.
pub fn namesake(path: &Path) -> Option<&'static str> {
    let own = path.strip_prefix(STDLIB).ok()?;
    if builtin::STDLIB.text(own.to_str()?).is_some() {
        return None;
    }
    let stem = |path: &'static str| Path::new(path).file_stem()?.to_str();
    let siblings =
        || builtin::STDLIB.paths().into_iter().filter(|path| Path::new(path).parent() == own.parent());
    let nearest = text::nearest(own.file_stem()?.to_str()?, siblings().filter_map(stem))?;
    siblings().find(|path| stem(path) == Some(nearest))
}
