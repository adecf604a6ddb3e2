//! Installing a chart as part of a stack. The labels on a release's newest revision say whose it is.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::Stack;
use super::apply::{differs, not_ours};
use super::identity::{Relation, STACK};
use super::race::despite_races;
use super::teardown::Timeouts;
use crate::cluster::fields::Fields;
use crate::cluster::helm::{Chart, release};
use crate::cluster::kinds::Target;
use crate::cluster::sealing;
use crate::error::{Error, Kind, Result};
use crate::progress;

/// How long another stack gets to finish installing or removing a release that both share.
const OTHERS_TURN: Duration = Duration::from_secs(60);
const LOOK_AGAIN: Duration = Duration::from_millis(300);

impl Stack {
    /// Installs or upgrades, and does not wait for pods.
    pub async fn install(&self, mut chart: Chart, share: bool) -> Result<()> {
        let target = release::target(&self.identity.namespace, &chart.release)?;
        if let Some(secret) = sealing::seal(&mut chart.values, &target.to_string()) {
            self.apply_sealed(secret, share).await?;
        }
        let timer = self.owner().await?.filter(|_| !share);
        let _in_flight = self.in_flight.read().await;
        let installed = despite_races(|_| self.try_install(&target, &chart, share)).await;
        match timer {
            // A failed install may have made pods too.
            Some(timer) if !installed.as_ref().is_err_and(|error| error.kind == Kind::Conflict) => {
                installed.and(self.reparent_release(&target, Some(&timer)).await)
            }
            _ => installed,
        }
    }

    async fn try_install(&self, target: &Target, chart: &Chart, share: bool) -> Result<()> {
        let (key, value) = self.identity.claim_label(share);
        let label = format!("{key}={value}");
        let Some(newest) = self.settled_revision(target, share, chart.timeout.min(OTHERS_TURN)).await? else {
            self.record(target, share).await?;
            return chart.install(&self.cluster, &label).await;
        };
        let status = release::status(&newest);
        match self.identity.relation(&newest) {
            Relation::Own | Relation::Shared { used_by_others: false, .. } => {}
            _ if !share || newest.label(STACK).is_some() => return Err(not_ours(target, &newest)),
            _ if status != "deployed" => {
                return Err(Error::new(Kind::Conflict, format!("{target} is {status}, and others use it"))
                    .hint("stand up or tear down the stack that installed it, then try again"));
            }
            relation => return self.join(target, chart, &newest, relation).await,
        }
        self.record(target, share).await?;
        if status == "deployed" {
            return chart.upgrade(&self.cluster, &label).await;
        }
        // Helm refuses to upgrade a pending release, and would skip the install hooks of a failed one.
        tracing::warn!("{target} was left {status}, so it is removed and installed afresh");
        self.uninstall(target, false, Timeouts::new(chart.timeout)).await?;
        chart.install(&self.cluster, &label).await
    }

    /// The newest revision, once no other stack is in the middle of changing it.
    async fn settled_revision(
        &self,
        target: &Target,
        share: bool,
        patience: Duration,
    ) -> Result<Option<Value>> {
        let deadline = Instant::now() + patience;
        loop {
            let newest = self.cluster.revisions(target).await?.pop();
            let is_busy = |revision: &Value| {
                matches!(self.identity.relation(revision), Relation::Shared { used_by_others: true, .. })
                    && !matches!(release::status(revision), "deployed" | "failed")
            };
            if !share || !newest.as_ref().is_some_and(is_busy) || Instant::now() > deadline {
                return Ok(newest);
            }
            progress::status(format_args!("waiting for another stack to finish with {target}"));
            sleep(LOOK_AGAIN).await;
        }
    }

    /// Uses a release that is already as wanted. One that llmd did not install is never removed.
    async fn join(&self, target: &Target, chart: &Chart, newest: &Value, relation: Relation) -> Result<()> {
        let installed = release::decode(newest)?;
        if *installed.get("config").unwrap_or(&json!({})) != chart.values {
            return Err(differs(target, "its values"));
        }
        let version = installed.text("/chart/metadata/version");
        if chart.pins_another_version(version) {
            return Err(differs(target, &format!("its chart's version, {version}")));
        }
        if relation != Relation::Foreign {
            self.record(target, true).await?;
            let (key, value) = self.identity.claim_label(true);
            self.relabel(newest, json!({key: value})).await?;
        }
        Ok(())
    }
}
