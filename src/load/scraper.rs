//! Takes readings around and during each stage. Pages are fetched off the thread that times tokens.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::time::Duration;

use futures::future::join_all;
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use reqwest::{Certificate, Client};
use tokio::runtime::Handle;
use tokio::time::{Instant, sleep};

use super::gauges::{Gauges, Page, READINGS_FILE, Reading, parse_page};
use super::plan::Plan;
use super::record::{json_line, micros};
use crate::error::{Context, Kind, Result};

const PERIOD: Duration = Duration::from_secs(1);
const PAGE_TIMEOUT: Duration = Duration::from_secs(2);
const PAGE_BYTES: usize = 16 << 20;

pub struct Scraper {
    client: Client,
    elsewhere: Handle,
    urls: Vec<String>,
    shard: u64,
    epoch: Instant,
    file: Option<File>,
    stages: RefCell<BTreeMap<usize, Gauges>>,
}

impl Scraper {
    /// Keeps the pages that hold metrics. One shard reads them for all.
    pub async fn new(
        plan: &Plan,
        shard: u64,
        epoch: Instant,
        dir: Option<&Path>,
        elsewhere: Handle,
    ) -> Result<Self> {
        let named = plan.observing.metrics.as_ref();
        let mut urls = named.cloned().unwrap_or_else(|| vec![format!("{}/metrics", plan.url)]);
        urls.retain(|_| shard == 0);
        let needs_tls = plan.roots.is_some() || urls.iter().any(|url| url.starts_with("https:"));
        let roots = if needs_tls { plan.trusted_roots()? } else { Vec::new() };
        let roots = roots.iter().flat_map(|root| Certificate::from_der(root));
        let client = Client::builder().tls_certs_only(roots).no_proxy().timeout(PAGE_TIMEOUT).build();
        let file = dir.map(|dir| File::create(dir.join(READINGS_FILE))).transpose();
        let mut scraper = Self {
            client: client.context(Kind::Failed, "cannot set up HTTP")?,
            file: file.context(Kind::Failed, format_args!("cannot create {READINGS_FILE}"))?,
            stages: RefCell::default(),
            elsewhere,
            urls,
            shard,
            epoch,
        };
        let answering = scraper.pages().await;
        if let Some(url) = scraper.urls.iter().find(|url| named.is_some() && !answering.contains_key(*url)) {
            tracing::warn!("{url} gives no server metrics that llmd knows");
        }
        scraper.urls.retain(|url| answering.contains_key(url));
        Ok(scraper)
    }

    pub async fn during(&self, stage: usize, work: impl Future<Output = ()>) -> Result<()> {
        let periodically = async {
            loop {
                sleep(PERIOD).await;
                self.read(stage, false).await?;
            }
        };
        self.read(stage, true).await?;
        tokio::select! {
            () = work => self.read(stage, true).await,
            failure = periodically => failure,
        }
    }

    pub fn finish(self) -> BTreeMap<usize, Gauges> {
        self.stages.into_inner()
    }

    async fn read(&self, stage: usize, edge: bool) -> Result<()> {
        let servers = self.pages().await;
        let usage =
            getrusage(UsageWho::RUSAGE_SELF).context(Kind::Failed, "cannot read this process's CPU time")?;
        let reading = Reading {
            stage,
            shard: self.shard,
            at_us: micros(self.epoch.elapsed()),
            edge,
            client_cpu_s: (usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6,
            client_throttled_s: throttled_s(),
            servers,
        };
        self.stages.borrow_mut().entry(stage).or_default().add(&reading);
        let Some(mut file) = self.file.as_ref() else { return Ok(()) };
        file.write_all(&json_line(&reading)?)
            .context(Kind::Failed, format_args!("cannot write {READINGS_FILE}"))
    }

    /// A page that does not come is a gap in the readings, and no fault of the run.
    async fn pages(&self) -> BTreeMap<String, Page> {
        let fetches =
            self.urls.iter().map(|url| self.elsewhere.spawn(page(self.client.clone(), url.clone())));
        join_all(fetches).await.into_iter().flatten().flatten().collect()
    }
}

async fn page(client: Client, url: String) -> Option<(String, Page)> {
    let mut response = client.get(&url).send().await.ok()?.error_for_status().ok()?;
    let mut body = Vec::new();
    while let Some(piece) = response.chunk().await.ok()? {
        body.extend_from_slice(Some(&piece).filter(|_| body.len() < PAGE_BYTES)?);
    }
    let page = parse_page(&String::from_utf8_lossy(&body));
    (!page.is_empty()).then_some((url, page))
}

/// How long this container has been held back by its CPU limit, under cgroup v2.
fn throttled_s() -> Option<f64> {
    let statistics = fs::read_to_string("/sys/fs/cgroup/cpu.stat").ok()?;
    let micros: f64 =
        statistics.lines().find_map(|line| line.strip_prefix("throttled_usec "))?.parse().ok()?;
    Some(micros / 1e6)
}
