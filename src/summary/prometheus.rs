//! A Prometheus page as text, and the few metrics of an engine that llmd follows.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

use crate::builtin::STDLIB;
use crate::error::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Metric {
    Running,
    Waiting,
    KvCacheUsage,
    PrefixQueries,
    PrefixHits,
    Preemptions,
    /// Those that have ended.
    Requests,
    InputTokens,
    OutputTokens,
    /// Prompt tokens whose KV cache came from another server.
    TransferredTokens,
    /// The size of the prefix cache, in tokens or else in blocks of `BlockSize`.
    CacheTokens,
    CacheBlocks,
    BlockSize,
    /// Of speculative decoding, as counters.
    Drafts,
    DraftTokens,
    AcceptedTokens,
    /// The same, where an engine has only gauges.
    AcceptanceRate,
    AcceptedLength,
    /// When the server's process started, which tells one server from another.
    Started,
}

/// What an engine calls each metric. Where a page has several of the names, the first counts.
/// A name may leave out the prefix before its colon, and may ask for one label's value. After a dot, it names the
/// label that holds the number.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct MetricNames {
    /// Where the engine's own server has its page, if not at `/metrics`.
    #[serde(skip_serializing_if = "Option::is_none")]
    path: Option<String>,
    /// A series that the page has from the start, where the counters appear only with the first request.
    #[serde(skip_serializing_if = "Option::is_none")]
    known_by: Option<String>,
    #[serde(flatten)]
    names: BTreeMap<Metric, Vec<String>>,
}

impl MetricNames {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// The page to try before the usual one at `url`, where a worker that wraps the engine still has it.
    pub fn own_page(&self, url: &str) -> Option<String> {
        let path = self.path.as_ref().filter(|path| !url.ends_with(*path))?;
        Some(format!("{}{path}", url.strip_suffix("/metrics")?))
    }
}

/// From every `metrics.yaml` of the stdlib, the engines' first. A load may meet any server, and has no scripts to ask.
static KNOWN_NAMES: LazyLock<Vec<MetricNames>> = LazyLock::new(|| {
    let files = STDLIB.paths().into_iter().filter(|path| path.ends_with("/metrics.yaml"));
    let read =
        |path| serde_saphyr::from_str(STDLIB.text(path).unwrap_or_default()).expect("built in, and tested");
    files.map(read).collect()
});

/// The ranks that hold parts of one model each report the same batch.
const MODEL_PARALLEL_RANKS: [&str; 5] = ["tp_rank", "pp_rank", "ep_rank", "moe_ep_rank", "attn_cp_rank"];

pub type Page = BTreeMap<Metric, f64>;
type Labels<'a> = BTreeMap<&'a str, &'a str>;

struct Sample<'a> {
    name: &'a str,
    labels: &'a str,
    value: f64,
}

/// Adds up the engines of one server. It is empty unless it is a model server's.
pub fn parse_page(text: &str, own_names: &MetricNames) -> Page {
    let (samples, mut page) = (samples(text), Page::new());
    let engines = || [own_names].into_iter().chain(&*KNOWN_NAMES);
    for (metric, names) in engines().flat_map(|engine| &engine.names) {
        if !page.contains_key(metric) {
            page.extend(
                names.iter().find_map(|name| Some((*metric, combine(*metric, series(&samples, name))?))),
            );
        }
    }
    if engines().filter_map(|engine| engine.known_by.as_ref()).any(|name| series(&samples, name).count() > 0)
    {
        page.entry(Metric::Requests).or_default();
    }
    if page.keys().eq(&[Metric::Started]) { Page::new() } else { page }
}

/// The sum of the series that a selector such as `name{label="value"}` matches, if there are any.
pub fn metric_sum(text: &str, selector: &str) -> Option<f64> {
    series(&samples(text), selector).reduce(|sum, value| sum + value)
}

/// Fails for one with another kind of match than `=`, which `series` would pass over.
pub fn check_selector(selector: &str) -> Result<()> {
    static FORM: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"^[\w:.]+(\{(\s*\w+="([^"\\]|\\.)*"\s*,?)*\s*\})?$"#).expect("a fixed pattern")
    });
    match FORM.is_match(selector) {
        true => Ok(()),
        false => {
            Err(Error::input(format!("the series `{selector}` is not like name or name{{label=\"value\"}}")))
        }
    }
}

/// The series of this name, by the value of one of their labels.
pub(super) fn values_by_label(text: &str, name: &str, label: &str) -> BTreeMap<String, f64> {
    let named = samples(text).into_iter().filter(|sample| sample.name == name);
    named.filter_map(|sample| Some((label_of(sample.labels, label)?.to_owned(), sample.value))).collect()
}

pub(super) fn label_of<'a>(line: &'a str, label: &str) -> Option<&'a str> {
    labels(line).get(label).copied()
}

