//! The tensors of a checkpoint, from the headers of its safetensors files.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use futures::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::name;
use super::source::{self, Source};
use crate::error::{Context, Error, Kind, Result};

const INDEX: &str = "model.safetensors.index.json";
const SINGLE: &str = "model.safetensors";
const MAX_INDEX_BYTES: u64 = 64 << 20;
const MAX_HEADER_BYTES: u64 = 24 << 20;
const MAX_SHARDS: usize = 4096;
/// Far above any model, and low enough that callers' sums are exact even as floats.
const MAX_CHECKPOINT_BYTES: u64 = 1 << 50;
/// Holds nearly every header, so that a shard costs one request.
const FIRST_READ: u64 = 256 << 10;
const CONCURRENT_READS: usize = 16;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tensor {
    /// The experts of a layer are one entry: `model.layers.3.mlp.experts.*.up_proj.weight`.
    pub name: String,
    /// As safetensors names it: `BF16`.
    pub dtype: String,
    pub dimensions: usize,
    pub bytes: u64,
}

#[derive(Deserialize)]
struct Index {
    weight_map: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct Entry {
    dtype: String,
    shape: Vec<u64>,
    data_offsets: (u64, u64),
}

/// `None` unless every file of one set is there: a part of the weights would be a wrong figure.
pub async fn read(source: &impl Source) -> Result<Option<Vec<Tensor>>> {
    let shards = shards(source).await?;
    if !shards.iter().all(|shard| source.has(shard)) {
        return Ok(None);
    }
    let mut headers = stream::iter(shards).map(|shard| header(source, shard)).buffered(CONCURRENT_READS);
    let mut summary = Summary::default();
    while let Some(header) = headers.next().await {
        let Some(tensors) = header? else { return Ok(None) };
        tensors.into_iter().try_for_each(|tensor| summary.add(tensor))?;
    }
    Ok(Some(summary.entries.into_values().collect::<Vec<_>>()).filter(|tensors| !tensors.is_empty()))
}

/// One copy of the weights, though a repository may hold several.
async fn shards(source: &impl Source) -> Result<BTreeSet<String>> {
    let shards: BTreeSet<String> = match source.whole(INDEX, MAX_INDEX_BYTES).await? {
        Some(content) if source::is_pointer(&content) => BTreeSet::new(),
        Some(content) => {
            let index: Index = serde_json::from_slice(source::without_bom(&content))
                .context(Kind::Input, format_args!("{INDEX} is malformed"))?;
            index.weight_map.into_values().collect()
        }
        None if source.has(SINGLE) => [SINGLE.into()].into(),
        None => {
            let is_mistral = |name: &String| {
                name.starts_with("consolidated") && name.ends_with(".safetensors") && !name.contains('/')
            };
            source.names().into_iter().filter(is_mistral).collect()
        }
    };
    if shards.len() > MAX_SHARDS {
        return Err(Error::input(format!("the checkpoint is over the limit of {MAX_SHARDS} files")));
    }
    shards.iter().try_for_each(|shard| name::check_file(shard)).map_err(|error| error.during(INDEX))?;
    Ok(shards)
}

/// A file starts with its header's length, in eight little-endian bytes, and then the header.
async fn header(source: &impl Source, shard: String) -> Result<Option<Vec<Tensor>>> {
    let start = source.start(&shard, FIRST_READ).await?;
    let Some(mut start) = start.filter(|start| !source::is_pointer(start)) else { return Ok(None) };
    let cut_short = || Error::input(format!("{shard} ends inside its header"));
    let length = u64::from_le_bytes(*start.first_chunk().ok_or_else(cut_short)?);
    source::check_size(&format!("the header of {shard}"), length, MAX_HEADER_BYTES)?;
    let end = 8 + length;
    if end > FIRST_READ {
        start = source.start(&shard, end).await?.unwrap_or_default();
    }
    let json = start.get(8..end as usize).ok_or_else(cut_short)?;
    parse(json).map(Some).map_err(|error| error.during(format_args!("the header of {shard} is malformed")))
}

fn parse(json: &[u8]) -> Result<Vec<Tensor>> {
    let mut entries: BTreeMap<String, &RawValue> =
        serde_json::from_slice(json).context(Kind::Input, "not a JSON object")?;
    entries.remove("__metadata__");
    let tensor = |(name, entry): (String, &RawValue)| {
        let Entry { dtype, shape, data_offsets: (begin, end) } =
            serde_json::from_str(entry.get()).context(Kind::Input, format_args!("{name:?}"))?;
        let bytes =
            end.checked_sub(begin).ok_or_else(|| Error::input(format!("{name:?} ends before it begins")))?;
        let needed = |width| shape.iter().fold(width, |product: u64, size| product.saturating_mul(*size));
        if element_bytes(&dtype).is_some_and(|width| needed(width) != bytes) {
            return Err(Error::input(format!(
                "{name:?} has {bytes} bytes, which its shape and dtype do not take"
            )));
        }
        Ok(Tensor { name, dtype, dimensions: shape.len(), bytes })
    };
    entries.into_iter().map(tensor).collect()
}

/// `None` for types of under a byte, and new ones.
fn element_bytes(dtype: &str) -> Option<u64> {
    match dtype {
        "F64" | "I64" | "U64" => Some(8),
        "F32" | "I32" | "U32" => Some(4),
        "F16" | "BF16" | "I16" | "U16" => Some(2),
        "I8" | "U8" | "BOOL" => Some(1),
        _ => dtype.starts_with("F8_").then_some(1),
    }
}

#[derive(Default)]
struct Summary {
    /// By name and dtype.
    entries: BTreeMap<(String, String), Tensor>,
    seen: HashSet<String>,
    bytes: u64,
}

impl Summary {
    fn add(&mut self, tensor: Tensor) -> Result<()> {
        // A tensor that two shards hold is loaded into one place.
        if !self.seen.insert(tensor.name.clone()) {
            return Ok(());
        }
        self.bytes = self.bytes.saturating_add(tensor.bytes);
        if self.bytes > MAX_CHECKPOINT_BYTES {
            return Err(Error::input(format!(
                "{:?} takes the checkpoint over the limit of 1 PiB",
                tensor.name
            )));
        }
        let (name, bytes) = (any_expert(&tensor.name), tensor.bytes);
        let key = (name.clone(), tensor.dtype.clone());
        self.entries.entry(key).or_insert(Tensor { name, bytes: 0, ..tensor }).bytes += bytes;
        Ok(())
    }
}

fn any_expert(name: &str) -> String {
    let mut parts: Vec<&str> = name.split('.').collect();
    for index in 1..parts.len() {
        if parts[index - 1] == "experts" && parts[index].parse::<u32>().is_ok() {
            parts[index] = "*";
        }
    }
    parts.join(".")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_experts_of_a_layer_are_one_entry() {
        let mut summary = Summary::default();
        for name in [
            "l.3.experts.0.up",
            "l.3.experts.17.up",
            "l.3.experts.17.up",
            "l.4.experts.0.up",
            "l.4.experts.up",
        ] {
            summary
                .add(Tensor { name: name.into(), dtype: "BF16".into(), dimensions: 2, bytes: 10 })
                .unwrap();
        }
        let entries: Vec<_> = summary.entries.values().map(|tensor| (&*tensor.name, tensor.bytes)).collect();
        assert_eq!(entries, [("l.3.experts.*.up", 20), ("l.4.experts.*.up", 10), ("l.4.experts.up", 10)]);
    }
}
