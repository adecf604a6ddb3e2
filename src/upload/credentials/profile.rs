//! The chosen AWS profile, from the `config` and `credentials` files, and the variables that override it.

use std::collections::HashMap;
use std::path::PathBuf;

use crate::error::{Error, Result};
use crate::text;
use crate::upload::variable;

/// A key that is nested under another is `outer.inner`.
type Section = HashMap<String, String>;

pub struct Profile {
    pub name: String,
    keys: Section,
    services: Section,
}

impl Profile {
    pub fn load() -> Result<Self> {
        let chosen = variable("AWS_PROFILE").or_else(|| variable("AWS_DEFAULT_PROFILE"));
        let name = chosen.clone().unwrap_or_else(|| "default".into());
        let mut config = read("AWS_CONFIG_FILE", "config")?;
        let found = [
            config.remove("default").filter(|_| name == "default"),
            config.remove(&format!("profile {name}")),
            read("AWS_SHARED_CREDENTIALS_FILE", "credentials")?.remove(&name),
        ];
        if chosen.is_some() && found.iter().all(Option::is_none) {
            return Err(Error::input(format!(
                "neither the AWS config nor the credentials file has a profile `{name}`"
            )));
        }
        let keys: Section = found.into_iter().flatten().flatten().collect();
        let services = keys.get("services").and_then(|name| config.remove(&format!("services {name}")));
        Ok(Self { name, keys, services: services.unwrap_or_default() })
    }

    pub fn get(&self, key: &str) -> Option<String> {
        self.keys.get(key).cloned()
    }

    pub fn region(&self) -> Result<String> {
        let region =
            variable("AWS_REGION").or_else(|| variable("AWS_DEFAULT_REGION")).or_else(|| self.get("region"));
        let region = region.unwrap_or_else(|| "us-east-1".into());
        if !region.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)) {
            return Err(Error::input(format!("{region:?} is not the name of a region")));
        }
        Ok(region)
    }

    pub fn endpoint(&self, service: &str) -> Option<String> {
        let nested = format!("{service}.endpoint_url");
        variable(&format!("AWS_ENDPOINT_URL_{}", service.to_uppercase()))
            .or_else(|| variable("AWS_ENDPOINT_URL"))
            .or_else(|| self.services.get(&nested).cloned())
            .or_else(|| self.get(&nested))
            .or_else(|| self.get("endpoint_url"))
    }
}

fn read(override_name: &str, file: &str) -> Result<HashMap<String, Section>> {
    let path = variable(override_name)
        .map(PathBuf::from)
        .or_else(|| Some(std::env::home_dir()?.join(".aws").join(file)));
    let text = path.filter(|path| path.is_file()).map(|path| text::read(&path)).transpose()?;
    Ok(sections(&text.unwrap_or_default()))
}

fn sections(text: &str) -> HashMap<String, Section> {
    let mut sections = HashMap::<String, Section>::new();
    let mut title = String::new();
    // The last key that had no value, and how far it was indented.
    let mut outer: Option<(String, usize)> = None;
    for raw in text.lines() {
        let (line, indent) = (raw.trim(), raw.len() - raw.trim_start().len());
        if let Some((inside, _)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            title = inside.split_whitespace().collect::<Vec<_>>().join(" ").replace('"', "");
            sections.entry(title.clone()).or_default();
            outer = None;
        } else if let Some((key, value)) = line.split_once('=').filter(|_| !line.starts_with(['#', ';'])) {
            let (key, value) = (key.trim().to_lowercase(), value.trim());
            outer = outer.filter(|(_, depth)| indent > *depth);
            let key = outer.as_ref().map_or(key.clone(), |(outer, _)| format!("{outer}.{key}"));
            if value.is_empty() {
                outer = outer.or(Some((key, indent)));
            } else {
                sections.entry(title.clone()).or_default().insert(key, value.into());
            }
        }
    }
    sections
}
