//! Deletes what llmd created for a stack.
import "internal/job/admission" as admission;
import "internal/loads" as loads;
import "internal/server/checks" as checks;
import "internal/serving/census" as census;
import "spawned" as spawned;
import "stacks" as stacks;

/// Saves any load that is still in the cluster, and then deletes what the stack's record lists.
fn phase(stack) {
    import stacks::method(stack) as method;
    stacks::open_phase("Teardown", stack);
    if flags().dry_run {
        info("dry run: would delete what the stack's record lists");
        return;
    }
    stacks::advise("teardown", stack);
    if !method::on_cluster() {
        return report(stack, method::teardown(stack));
    }

    let spared = unsaved_results(stack);
    cluster(stack).keep_logs([], "");
    // The record says what to delete, so a method needs no teardown of its own.
    scope(|| {
        // The GPUs are freed in any case. Only the record can lead the next try to whatever else is left.
        on_success(|| delete_recorded(stack, spared, !spared.is_empty()));
        on_failure(|error| delete_recorded(stack, spared, true));
        defer(|| admission::vacate(stack, spared));
        spawned::close(cluster(stack));
    });
    if !spared.is_empty() {
        fail(`${spared[0]} holds results that could not be copied`, #{ hint: `try again: ${stacks::command_for("fetch", stack)}` });
    }
}

/// Says what a teardown would do, if there is a cluster to ask.
fn preview(stack) {
    try {
        let found = cluster(stack).inventory(#{ deep: flags().deep });
        found.deleted.for_each(|| print(`would delete ${this}`));
        (found.kept + found.in_use).for_each(|| print(`would keep ${this}`));
    } catch (error) {
        warn(`could not read the record: ${error.message}`);
    }
}

// Results that cannot be copied must not keep the GPUs held.
private fn unsaved_results(stack) {
    let holders = [];
    try {
        holders = loads::holders(stack);
        let load = loads::pending(stack);
        if load != () {
            loads::salvage(stack, load);
        }
    } catch (error) {
        warn(error.message);
        if !flags().deep && !holders.is_empty() {
            note_restarts_so_far(stack);
            return holders;
        }
    }
    []
}

// Whoever collects the results later must not take this teardown for a server's failure.
private fn note_restarts_so_far(stack) {
    try {
        let load = loads::pending(stack);
        if "restarts" !in load.servers {
            cluster(stack).remember("restarts", census::restarts(cluster(stack), load.servers));
        }
    } catch (error) {
        warn(`could not note the servers' state: ${error.message}`);
    }
}

private fn delete_recorded(stack, spared, keep_record) {
    let k = cluster(stack);
    let outcome = k.teardown(#{ deep: flags().deep, spare: spared, keep_record: keep_record });
    report(stack, outcome);
    if outcome.deleted.is_empty() {
        mention_other_stacks(k);
    }
}

// Whoever has renamed the spec, or left out -t, must not think that the GPUs are free.
private fn mention_other_stacks(k) {
    let records = checks::if_allowed("for other stacks", || k.list("configmaps", `llmd/record,llmd/record!=${k.stack_id}`));
    let ids = (records ?? []).map(|record| record.metadata.labels["llmd/record"]);
    if !ids.is_empty() {
        info(`namespace ${k.namespace} has other stacks, each named after its spec and method: ${ids.join(", ")}; see llmd list`);
    }
}

private fn report(stack, outcome) {
    info(if outcome.deleted.is_empty() { "nothing to delete" } else { `deleted ${outcome.deleted.join(", ")}` });
    if !outcome.kept.is_empty() {
        info(`kept ${outcome.kept.join(", ")}; to delete that too: ${stacks::command_for("teardown", stack)} --deep`);
    }
}
