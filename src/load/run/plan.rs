//! Everything that decides a run, and its journey into a pod.
//!
//! Each pod runs `llmd load --packed FOLDER --out DIR --shard INDEX --start-at UNIX_MS`, and sends its part of the very
//! requests that one process would.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio_rustls::rustls::pki_types::CertificateDer;

use super::lanes::MAX_THREADS;
use super::materials::{read_materials, read_trace};
use crate::error::{Context, Error, Kind, Result};
use crate::hub::Hub;
use crate::load::client::address::Address;
use crate::load::prompts::source::Material;
use crate::load::prompts::tokenizer;
use crate::load::prompts::trace::Trace;
use crate::load::prompts::vocabulary::Vocabulary;
use crate::load::workload::data::Data;
use crate::load::workload::parse::{MAX_SEED, Workload};
use crate::load::workload::profile::{self, Placeholders};
use crate::net::tls;
use crate::summary::{FORMAT, Observing, Stage, check_selector, read_json};
use crate::{files, secret};

const PLAN_FILE: &str = "plan.json";
const TRACE_FILE: &str = "trace.json";
pub const DEFAULT_ERROR_BUDGET: f64 = 0.01;

pub struct Options {
    /// Beats the profile's.
    pub model: Option<String>,
    /// A name, a path or a profile.
    pub workload: Value,
    pub error_budget: Option<f64>,
    pub seed: Option<u64>,
    /// A Hub id, a `tokenizer.json` or its folder, or `none`.
    pub tokenizer: Option<String>,
    /// How many processes share the load.
    pub shards: u64,
    /// In each of them. With none, it takes as many as it needs and may use.
    pub threads: Option<usize>,
    /// The server's, where it is known before the server is there.
    pub context: Option<u64>,
    pub observing: Observing,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Plan {
    format: u32,
    /// The `root` and the `base` of the server's [`Address`].
    pub(super) url: String,
    pub(super) base: String,
    pub(super) model: String,
    pub(super) profile: Value,
    pub(super) seed: u64,
    pub(super) error_budget: f64,
    pub(super) shards: u64,
    pub(super) threads: Option<usize>,
    pub(super) observing: Observing,
    pub(super) vocabulary: Vocabulary,
    /// The packing machine's CA certificates, in base64, for a pod that has none.
    pub(super) roots: Option<Vec<String>>,
    /// One for each of the workload's sources.
    pub(super) materials: Vec<Arc<Material>>,
    #[serde(skip)]
    pub(super) trace: Arc<Trace>,
}

impl Plan {
    pub async fn new(url: &str, options: Options, hub: &Hub) -> Result<Self> {
        let Address { root: url, base, api } = Address::parse(url)?.without_login()?;
        let placeholders =
            Placeholders { model: options.model, url: Some(url.clone()), ..Default::default() };
        let mut profile = profile::resolve(options.workload, &placeholders)?;
        if let Some(api) = api {
            profile["api"]["type"] = json!(api.in_profile());
        }
        let profiles_hub =
            Workload::parse(&profile)?.hub_token.map(|token| Hub::new(Some(token))).transpose()?;
        let hub = profiles_hub.as_ref().unwrap_or(hub);
        let trace = read_trace(&mut profile, hub).await?;
        let workload = Workload::parse(&profile)?;
        let model = placeholders.model.or(workload.model.clone()).filter(|model| !model.is_empty());
        let model =
            model.ok_or_else(|| Error::input("no model is named").hint("pass the served model's name"))?;
        options.observing.series.iter().try_for_each(|selector| check_selector(selector))?;
        check_shards(&workload, options.shards)?;
        let seed = options.seed.unwrap_or_else(|| rand::random_range(0..=MAX_SEED));
        if seed > MAX_SEED {
            return Err(Error::input(format!("the seed must be from 0 to {MAX_SEED}")));
        }
        if options.threads.is_some_and(|threads| !(1..=MAX_THREADS).contains(&threads)) {
            return Err(Error::input(format!("the threads must be from 1 to {MAX_THREADS}")));
        }
        let (named, usual) = (options.tokenizer.as_deref(), workload.tokenizer.as_deref());
        let vocabulary = tokenizer::find(hub, named, usual, &model).await?;
        // The section has done its work, and its token is not for the pods.
        profile["tokenizer"] = Value::Null;
        let materials = read_materials(hub, &workload, &vocabulary).await?;
        let error_budget = options.error_budget.unwrap_or(DEFAULT_ERROR_BUDGET);
        let (shards, threads, observing) = (options.shards, options.threads, options.observing);
        let plan = Self {
            format: FORMAT,
            url,
            base,
            model,
            profile,
            seed,
            error_budget,
            shards,
            threads,
            observing,
            vocabulary,
            roots: None,
            materials,
            trace: trace.into(),
        };
        options.context.map_or(Ok(()), |context| plan.require_fit(&workload, context))?;
        Ok(plan)
    }

