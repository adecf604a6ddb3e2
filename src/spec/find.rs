//! From what follows `--spec` to a file's content.

use std::fs;
use std::path::{Path, PathBuf, absolute};

use crate::builtin::SPECS;
use crate::error::{Context, Error, Kind, Result};
use crate::{text, yaml};

/// Searched in this order, and before the built-in specs.
const FOLDERS: [&str; 3] = ["specs", "config/specification", "config/scenarios"];
const SUFFIXES: [&str; 4] = [".yaml.j2", ".yaml", ".yml", ".j2"];
const DEEPEST_FOLDER: usize = 4;

pub struct Source {
    /// The file's name without its suffix.
    pub stem: String,
    /// What errors call it.
    pub origin: String,
    /// What finds it again from any folder: an absolute path, or a built-in name.
    pub path: String,
    pub text: String,
}

struct Candidate {
    /// As in `cicd/gke`.
    name: String,
    file: File,
}

enum File {
    Disk(PathBuf),
    Builtin(&'static str),
}

/// Finds a spec by path, by `category/name` or by bare name.
pub fn find(wanted: &str, base: &Path) -> Result<Source> {
    let path = Path::new(wanted);
    if path.exists() && !path.is_dir() {
        return File::Disk(path.into()).read(base);
    }
    let name = without_suffix(wanted).unwrap_or(wanted);
    let name = name.strip_prefix("specs/").unwrap_or(name);
    let shelves = shelves(base);
    for shelf in &shelves {
        let mut found: Vec<_> = shelf.iter().filter(|spec| spec.name == name).collect();
        if found.is_empty() {
            found.extend(shelf.iter().filter(|spec| spec.name.ends_with(&format!("/{name}"))));
        }
        match found[..] {
            [] => {}
            [only] => return only.file.read(base),
            _ => {
                let files: Vec<_> = found.iter().map(|spec| spec.file.origin()).collect();
                return Err(Error::input(format!("more than one spec is called `{wanted}`"))
                    .hint(format!("choose from: {}", files.join(", "))));
            }
        }
    }
    let mut names: Vec<_> = shelves.iter().flatten().map(|spec| spec.name.as_str()).collect();
    names.sort_unstable();
    names.dedup();
    Err(Error::input(format!("there is no file or spec called `{wanted}`"))
        .hint(format!("give a path, or choose from: {}", names.join(", "))))
}

/// The spec used when none is named: the user's `specs/<name>.yaml`, else the built-in one.
pub fn fallback(file: &'static str, base: &Path) -> Result<Source> {
    let own = base.join("specs").join(file);
    if own.is_file() { File::Disk(own) } else { File::Builtin(file) }.read(base)
}

fn shelves(base: &Path) -> Vec<Vec<Candidate>> {
    let mut shelves = Vec::from(FOLDERS.map(|folder| on_disk(&base.join(folder), "")));
    let builtin = SPECS.paths().into_iter().filter_map(|path| candidate(path, File::Builtin(path)));
    shelves.push(builtin.collect());
    shelves
}

fn on_disk(folder: &Path, prefix: &str) -> Vec<Candidate> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let relative = format!("{prefix}{}", entry.file_name().to_string_lossy());
        if !entry.path().is_dir() {
            found.extend(candidate(&relative, File::Disk(entry.path())));
        } else if prefix.matches('/').count() < DEEPEST_FOLDER {
            found.extend(on_disk(&entry.path(), &format!("{relative}/")));
        }
    }
    found.sort_by(|a, b| a.name.cmp(&b.name));
    found
}

fn candidate(relative: &str, file: File) -> Option<Candidate> {
    let name = without_suffix(relative)?;
    let is_spec = !matches!(name, "defaults" | "schema") && !name.starts_with("workloads/");
    is_spec.then(|| Candidate { name: name.to_owned(), file })
}

fn without_suffix(name: &str) -> Option<&str> {
    SUFFIXES.iter().find_map(|suffix| name.strip_suffix(suffix))
}

impl File {
    fn origin(&self) -> String {
        match self {
            Self::Disk(path) => path.strip_prefix(".").unwrap_or(path).display().to_string(),
            Self::Builtin(path) => format!("built-in specs/{path}"),
        }
    }

    fn read(&self, base: &Path) -> Result<Source> {
        let origin = self.origin();
        let text = match self {
            Self::Disk(path) if origin.ends_with(".j2") => {
                return Self::Disk(pointed_at(path, base)?).read(base);
            }
            Self::Disk(path) => text::read(path)?,
            Self::Builtin(path) => SPECS.text(path).unwrap_or_default().to_owned(),
        };
        let file_name = origin.rsplit('/').next().unwrap_or_default();
        let stem = without_suffix(file_name).unwrap_or(file_name).to_owned();
        let path = match self {
            Self::Disk(path) => absolute(path).context(Kind::Input, &origin)?.display().to_string(),
            Self::Builtin(path) => without_suffix(path).unwrap_or(path).to_owned(),
        };
        Ok(Source { stem, path, text, origin })
    }
}

/// The scenario that an llm-d-benchmark specification points at. Its only variable is `base_dir`.
fn pointed_at(specification: &Path, base: &Path) -> Result<PathBuf> {
    const BASE: &str = "BASE_DIR";
    let origin = specification.display().to_string();
    let template = text::read(specification)?.replace("{{ base_dir }}", BASE).replace("{{base_dir}}", BASE);
    let is_plain = |line: &&str| !line.contains("set base_dir") && !line.trim_start().starts_with("{#");
    let plain: Vec<_> = template.lines().map(|line| if is_plain(&line) { line } else { "" }).collect();
    let document = yaml::parse(&plain.join("\n"), &origin)?;
    let scenario = document["scenario_file"]["path"].as_str().filter(|path| !path.ends_with(".j2"));
    let scenario = scenario.ok_or_else(|| {
        Error::input(format!("{origin} has no `scenario_file.path` that names a YAML file"))
            .hint("give the scenario itself to --spec")
    })?;
    let checkout = specification.ancestors().find(|folder| folder.ends_with(FOLDERS[1]));
    let base = checkout.and_then(|folder| folder.parent()?.parent()).unwrap_or(base);
    Ok(base.join(scenario.strip_prefix(&format!("{BASE}/")).unwrap_or(scenario)))
}
