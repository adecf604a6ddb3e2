//! The stand-in's objects, and the record of what was written.

use std::collections::BTreeMap;

use http::StatusCode;
use serde_json::{Value, json};

use super::{Answer, controllers, fields, kinds, selectors};
use crate::cluster::fields::Fields;
use crate::cluster::kinds::{Resource, Target};

/// What a URL names. An empty name or namespace stands for all.
pub type Place = Target;

/// The labels of what llmd keeps for itself: a stack's record and its timer.
const BOOKKEEPING: [&str; 2] = ["llmd/record", "llmd/expiry"];

#[derive(Default)]
pub struct Store {
    /// By group, plural, namespace and name. Each has whether its status was given.
    objects: BTreeMap<[String; 4], (Value, bool)>,
    version: u64,
    pub changes: Vec<String>,
}

impl Place {
    pub(super) fn at(path: &str, served: &[Resource]) -> Answer<Self> {
        let within = |resource: &Resource| {
            let root = if resource.group().is_empty() { "api" } else { "apis" };
            let parts: Vec<_> =
                path.strip_prefix(&format!("/{root}/{}/", resource.api_version))?.split('/').collect();
            let (namespace, rest) = match parts.as_slice() {
                ["namespaces", namespace, rest @ ..] if !rest.is_empty() => (*namespace, rest),
                rest => ("", rest),
            };
            let name = rest.get(1).map_or("", |name| name).replace("%3A", ":");
            let place = Self { resource: resource.clone(), namespace: namespace.into(), name };
            (rest[0] == resource.plural).then_some((place, rest.len() > 2))
        };
        match served.iter().find_map(within) {
            Some((place, false)) => Ok(place),
            Some(_) => Err((StatusCode::BAD_REQUEST, "the stand-in runs no container".into())),
            None => Err((StatusCode::NOT_FOUND, format!("the stand-in has nothing at {path}"))),
        }
    }

    fn key(&self) -> [String; 4] {
        [self.resource.group(), &self.resource.plural, &self.namespace, &self.name].map(String::from)
    }
}

impl Store {
    pub fn with_one_node() -> Self {
        // An apply that may only create asks for version 1.
        let mut store = Self { version: 1, ..Self::default() };
        for object in controllers::first_objects() {
            let resource =
                store.kinds().into_iter().find(|kind| object["kind"] == kind.kind).expect("it is served");
            let place = Place { resource, namespace: String::new(), name: String::new() };
            store.create(place, object, true).expect("it is valid");
        }
        Self { changes: Vec::new(), ..store }
    }

    pub fn kinds(&self) -> Vec<Resource> {
        let objects = self.objects.values().map(|(object, _)| object);
        kinds::served(objects.filter(|object| object["kind"] == "CustomResourceDefinition"))
    }

    pub fn get(&self, place: &Place) -> Answer<&Value> {
        let found = self.objects.get(&place.key()).map(|(object, _)| object);
        found.ok_or_else(|| (StatusCode::NOT_FOUND, format!("{place} is not found")))
    }

    pub fn list(&self, place: &Place, labels: &str, fields: &str) -> Vec<&Value> {
        let wanted = place.key();
        let is_there =
            |key: &[String; 4]| key[..2] == wanted[..2] && ["", &key[2]].contains(&place.namespace.as_str());
        let objects = self.objects.iter().filter(|(key, _)| is_there(key)).map(|(_, (object, _))| object);
        objects
            .filter(|object| selectors::matches(labels, |key| object.label(key)))
            .filter(|object| {
                selectors::matches(fields, |key| Some(object.text(&format!("/{}", key.replace('.', "/")))))
            })
            .collect()
    }

    pub fn create(&mut self, mut place: Place, object: Value, is_kept: bool) -> Answer<Value> {
        place.name = object.name().into();
        match self.get(&place) {
            Ok(_) => Err((StatusCode::CONFLICT, format!("{place} already exists"))),
            Err(_) => self.put("create", &place, object, is_kept),
        }
    }