    /// Writes all that [`Plan::unpack`] needs on a machine that has nothing else. If `sealed`, its secrets must be
    /// in that machine's variables.
    pub fn pack(mut self, folder: &Path, sealed: bool) -> Result<()> {
        let action = format!("cannot write to {}", folder.display());
        fs::create_dir_all(folder).context(Kind::Failed, &action)?;
        if let Some(path) = &mut self.vocabulary.tokenizer_file {
            fs::read(&path)
                .and_then(|bytes| fs::write(folder.join(tokenizer::FILE), bytes))
                .context(Kind::Failed, &action)?;
            *path = tokenizer::FILE.into();
        }
        self.trace.pack(&folder.join(TRACE_FILE))?;
        if self.url.starts_with("https:") {
            self.roots = Some(tls::system_roots()?.iter().map(|root| BASE64_STANDARD.encode(root)).collect());
        }
        if sealed {
            secret::take_out(&mut self.profile);
        }
        files::write_whole(&folder.join(PLAN_FILE), json!(self).to_string().as_bytes())
    }

    /// The CA certificates that were packed, or else this machine's.
    pub(super) fn trusted_roots(&self) -> Result<Vec<CertificateDer<'static>>> {
        match &self.roots {
            Some(packed) => {
                Ok(packed.iter().flat_map(|root| BASE64_STANDARD.decode(root)).map(Into::into).collect())
            }
            None => tls::system_roots(),
        }
    }

    pub fn unpack(folder: &Path) -> Result<Self> {
        let mut plan: Self = read_json(&folder.join(PLAN_FILE))?;
        secret::put_back(&mut plan.profile);
        plan.trace = Trace::unpack(&folder.join(TRACE_FILE))?.into();
        plan.vocabulary.tokenizer_file = plan.vocabulary.tokenizer_file.map(|file| folder.join(file));
        Ok(plan)
    }
}

/// The least time that a profile's load sends for, and the most, unless that depends on the server.
pub async fn sending_time(mut profile: Value, hub: &Hub) -> Result<(f64, Option<f64>)> {
    // The length of sessions depends on the server whatever they hold.
    if Workload::parse(&profile)?.sessions.is_none() {
        read_trace(&mut profile, hub).await?;
    }
    let workload = Workload::parse(&profile)?;
    let pauses = workload.interval.as_secs_f64() * workload.stages.len().saturating_sub(1) as f64;
    Ok(workload.stages.iter().fold((pauses, Some(pauses)), |(least, most), stage| {
        let (own_least, own_most) = match *stage {
            Stage::Constant(load) | Stage::Poisson(load) | Stage::Trace(load) | Stage::Varying(load) => {
                let seconds = load.requests as f64 / load.rate;
                (seconds, (load.max_in_flight.is_none() && !workload.has_turns()).then_some(seconds))
            }
            Stage::Sessions(load) => (0.0, load.duration_s),
            Stage::Concurrent { requests, duration_s, .. } => {
                (duration_s.filter(|_| requests.is_none()).unwrap_or(0.0), duration_s)
            }
        };
        (least + own_least, most.zip(own_most).map(|(most, own)| most + own))
    }))
}

/// Parses the share of requests that may fail: `0.01` or `1%`.
pub fn error_budget(text: &str) -> Result<f64> {
    let (number, whole) = text.trim().strip_suffix('%').map_or((text, 1.0), |number| (number, 100.0));
    let share = number.trim().parse::<f64>().ok().map(|number| number / whole);
    share.filter(|share| (0.0..=1.0).contains(share)).ok_or_else(|| {
        Error::input(format!("`{text}` is not an error budget"))
            .hint("write a fraction from 0 to 1, or a percentage such as 5%")
    })
}

/// A shard with no part in a stage would run ahead into the next one.
fn check_shards(workload: &Workload, shards: u64) -> Result<()> {
    for data in workload.sources() {
        if let Some(Data::Conversations(shape)) = data
            && shape.count < shards
        {
            return Err(Error::input(format!(
                "{} conversations cannot be divided over {shards} pods",
                shape.count
            )));
        }
    }
    for (index, stage) in workload.stages.iter().enumerate() {
        let scheduled = stage.rate().map(|load| load.requests.min(load.max_in_flight.unwrap_or(u64::MAX)));
        let most = scheduled.or(stage.streams()).unwrap_or_default();
        if !(1..=most).contains(&shards) {
            return Err(Error::input(format!("stage {} cannot be divided over {shards} pods", index + 1))
                .hint(format!("use from 1 to {most} pods, or a larger stage")));
        }
    }
    Ok(())
}
