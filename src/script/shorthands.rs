//! Flags that stand for keys of the spec, and llm-d-benchmark's flags that llmd has no use for.

use clap::Args;
use clap::builder::BoolishValueParser;
use serde_json::{Value, json};

use crate::error::{Error, Result};
use crate::spec;

#[derive(Clone, Debug, Default, Args)]
pub struct Shorthands {
    /// Where to copy the results: s3://, gs:// or a folder
    #[arg(long, env = "LLMDBENCH_OUTPUT", value_name = "URL")]
    output: Option<String>,

    /// The release name of what stacks share. It is no part of a stack's identity
    #[arg(short, long, env = "LLMDBENCH_RELEASE", value_name = "NAME")]
    release: Option<String>,

    /// Change keys of the workload profile: load.stages.0.rate=5,...
    #[arg(short, long, env = "LLMDBENCH_OVERRIDES", hide_env_values = true, value_name = "KEY=VALUE")]
    overrides: Vec<String>,

    /// An objective for each stage, as in 'ttft_ms.p99 < 500'. Repeat it for more; they replace the spec's
    #[arg(long)]
    slo: Vec<String>,

    /// Divide the load over this many pods
    #[arg(short = 'j', long, env = "LLMDBENCH_PARALLELISM", value_name = "N")]
    parallelism: Option<u64>,

    /// A profile's path, in place of -w
    #[arg(long, env = "LLMDBENCH_WORKLOAD_FILE_PATH", value_name = "FILE")]
    workload_file_path: Option<String>,

    /// The data set that the profile's placeholders stand for
    #[arg(short = 'x', long, env = "LLMDBENCH_DATASET", value_name = "PATH")]
    dataset: Option<String>,

    /// The load pods' service account
    #[arg(short = 'q', long, env = "LLMDBENCH_SERVICE_ACCOUNT", value_name = "NAME")]
    serviceaccount: Option<String>,

    /// Variables of this machine to hand to the load pods, through a Secret
    #[arg(
        short = 'g',
        long,
        env = "LLMDBENCH_HARNESS_ENVVARS_TO_YAML",
        value_delimiter = ',',
        value_name = "NAMES"
    )]
    envvarspod: Vec<String>,

    /// How long the load may take; 0 is --detach
    #[arg(long, env = "LLMDBENCH_WAIT_TIMEOUT", value_name = "D")]
    wait_timeout: Option<String>,

    /// epponly, none, istio, agentgateway or gke
    #[arg(long, env = "LLMDBENCH_GATEWAY_CLASS", value_name = "CLASS")]
    gateway_class: Option<String>,

    /// Make PodMonitors where the cluster has their CRD, and have the endpoint picker log each request
    #[arg(short = 'f', long, env = "LLMDBENCH_MONITORING", value_parser = BoolishValueParser::new())]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    monitoring: Option<bool>,

    /// Make no PodMonitor or ServiceMonitor
    #[arg(long)]
    no_monitoring: bool,

    /// Have the workload variant autoscaler scale the servers
    #[arg(short = 'u', long, value_parser = BoolishValueParser::new())]
    wva: bool,

    /// Have KEDA scale the servers by the endpoint picker's saturation
    #[arg(long, value_parser = BoolishValueParser::new())]
    epp_keda_saturation: bool,

    /// How long a standalone server may take to become ready
    #[arg(long, env = "LLMDBENCH_STANDALONE_DEPLOY_TIMEOUT", value_name = "D")]
    standalone_deploy_timeout: Option<String>,

    /// The same for modelservice
    #[arg(long, env = "LLMDBENCH_MODELSERVICE_DEPLOY_TIMEOUT", value_name = "D")]
    modelservice_deploy_timeout: Option<String>,

    /// The same for the gateway
    #[arg(long, env = "LLMDBENCH_GATEWAY_DEPLOY_TIMEOUT", value_name = "D")]
    gateway_deploy_timeout: Option<String>,

    /// The same for a guide that the kustomize method deploys
    #[arg(long, env = "LLMDBENCH_KUSTOMIZE_DEPLOY_TIMEOUT", value_name = "D")]
    kustomize_deploy_timeout: Option<String>,

    /// A checkout of llm-d, whose guides the kustomize method deploys
    #[arg(long, env = "LLMDBENCH_LLMD_REPO_PATH", value_name = "DIR")]
    llmd_repo_path: Option<String>,

    /// How many crashing pods a standup may replace before it fails
    #[arg(long, env = "LLMDBENCH_POD_RESTART_BUDGET", value_name = "N")]
    pod_restart_budget: Option<u64>,

    /// What the run is for; it goes into the results
    #[arg(long, env = "LLMDBENCH_DESCRIPTION_TEXT", value_name = "TEXT")]
    run_description: Option<String>,

    /// Likewise
    #[arg(long, env = "LLMDBENCH_DESCRIPTION_KEYWORDS", value_delimiter = ',', value_name = "WORDS")]
    run_keywords: Vec<String>,
}

