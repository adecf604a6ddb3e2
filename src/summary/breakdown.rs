//! The tables and sentences that only some stages have, for the terminal and the report alike.

use super::events::Event;
use super::model::{StageSummary, Summary};
use super::samples::Statistics;
use super::scaling::Scaling;
use super::table::figure;

/// Two columns of labels, then figures.
pub struct Grid {
    pub title: &'static str,
    pub header: Vec<&'static str>,
    pub rows: Vec<Vec<String>>,
}

impl Grid {
    /// Those that have rows.
    pub fn all(stages: &[StageSummary]) -> impl Iterator<Item = Self> {
        let grid = |title, header: &[&'static str], rows_of: fn(&StageSummary) -> Vec<Vec<String>>| {
            let numbered = (1u32..).zip(stages).flat_map(|(number, stage)| {
                rows_of(stage).into_iter().map(move |row| [vec![number.to_string()], row].concat())
            });
            Self { title, header: [&["stage"], header].concat(), rows: numbered.collect() }
        };
        [
            grid(
                "Classes",
                &[
                    "class",
                    "ok",
                    "failed",
                    "out tok/s",
                    "TTFT p50",
                    "TTFT p99",
                    "TPOT p50",
                    "TPOT p99",
                    "cached %",
                ],
                classes,
            ),
            grid(
                "Prefix cache",
                &["pool in tokens", "cached tokens", "possible %", "with this pool %", "measured %"],
                cache,
            ),
            grid("Series", &["series", "mean", "max", "rise"], series),
        ]
        .into_iter()
        .filter(|grid| !grid.rows.is_empty())
    }
}

/// Each is a sentence without its full stop.
pub fn remarks(stage: &StageSummary) -> impl Iterator<Item = String> {
    let slos = stage.classes.iter().filter(|class| !class.slos.is_empty()).map(|class| {
        let results: Vec<_> = class.slos.iter().map(ToString::to_string).collect();
        format!("the class {} {}", class.name.as_deref().unwrap_or_default(), results.join(", "))
    });
    let cache = stage.prefix_cache.as_ref().and_then(|account| account.finding.clone());
    let speculation = stage.server.as_ref().and_then(|server| server.speculation).map(|own| {
        let percent = own.acceptance_rate * 100.0;
        format!(
            "{percent:.1}% of drafted tokens were accepted, and a step with a draft gave {:.2} tokens",
            own.accepted_length
        )
    });
    let energy = stage.energy.as_ref().map(|own| {
        format!(
            "the GPUs drew {:.0} W, or {} J for each output token",
            own.watts,
            figure(own.joules_per_output_token)
        )
    });
    let canaries = stage.canaries.as_ref().map(|own| {
        format!(
            "{} of {} canaries were right when idle, and {} of {} under load",
            own.idle_right, own.idle_asked, own.right, own.answered
        )
    });
    slos.chain([cache, speculation, energy, canaries].into_iter().flatten())
}

/// The same, of what happened to the servers during the run.
pub fn course(summary: &Summary) -> impl Iterator<Item = String> {
    summary.events.iter().map(Event::outcome).chain(summary.scaling.iter().flat_map(Scaling::outcome))
}

fn percent(share: Option<f64>) -> String {
    figure(share.map(|share| share * 100.0))
}

fn classes(stage: &StageSummary) -> Vec<Vec<String>> {
    let row = |class: &StageSummary| {
        let percentiles =
            |latency: &Option<Statistics>| latency.as_ref().map_or([None; 2], |own| [own.p50, own.p99]);
        let figures = [class.output_tokens_per_s]
            .into_iter()
            .chain([&class.ttft_ms, &class.tpot_ms].into_iter().flat_map(percentiles));
        let cached = percent(class.prefix_cache.as_ref().and_then(|account| account.measured));
        let counts = [class.requests.ok, class.requests.failed].map(|count| count.to_string());
        class.name.clone().into_iter().chain(counts).chain(figures.map(figure)).chain([cached]).collect()
    };
    stage.classes.iter().map(row).collect()
}

fn cache(stage: &StageSummary) -> Vec<Vec<String>> {
    let rows = stage.prefix_cache.iter().filter(|account| account.is_notable()).map(|account| {
        let pool = account.pool.map_or("unknown".into(), |pool| {
            format!("{} × {}", pool.servers, pool.tokens / pool.servers as u64)
        });
        let cached = account.cached_tokens.map_or("-".into(), |tokens| tokens.to_string());
        [pool, cached]
            .into_iter()
            .chain([account.possible, account.with_this_pool, account.measured].map(percent))
            .collect()
    });
    rows.collect()
}

fn series(stage: &StageSummary) -> Vec<Vec<String>> {
    let rows = stage.series.iter().flat_map(|(name, sources)| {
        sources.iter().map(move |(source, own)| {
            let label = if sources.len() == 1 { name.clone() } else { format!("{name} of {source}") };
            [label].into_iter().chain([own.mean, own.max, own.rise].map(Some).map(figure)).collect()
        })
    });
    rows.collect()
}
