//! Checks an object's fields by reading it as k8s-openapi's type, which names the fields of each part.

use std::vec::IntoIter;

use http::StatusCode;
use k8s_openapi::api::{apps::v1 as apps, batch::v1 as batch, core::v1 as core};
use serde::de::value::{Error, MapDeserializer, SeqDeserializer};
use serde::de::{Deserialize, Deserializer, Error as _, IntoDeserializer, Visitor};
use serde_json::{Map, Value};

use super::Answer;
use crate::cluster::kinds::Resource;
use crate::error::nearest;

/// Refuses a field that is unknown or of the wrong type, in the kinds that a method mostly makes.
pub fn check(resource: &Resource, object: &Value) -> Answer<()> {
    let strict = Strict { value: object, path: String::new() };
    let read = match resource.kind.as_str() {
        _ if !resource.is_common() => Ok(()),
        "ConfigMap" => core::ConfigMap::deserialize(strict).map(drop),
        "DaemonSet" => apps::DaemonSet::deserialize(strict).map(drop),
        "Deployment" => apps::Deployment::deserialize(strict).map(drop),
        "Job" => batch::Job::deserialize(strict).map(drop),
        "PersistentVolumeClaim" => core::PersistentVolumeClaim::deserialize(strict).map(drop),
        "Pod" => core::Pod::deserialize(strict).map(drop),
        "Secret" => core::Secret::deserialize(strict).map(drop),
        "Service" => core::Service::deserialize(strict).map(drop),
        "StatefulSet" => apps::StatefulSet::deserialize(strict).map(drop),
        _ => Ok(()),
    };
    read.map_err(|error| (StatusCode::BAD_REQUEST, error.to_string()))
}

struct Strict<'a> {
    value: &'a Value,
    path: String,
}

impl<'a> Strict<'a> {
    fn inner(&self, key: impl std::fmt::Display, value: &'a Value) -> Self {
        Self { value, path: format!("{}.{key}", self.path) }
    }

    // Outside the generic functions, these are compiled once and not for each of some hundred types.
    fn items(&self, items: &'a [Value]) -> SeqDeserializer<IntoIter<Self>, Error> {
        let items: Vec<_> = items.iter().enumerate().map(|(index, item)| self.inner(index, item)).collect();
        SeqDeserializer::new(items.into_iter())
    }

    fn fields<'de>(
        &self,
        fields: &'a Map<String, Value>,
    ) -> MapDeserializer<'de, IntoIter<(&'a str, Self)>, Error> {
        let fields: Vec<_> =
            fields.iter().map(|(key, value)| (key.as_str(), self.inner(key, value))).collect();
        MapDeserializer::new(fields.into_iter())
    }

    /// The innermost part that an error passes through names itself.
    fn placed(&self, error: Error) -> Error {
        match error.to_string() {
            placed if placed.starts_with('.') => Error::custom(placed),
            problem => Error::custom(format!("{}: {problem}", self.path)),
        }
    }

    fn require_known(&self, fields: &[&str]) -> Result<(), Error> {
        let mut keys = self.value.as_object().into_iter().flat_map(|object| object.keys());
        let Some(key) = keys.find(|key| !fields.contains(&key.as_str())) else { return Ok(()) };
        let meant = nearest(key, fields.iter().copied()).map(|field| format!("; did you mean `{field}`?"));
        Err(Error::custom(format!("{}.{key}: unknown field{}", self.path, meant.unwrap_or_default())))
    }
}

impl<'de> IntoDeserializer<'de> for Strict<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'de> Deserializer<'de> for Strict<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let read = match self.value {
            Value::Null => visitor.visit_unit(),
            Value::Bool(truth) => visitor.visit_bool(*truth),
            Value::Number(number) => match number.as_i64() {
                Some(whole) => visitor.visit_i64(whole),
                None => visitor.visit_f64(number.as_f64().unwrap_or_default()),
            },
            Value::String(text) => visitor.visit_str(text),
            Value::Array(items) => visitor.visit_seq(self.items(items)),
            Value::Object(fields) => visitor.visit_map(self.fields(fields)),
        };
        read.map_err(|error| self.placed(error))
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.value.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &str, visitor: V) -> Result<V::Value, Error> {
        // Kubernetes takes a number for a quantity, which k8s-openapi reads only as text.
        let as_text = (name == "Quantity" && self.value.is_number()).then(|| self.value.to_string().into());
        visitor
            .visit_newtype_struct(Strict { value: as_text.as_ref().unwrap_or(self.value), path: self.path })
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: &[&str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.require_known(fields)?;
        self.deserialize_any(visitor)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct seq tuple
        tuple_struct map enum identifier ignored_any
    }
}
