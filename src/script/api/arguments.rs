//! A script's own arguments: the words after `--`.

use rhai::{Array, Dynamic, Map};

use crate::error::{Error, Result};
use crate::script::primitive::{Api, Call};

pub fn declare(api: &mut Api) {
    api.declare("arguments()", "The words after `--` on the command line.")
        .example("arguments().len()")
        .bind(|call: &Call| Ok(call.host.flags.arguments.clone()));

    api.declare(
        "arguments(defaults)",
        "The defaults, with each `--name value` after `--` laid over them, and other names refused. A value takes its \
         default's type: a boolean is a switch, an array collects repeats, and `()` is text that may be left out.",
    )
    .example("arguments(#{ pods: 2, keep_logs: false }).pods")
    .bind(|call: &Call, defaults: Map| Ok(parse(&call.host.flags.arguments, defaults)?));
}

fn parse(words: &[String], mut defaults: Map) -> Result<Map> {
    let (mut given, mut words) = (Map::new(), words.iter().map(String::as_str));
    while let Some(word) = words.next() {
        let (flag, attached) = word.split_once('=').map_or((word, None), |(flag, text)| (flag, Some(text)));
        let Some((name, default)) = defaults.iter().find(|(name, _)| as_flag(name) == flag.replace('_', "-"))
        else {
            let known = defaults.keys().map(|name| as_flag(name));
            return Err(Error::input(format!("the script takes no argument `{flag}`")).suggest(flag, known));
        };
        let text = attached
            .or(default.is_bool().then_some("true"))
            .or_else(|| words.next().filter(|next| !next.starts_with("--")))
            .ok_or_else(|| Error::input(format!("{flag} needs a value")))?;
        let value = if let Ok(items) = default.as_array_ref() {
            let mut earlier: Array = given.remove(name).and_then(Dynamic::try_cast).unwrap_or_default();
            earlier.push(like(items.first().unwrap_or(&Dynamic::UNIT), flag, text)?);
            earlier.into()
        } else {
            like(default, flag, text)?
        };
        given.insert(name.clone(), value);
    }
    defaults.extend(given);
    Ok(defaults)
}

fn as_flag(name: &str) -> String {
    format!("--{}", name.replace('_', "-"))
}

fn like(default: &Dynamic, flag: &str, text: &str) -> Result<Dynamic> {
    let (value, expected) = if default.is_bool() {
        (text.to_lowercase().parse().ok().map(Dynamic::from_bool), "true or false")
    } else if default.is_int() {
        (text.parse().ok().map(Dynamic::from_int), "a whole number")
    } else if default.is_float() {
        (text.parse().ok().filter(|number: &f64| number.is_finite()).map(Dynamic::from_float), "a number")
    } else {
        return Ok(text.into());
    };
    value.ok_or_else(|| Error::input(format!("{flag} takes {expected}, not `{text}`")))
}
