//! Finds what was meant to replace a built-in, and so would do nothing without a word.

use std::path::Path;

use super::file::{File, Function};
use super::{contract, moved};
use crate::builtin::STDLIB;
use crate::error::{Error, nearest};
use crate::script::library;

/// llmd calls hooks by name, so a public function with any other name would never run.
const HOOKS: &str = "hooks.rhai";

/// What the layers under a file have.
pub struct Originals<'a> {
    pub files: Vec<&'a File>,
    /// They are only the defaults of a plug-in, which may have any other function too.
    pub are_defaults: bool,
}

/// `is_mentioned` tells whether any of the team's files holds a text.
pub fn strays(
    name: &str,
    file: &File,
    originals: &Originals,
    is_mentioned: &dyn Fn(&str) -> bool,
) -> Vec<Error> {
    let below = || originals.files.iter().flat_map(|original| &original.functions);
    let replaces =
        |own: &Function, other: &Function| !own.is_private && own.is(&other.name, other.parameters.len());
    let inherited = || below().filter(|other| !file.functions.iter().any(|own| replaces(own, other)));
    let problem = |own: &str, words: &str| Error::input(format!("{name}: `{own}` {words}"));
    let unused = |own: &str| {
        let hint = format!("remove it, or move it to a module of your own; {}", moved::HINT);
        (!originals.are_defaults && !is_mentioned(&format!("::{own}")))
            .then(|| problem(own, "replaces nothing").hint(hint))
    };
    let stray = |own: &Function| {
        let must_be_hook = library::place_of(name).is_some_and(|(file, _)| file == HOOKS) && !own.is_private;
        let is_helper = !must_be_hook && file.calls(&own.name);
        if is_helper || below().any(|other| replaces(own, other)) || contract::names(name, own) {
            return None;
        }
        let names = || inherited().map(|other| other.name.as_str());
        match (inherited().find(|other| other.name == own.name), nearest(&own.name, names())) {
            (Some(_), _) if own.is_private => {
                Some(problem(&own.name, "is private, so it replaces nothing").hint("remove `private`"))
            }
            (Some(other), _) => {
                Some(problem(&own.name, &format!("must take ({})", other.parameters.join(", "))))
            }
            _ if must_be_hook => {
                Some(problem(&own.name, "is neither a hook nor a `private fn`").suggest(&own.name, names()))
            }
            (_, Some(meant)) => Some(
                problem(&own.name, "replaces nothing")
                    .hint(format!("did you mean `{meant}`? If it is new, name it less alike")),
            ),
            _ if own.is_private => None,
            _ => unused(&own.name),
        }
    };
    let is_new = |own: &&String| {
        originals.files.iter().all(|original| original.constants.iter().all(|(other, _)| other != *own))
    };
    let exported = file.constants.iter().filter(|(_, is_exported)| *is_exported).map(|(name, _)| name);
    file.functions
        .iter()
        .filter_map(stray)
        .chain(exported.filter(is_new).filter_map(|own| unused(own)))
        .collect()
}

/// For a file of the team's that has no built-in under it, and lies where only an override would.
pub fn orphan(name: &str, is_mentioned: &dyn Fn(&str) -> bool) -> Option<Error> {
    let file = library::place_of(name)?.0;
    let module = file.strip_suffix(".rhai").filter(|_| STDLIB.text(file).is_none())?;
    if let Some(now) = moved::to(module) {
        return Some(
            Error::input(format!("{name} replaces nothing: the module `{module}` is now `{now}`")).hint(
                format!("move your changes there or, if the file is your own, rename it; {}", moved::HINT),
            ),
        );
    }
    let folder = Path::new(module).parent()?.to_str()?;
    let is_llmds = module.starts_with("internal/")
        || (folder.contains('/') && STDLIB.text(&format!("{folder}.rhai")).is_some());
    let stem = Path::new(module).file_name()?.to_str()?;
    (is_llmds && !is_mentioned(&format!("/{stem}\""))).then(|| {
        Error::input(format!("{name} replaces nothing, and nothing imports it"))
            .suggest(stem, library::names_in(folder).iter().filter(|other| *other != stem))
    })
}

/// The built-in module that a file of the team's own is named much like, or would replace in another folder.
pub fn namesake(name: &str) -> Option<&'static str> {
    let own = Path::new(library::place_of(name)?.0);
    if STDLIB.text(own.to_str()?).is_some() {
        return None;
    }
    let stem = |path: &'static str| Path::new(path).file_stem()?.to_str();
    let siblings = || STDLIB.paths().into_iter().filter(|path| Path::new(path).parent() == own.parent());
    let misspelt = nearest(own.file_stem()?.to_str()?, siblings().filter_map(stem));
    siblings().find(|path| stem(path) == misspelt).or_else(|| misplaced(own))
}

fn misplaced(own: &Path) -> Option<&'static str> {
    let own = own.strip_prefix("stdlib").unwrap_or(own);
    let folder = own.parent()?.to_str()?;
    let folders = || ["phases"].into_iter().chain(contract::KINDS);
    let is_meant = |path: &Path| match folder {
        "" => folders().any(|other| path.parent() == Some(Path::new(other))),
        _ => path.parent() == nearest(folder, folders()).map(Path::new),
    };
    let mut namesakes =
        STDLIB.paths().into_iter().filter(|path| Path::new(path).file_name() == own.file_name());
    namesakes.find(|path| Path::new(path) == own || is_meant(Path::new(path)))
}
