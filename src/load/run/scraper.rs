//! Takes readings around and during each stage. Pages are fetched off the thread that times tokens.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use reqwest::Client;
use tokio::runtime::Handle;
use tokio::time::{Instant, sleep};

use super::plan::Plan;
use crate::error::{Context, Kind, Result};
use crate::load::client::replicas::Replicas;
use crate::summary::{
    Gauges, MetricNames, Observing, Page, READINGS_FILE, Reading, has_settled, json_line, metric_sum, micros,
    millijoules, parse_page,
};

const PERIOD: Duration = Duration::from_secs(1);
const PAGE_TIMEOUT: Duration = Duration::from_secs(2);
const PAGE_BYTES: usize = 16 << 20;
/// The audit needs the pages before and after a stage.
const TRIES_AT_AN_EDGE: usize = 3;
/// Read so often in a row, a URL that leads to several servers shows counters that go back.
const READS_OF_A_URL: usize = 4;
/// A server may count a request a moment after it has answered it.
const SETTLE_WITHIN: Duration = Duration::from_secs(2);
const SETTLE_EVERY: Duration = Duration::from_millis(100);

pub struct Scraper {
    client: Client,
    elsewhere: Handle,
    observing: Arc<Observing>,
    /// Read where no replicas are known.
    urls: Vec<String>,
    replicas: Replicas,
    /// Those that had no metrics before the load, by name.
    silent: BTreeSet<String>,
    shard: u64,
    epoch: Instant,
    file: Option<File>,
    stages: RefCell<BTreeMap<usize, Gauges>>,
}

impl Scraper {
    /// Keeps the pages that hold metrics. One shard reads them for all.
    pub async fn new(
        plan: &Plan,
        replicas: Replicas,
        shard: u64,
        epoch: Instant,
        dir: Option<&Path>,
        elsewhere: Handle,
    ) -> Result<Self> {
        let named = plan.observing.metrics.as_ref();
        let urls = named.cloned().unwrap_or_else(|| vec![format!("{}/metrics", plan.url)]);
        let needs_tls = plan.roots.is_some()
            || urls
                .iter()
                .chain(plan.observing.dcgm.iter().flat_map(|dcgm| &dcgm.urls))
                .any(|url| url.starts_with("https:"));
        let client = match needs_tls {
            true => Client::builder()
                .tls_backend_preconfigured(crate::net::tls::client_config(plan.trusted_roots()?)?),
            false => Client::builder().tls_certs_only([]),
        };
        let client = client.no_proxy().timeout(PAGE_TIMEOUT).build();
        let file = dir.map(|dir| File::create(dir.join(READINGS_FILE))).transpose();
        let mut scraper = Self {
            client: client.context(Kind::Failed, "cannot set up HTTP")?,
            file: file.context(Kind::Failed, format_args!("cannot create {READINGS_FILE}"))?,
            observing: plan.observing.clone().into(),
            silent: BTreeSet::new(),
            stages: RefCell::default(),
            elsewhere,
            urls,
            replicas,
            shard,
            epoch,
        };
        let answering = scraper.pages(2).await.servers;
        scraper.silent = scraper.sources().into_keys().filter(|name| !answering.contains_key(name)).collect();
        if let Some(url) = scraper.silent.first().filter(|_| named.is_some()) {
            tracing::warn!("{url} gives no server metrics that llmd knows");
        }
        Ok(scraper)
    }

    /// Before any shard begins the stage.
    pub async fn open(&self, stage: usize) -> Result<()> {
        let reads_urls = self.observing.replicas.is_empty() && !self.sources().is_empty();
        for _ in 0..if reads_urls { READS_OF_A_URL } else { 1 } {
            self.read(Reading { stage, edge: true, ..Reading::default() }).await?;
        }
        Ok(())
    }

    pub async fn during<T>(&self, stage: usize, work: impl Future<Output = T>) -> Result<T> {
        let periodically = async {
            loop {
                sleep(PERIOD).await;
                self.read(Reading { stage, ..Reading::default() }).await?;
            }
        };
        tokio::select! {
            output = work => Ok(output),
            failure = periodically => failure,
        }
    }

    /// `succeeded` counts the requests of all shards, if all are known to have ended the stage.
    pub async fn close(&self, stage: usize, succeeded: Option<u64>, client_threads: usize) -> Result<()> {
        let give_up = Instant::now() + SETTLE_WITHIN;
        loop {
            self.read(Reading {
                stage,
                edge: true,
                closing: succeeded.is_some(),
                client_threads,
                ..Reading::default()
            })
            .await?;
            let has_all = |count| has_settled(&self.stages.borrow()[&stage].counters, &self.observing, count);
            if succeeded.is_none_or(has_all) || Instant::now() >= give_up {
                return Ok(());
            }
            sleep(SETTLE_EVERY).await;
        }
    }

