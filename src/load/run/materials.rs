//! Reads the files that a workload draws on, and says what follows from them for the run.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::plan::Plan;
use crate::error::{Error, Result};
use crate::hub::Hub;
use crate::load::prompts::source::Material;
use crate::load::prompts::trace::{Trace, arrivals, weka};
use crate::load::prompts::vocabulary::Vocabulary;
use crate::load::prompts::{own_requests, sharegpt};
use crate::load::workload::classes::Deal;
use crate::load::workload::data::Data;
use crate::load::workload::parse::Workload;

/// Also writes into each stage what only the trace can tell: its size and mean rate, or its number of sessions.
pub async fn read_trace(profile: &mut Value, hub: &Hub) -> Result<Trace> {
    let workload = Workload::parse(profile)?;
    let trace = match (&workload.trace, &workload.sessions) {
        (Some(file), _) => arrivals::read(file)?,
        (_, Some(files)) => weka::read(files, hub).await?,
        _ => return Ok(Trace::default()),
    };
    if workload.cut.max_context.is_some() && workload.data != Some(Data::Traced) {
        return Err(Error::input(
            "`load.trace.max_context` would change nothing, since the lengths are those of `data`",
        ));
    }
    let trace = trace.cut(workload.cut)?;
    let span_s = trace.span_us.max(1000) as f64 / 1e6;
    let stages = (0..workload.stages.len()).map(|number| {
        let mut stage = profile["load"]["stages"][number].clone();
        if workload.trace.is_some() {
            stage =
                json!({ "rate": trace.arrivals.len() as f64 / span_s, "num_requests": trace.arrivals.len() });
        } else if stage["num_sessions"].is_null() {
            stage["num_sessions"] = trace.sessions.len().into();
        }
        stage
    });
    profile["load"]["stages"] = stages.collect();
    Ok(trace)
}

pub async fn read_materials(
    hub: &Hub,
    workload: &Workload,
    vocabulary: &Vocabulary,
) -> Result<Vec<Arc<Material>>> {
    let planned: Option<u64> = workload.stages.iter().map(|stage| stage.requests()).sum();
    let (wanted, mut materials) = (planned.map_or(u64::MAX, |planned| planned + workload.warmup), Vec::new());
    for data in workload.sources() {
        let mut material = Material::default();
        match data {
            Some(Data::ShareGpt(selection)) => {
                material.samples = sharegpt::sample(hub, selection, wanted, vocabulary).await?
            }
            Some(Data::Requests { path, bodies }) => {
                material.requests =
                    own_requests::read(path.as_deref(), bodies, wanted, &workload.extra_body)?;
            }
            _ => {}
        }
        materials.push(material.into());
    }
    Ok(materials)
}

impl Plan {
    /// All that requests will name, with the run's own first.
    pub(super) fn models<'a>(&'a self, workload: &'a Workload) -> Vec<&'a str> {
        let overruled = |number: usize| match number.checked_sub(1) {
            Some(class) => workload.classes[class].model.is_some(),
            None => {
                !workload.classes.is_empty()
                    && workload.classes.iter().all(|own| own.model.is_some() || own.data.is_some())
            }
        };
        let heeded = self.materials.iter().enumerate().filter(|(number, _)| !overruled(*number));
        let of_requests = heeded.flat_map(|(_, material)| &material.requests).map(|request| &request.model);
        let named = workload.classes.iter().map(|class| &class.model).chain(of_requests);
        [self.model.as_str()]
            .into_iter()
            .chain(named.filter_map(Option::as_deref).collect::<BTreeSet<_>>())
            .collect()
    }

    pub(super) fn require_fit(&self, workload: &Workload, context: u64) -> Result<()> {
        if workload.data == Some(Data::Traced) { self.trace.require_fit(context) } else { Ok(()) }
    }

    pub(super) fn shares_prefixes(&self, workload: &Workload) -> Option<bool> {
        workload.sources().flatten().try_fold(false, |shares, data| match data {
            Data::Random { .. } | Data::ShareGpt(_) => Some(shares),
            Data::Traced => Some(shares || self.trace.has_prefixes()),
            Data::SharedPrefix { .. } | Data::Conversations(_) => Some(true),
            Data::Requests { .. } | Data::Template { .. } => None,
        })
    }

    /// What a reader of the figures should know of the requests, a sentence each.
    pub(super) fn notes(&self, workload: &Workload) -> Vec<String> {
        let deal = Deal::new(&workload.classes);
        let repeats = self.materials.iter().enumerate().filter_map(|(number, material)| {
            let of_stage = |all| number.checked_sub(1).map_or(all, |class| deal.count(class, all));
            let sent = workload.stages.iter().map(|stage| stage.requests().map(of_stage)).sum::<Option<u64>>();
            let count = material.requests.len() as u64;
            (count > 0 && sent.is_none_or(|sent| sent + of_stage(workload.warmup) > count)).then(|| {
                format!("The load's {count} own requests repeat once all are sent, and then find their prompts in the prefix cache.")
            })
        });
        self.trace.notes.iter().cloned().chain(repeats).collect()
    }

    /// What the requests were made of, for telling whether two runs can be compared.
    pub(super) fn recipe(&self, workload: &Workload) -> Value {
        let profile = &self.profile;
        let mut recipe = json!({
            "data": without_bodies(&profile["data"]),
            "ignore_eos": workload.ignore_eos,
            "extra_body": workload.extra_body,
            "warmup": workload.warmup,
        });
        for (class, written) in workload.classes.iter().zip(0..) {
            let written = &profile["classes"][written];
            recipe["classes"][&class.name] = json!({ "share": class.share, "model": class.model, "data": without_bodies(&written["data"]) });
        }
        if workload.curves.iter().any(Option::is_some) {
            recipe["stages"] = profile["load"]["stages"].clone();
        }
        // A replay without them is another workload, though its times and lengths are the same.
        if workload.data == Some(Data::Traced) && self.trace.has_prefixes() {
            recipe["trace_prefixes"] =
                json!({ "block_size": self.trace.block_size, "speed": workload.cut.speed });
        }
        recipe
    }
}

/// They may be large, and may be private.
fn without_bodies(data: &Value) -> Value {
    let mut data = data.clone();
    if let Some(bodies) = data.get_mut("bodies") {
        *bodies = Sha256::digest(bodies.to_string())
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect::<String>()
            .into();
    }
    data
}
