//! Puts the checks and the arithmetic together into a verdict.

use super::architecture::Architecture;
use super::budget::Budget;
use super::config::{Config, Gap, Reading};
use super::context::Context;
use super::facts::{Gpu, VLLM};
use super::quantization::Quantization;
use super::report::{Check, Report, Verdict, hundredths};
use super::server::{Length, Server};
use super::weights::{self, Piece};
use super::{GIB, advice, hybrid, rules, shapes};
use crate::error::{Kind, Result};
use crate::hub::{Hub, Model};

/// A model, read once and then judged under any number of settings.
pub struct LoadedModel {
    pub architecture: Architecture,
    pub context: Context,
    pub quantization: Option<Quantization>,
    pub pieces: Vec<Piece>,
    pub no_float16: bool,
    /// Its weights are counted from the config of a family that may have parts llmd does not know.
    pub is_rough: bool,
}

impl LoadedModel {
    fn read(model: &Model, config: &Config, context: Context) -> Reading<Self> {
        let (architecture, quantization) = (Architecture::read(config)?, Quantization::read(config)?);
        let tensors = match &model.tensors {
            Some(tensors) => tensors,
            None => &shapes::tensors(config, &architecture, quantization.as_ref())?,
        };
        Ok(Self {
            pieces: weights::pieces(tensors, architecture.layers.len(), config.copied_vision),
            no_float16: config.family.no_float16,
            is_rough: model.tensors.is_none() && !config.is_known,
            architecture,
            context,
            quantization,
        })
    }

    pub fn is_mxfp4(&self) -> bool {
        self.quantization.as_ref().is_some_and(Quantization::is_mxfp4)
    }
}

/// Assesses a Hub id or a folder. A Hub that cannot be reached gives `unknown`, not an error.
pub async fn look_up(hub: &Hub, name: &str, server: &Server) -> Result<Report> {
    match hub.describe(name, server.revision.as_deref()).await {
        Ok(model) => assess(&model, server),
        Err(error) if error.kind == Kind::Unreachable => Ok(Report {
            model: name.into(),
            ..unknown(server, None, Check::new("hub", Verdict::Unknown, error.message))
        }),
        Err(error) => Err(error),
    }
}

pub fn assess(model: &Model, server: &Server) -> Result<Report> {
    let mut known_context = None;
    let report = Config::new(&model.config, server.hf_overrides.as_ref()).and_then(|config| {
        let context = Context::read(&config, server.release())?;
        known_context = Some(context);
        let subject = LoadedModel::read(model, &config, context)?;
        let source = if model.tensors.is_some() { "safetensors" } else { "config" };
        Ok(Report { weights_from: Some(source.into()), ..answer(&subject, server)? })
    });
    let mut report = match report {
        Ok(report) => report,
        Err(Gap::Unknown(reason)) => {
            unknown(server, known_context, Check::new("model", Verdict::Unknown, reason))
        }
        Err(Gap::Malformed(error)) => return Err(error.during(&model.name)),
    };
    if server.vllm_version.is_none() {
        report.notes.push(format!("The vLLM version is not known; {} is assumed.", server.release()));
    }
    Ok(Report { model: model.name.clone(), commit: model.commit.clone(), ..report })
}

fn answer(subject: &LoadedModel, server: &Server) -> Reading<Report> {
    let Some(gpu) = server.card() else { return without_gpu(subject, server) };
    let mut report = judge(subject, server, &gpu)?;
    if report.verdict == Verdict::No
        && server.disable_hybrid_kv_cache_manager.is_none()
        && server.release() >= VLLM.hybrid.asks_the_connector_from
        && let Some(connector) = hybrid::unknown_connector(server)
    {
        let supported = Server { disable_hybrid_kv_cache_manager: Some(false), ..server.clone() };
        if judge(subject, &supported, &gpu)?.verdict != Verdict::No {
            for check in report.checks.iter_mut().filter(|check| check.verdict == Verdict::No) {
                check.verdict = Verdict::Unknown;
                check.detail += &format!(", unless {connector} supports the hybrid cache manager");
            }
            report.verdict = Verdict::Unknown;
        }
    }
    if report.verdict == Verdict::No || report.max_concurrency < Some(1.0) {
        report.advice = advice::changes(subject, server, &gpu);
    }
    Ok(report)
}

