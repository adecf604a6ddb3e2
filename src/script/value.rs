//! Conversions between script values and Rust values.

use std::any::TypeId;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use rhai::{Array, Dynamic, FnPtr, ImmutableString, Map};
use serde::Serialize;
use serde_json::Value;

use crate::error::{Context, Error, Kind, Result};
use crate::secret::{MASK, Secret};
use crate::text;

/// How deep maps and arrays may nest.
pub const MAX_DEPTH: usize = 256;

pub fn too_deep() -> Error {
    Error::input(format!("a value is nested more than {MAX_DEPTH} deep"))
        .hint("look for a loop that puts a value inside itself")
}

/// A Rust type that scripts hold and call methods on. It must be cheap to clone.
pub trait Handle: Clone + Send + Sync + 'static {
    const NAME: &'static str;

    /// How it prints.
    fn describe(&self) -> String;
}

impl Handle for Secret {
    const NAME: &'static str = "Secret";

    fn describe(&self) -> String {
        MASK.into()
    }
}

/// A type that a primitive takes as an argument or an option.
pub trait FromScript: Sized + 'static {
    /// Its name in the editor definitions.
    const TYPE: &'static str = "?";

    /// The script types that select this overload when it comes first. Any type by default, so that
    /// a wrong one gets an error that names the parameter.
    fn selectors() -> Vec<TypeId> {
        vec![TypeId::of::<Dynamic>()]
    }

    fn from_script(value: Dynamic) -> Result<Self>;
}

pub fn mismatch(expected: &str, found: &Dynamic) -> Error {
    let found = match found.type_name().rsplit("::").next().unwrap_or_default() {
        "i64" | "f64" => "a number",
        "string" => "a string",
        "array" => "an array",
        "map" => "a map",
        "Fn" => "a closure",
        other => other.trim_end_matches("Handle"),
    };
    Error::input(format!("expected {expected}, found {found}"))
}

fn cast<T: Clone + 'static>(value: Dynamic, expected: &str) -> Result<T> {
    value.try_cast_result().map_err(|found| mismatch(expected, &found))
}

macro_rules! native {
    ($($type:ty: $name:literal $expected:literal),*) => {$(
        impl FromScript for $type {
            const TYPE: &'static str = $name;

            fn from_script(value: Dynamic) -> Result<Self> {
                cast(value, $expected)
            }
        }

        impl IntoScript for $type {
            const TYPE: &'static str = $name;

            fn into_script(self) -> Dynamic {
                self.into()
            }
        }
    )*};
}

native!(bool: "bool" "true or false", String: "String" "a string", FnPtr: "FnPtr" "a closure", Dynamic: "?" "a value");

impl<H: Handle> FromScript for H {
    const TYPE: &'static str = H::NAME;

    fn selectors() -> Vec<TypeId> {
        vec![TypeId::of::<H>()]
    }

    fn from_script(value: Dynamic) -> Result<Self> {
        cast(value, H::NAME)
    }
}

impl FromScript for f64 {
    const TYPE: &'static str = "float";

    fn from_script(value: Dynamic) -> Result<Self> {
        value.as_int().map_or_else(|_| cast(value, "a number"), |whole| Ok(whole as f64))
    }
}

impl FromScript for i64 {
    const TYPE: &'static str = "int";

    fn from_script(value: Dynamic) -> Result<Self> {
        match value.as_float() {
            Ok(number) if number.fract() == 0.0 => Ok(number as i64),
            Ok(number) => Err(Error::input(format!("expected a whole number, found {number}"))),
            Err(_) => cast(value, "a whole number"),
        }
    }
}

impl FromScript for usize {
    const TYPE: &'static str = "int";

    fn from_script(value: Dynamic) -> Result<Self> {
        let number = i64::from_script(value)?;
        number.try_into().map_err(|_| Error::input(format!("expected zero or more, found {number}")))
    }
}

impl FromScript for Duration {
    // The numbers are named so that our `sleep` wins over Rhai's, which cannot be interrupted.
    fn selectors() -> Vec<TypeId> {
        vec![TypeId::of::<i64>(), TypeId::of::<f64>(), TypeId::of::<Dynamic>()]
    }

    fn from_script(value: Dynamic) -> Result<Self> {
        if value.is_string() || value.is_int() || value.is_float() {
            return text::duration(&value.to_string());
        }
        Err(mismatch("seconds or a duration such as \"2m\"", &value))
    }
}

impl FromScript for PathBuf {
    const TYPE: &'static str = "String";

    fn from_script(value: Dynamic) -> Result<Self> {
        cast::<ImmutableString>(value, "a path").map(|path| path.as_str().into())
    }
}

impl<T: FromScript> FromScript for Option<T> {
    fn from_script(value: Dynamic) -> Result<Self> {
        if value.is_unit() { Ok(None) } else { T::from_script(value).map(Some) }
    }
}

