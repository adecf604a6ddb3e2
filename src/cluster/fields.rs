//! Reading objects of any kind as JSON, where an absent field is empty, zero or false.

use serde_json::Value;

pub trait Fields {
    /// The string at a JSON pointer.
    fn text(&self, pointer: &str) -> &str;
    fn number(&self, pointer: &str) -> Option<i64>;
    fn items(&self, pointer: &str) -> &[Value];
    fn label(&self, key: &str) -> Option<&str>;

    fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    fn uid(&self) -> &str {
        self.text("/metadata/uid")
    }

    fn is_terminating(&self) -> bool {
        !self.text("/metadata/deletionTimestamp").is_empty()
    }

    fn condition(&self, name: &str) -> Option<&Value> {
        self.items("/status/conditions").iter().find(|found| found.text("/type").eq_ignore_ascii_case(name))
    }

    fn true_condition(&self, name: &str) -> Option<&Value> {
        self.condition(name).filter(|condition| condition["status"] == "True")
    }

    /// The reference to the object that controls this one.
    fn controller(&self) -> Option<&Value> {
        self.items("/metadata/ownerReferences").iter().find(|owner| owner["controller"] == true)
    }

    fn finalizers(&self) -> Vec<&str> {
        self.items("/metadata/finalizers").iter().filter_map(Value::as_str).collect()
    }
}

impl Fields for Value {
    fn text(&self, pointer: &str) -> &str {
        self.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
    }

    fn number(&self, pointer: &str) -> Option<i64> {
        self.pointer(pointer).and_then(Value::as_i64)
    }

    fn items(&self, pointer: &str) -> &[Value] {
        self.pointer(pointer).and_then(Value::as_array).map_or(&[], Vec::as_slice)
    }

    fn label(&self, key: &str) -> Option<&str> {
        self["metadata"]["labels"][key].as_str()
    }
}
