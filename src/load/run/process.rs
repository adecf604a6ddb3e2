//! Runs a plan in this process: some threads send and read, and another records, so a slow disk times nothing.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::mpsc::sync_channel;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use jiff::Timestamp;
use tokio::runtime::Handle;
use tokio::sync::{oneshot, watch};
use tokio::task::LocalSet;
use tokio::time::{Instant, sleep, sleep_until};

use super::driver::Driver;
use super::early_stop::EarlyStop;
use super::lanes::{self, Lanes};
use super::plan::Plan;
use super::progress::Progress;
use super::recorder::Recorder;
use super::scraper::Scraper;
use super::shard_barrier::ShardBarrier;
use super::template_probe;
use crate::descriptors;
use crate::error::{Context, Error, Kind, Result};
use crate::load::client::balancer::Balancer;
use crate::load::client::endpoint::{Endpoint, Target};
use crate::load::client::exchange::Settings;
use crate::load::client::replicas::Replicas;
use crate::load::workload::parse::Workload;
use crate::load::workload::shard::Shard;
use crate::summary::{Api, Canaries, Class, FORMAT, Setup, Summary};
use crate::sync::lock;

const RECORDS_IN_TRANSIT: usize = 4096;
const SPARE_DESCRIPTORS: u64 = 32;

/// Where and when this process does its part.
#[derive(Default)]
pub struct Placement {
    /// Where results go; with none, only the summary is returned.
    pub dir: Option<PathBuf>,
    pub shard: u64,
    pub start_at: Option<Timestamp>,
    /// Where shard 0 listens for the others.
    pub leader: Option<SocketAddr>,
    /// How long the way to the server may take to open.
    pub patience: Duration,
    /// Where a new list of the replicas may be put during the run.
    pub replicas_file: Option<PathBuf>,
}

/// Runs to the end, or until `interrupt` completes. Dropping it also leaves partial results.
pub async fn run(plan: Plan, placement: Placement, interrupt: impl Future<Output = ()>) -> Result<Summary> {
    let stop = watch::Sender::new(false);
    let (reply, mut outcome) = oneshot::channel();
    let thread = thread::Builder::new().name("load".into()).spawn({
        let (stop, caller) = (stop.clone(), Handle::current());
        move || drop(reply.send(conduct(&plan, placement, &stop, caller)))
    });
    let worker = Worker { stop, thread: Some(thread.context(Kind::Failed, "cannot start a thread")?) };
    let outcome = tokio::select! {
        outcome = &mut outcome => outcome,
        () = interrupt => {
            worker.stop.send_replace(true);
            outcome.await
        }
    };
    outcome.context(Kind::Failed, "the load generator crashed")?
}

struct Worker {
    stop: watch::Sender<bool>,
    thread: Option<JoinHandle<()>>,
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.stop.send_replace(true);
        // The results are on disk by the time that whoever cancelled goes on.
        self.thread.take().map(JoinHandle::join);
    }
}

