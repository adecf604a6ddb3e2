//! What a results folder gets besides the figures, however the load ends and whichever process collects it.
import "serving" as serving;
import "snapshot" as snapshot;

/// Calls `measure`. Then fails the stages in which one of the census of `servers` restarted, saves the pods
/// and their logs, and masks the secrets in what other programs wrote.
fn gather(stack, dir, servers, measure) {
    scope(|| {
        defer(|| mask_files(dir));
        defer(|| snapshot::save(stack, dir));
        defer(|| if !servers.pods.is_empty() && path_exists(`${dir}/summary.json`) {
            let restarts = serving::restarts(cluster(stack), servers);
            if !restarts.is_empty() {
                note_restarts(dir, restarts);
            }
        });
        measure.call();
    });
}