impl<T: FromScript> FromScript for Vec<T> {
    const TYPE: &'static str = "Array";

    fn from_script(value: Dynamic) -> Result<Self> {
        let items = cast::<Array>(value, "an array")?.into_iter().enumerate();
        items
            .map(|(index, item)| T::from_script(item).map_err(|e| e.during(format_args!("item {index}"))))
            .collect()
    }
}

impl FromScript for Map {
    const TYPE: &'static str = "Map";

    fn from_script(value: Dynamic) -> Result<Self> {
        cast(value, "a map")
    }
}

impl<T: FromScript> FromScript for BTreeMap<String, T> {
    fn from_script(value: Dynamic) -> Result<Self> {
        let entries = Map::from_script(value)?.into_iter();
        entries
            .map(|(key, item)| Ok((key.to_string(), T::from_script(item).map_err(|e| e.during(&key))?)))
            .collect()
    }
}

/// A string, number or secret, as the text of an argument, a variable or a header.
pub struct Word(pub String);

impl FromScript for Word {
    fn from_script(value: Dynamic) -> Result<Self> {
        if value.is_string() || value.is_int() || value.is_float() || value.is_bool() || value.is_char() {
            return Ok(Self(value.to_string()));
        }
        cast::<Secret>(value, "a string or a number").map(|secret| Self(secret.expose().into()))
    }
}

/// Secrets come out in the clear, for sending. Use [`to_masked_json`] for showing.
impl FromScript for Value {
    fn from_script(value: Dynamic) -> Result<Self> {
        to_json(value, 0, &|secret| secret.expose().into())
    }
}

pub fn to_masked_json(value: Dynamic) -> Result<Value> {
    to_json(value, 0, &Secret::describe)
}

fn to_json(value: Dynamic, depth: usize, secret_text: &dyn Fn(&Secret) -> String) -> Result<Value> {
    let value = value.flatten();
    if depth > MAX_DEPTH {
        Err(too_deep())
    } else if value.is_array() {
        cast::<Array>(value, "an array")?
            .into_iter()
            .map(|item| to_json(item, depth + 1, secret_text))
            .collect()
    } else if value.is_map() {
        let entries = Map::from_script(value)?.into_iter();
        entries
            .map(|(key, item)| {
                Ok((key.to_string(), to_json(item, depth + 1, secret_text).map_err(|e| e.during(&key))?))
            })
            .collect()
    } else if value.is::<Secret>() {
        Ok(secret_text(&Secret::from_script(value)?).into())
    } else if value.is_variant() || value.is_fnptr() {
        Err(mismatch("plain data", &value))
    } else {
        serde_json::to_value(&value).context(Kind::Input, "expected plain data")
    }
}

/// A type that a primitive returns.
pub trait IntoScript {
    /// Its name in the editor definitions.
    const TYPE: &'static str = "?";

    fn into_script(self) -> Dynamic;
}

macro_rules! into_dynamic {
    ($($type:ty: $name:literal),*) => {$(
        impl IntoScript for $type {
            const TYPE: &'static str = $name;

            fn into_script(self) -> Dynamic {
                self.into()
            }
        }
    )*};
}

into_dynamic!((): "()", i64: "int", f64: "float", Map: "Map", &'static str: "String");

impl<H: Handle> IntoScript for H {
    const TYPE: &'static str = H::NAME;

    fn into_script(self) -> Dynamic {
        Dynamic::from(self)
    }
}

impl IntoScript for PathBuf {
    const TYPE: &'static str = "String";

    fn into_script(self) -> Dynamic {
        self.display().to_string().into()
    }
}

impl<T: IntoScript> IntoScript for Option<T> {
    fn into_script(self) -> Dynamic {
        self.map_or(Dynamic::UNIT, T::into_script)
    }
}

impl<T: IntoScript> IntoScript for Vec<T> {
    const TYPE: &'static str = "Array";

    fn into_script(self) -> Dynamic {
        Dynamic::from_array(self.into_iter().map(T::into_script).collect())
    }
}

impl IntoScript for Value {
    fn into_script(self) -> Dynamic {
        match self {
            Value::Null => Dynamic::UNIT,
            Value::Bool(flag) => flag.into(),
            Value::Number(number) => {
                number.as_i64().map_or_else(|| number.as_f64().into_script(), Dynamic::from)
            }
            Value::String(text) => text.into(),
            Value::Array(items) => items.into_script(),
            Value::Object(entries) => Dynamic::from_map(
                entries.into_iter().map(|(key, item)| (key.into(), item.into_script())).collect(),
            ),
        }
    }
}

/// Hands a Rust structure to a script as plain data.
pub fn data(value: &impl Serialize) -> Result<Value> {
    serde_json::to_value(value).context(Kind::Failed, "cannot convert a result")
}
