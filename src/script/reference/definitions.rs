//! A `.d.rhai` file for editors, in the syntax that Rhai's `Definitions` writes.
//! Rhai cannot write it for us: it knows neither the names nor the docs of raw functions.

use super::primitives::description;
use super::stdlib::{Function, Module};
use crate::script::primitive::{Catalog, Primitive};

pub fn file(catalog: &Catalog, prelude: &Module) -> String {
    let mut file = String::from("// Written by `llmd reference --definitions`.\nmodule static;\n");
    for primitive in &catalog.primitives {
        file += &overload(primitive, false);
        if !primitive.options.is_empty() {
            file += &overload(primitive, true);
        }
    }
    file.extend(prelude.functions.iter().map(scripted));
    file
}

fn overload(primitive: &Primitive, with_options: bool) -> String {
    let typed = primitive.parameters().into_iter().zip(primitive.parameter_types.iter().copied());
    let parameters = typed.chain(with_options.then_some(("options", "Map")));
    let getter = if primitive.signature.contains('(') { "" } else { "get " };
    let name = format!("{getter}{}", primitive.name());
    definition(&description(primitive, with_options), &name, parameters, primitive.return_type)
}

fn scripted(function: &Function) -> String {
    let parameters = function.parameters.iter().map(|name| (name.as_str(), "?"));
    definition(&function.doc, &function.name, parameters, "?")
}

fn definition<'a>(
    doc: &str,
    name: &str,
    parameters: impl Iterator<Item = (&'a str, &'a str)>,
    returns: &str,
) -> String {
    let comment: String =
        doc.lines().map(|line| format!("/// {line}").trim_end().to_owned() + "\n").collect();
    let parameters: Vec<String> = parameters.map(|(name, kind)| format!("{name}: {kind}")).collect();
    format!("\n{comment}fn {name}({}) -> {returns};\n", parameters.join(", "))
}