fn conduct(plan: &Plan, placement: Placement, stop: &watch::Sender<bool>, caller: Handle) -> Result<Summary> {
    let workload = Workload::parse(&plan.profile)?;
    let shard = Shard { index: placement.shard, count: plan.shards };
    check_fit(&workload, shard)?;
    let vocabulary = Arc::new(plan.vocabulary.clone());
    let runtime = lanes::runtime()?;
    let replicas = Replicas::new(&plan.observing.replicas);
    let checked = runtime.block_on(unless_stopped(stop, async {
        let endpoint = Endpoint::resolve(target(plan, &workload)?).await?;
        let served = endpoint.check_models(&plan.models(&workload), placement.patience).await?;
        served.context.map_or(Ok(()), |context| plan.require_fit(&workload, context))?;
        Ok((served.is_simulated, Balancer::new(&endpoint, replicas.clone(), shard).await?, endpoint))
    }));
    let Some(checked) = checked else {
        // Dropping it would wait for a look-up in DNS.
        runtime.shutdown_background();
        return Err(Error::new(Kind::Interrupted, "interrupted before any load was sent"));
    };
    let (simulated, balancer, endpoint) = checked?;
    let setup = Setup {
        format: FORMAT,
        url: plan.url.clone(),
        model: plan.model.clone(),
        api: workload.api,
        simulated,
        seed: plan.seed,
        error_budget: plan.error_budget,
        started: placement.start_at.unwrap_or_else(Timestamp::now),
        shard: shard.index,
        shards: shard.count,
        stages: workload.stages.clone(),
        ignore_eos: workload.ignore_eos,
        unrecorded: workload.warmup
            + workload.canaries.as_ref().map_or(0, |own| own.count.max(own.questions.len() as u64))
            + if workload.api == Api::Chat { template_probe::MOST_REQUESTS * shard.count } else { 0 },
        spread: balancer.spreads(),
        workload: plan.recipe(&workload),
        classes: workload
            .classes
            .iter()
            .map(|own| Class { name: own.name.clone(), slos: own.slos.clone() })
            .collect(),
        shares_prefixes: plan.shares_prefixes(&workload),
        notes: plan.notes(&workload),
        observing: plan.observing.clone(),
    };
    let epoch = instant_of(setup.started)?;
    let mut recorder = Recorder::new(&setup, placement.dir.clone(), vocabulary.clone())?;
    let (finished, records) = sync_channel(RECORDS_IN_TRANSIT);
    let (limits, keep_text) = (workload.limits, vocabulary.can_count());
    let progress = Arc::new(Progress {
        activity: recorder.activity.clone(),
        early_stop: Mutex::new(EarlyStop::new(plan, &workload.stages)),
        finished: Mutex::new(Some(finished)),
    });
    let class_names = setup.classes.iter().map(|class| class.name.clone()).collect();
    let observer = progress.clone();
    let settings =
        Settings { endpoint, limits, balancer, epoch, shard: shard.index, class_names, keep_text, observer };
    let (mut scraper, mut canaries) = (None, Vec::new());
    let (recorded, ended): (_, Option<Result<()>>) = thread::scope(|scope| {
        let recording =
            scope.spawn(|| recorder.take_all(records).inspect_err(|_| _ = stop.send_replace(true)));
        let sending = async {
            if let Some(file) = placement.replicas_file.clone() {
                tokio::task::spawn_local(replicas.clone().follow(file));
            }
            let dir = placement.dir.as_deref();
            let scraper =
                scraper.insert(Scraper::new(plan, replicas, shard.index, epoch, dir, caller).await?);
            let peers = ShardBarrier::join(placement.leader, shard, plan.seed, epoch).await;
            let lanes = Lanes::new(settings, plan.threads);
            let driver = Driver::prepare(lanes, progress.clone(), plan, &workload, vocabulary).await?;
            send_stages(driver, &workload, scraper, peers, &mut canaries).await
        };
        // Dropping the set of tasks cancels the requests in flight, each of which leaves its record.
        let ended = LocalSet::new().block_on(&runtime, unless_stopped(stop, sending));
        lock(&progress.finished).take();
        (recording.join(), ended)
    });
    recorded.map_err(|_| Error::failed("the load generator's recorder crashed"))??;
    let readings = scraper.map(Scraper::finish).unwrap_or_default();
    let stops = std::mem::take(&mut lock(&progress.early_stop).stops);
    recorder.finish(ended.transpose()?.is_some(), &readings, stops, canaries)
}

fn target(plan: &Plan, workload: &Workload) -> Result<Target> {
    Ok(Target {
        url: plan.url.clone(),
        base: plan.base.clone(),
        headers: workload.headers.clone(),
        class_headers: workload.classes.iter().map(|class| class.headers.clone()).collect(),
        roots: if plan.url.starts_with("https:") { plan.trusted_roots()? } else { Vec::new() },
        connect_limit: workload.limits.connect,
    })
}

async fn send_stages(
    driver: Rc<Driver>,
    workload: &Workload,
    scraper: &Scraper,
    mut peers: ShardBarrier,
    canaries: &mut Vec<Option<Canaries>>,
) -> Result<()> {
    sleep_until(driver.lanes.settings.epoch).await;
    // The servers are read when no shard sends anything, a warm-up included.
    peers.meet(0).await;
    for (number, stage) in workload.stages.iter().enumerate() {
        if number > 0 {
            sleep(workload.interval).await;
        }
        scraper.open(number).await?;
        peers.meet(0).await;
        tracing::info!("stage {} of {}: {stage}", number + 1, workload.stages.len());
        let sending = async {
            let (succeeded, examined) = driver.run(number, *stage).await;
            canaries.push(examined);
            peers.meet(succeeded).await
        };
        let succeeded = scraper.during(number, sending).await?;
        scraper.close(number, succeeded, driver.lanes.count()).await?;
    }
    Ok(())
}

async fn unless_stopped<T>(stop: &watch::Sender<bool>, work: impl Future<Output = T>) -> Option<T> {
    let mut stop = stop.subscribe();
    tokio::select! {
        biased;
        _ = stop.wait_for(|stopped| *stopped) => None,
        output = work => Some(output),
    }
}

fn check_fit(workload: &Workload, shard: Shard) -> Result<()> {
    if shard.index >= shard.count {
        return Err(Error::input(format!("there is no shard {} in a load of {}", shard.index, shard.count)));
    }
    let limit = descriptors::raise_limit()?;
    for stage in &workload.stages {
        if let Some(streams) = stage.streams().map(|streams| shard.share(streams))
            && streams + SPARE_DESCRIPTORS > limit
        {
            return Err(Error::input(format!(
                "{streams} streams do not fit under the limit of {limit} open files"
            ))
            .hint("raise the hard limit (`ulimit -Hn`), or divide the load over more pods"));
        }
    }
    Ok(())
}

fn instant_of(time: Timestamp) -> Result<Instant> {
    let ahead = time.duration_since(Timestamp::now());
    let (now, distance) = (Instant::now(), ahead.unsigned_abs());
    let instant = if ahead.is_negative() { now.checked_sub(distance) } else { now.checked_add(distance) };
    instant.ok_or_else(|| Error::input(format!("the start time {time} is out of range")))
}
