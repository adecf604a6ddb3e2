//! A checkpoint's `quantization_config`.

use std::collections::HashSet;

use regex::RegexSet;
use serde_json::Value;

use super::config::{Config, Gap, Reading, malformed};

pub struct Quantization {
    pub method: String,
    /// With scales and zero points. `None` for a method whose packing llmd does not know.
    bytes_per_weight: Option<f64>,
    /// Of block FP8, whose blocks cannot be split between GPUs.
    pub block: Option<u64>,
    pub has_fp8_cache: bool,
    spared: HashSet<String>,
    spared_patterns: RegexSet,
}

impl Quantization {
    pub fn read(config: &Config) -> Reading<Option<Self>> {
        let Some(section) = config.section(&["quantization_config", "compression_config"]) else {
            return Ok(None);
        };
        let method = section.text(&["quant_method"]).unwrap_or("unnamed").to_lowercase();
        let groups = section.get("config_groups").as_object();
        let scheme =
            groups.and_then(|groups| groups.values().next()).map_or(&Value::Null, |group| &group["weights"]);
        let block = section.get("weight_block_size")[0].as_u64().or(scheme["block_structure"][0].as_u64());
        let lists = ["ignore", "modules_to_not_convert", "exclude_modules", "ignored_layers"];
        let names =
            lists.iter().filter_map(|key| section.get(key).as_array()).flatten().filter_map(Value::as_str);
        let (patterns, names): (Vec<_>, Vec<_>) = names.partition(|name| name.starts_with("re:"));
        let patterns = RegexSet::new(patterns.iter().map(|pattern| format!("^(?:{})", &pattern[3..])));
        Ok(Some(Self {
            bytes_per_weight: bytes_per_weight(&method, &section, scheme),
            block: block.filter(|block| *block > 0),
            has_fp8_cache: section.get("kv_cache_scheme")["num_bits"] == 8
                || section.text(&["kv_cache_quant_algo"]) == Some("FP8"),
            spared: names.into_iter().map(|name| within_model(name).to_owned()).collect(),
            // Python's patterns may look around, which these cannot. The checkpoint's headers need none.
            spared_patterns: patterns.unwrap_or_else(|_| RegexSet::empty()),
            method,
        }))
    }

    /// What a weight of this linear module takes, or `None` if the module stays unquantised.
    pub fn bytes_of(&self, module: &str) -> Reading<Option<f64>> {
        let bytes = self.bytes_per_weight.ok_or_else(|| {
            Gap::Unknown(format!(
                "without safetensors headers, the size of `{}` weights is not known",
                self.method
            ))
        })?;
        if !(0.1..=4.0).contains(&bytes) {
            return Err(malformed("`quantization_config` has a bit width that cannot be"));
        }
        let is_spared = self.spared_patterns.is_match(module)
            || self.lists(module)
            || (self.method == "mxfp4" && !module.contains(".experts"));
        Ok((!is_spared).then_some(bytes))
    }

    /// An entry names a run of the module's parts, with the layer's number or a `*`.
    fn lists(&self, module: &str) -> bool {
        let numbered: Vec<&str> = module.split('.').collect();
        let starred =
            numbered.iter().map(|part| if part.parse::<u64>().is_ok() { "*" } else { part }).collect();
        [numbered, starred].iter().any(|parts: &Vec<&str>| {
            (1..=parts.len())
                .flat_map(|run| parts.windows(run))
                .any(|run| self.spared.contains(&run.join(".")))
        })
    }
}

fn within_model(name: &str) -> &str {
    let prefixes = ["language_model.model.", "model.language_model.", "model."];
    let name = prefixes.iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(name);
    name.trim_start_matches(['*', '.']).trim_end_matches(['*', '.'])
}

fn bytes_per_weight(method: &str, section: &Config, scheme: &Value) -> Option<f64> {
    let per_group =
        |bytes: f64, size: &Value| size.as_f64().filter(|size| *size > 0.0).map_or(0.0, |size| bytes / size);
    if let Some(bits) = scheme["num_bits"].as_f64() {
        let scale = if scheme["type"] == "float" { 1.0 } else { 2.0 };
        return Some(bits / 8.0 + per_group(scale, &scheme["group_size"]));
    }
    match (method, section.text(&["quant_algo"])) {
        ("fp8" | "fbgemm_fp8", _) | (_, Some("FP8")) => Some(1.0),
        // A byte of scale for each 32 weights, or each 16.
        ("mxfp4", _) => Some(0.5 + 1.0 / 32.0),
        (_, Some("NVFP4")) => Some(0.5 + 1.0 / 16.0),
        ("bitsandbytes", _) => {
            Some(if section.flag("load_in_4bit") == Some(true) { 0.5 + 4.0 / 64.0 } else { 1.0 })
        }
        _ => {
            let packed = section.get("bits").as_f64()? / 8.0;
            Some(packed + per_group(2.0 + packed, section.get("group_size")))
        }
    }
}