pub fn judge(subject: &LoadedModel, server: &Server, gpu: &Gpu) -> Reading<Report> {
    let budget = Budget::new(subject, server, gpu)?;
    let length = budget.length(subject, server);
    let mut checks = settings_checks(subject, server, Some(gpu));
    let stages = budget.memories();
    checks.extend(hybrid::check(&subject.architecture, server));
    checks.extend(stages.last().and_then(|last| rules::utilization(subject, server, gpu, last)));
    if rules::parallelism_fault(subject, server).is_some() {
        // A server that cannot be laid out has no memory figures.
        return Ok(Report { max_model_len: Some(length), ..concluded(server, Some(gpu), checks) });
    }
    checks.push(memory_check(&budget, length, server));
    checks.extend(rules::sequences(subject, server, gpu, &budget));
    let [oldest, newest] = VLLM.measured.releases;
    let note = (!budget.unmeasured.is_empty()).then(|| {
        format!(
            "Outside what was measured ({}, vLLM {oldest} to {newest}): {}. Allow {} GiB.",
            VLLM.measured.gpu,
            budget.unmeasured.join(", "),
            budget.margin
        )
    });
    Ok(Report {
        max_model_len: Some(length),
        weights_gib: Some(hundredths(stages[0].weights_gib)),
        kv_gib: Some(hundredths(stages[0].kv_gib)),
        kv_bytes_per_token: Some(budget.bytes_per_token() as u64),
        kv_tokens: Some(budget.tokens(length, server)),
        max_concurrency: Some((budget.concurrency(length) * 100.0).floor() / 100.0),
        notes: note.into_iter().collect(),
        stages,
        ..concluded(server, Some(gpu), checks)
    })
}

fn memory_check(budget: &Budget, length: u64, server: &Server) -> Check {
    let (pool, request) = (budget.pool_gib(), budget.request_gib(length));
    let mut verdict = budget.verdict(length, server);
    if server.max_model_len == Some(Length::LongestThatFits) {
        // vLLM shortens the context to whatever pool it finds.
        verdict = budget.verdict(1, server);
    }
    let detail = if pool <= 0.0 {
        format!("weights and overheads take {:.2} GiB more than the budget", -pool)
    } else if server.kv_cache_memory_bytes.is_some() && pool >= request && verdict != Verdict::Fits {
        format!("a fixed pool of {pool:.2} GiB leaves {:.2} GiB of the GPU", budget.slack(length, server))
    } else {
        format!("one request of {length} tokens takes {request:.2} GiB of a pool of {pool:.2} GiB")
    };
    Check::new("memory", verdict, detail)
}

fn without_gpu(subject: &LoadedModel, server: &Server) -> Reading<Report> {
    // Whatever cannot be counted on one GPU cannot on any.
    let length = Budget::new(subject, server, &Gpu::of_size(f64::MAX))?.length(subject, server);
    let mut checks = settings_checks(subject, server, None);
    checks.push(Check::new("memory", Verdict::Unknown, "the GPU is not known".into()));
    let first_stage = &weights::stages(subject.architecture.layers.len(), server.pp as usize)[0];
    Ok(Report {
        max_model_len: Some(length),
        weights_gib: Some(hundredths(weights::per_gpu(subject, server, first_stage) / GIB)),
        needs: advice::needs(subject, server),
        ..concluded(server, None, checks)
    })
}

fn settings_checks(subject: &LoadedModel, server: &Server, gpu: Option<&Gpu>) -> Vec<Check> {
    let checks = [
        rules::gpu_count(server),
        rules::parallelism(subject, server),
        rules::length(subject.context, server),
        rules::dtype(subject, server, gpu),
        rules::quantization(subject, server),
    ];
    checks.into_iter().flatten().collect()
}

/// The checks that need no architecture can still say no.
fn unknown(server: &Server, context: Option<Context>, reason: Check) -> Report {
    let checks =
        [rules::gpu_count(server), context.and_then(|context| rules::length(context, server)), Some(reason)];
    concluded(server, server.card().as_ref(), checks.into_iter().flatten().collect())
}

fn concluded(server: &Server, gpu: Option<&Gpu>, checks: Vec<Check>) -> Report {
    Report {
        verdict: checks.iter().map(|check| check.verdict).max().unwrap_or_default(),
        gpu: gpu.map(|gpu| gpu.name.clone()),
        gpu_gib: gpu.map(|gpu| gpu.gib),
        vllm_version: server.release().to_string(),
        tp: server.tp,
        pp: server.pp,
        dp: server.dp,
        checks,
        ..Report::default()
    }
}
