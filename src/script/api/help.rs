//! `help`, which shows parts of the reference.

use std::sync::OnceLock;

use crate::error::{Error, Result};
use crate::progress;
use crate::script::engine::PRELUDE;
use crate::script::primitive::{Api, Call, Catalog, Outcome};
use crate::script::reference::{primitives, stdlib};

pub fn declare(api: &mut Api) {
    api.topic("Help");

    api.declare("help()", "Lists every primitive, by topic, and the stdlib's modules.")
        .example("help()")
        .bind(list);

    api.declare(
        "help(name)",
        "Describes a primitive (`get`, `k.get`), a handle's methods (`k`), a stdlib module (`phases`) or its function (`phases::standup`).",
    )
    .example(r#"help("defer")"#)
    .bind(show);
}

fn list(call: &Call) -> Outcome<()> {
    for topic in call.host.state::<OnceLock<Catalog>>().get().into_iter().flat_map(primitives::topics) {
        let signatures: Vec<&str> = topic.iter().map(|primitive| primitive.signature).collect();
        progress::data(format_args!("{}\n  {}", topic[0].topic, signatures.join("\n  ")));
    }
    let names = Vec::from_iter(stdlib::names());
    let rows: Vec<String> = names.chunks(4).map(|row| row.join(", ")).collect();
    progress::data(format_args!("Modules to import\n  {}", rows.join(",\n  ")));
    Ok(())
}

fn show(call: &Call, name: String) -> Outcome<()> {
    let entries = entries(call)?;
    let texts = entries.iter().filter(|entry| entry.names.contains(&name)).map(|entry| entry.text.as_str());
    let texts: Vec<&str> = texts.collect();
    if texts.is_empty() {
        let error = Error::input(format!("there is no primitive, module or function `{name}`"));
        // A bare `standup` is nearest to `phases::standup`, however many letters apart.
        let suffix = format!("::{name}");
        let known = || entries.iter().flat_map(|entry| &entry.names).map(String::as_str);
        let qualified: Vec<&str> = known().filter(|known| known.ends_with(&suffix)).collect();
        return Err(if qualified.is_empty() {
            error.suggest(&name, known()).into()
        } else {
            error.hint(format!("name its module: {}", qualified.join(", "))).into()
        });
    }
    progress::data(texts.join("\n").trim_end());
    Ok(())
}

/// A part of the reference, and the names that it answers to.
struct Entry {
    names: Vec<String>,
    text: String,
}

fn entries(call: &Call) -> Result<Vec<Entry>> {
    let catalog = call.host.state::<OnceLock<Catalog>>();
    let mut entries = Vec::new();
    for primitive in catalog.get().into_iter().flat_map(|catalog| &catalog.primitives) {
        let names = vec![primitive.name().into(), primitive.head().into()];
        entries.push(Entry { names, text: primitives::entry(primitive) });
        if let Some((receiver, _)) = primitive.head().split_once('.') {
            entries.push(Entry { names: vec![receiver.into()], text: primitive.signature.into() });
        }
    }
    for module in stdlib::modules()? {
        entries.push(Entry { names: vec![module.name.clone()], text: module.entry() });
        for function in &module.functions {
            let mut names = vec![format!("{}::{}", module.name, function.name)];
            names.extend((module.name == PRELUDE).then(|| function.name.clone()));
            entries.push(Entry { names, text: function.entry(&module.name) });
        }
    }
    Ok(entries)
}
