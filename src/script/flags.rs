//! The flags that every script, phase command and the REPL share.

use std::path::PathBuf;

use clap::builder::BoolishValueParser;
use serde::Serialize;

use super::shorthands::{Inert, Shorthands};
use crate::error::{Error, Result};

#[derive(Clone, Debug, Default, clap::Args, Serialize)]
pub struct Flags {
    /// The spec: a path, or a name such as cicd/gke
    #[arg(long, alias = "specification_file", env = "LLMDBENCH_SPEC")]
    pub spec: Option<String>,

    /// The Kubernetes namespace to work in; a second, after a comma, is the load's
    #[arg(short = 'p', long, env = "LLMDBENCH_NAMESPACE")]
    pub namespace: Option<String>,

    #[arg(skip)]
    #[serde(skip)]
    pub load_namespace: Option<String>,

    /// How to deploy: a file name under stdlib/methods, or several with commas
    #[arg(short = 't', long, alias = "methods", env = "LLMDBENCH_METHODS")]
    pub method: Option<String>,

    /// The model to serve or to ask for
    #[arg(short = 'm', long, alias = "models", env = "LLMDBENCH_MODEL")]
    pub model: Option<String>,

    /// The load generator: a file name under stdlib/harnesses
    #[arg(short = 'l', long, env = "LLMDBENCH_HARNESS")]
    pub harness: Option<String>,

    /// The workload profile: a name or a path
    #[arg(short = 'w', long, env = "LLMDBENCH_WORKLOAD")]
    pub workload: Option<String>,

    /// Benchmark a server that is already there: a URL, svc/NAME, pod/NAME, gateway/NAME or part of a name
    #[arg(short = 'U', long, env = "LLMDBENCH_ENDPOINT_URL", value_name = "URL")]
    pub endpoint_url: Option<String>,

    /// Change keys of the spec: a.b=value,c.d=value
    #[arg(long, env = "LLMDBENCH_SET", hide_env_values = true, value_name = "KEY=VALUE")]
    #[serde(skip)]
    pub set: Vec<String>,

    /// A file of spec keys that describe this cluster
    #[arg(long, alias = "cc", value_name = "FILE")]
    pub cluster_config: Option<PathBuf>,

    /// Work on these stacks of the spec only
    #[arg(long, env = "LLMDBENCH_STACK", value_delimiter = ',', value_name = "NAMES")]
    pub stack: Vec<String>,

    /// Where results folders go [default: the spec's workDir, else ./llmd-results]
    #[arg(long, alias = "ws", env = "LLMDBENCH_WORKSPACE", value_name = "DIR")]
    pub workspace: Option<PathBuf>,

    /// The kubeconfig to use [default: $KUBECONFIG, else ~/.kube/config]
    #[arg(short = 'k', long, env = "LLMDBENCH_KUBECONFIG", value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,

    /// The kubeconfig context to use
    #[arg(long)]
    pub context: Option<String>,

    /// An API server's https URL, in place of a kubeconfig. Its token is read from LLMD_CLUSTER_TOKEN
    #[arg(long, env = "LLMD_CLUSTER_SERVER", value_name = "URL")]
    pub server: Option<String>,

    /// The CA file that --server is verified against [default: the system's roots]
    #[arg(long, env = "LLMD_CLUSTER_CA", value_name = "FILE")]
    pub certificate_authority: Option<PathBuf>,

    /// In run, return once the load has started; `llmd fetch` gets the results
    #[arg(long)]
    pub detach: bool,

    /// A stack that is left up goes by itself after this long, as in 8h
    #[arg(long, value_name = "D", value_parser = whole_seconds)]
    pub ttl: Option<u64>,

    /// `llmd test` puts a stand-in in the place of every cluster.
    #[arg(skip)]
    #[serde(skip)]
    pub stand_in: bool,
    /// Where a test keeps its local servers, which end with it.
    #[arg(skip)]
    #[serde(skip)]
    pub test_folder: Option<PathBuf>,

    /// These three are arguments of some commands alone.
    #[arg(skip)]
    pub id: Option<String>,
    #[arg(skip)]
    pub all_namespaces: bool,
    #[arg(skip)]
    pub json: bool,

    /// Print what would be created, and change nothing
    #[arg(short = 'n', long, env = "LLMDBENCH_DRY_RUN", value_parser = BoolishValueParser::new())]
    pub dry_run: bool,

    /// What to do when a script fails, before its cleanups run
    #[arg(long, value_name = "ACTION")]
    #[serde(skip)]
    pub on_failure: Option<OnFailure>,

    /// In teardown, also delete the stack's own claims
    #[arg(long, env = "LLMDBENCH_DEEP_CLEAN", value_parser = BoolishValueParser::new())]
    pub deep: bool,

    /// The folder that holds config/, workload/ and stdlib/ [default: this one]
    #[arg(long, alias = "bd", env = "LLMDBENCH_BASE_DIR", value_name = "DIR")]
    pub base_dir: Option<PathBuf>,

    /// The file of an experiment or a tuning. In run, only its changes to the profile are used
    #[arg(short, long, env = "LLMDBENCH_EXPERIMENTS", value_name = "FILE")]
    pub experiments: Option<PathBuf>,

    /// Go on with the experiment, tuning, ab, bisect or size in this folder [default: the latest]
    #[arg(long, num_args = 0..=1, default_missing_value = "", value_name = "DIR")]
    pub resume: Option<String>,

    /// End an experiment at its first failed point
    #[arg(long, alias = "treatment-stop-on-error")]
    pub stop_on_error: bool,

    /// Leave an experiment's last stack up
    #[arg(long)]
    pub skip_teardown: bool,

    /// In standup, skip the smoke test
    #[arg(long)]
    pub skip_smoketest: bool,

    /// In standup, how many stacks are deployed at once [default: 4]
    #[arg(long, env = "LLMDBENCH_PARALLEL", value_name = "N")]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=256))]
    pub parallel: Option<u16>,

    /// In run, only print each stack's model and URL
    #[arg(long)]
    pub list_endpoints: bool,

    /// In run, only collect a load that was started earlier, as `llmd fetch` does
    #[arg(short = 'z', long, env = "LLMDBENCH_SKIP", value_parser = BoolishValueParser::new())]
    pub skip: bool,

    /// The script's own arguments
    #[arg(last = true)]
    #[serde(skip)]
    pub arguments: Vec<String>,

    #[command(flatten, next_help_heading = "Flags that set a key of the spec")]
    #[serde(skip)]
    pub shorthands: Shorthands,

    #[command(flatten)]
    #[serde(skip)]
    pub inert: Inert,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum OnFailure {
    Repl,
}

fn whole_seconds(text: &str) -> Result<u64> {
    let seconds = crate::text::duration(text)?.as_secs();
    if seconds == 0 { Err(Error::input("it must be a second or more")) } else { Ok(seconds) }
}

impl Flags {
    /// Settles flags that mean others, or that llmd must refuse.
    pub fn settled(mut self) -> Result<Self> {
        self.inert.refuse_what_matters()?;
        self.detach |= self.shorthands.detaches();
        self.model = self.model.or(std::env::var("LLMDBENCH_MODELS").ok().filter(|model| !model.is_empty()));
        if let Some((serving, others)) =
            self.namespace.clone().as_ref().and_then(|names| names.split_once(','))
        {
            self.load_namespace = others.split(',').next().filter(|name| *name != serving).map(String::from);
            self.namespace = Some(serving.into());
        }
        Ok(self)
    }
}
