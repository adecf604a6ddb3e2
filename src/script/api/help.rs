//! `help` and the reference, both drawn from the declarations.

use std::sync::OnceLock;

use crate::error::Error;
use crate::progress;
use crate::script::primitive::{Api, Call, Catalog, Outcome, Primitive};

pub fn declare(api: &mut Api) {
    api.topic("Help");

    api.declare("help()", "Lists every primitive, by topic.").example("help()").bind(|call: &Call| {
        for topic in call.host.state::<OnceLock<Catalog>>().get().into_iter().flat_map(topics) {
            let signatures: Vec<&str> = topic.iter().map(|primitive| primitive.signature).collect();
            progress::data(format_args!("{}\n  {}", topic[0].topic, signatures.join("\n  ")));
        }
        Ok(())
    });

    api.declare("help(name)", "Shows a primitive's signature, options and example.")
        .example(r#"help("defer")"#)
        .bind(show);
}

fn show(call: &Call, name: String) -> Outcome<()> {
    let catalog = call.host.state::<OnceLock<Catalog>>();
    let primitives = || catalog.get().into_iter().flat_map(|catalog| &catalog.primitives);
    let entries: Vec<String> = primitives().filter(|p| p.name() == name).map(|p| entry(p)).collect();
    if entries.is_empty() {
        let error = Error::input(format!("there is no primitive `{name}`"));
        return Err(error.suggest(&name, primitives().map(|primitive| primitive.name())).into());
    }
    progress::data(entries.join("\n").trim_end());
    Ok(())
}

fn topics(catalog: &Catalog) -> impl Iterator<Item = &[std::sync::Arc<Primitive>]> {
    catalog.primitives.chunk_by(|a, b| a.topic == b.topic)
}

/// Markdown that also reads well on a terminal.
fn entry(primitive: &Primitive) -> String {
    let options: String =
        primitive.options.iter().map(|(name, doc)| format!("- `{name}`: {doc}\n")).collect();
    let options = if options.is_empty() {
        options
    } else {
        format!("Options, as a map after the arguments:\n{options}\n")
    };
    let example: String = primitive.example.lines().map(|line| format!("    {line}\n")).collect();
    format!("### `{}`\n\n{}\n\n{options}Example:\n\n{example}", primitive.signature, primitive.doc)
}

pub fn reference(catalog: &Catalog) -> String {
    let mut page = String::from(
        "# Script reference\n\nWritten by `llmd reference`, from the primitives' declarations.\n",
    );
    for topic in topics(catalog) {
        page += &format!("\n## {}\n", topic[0].topic);
        page.extend(topic.iter().map(|primitive| format!("\n{}", entry(primitive))));
    }
    page
}
