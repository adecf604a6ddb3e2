//! Finding modules, and the files beside them.

use std::path::{Path, PathBuf};

use crate::error::{Context, Error, Kind};
use crate::script::primitive::{Api, Call, Outcome};
use crate::script::source::{BUILT_IN, Sources};
use crate::script::{library, modules};

pub fn declare(api: &mut Api) {
    api.topic("Modules");

    api.declare(
        "function_named(name)",
        "A closure that calls the function `MODULE::FUNCTION` with its three arguments. Throws if there is none.",
    )
    .internal()
    .bind(|call: &Call, name: String| {
        let (engine, missing) = (call.context.engine(), || Error::input(format!("there is no function {name} with three parameters")));
        let (module, function) = name.split_once("::").ok_or_else(missing)?;
        let source = call.host.state::<Sources>().compile_module(engine, &modules::find(None, module)?)?;
        source.iter_functions().find(|own| own.name == function && own.params.len() == 3).ok_or_else(missing)?;
        engine.eval::<rhai::Dynamic>(&format!("|a, b, c| {{ import {module:?} as own; own::{function}(a, b, c) }}"))
    });

    api.declare("module_names(folder)", "The modules in a stdlib folder, a team's own included.")
        .example(r#"module_names("methods")"#)
        .bind(|_: &Call, folder: String| Ok(Vec::from_iter(library::names_in(&folder))));

    api.declare("module_path(folder, name)", "The path to import for a named module in a stdlib folder. Throws, with the nearest name, if there is none.")
        .example(r#"import module_path("methods", "local") as method;"#)
        .bind(|_: &Call, folder: String, name: String| {
            let names = library::names_in(&folder);
            if !names.contains(&name) {
                return Err(Error::input(format!("`{name}` is not one of the {folder}")).suggest(&name, names).into());
            }
            Ok(format!("{folder}/{name}"))
        });

    api.declare(
        "module_file(name)",
        "The full path of a file beside the script or module in which this call is written.",
    )
    .example(r#"module_file("values.yaml")"#)
    .bind(module_file);
}

fn module_file(call: &Call, name: PathBuf) -> Outcome<PathBuf> {
    let source = call.context.call_source().unwrap_or_default();
    if source.starts_with(BUILT_IN) {
        return Err(Error::input(format!("{source} is compiled in, so no file lies beside it")).into());
    }
    let path = Path::new(source).parent().unwrap_or(Path::new("")).join(name);
    Ok(std::path::absolute(&path).context(Kind::Input, path.display())?)
}
