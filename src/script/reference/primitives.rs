//! The primitives, as Markdown that also reads well on a terminal.

use std::sync::Arc;

use crate::script::primitive::{Catalog, Primitive};

pub fn page(catalog: &Catalog) -> String {
    let mut page = String::from(
        "# Script reference\n\nWritten by `llmd reference`, from the primitives' declarations. \
         The tests run every example.\nThe modules to import are in [stdlib.md](stdlib.md).\n",
    );
    for topic in topics(catalog) {
        page += &format!("\n## {}\n", topic[0].topic);
        page.extend(topic.iter().map(|primitive| format!("\n{}", entry(primitive))));
    }
    page
}

pub fn topics(catalog: &Catalog) -> impl Iterator<Item = &[Arc<Primitive>]> {
    catalog.primitives.chunk_by(|a, b| a.topic == b.topic)
}

pub fn entry(primitive: &Primitive) -> String {
    format!("### `{}`\n\n{}", primitive.signature, description(primitive, true))
}

pub fn description(primitive: &Primitive, with_options: bool) -> String {
    let mut text = format!("{}\n\n", primitive.doc);
    if with_options && !primitive.options.is_empty() {
        text += "Options, as a map after the arguments:\n";
        text.extend(primitive.options.iter().map(|(name, doc)| format!("- `{name}`: {doc}\n")));
        text += "\n";
    }
    text += "Example:\n\n";
    text.extend(primitive.example.lines().map(|line| format!("    {line}\n")));
    text
}
