//! A checkpoint's `quantization_config`.

use std::collections::{BTreeMap, HashSet};

use regex::RegexSet;
use serde_json::Value;

use super::config::{Config, Gap, Reading, malformed};

const SPARED_LISTS: [&str; 5] =
    ["ignore", "modules_to_not_convert", "exclude_modules", "ignored_layers", "llm_int8_skip_modules"];
/// What checkpoints put before `layers`.
const ROOTS: [&str; 4] = ["language_model.model.", "model.language_model.", "model.", "backbone."];
/// The target that stands for every linear module of the layers.
const ANY: &str = "Linear";

pub struct Quantization {
    pub method: Option<String>,
    /// Of block FP8, whose blocks cannot be split between GPUs.
    pub block: Option<u64>,
    pub has_fp8_cache: bool,
    section: Config,
}

/// How the weights are stored, for a model without headers to say so.
pub struct Packing {
    spared: Modules,
    /// The bytes of a weight, with its scales and zero points. The first that holds a module decides.
    widths: Vec<(Modules, f64)>,
}

struct Modules {
    names: HashSet<String>,
    patterns: RegexSet,
}

impl Quantization {
    pub fn read(config: &Config) -> Reading<Option<Self>> {
        let Some(section) = config.section(&["quantization_config", "compression_config"])? else {
            return Ok(None);
        };
        let block = section.get("weight_block_size")[0]
            .as_u64()
            .or(groups(&section).find_map(|group| group["weights"]["block_structure"][0].as_u64()));
        Ok(Some(Self {
            method: section.text(&["quant_method"]).map(str::to_lowercase),
            block: block.filter(|block| *block > 0),
            has_fp8_cache: section.get("kv_cache_scheme")["num_bits"] == 8
                || section.text(&["kv_cache_quant_algo"]) == Some("FP8"),
            section,
        }))
    }

    pub fn is_mxfp4(&self) -> bool {
        self.method.as_deref() == Some("mxfp4")
    }

    pub fn packing(&self) -> Reading<Packing> {
        let width = |(targets, bytes): (Vec<&str>, Option<f64>)| match bytes {
            Some(bytes @ 0.1..=4.0) => Ok((Modules::new(targets)?, bytes)),
            Some(_) => Err(malformed("`quantization_config` has a bit width that cannot be")),
            None => Err(needs_headers("the size of its quantised weights")),
        };
        let mut schemes = self.schemes()?;
        schemes.sort_by_key(|(targets, _)| targets.contains(&ANY));
        Ok(Packing {
            spared: Modules::new(SPARED_LISTS.iter().flat_map(|key| texts(self.section.get(key))).collect())?,
            widths: schemes.into_iter().map(width).collect::<Reading<_>>()?,
        })
    }

    /// Targets, and the bytes of their weights if llmd knows the format.
    fn schemes(&self) -> Reading<Vec<(Vec<&str>, Option<f64>)>> {
        let section = &self.section;
        if let Some(modules) = section.get("quantized_layers").as_object() {
            let mut by_format = BTreeMap::<_, Vec<&str>>::new();
            for (name, scheme) in modules {
                by_format.entry(scheme["quant_algo"].as_str().unwrap_or_default()).or_default().push(name);
            }
            return Ok(by_format.into_iter().map(|(format, names)| (names, bytes_in(format))).collect());
        }
        if groups(section).next().is_some() {
            return Ok(groups(section).map(group_scheme).collect());
        }
        let method = self.method.as_deref().unwrap_or_default();
        let bytes = if method == "bitsandbytes" {
            Some(if section.flag("load_in_4bit")? == Some(true) { 0.5 + 4.0 / 64.0 } else { 1.0 })
        } else if let Some(bits) = section.number(&["bits"])? {
            Some(bits / 8.0 + per_group(2.0 + bits / 8.0, section.get("group_size")))
        } else {
            bytes_in(section.text(&["quant_algo"]).unwrap_or(method))
        };
        Ok(vec![(vec![if self.is_mxfp4() { "experts" } else { ANY }], bytes)])
    }
}

impl Packing {
    /// Of a weight in a module such as `layers.3.mlp.up_proj`. `None` if it stays unquantised.
    pub fn bytes_of(&self, module: &str) -> Option<f64> {
        let is_linear = |targets: &Modules| module.starts_with("layers.") && targets.names.contains(ANY);
        let (_, bytes) =
            self.widths.iter().find(|(targets, _)| is_linear(targets) || targets.holds(module))?;
        (!self.spared.holds(module)).then_some(*bytes)
    }
}

impl Modules {
    fn new(entries: Vec<&str>) -> Reading<Self> {
        let (patterns, names): (Vec<_>, Vec<_>) =
            entries.into_iter().partition(|name| name.starts_with("re:"));
        let within_model = |name: &str| {
            let name = ROOTS.iter().find_map(|root| name.strip_prefix(root)).unwrap_or(name);
            name.trim_matches(['*', '.']).to_owned()
        };
        Ok(Self {
            names: names.into_iter().map(within_model).collect(),
            // Python's patterns may look around, which these cannot.
            patterns: RegexSet::new(patterns.iter().map(|pattern| format!("^(?:{})", &pattern[3..])))
                .map_err(|_| needs_headers("which modules its patterns match"))?,
        })
    }

    /// A name is a run of the module's parts, with numbers or with `*` for them.
    fn holds(&self, module: &str) -> bool {
        let numbered: Vec<&str> = module.split('.').collect();
        let starred =
            numbered.iter().map(|part| if part.parse::<u64>().is_ok() { "*" } else { part }).collect();
        let is_named = |parts: &Vec<&str>| {
            (1..=parts.len())
                .flat_map(|run| parts.windows(run))
                .any(|run| self.names.contains(&run.join(".")))
        };
        [numbered, starred].iter().any(is_named)
            || ROOTS.iter().chain(&[""]).any(|root| self.patterns.is_match(&format!("{root}{module}")))
    }
}

pub fn needs_headers(what: &str) -> Gap {
    Gap::Unknown(format!("without safetensors headers, llmd cannot tell {what}"))
}

fn groups(section: &Config) -> impl Iterator<Item = &Value> {
    section.get("config_groups").as_object().into_iter().flat_map(|groups| groups.values())
}

fn texts(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str)
}

fn group_scheme(group: &Value) -> (Vec<&str>, Option<f64>) {
    let (targets, weights) = (&group["targets"], &group["weights"]);
    let scale = if weights["type"] == "float" { 1.0 } else { 2.0 };
    let bytes =
        weights["num_bits"].as_f64().map(|bits| bits / 8.0 + per_group(scale, &weights["group_size"]));
    (if targets.is_null() { vec![ANY] } else { texts(targets).collect() }, bytes)
}

fn per_group(bytes: f64, size: &Value) -> f64 {
    size.as_f64().filter(|size| *size > 0.0).map_or(0.0, |size| bytes / size)
}

/// The MX formats have a byte of scale for each 32 weights, and NVFP4 for each 16.
fn bytes_in(format: &str) -> Option<f64> {
    let widths =
        [("mxfp4", 0.5 + 1.0 / 32.0), ("nvfp4", 0.5 + 1.0 / 16.0), ("mxfp8", 1.0 + 1.0 / 32.0), ("fp8", 1.0)];
    widths.into_iter().find_map(|(name, bytes)| format.to_lowercase().contains(name).then_some(bytes))
}