    pub fn finish(self) -> BTreeMap<usize, Gauges> {
        self.stages.into_inner()
    }

    async fn read(&self, moment: Reading) -> Result<()> {
        let Reading { servers, series, millijoules, .. } =
            self.pages(if moment.edge { TRIES_AT_AN_EDGE } else { 1 }).await;
        let usage =
            getrusage(UsageWho::RUSAGE_SELF).context(Kind::Failed, "cannot read this process's CPU time")?;
        let reading = Reading {
            shard: self.shard,
            at_us: micros(self.epoch.elapsed()),
            client_cpu_s: (usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6,
            client_throttled_s: throttled_s(),
            servers,
            series,
            millijoules,
            ..moment
        };
        self.stages.borrow_mut().entry(reading.stage).or_default().add(&reading);
        let Some(mut file) = self.file.as_ref() else { return Ok(()) };
        file.write_all(&json_line(&reading)?)
            .context(Kind::Failed, format_args!("cannot write {READINGS_FILE}"))
    }

    /// The URL of each page that is worth reading now, by its server's name.
    fn sources(&self) -> BTreeMap<String, String> {
        let mut sources: BTreeMap<_, _> = match self.observing.replicas.is_empty() {
            true => {
                self.urls.iter().map(|url| (crate::secret::mask(url).into_owned(), url.clone())).collect()
            }
            false => self
                .replicas
                .now()
                .iter()
                .filter_map(|own| Some((own.name.clone(), own.metrics.clone()?)))
                .collect(),
        };
        sources.retain(|name, _| self.shard == 0 && !self.silent.contains(name));
        sources
    }

    /// A page that does not come is a gap in the readings, and no fault of the run.
    async fn pages(&self, tries: usize) -> Reading {
        let servers = self.sources().into_iter().map(|(name, url)| {
            let (client, observing) = (self.client.clone(), self.observing.clone());
            self.elsewhere.spawn(async move {
                for _ in 0..tries {
                    if let Some((page, text)) = page(&client, &url, &observing.metric_names).await {
                        let servers = (!page.is_empty()).then(|| (name.clone(), page)).into_iter().collect();
                        return Some(Reading { servers, ..named_series(&observing, &name, &text) });
                    }
                }
                None
            })
        });
        let exporters =
            self.observing.dcgm.iter().filter(|_| self.shard == 0).flat_map(|dcgm| dcgm.urls.clone());
        let exporters = exporters.map(|url| {
            let (client, observing) = (self.client.clone(), self.observing.clone());
            self.elsewhere.spawn(async move {
                let text = observing.dcgm.as_ref()?.own_lines(&text_at(&client, &url).await?);
                Some(Reading {
                    millijoules: millijoules(&text),
                    ..named_series(&observing, &crate::secret::mask(&url), &text)
                })
            })
        });
        let mut all = Reading::default();
        for own in join_all(servers.chain(exporters)).await.into_iter().flatten().flatten() {
            all.servers.extend(own.servers);
            all.millijoules.extend(own.millijoules);
            own.series
                .into_iter()
                .for_each(|(name, values)| all.series.entry(name).or_default().extend(values));
        }
        all
    }
}

fn named_series(observing: &Observing, source: &str, text: &str) -> Reading {
    let found = |name: &String| Some((name.clone(), [(source.to_owned(), metric_sum(text, name)?)].into()));
    Reading { series: observing.series.iter().filter_map(found).collect(), ..Reading::default() }
}

/// With its text. `None` if it is worth asking again.
async fn page(client: &Client, url: &str, names: &MetricNames) -> Option<(Page, String)> {
    let page_at = async |url: &str| text_at(client, url).await.map(|text| (parse_page(&text, names), text));
    if let Some(own) = names.own_page(url) {
        let found = page_at(&own).await?;
        if !found.0.is_empty() {
            return Some(found);
        }
    }
    page_at(url).await
}

async fn text_at(client: &Client, url: &str) -> Option<String> {
    let mut response = client.get(url).send().await.ok()?;
    if !response.status().is_success() {
        return response.status().is_client_error().then(String::new);
    }
    let mut body = Vec::new();
    while let Some(piece) = response.chunk().await.ok()? {
        body.extend_from_slice(Some(&piece).filter(|_| body.len() < PAGE_BYTES)?);
    }
    Some(String::from_utf8_lossy(&body).into_owned())
}

/// How long this container has been held back by its CPU limit, under cgroup v2.
fn throttled_s() -> Option<f64> {
    let statistics = fs::read_to_string("/sys/fs/cgroup/cpu.stat").ok()?;
    let micros: f64 =
        statistics.lines().find_map(|line| line.strip_prefix("throttled_usec "))?.parse().ok()?;
    Some(micros / 1e6)
}
