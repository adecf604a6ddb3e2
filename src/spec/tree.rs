//! Dotted paths into nested maps, and the merge that every layer of a spec goes through.

use serde_json::{Map, Value};

pub fn get<'a>(root: &'a Value, path: &str) -> Option<&'a Value> {
    path.split('.').try_fold(root, |value, key| match value {
        Value::Array(items) => items.get(key.parse::<usize>().ok()?),
        _ => value.get(key),
    })
}

pub fn take(root: &mut Value, path: &str) -> Option<Value> {
    match path.split_once('.') {
        Some((key, rest)) => take(root.get_mut(key)?, rest),
        None => root.as_object_mut()?.shift_remove(path),
    }
}

pub fn put(root: &mut Value, path: &str, value: Value) {
    merge(root, path.rsplit('.').fold(value, |inner, key| map_of(key, inner)));
}

pub fn map_of(key: &str, value: Value) -> Value {
    Value::Object(Map::from_iter([(key.to_owned(), value)]))
}

pub fn join(path: &str, key: &str) -> String {
    if path.is_empty() { key.to_owned() } else { format!("{path}.{key}") }
}

/// Maps merge key by key, lists and scalars replace, and a null changes nothing.
pub fn merge(base: &mut Value, over: Value) {
    if !over.is_null() {
        crate::tree::merge(base, crate::tree::without_nulls(over));
    }
}

/// Whether a value asks for nothing: null, false or empty.
pub fn is_blank(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(map) => map.values().all(Value::is_null),
        _ => false,
    }
}

/// The dotted key of every value under `path` that is no map.
pub fn paths(value: &Value, path: &str) -> Vec<String> {
    match value {
        Value::Object(map) => map.iter().flat_map(|(key, item)| paths(item, &join(path, key))).collect(),
        Value::Null => Vec::new(),
        _ => vec![path.to_owned()],
    }
}

#[cfg(test)]
pub mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    pub fn seeded() -> ProptestConfig {
        ProptestConfig {
            cases: 200,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        }
    }

    /// Maps of few names, so that two often share keys.
    pub fn layer() -> impl Strategy<Value = Value> {
        let map = |inner| prop::collection::btree_map("[a-c]", inner, 1..4).prop_map(Value::from_iter);
        let leaf = prop_oneof![
            Just(Value::Null),
            any::<i8>().prop_map(Value::from),
            "[ -~é]{0,6}".prop_map(Value::from),
            prop::collection::vec(any::<bool>(), 0..3).prop_map(Value::from),
        ];
        map(leaf.prop_recursive(3, 12, 3, map).boxed())
    }

    pub fn leaves(value: &Value, path: &str) -> Vec<(String, Value)> {
        match value {
            Value::Object(map) => map.iter().flat_map(|(key, item)| leaves(item, &join(path, key))).collect(),
            Value::Null => Vec::new(),
            leaf => vec![(path.into(), leaf.clone())],
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_merge_has_every_value_of_the_upper_layer_and_the_rest_of_the_lower(base in layer(), over in layer()) {
            let mut merged = base.clone();
            merge(&mut merged, over.clone());
            let upper = leaves(&over, "");
            let is_covered = |path: &str| {
                get(&over, path).is_some_and(|value| !value.is_null())
                    || upper.iter().any(|(above, _)| path.starts_with(&format!("{above}.")))
            };
            let mut expected: Vec<_> = leaves(&base, "").into_iter().filter(|(path, _)| !is_covered(path)).collect();
            expected.extend(upper.clone());
            prop_assert_eq!(Value::from_iter(leaves(&merged, "")), Value::from_iter(expected));
        }
    }
}