/// A share is averaged, and a count is summed.
pub(super) fn combine(metric: Metric, values: impl Iterator<Item = f64>) -> Option<f64> {
    let (count, sum) = values.fold((0.0, 0.0), |(count, sum), value| (count + 1.0, sum + value));
    let is_averaged = matches!(
        metric,
        Metric::KvCacheUsage | Metric::BlockSize | Metric::AcceptanceRate | Metric::AcceptedLength
    );
    (count > 0.0).then(|| if is_averaged { sum / count } else { sum })
}

fn samples(text: &str) -> Vec<Sample<'_>> {
    let sample = |line| {
        let (name, rest) = str::split_at(line, str::find(line, ['{', ' '])?);
        let (labels, rest) = rest.rsplit_once('}').unwrap_or(("", rest));
        let value = rest.split_whitespace().next()?.parse().ok().filter(|value: &f64| value.is_finite())?;
        Some(Sample { name, labels, value })
    };
    text.lines().filter(|line| !line.starts_with('#')).filter_map(sample).collect()
}

/// One value for each engine or data-parallel rank.
fn series(samples: &[Sample], selector: &str) -> impl Iterator<Item = f64> + use<> {
    let (name, wanted) = selector.split_once('{').unwrap_or((selector, ""));
    let (name, holder) = name.split_once('.').map_or((name, None), |(name, label)| (name, Some(label)));
    let wanted = labels(wanted);
    let is_named =
        |own: &str| own.strip_suffix(name).is_some_and(|rest| rest.is_empty() || rest.ends_with(':'));
    let mut values = BTreeMap::<Labels, f64>::new();
    for sample in samples.iter().filter(|sample| is_named(sample.name)) {
        let mut own = labels(sample.labels);
        let number = holder.map_or(Some(sample.value), |label| own.get(label)?.parse().ok());
        if let Some(number) = number
            && wanted.iter().all(|(label, value)| own.get(label) == Some(value))
        {
            own.retain(|label, _| !MODEL_PARALLEL_RANKS.contains(label));
            values.entry(own).and_modify(|most| *most = most.max(number)).or_insert(number);
        }
    }
    // With priorities, SGLang gives each one's part beside a total whose priority is empty.
    let is_total = |labels: &Labels| labels.get("priority") == Some(&"");
    if values.keys().any(is_total) {
        values.retain(|labels, _| is_total(labels));
    }
    values.into_values().collect::<Vec<_>>().into_iter()
}

fn labels(text: &str) -> Labels<'_> {
    static LABEL: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"([a-zA-Z0-9_]+)="((?:[^"\\]|\\.)*)""#).expect("a fixed pattern"));
    LABEL.captures_iter(text).map(|found| found.extract().1).map(|[label, value]| (label, value)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_page(text: &str) -> Page {
        super::parse_page(text, &MetricNames::default())
    }

    #[test]
    fn engines_add_up_and_a_second_name_for_a_metric_is_not_counted_twice() {
        let page = parse_page(
            "# HELP vllm:num_requests_waiting Waiting: 9\n\
             vllm:num_requests_waiting{engine=\"0\",model_name=\"a} b\"} 2.0\n\
             vllm:num_requests_waiting{engine=\"1\"} 3e0 1700000000\n\
             vllm:num_requests_waiting_by_reason{reason=\"x\"} 7\n\
             vllm:kv_cache_usage_perc{engine=\"0\"} 0.25\nvllm:kv_cache_usage_perc{engine=\"1\"} 0.75\n\
             vllm:gpu_cache_usage_perc 0.9\nllamacpp:requests_processing NaN\n",
        );
        assert_eq!(page, Page::from([(Metric::Waiting, 5.0), (Metric::KvCacheUsage, 0.5)]));
    }

    #[test]
    fn only_data_parallel_ranks_add_up() {
        let running = |labels: fn(u32) -> String| {
            let lines = (0..8).map(|rank| format!("sglang:num_running_reqs{{{}}} 2.0\n", labels(rank)));
            parse_page(&lines.collect::<String>())[&Metric::Running]
        };
        assert_eq!(running(|rank| format!(r#"tp_rank="{rank}",pp_rank="0""#)), 2.0);
        assert_eq!(running(|rank| format!(r#"tp_rank="{}",pp_rank="{}""#, rank % 4, rank / 4)), 2.0);
        assert_eq!(running(|rank| format!(r#"tp_rank="{rank}",moe_ep_rank="{rank}""#)), 2.0);
        assert_eq!(running(|rank| format!(r#"dp_rank="{}",tp_rank="{rank}""#, rank / 4)), 4.0);
        assert_eq!(running(|rank| format!(r#"priority="{}""#, "1".repeat(rank as usize))), 2.0);
    }

    #[test]
    fn a_page_with_nothing_but_a_process_is_no_model_servers() {
        assert_eq!(parse_page("process_start_time_seconds 1.7e9\ngo_goroutines 7\n"), Page::new());
    }
}