impl Shorthands {
    pub fn detaches(&self) -> bool {
        self.wait_timeout.as_deref() == Some("0")
    }

    /// Each key and its value, which is null if the flag is not given.
    pub fn keys(&self) -> Result<Vec<(&'static str, Value)>> {
        if self.release.as_ref().is_some_and(|release| release.contains('/')) {
            return Err(Error::input("-r names the release here").hint("name a destination with --output"));
        }
        let text = |flag: &Option<String>| json!(flag.as_ref().filter(|value| !value.is_empty()));
        let list = |flag: &[String]| {
            json!((!flag.is_empty()).then(|| flag.iter().map(|word| word.trim()).collect::<Vec<_>>()))
        };
        let monitoring = self.no_monitoring.then_some(false).or(self.monitoring);
        Ok(vec![
            ("output", text(&self.output)),
            ("release", text(&self.release)),
            ("harness.overrides", spec::dotted_values(&self.overrides)?.into()),
            ("harness.slos", list(&self.slo)),
            ("harness.loadParallelism", json!(self.parallelism)),
            ("harness.profile", text(&self.workload_file_path)),
            ("harness.dataset", text(&self.dataset)),
            ("harness.serviceAccount", text(&self.serviceaccount)),
            ("harness.forwardEnv", list(&self.envvarspod)),
            ("harness.waitTimeout", if self.detaches() { Value::Null } else { text(&self.wait_timeout) }),
            ("gateway.className", text(&self.gateway_class)),
            ("monitoring.podmonitor.enabled", json!(monitoring)),
            ("monitoring.metricsScrapeEnabled", json!(monitoring.filter(|on| *on))),
            ("router.monitoring.prometheus.enabled", json!(monitoring.filter(|on| !on))),
            ("wva.enabled", json!(self.wva.then_some(true))),
            ("eppKedaSaturation.enabled", json!(self.epp_keda_saturation.then_some(true))),
            ("control.podRestartBudget", json!(self.pod_restart_budget)),
            ("standalone.deployTimeout", text(&self.standalone_deploy_timeout)),
            ("modelservice.deployTimeout", text(&self.modelservice_deploy_timeout)),
            ("gateway.deployTimeout", text(&self.gateway_deploy_timeout)),
            ("kustomize.deployTimeout", text(&self.kustomize_deploy_timeout)),
            ("kustomize.repoPath", text(&self.llmd_repo_path)),
            ("description.text", text(&self.run_description)),
            ("description.keywords", list(&self.run_keywords)),
        ])
    }
}

/// docs/how-to/switch-from-llm-d-benchmark.md says why each is needless or refused.
#[derive(Clone, Debug, Default, Args)]
pub struct Inert {
    #[arg(short = 'i', long, hide = true)]
    non_admin: bool,
    #[arg(long, hide = true)]
    analyze: bool,
    #[arg(long, hide = true)]
    fast_collect: bool,
    #[arg(long, hide = true)]
    pvc_bind_timeout: Option<String>,
    #[arg(long, hide = true)]
    data_access_timeout: Option<String>,
    #[arg(long, hide = true)]
    pod_restart_grace: Option<String>,
    #[arg(short, long, hide = true)]
    step: Option<String>,
    #[arg(long, hide = true, value_parser = BoolishValueParser::new())]
    debug: bool,
}

impl Inert {
    /// Ignoring one of these would do something other than what was asked.
    pub fn refuse_what_matters(&self) -> Result<()> {
        let refusals = [
            (self.step.is_some(), "--step", "run one phase, or replace it with a file under ./stdlib/phases"),
            (self.debug, "--debug", "probe the cluster from the REPL: llmd --spec SPEC -p NAMESPACE"),
        ];
        match refusals.into_iter().find(|(is_given, ..)| *is_given) {
            Some((_, flag, hint)) => Err(Error::input(format!("llmd has no {flag}")).hint(hint)),
            None => Ok(()),
        }
    }
}
