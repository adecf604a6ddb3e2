//! The types of a spec's values, each accepting what people really write for it.

use serde::Deserialize;
use serde_json::Value;

use crate::text;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Type {
    Boolean,
    /// A boolean, or `auto`.
    Switch,
    Count,
    Positive,
    Seconds,
    SecondsOrZero,
    Number,
    Fraction,
    Text,
    Quantity,
    /// A map of resource names to quantities.
    Resources,
    /// A map of texts.
    Labels,
    /// A list of texts.
    Words,
    /// A list of maps.
    Objects,
    /// A list of maps that each have a `name`.
    Named,
    List,
    Map,
}

impl Type {
    pub fn of(default: &Value) -> Self {
        match default {
            Value::Bool(_) => Self::Boolean,
            Value::Number(number) if number.is_f64() => Self::Number,
            Value::Number(_) => Self::Count,
            Value::Null | Value::String(_) => Self::Text,
            Value::Array(_) => Self::List,
            Value::Object(_) => Self::Map,
        }
    }

    /// Without the advice for whoever has got it wrong.
    pub fn name(self) -> &'static str {
        if self == Self::Text { "text" } else { self.description() }
    }

    pub fn description(self) -> &'static str {
        match self {
            Self::Boolean => "true or false",
            Self::Switch => "true, false or auto",
            Self::Count => "a whole number, 0 or more",
            Self::Positive => "a whole number, 1 or more",
            Self::Seconds => "a second or more, as in 90 or 15m",
            Self::SecondsOrZero => "0, or a second or more, as in 90 or 15m",
            Self::Number => "a number",
            Self::Fraction => "a number from 0 to 1",
            Self::Text => "text (put a version such as 1.10 in quotes)",
            Self::Quantity => "a quantity, as in 4, 500m or 16Gi",
            Self::Resources | Self::Labels | Self::Map => "a map",
            Self::Words => "a list of texts",
            Self::Objects => "a list of maps",
            Self::Named => "a list of maps that each have a `name`",
            Self::List => "a list",
        }
    }

    /// The value in this type's one form, or `None` if it is something else. A map's entries are not read.
    pub fn read(self, value: &Value) -> Option<Value> {
        let all = |test: fn(&Value) -> bool| value.as_array()?.iter().all(test).then(|| value.clone());
        match self {
            Self::Switch if value == "auto" => Some(value.clone()),
            Self::Boolean | Self::Switch => boolean(value).map(Value::from),
            Self::Count => count(value).map(Value::from),
            Self::Positive => count(value).filter(|count| *count > 0).map(Value::from),
            Self::SecondsOrZero if number(value) == Some(0.0) => Some(0.into()),
            Self::Seconds | Self::SecondsOrZero => {
                let seconds = text::duration(&scalar(value)?).ok()?.as_secs_f64();
                (seconds >= 1.0).then(|| Value::from(seconds.ceil() as u64))
            }
            Self::Number => number(value).map(Value::from),
            Self::Fraction => number(value).filter(|share| (0.0..=1.0).contains(share)).map(Value::from),
            // A script or an experiment has already turned 1.10 into 1.1, which is another image tag.
            Self::Text if value.is_f64() => None,
            Self::Text => scalar(value).map(Value::from),
            Self::Quantity => scalar(value).filter(|text| is_quantity(text)).map(Value::from),
            Self::Words => value.as_array()?.iter().map(|word| scalar(word).map(Value::from)).collect(),
            Self::Objects => all(Value::is_object),
            Self::Named => all(|item| item["name"].is_string()),
            Self::List => all(|_| true),
            Self::Resources | Self::Labels | Self::Map => value.is_object().then(|| value.clone()),
        }
    }
}

pub fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Bool(_) | Value::Number(_) => Some(value.to_string()),
        _ => None,
    }
}

pub fn boolean(value: &Value) -> Option<bool> {
    match scalar(value)?.trim().to_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Some(true),
        "false" | "no" | "off" | "0" => Some(false),
        _ => None,
    }
}

fn number(value: &Value) -> Option<f64> {
    scalar(value)?.trim().parse().ok().filter(|number: &f64| number.is_finite())
}

fn count(value: &Value) -> Option<i32> {
    number(value).filter(|n| n.fract() == 0.0 && (0.0..=i32::MAX.into()).contains(n)).map(|n| n as i32)
}

fn is_quantity(text: &str) -> bool {
    const UNITS: [&str; 14] = ["", "m", "k", "M", "G", "T", "P", "E", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
    let amount = text.trim_end_matches(char::is_alphabetic);
    UNITS.contains(&&text[amount.len()..]) && amount.parse::<f64>().is_ok_and(|amount| amount >= 0.0)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn values_as_people_write_them_take_one_form() {
        for (kind, written, read) in [
            (Type::Boolean, json!("True"), json!(true)),
            (Type::Boolean, json!("no"), json!(false)),
            (Type::Count, json!("2"), json!(2)),
            (Type::Count, json!(2.0), json!(2)),
            (Type::Seconds, json!("15m"), json!(900)),
            (Type::SecondsOrZero, json!(0), json!(0)),
            (Type::Fraction, json!(0), json!(0.0)),
            (Type::Quantity, json!(0.5), json!("0.5")),
            (Type::Words, json!(["--port", 80]), json!(["--port", "80"])),
        ] {
            assert_eq!(kind.read(&written), Some(read), "{kind:?} {written}");
        }
    }

    #[test]
    fn values_of_another_type_are_refused() {
        for (kind, written) in [
            (Type::Boolean, json!("maybe")),
            (Type::Count, json!(-1)),
            (Type::Count, json!(1.5)),
            (Type::Count, json!(true)),
            (Type::Positive, json!(0)),
            (Type::Number, json!("NaN")),
            (Type::Fraction, json!(95)),
            (Type::Text, json!(1.10)),
            (Type::Quantity, json!("16GB")),
            (Type::Words, json!("--flag")),
            (Type::Named, json!([{"value": "1"}])),
        ] {
            assert_eq!(kind.read(&written), None, "{kind:?} {written}");
        }
    }
}
