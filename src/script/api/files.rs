//! Files on this machine.

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Mutex;

use rhai::Dynamic;
use serde_json::Value;

use crate::error::{Context, Kind};
use crate::script::primitive::{Api, Call, Outcome};
use crate::script::value::{FromScript, to_masked_json};
use crate::sync::lock;
use crate::watchdog::Watchdog;
use crate::{files, secret, text, yaml};

const REVEAL: (&str, &str) = ("reveal", "Leave secrets unmasked, in a file that a program needs them in.");

pub fn declare(api: &mut Api) {
    api.topic("Files");

    api.declare("read_text(path)", "Reads a UTF-8 file of at most 16 MiB.")
        .option("first_bytes", "Read only so many, of a file of any size and content, such as a log.")
        .example(r#"write_text("note.txt", "hello"); read_text("note.txt")"#)
        .bind(|call: &Call, path: PathBuf| {
            Ok(call
                .option("first_bytes")?
                .map_or_else(|| text::read(&path), |most: usize| text::read_start(&path, most as u64))?)
        });

    api.declare("read_yaml(path)", "Reads a file of one YAML document.")
        .example(r#"write_text("team.yaml", "gpus: 8"); read_yaml("team.yaml").gpus"#)
        .bind(|_: &Call, path: PathBuf| Ok(yaml::parse(&text::read(&path)?, &path.display().to_string())?));

    api.declare("read_json(path)", "Reads a JSON file.")
        .example(r#"write_json("team.json", #{ gpus: 8 }); read_json("team.json").gpus"#)
        .bind(|_: &Call, path: PathBuf| {
            Ok(serde_json::from_str::<Value>(&text::read(&path)?).context(Kind::Input, path.display())?)
        });

    api.declare("list_folder(path)", "The names of the files and folders directly in a folder, sorted.")
        .option("deep", "Give the paths of all that is under it, at any depth.")
        .example(r#"write_text("notes/a.txt", "hello"); list_folder("notes")"#)
        .bind(list);

    api.declare(
        "write_text(path, text)",
        "Writes a file whole or not at all, making its folders, with secrets masked.",
    )
    .options(&[REVEAL])
    .example(r#"write_text("out/note.txt", "hello")"#)
    .bind(|call: &Call, path: PathBuf, text: String| write(call, &path, &text));

    api.declare("append_text(path, text)", "Adds to the end of a file, with secrets masked.")
        .example(r#"append_text("notes.txt", "one more line\n")"#)
        .bind(|call: &Call, path: PathBuf, text: String| {
            if !call.dry_run(format_args!("add to {}", path.display())) {
                let file = fs::File::options().append(true).create(true).open(&path);
                let added = file.and_then(|mut file| file.write_all(secret::mask(&text).as_bytes()));
                added.context(Kind::Failed, format_args!("cannot add to {}", path.display()))?;
            }
            Ok(())
        });

    api.declare("env(name)", "An environment variable, or `()` if it is unset or empty.")
        .example(r#"env("HOME") ?? "/tmp""#)
        .bind(|_: &Call, name: String| Ok(std::env::var(name).ok().filter(|value| !value.is_empty())));

    api.declare("write_json(path, value)", "Like `write_text`, for a value as indented JSON.")
        .options(&[REVEAL])
        .example(r#"write_json("out/facts.json", #{ gpus: 8 })"#)
        .bind(|call: &Call, path: PathBuf, value: Dynamic| {
            let mut value = if reveals(call)? { Value::from_script(value)? } else { to_masked_json(value)? };
            if !reveals(call)? {
                secret::mask_strings(&mut value);
            }
            if !is_held_back(call, &path) {
                files::write_whole(&path, format!("{value:#}\n").as_bytes())?;
            }
            Ok(())
        });

    api.declare(
        "mask_files(path)",
        "Masks secrets in a file, or in all under a folder, that another program wrote.",
    )
    .example(r#"write_text("out/note.txt", "hello"); mask_files("out")"#)
    .bind(|call: &Call, path: PathBuf| {
        let action = format!("mask the secrets in {}", path.display());
        if !call.dry_run(&action) {
            secret::mask_files(&path).context(Kind::Failed, format_args!("cannot {action}"))?;
        }
        Ok(())
    });

    api.declare("path_exists(path)", "Whether there is a file or folder at the path.")
        .example(r#"path_exists("stdlib")"#)
        .bind(|_: &Call, path: PathBuf| match path.try_exists() {
            Err(error) if error.kind() == std::io::ErrorKind::NotADirectory => Ok(false),
            found => Ok(found.context(Kind::Failed, path.display())?),
        });

    api.declare("absolute_path(path)", "The path as it reads from any folder.")
        .example(r#"absolute_path("specs")"#)
        .bind(|_: &Call, path: PathBuf| Ok(std::path::absolute(&path).context(Kind::Input, path.display())?));

    api.declare(
        "temp_folder()",
        "A new folder that only this user can read, and that goes when llmd ends, even by `kill -9`. A dry run writes there too.",
    )
    .example(r#"write_text(temp_folder() + "/note.txt", "hello")"#)
    .bind(temp_folder);

    api.declare("move_path(from, to)", "Renames a file or folder within one file system.")
        .example(r#"write_text("draft.txt", "hello"); move_path("draft.txt", "final.txt")"#)
        .bind(|call: &Call, from: PathBuf, to: PathBuf| {
            let action = format!("move {} to {}", from.display(), to.display());
            if !call.dry_run(&action) {
                fs::rename(from, to).context(Kind::Failed, format_args!("cannot {action}"))?;
            }
            Ok(())
        });

    api.declare("remove_path(path)", "Removes a file, or a folder with all in it. Absent is fine.")
        .example(r#"remove_path("out")"#)
        .bind(remove);
}

/// The folder that holds all of a process's temporary ones.
#[derive(Default)]
struct TempRoot(Mutex<Option<PathBuf>>);

fn temp_folder(call: &Call) -> Outcome<PathBuf> {
    let private = |parent: &Path| {
        let made = tempfile::Builder::new()
            .prefix("llmd-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(parent);
        made.context(Kind::Failed, "cannot make a temporary folder")
    };
    let state = call.host.state::<TempRoot>();
    let mut root = lock(&state.0);
    let parent = match &*root {
        Some(parent) => parent,
        None => {
            let folder = private(&std::env::temp_dir())?;
            // A program that llmd ran may write there for a moment longer.
            let watchdog = Watchdog::start(r#"rm -rf -- "$1"; sleep 1; rm -rf -- "$1""#, folder.path())?;
            let path = folder.path().to_owned();
            call.host.at_exit(async move {
                drop(folder);
                watchdog.dismiss();
            });
            root.insert(path)
        }
    };
    Ok(private(parent)?.keep())
}

fn list(call: &Call, path: PathBuf) -> Outcome<Vec<String>> {
    let depth = if call.option("deep")?.unwrap_or(false) { usize::MAX } else { 1 };
    // With its dot, a file is an error and not an empty folder.
    let root = path.join(".");
    let entries = walkdir::WalkDir::new(&root).min_depth(1).max_depth(depth).into_iter();
    let name = |entry: walkdir::DirEntry| {
        entry.path().strip_prefix(&root).unwrap_or(entry.path()).display().to_string()
    };
    let names: Result<_, _> = entries.map(|entry| entry.map(name)).collect();
    let mut names: Vec<String> =
        names.context(Kind::Input, format_args!("cannot list {}", path.display()))?;
    names.sort();
    Ok(names)
}

fn write(call: &Call, path: &Path, text: &str) -> Outcome<()> {
    if !is_held_back(call, path) {
        let text = if reveals(call)? { text.into() } else { secret::mask_for(path, text) };
        files::write_whole(path, text.as_bytes())?;
    }
    Ok(())
}

/// A dry run writes only what goes when llmd ends.
fn is_held_back(call: &Call, path: &Path) -> bool {
    let is_temporary =
        lock(&call.host.state::<TempRoot>().0).as_ref().is_some_and(|root| path.starts_with(root))
            && !path.components().any(|part| part == Component::ParentDir);
    !is_temporary && call.dry_run(format_args!("write {}", path.display()))
}

fn reveals(call: &Call) -> Outcome<bool> {
    Ok(call.option(REVEAL.0)?.unwrap_or(false))
}

fn remove(call: &Call, path: PathBuf) -> Outcome<()> {
    let Ok(found) = path.symlink_metadata() else { return Ok(()) };
    if call.dry_run(format_args!("remove {}", path.display())) {
        return Ok(());
    }
    let removed = if found.is_dir() { fs::remove_dir_all(&path) } else { fs::remove_file(&path) };
    Ok(removed.context(Kind::Failed, format_args!("cannot remove {}", path.display()))?)
}