    pub fn patch(&mut self, place: &Place, media_type: &str, changes: Value, is_kept: bool) -> Answer<Value> {
        if media_type.contains("apply-patch") {
            return self.put("apply", place, changes, is_kept);
        }
        let mut object = self.get(place)?.clone();
        if media_type.contains("json-patch") {
            let invalid = |problem: String| (StatusCode::UNPROCESSABLE_ENTITY, problem);
            let steps: json_patch::Patch =
                serde_json::from_value(changes.clone()).map_err(|error| invalid(error.to_string()))?;
            json_patch::patch(&mut object, &steps).map_err(|error| invalid(error.to_string()))?;
        } else if !media_type.contains("strategic") {
            json_patch::merge(&mut object, &changes);
        } else if place.resource.group().contains('.') {
            return Err((
                StatusCode::UNSUPPORTED_MEDIA_TYPE,
                "a custom kind takes no strategic patch".into(),
            ));
        } else {
            let whole = with_whole_lists(&object, changes.clone());
            json_patch::merge(&mut object, &whole);
        }
        if !self.objects[&place.key()].1 && changes["status"].is_null() {
            object["status"] = Value::Null;
        }
        self.put("patch", place, object, is_kept)
    }

    pub fn put(&mut self, verb: &str, place: &Place, mut object: Value, is_kept: bool) -> Answer<Value> {
        fields::check(&place.resource, &object)?;
        self.version += 1;
        let created = json!({"uid": uuid::Uuid::new_v4().to_string(), "creationTimestamp": format!("{:.0}", jiff::Timestamp::now())});
        let live = self.get(place).ok().map(|live| &live["metadata"]);
        if let Some(live) = live {
            require_same(place, &object["metadata"], live)?;
        }
        for field in ["uid", "creationTimestamp"] {
            object["metadata"][field] = live.unwrap_or(&created)[field].clone();
        }
        object["metadata"]["resourceVersion"] = self.version.to_string().into();
        if place.resource.namespaced {
            object["metadata"]["namespace"] = place.namespace.as_str().into();
        }
        let has_status = !object["status"].is_null();
        object.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
        controllers::settle(&place.resource, &mut object);
        if is_kept {
            self.record(verb, place, &object);
            self.objects.insert(place.key(), (object.clone(), has_status));
        }
        Ok(object)
    }

    pub fn delete(&mut self, place: &Place, options: &Value) -> Answer<Value> {
        let object = self.get(place)?.clone();
        require_same(place, &options["preconditions"], &object["metadata"])?;
        self.record("delete", place, &object);
        self.objects.remove(&place.key());
        let mut owners = vec![object];
        while let Some(owner) = owners.pop().filter(|_| options["propagationPolicy"] != "Orphan") {
            let is_owned = |object: &Value| {
                object.items("/metadata/ownerReferences").iter().any(|own| own["uid"] == owner.uid())
            };
            owners.extend(
                self.objects.extract_if(.., |_, (object, _)| is_owned(object)).map(|(_, (object, _))| object),
            );
        }
        Ok(json!({"kind": "Status", "status": "Success"}))
    }

    fn record(&mut self, verb: &str, place: &Place, object: &Value) {
        if BOOKKEEPING.iter().all(|label| object.label(label).is_none()) {
            self.changes.push(format!("{verb} {place}"));
        }
    }
}

fn require_same(place: &Place, asked: &Value, live: &Value) -> Answer<()> {
    match ["uid", "resourceVersion"].iter().all(|field| asked[field].is_null() || asked[field] == live[field])
    {
        true => Ok(()),
        false => Err((StatusCode::CONFLICT, format!("{place} has changed"))),
    }
}

/// A strategic patch as a merge patch: each list of named items is given whole.
fn with_whole_lists(live: &Value, changes: Value) -> Value {
    match (live, changes) {
        (_, Value::Object(fields)) => fields
            .into_iter()
            .map(|(key, change)| (key.clone(), with_whole_lists(&live[key], change)))
            .collect(),
        (Value::Array(before), Value::Array(items))
            if !items.is_empty() && items.iter().all(|item| item["name"].is_string()) =>
        {
            let mut whole = before.clone();
            for item in items {
                match whole.iter_mut().find(|own| own["name"] == item["name"]) {
                    Some(own) => {
                        let changes = with_whole_lists(own, item);
                        json_patch::merge(own, &changes);
                    }
                    None => whole.push(item),
                }
            }
            whole.into()
        }
        (_, changes) => changes,
    }
}
