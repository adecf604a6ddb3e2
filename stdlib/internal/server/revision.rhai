//! Which revision of the weights a server is to load. An engine ignores `--revision` for weights in a folder,
//! so whatever fills that folder has to heed it.
import "internal/manifest" as manifest;
import "internal/server/command" as command;
import "stacks" as stacks;

/// The branch, tag or commit that the server's `--revision` names, or ().
fn asked(stack, role) {
    import stacks::engine(stack) as engine;
    let container = command::as_written(role);
    let launch = engine::read_command(container);
    // A script may also fetch other things, each at a revision of its own.
    let is_read = launch.is_recognised && !command::is_generated(role) && "--revision" !in launch.unread;
    let named = stack.vllmCommon.extraFlags.get("revision")
        ?? if is_read { launch.settings.get("revision") } else { command::value(command::words(container), "--revision") };
    if named != () { `${named}` }
}

/// The same, for weights that are fetched before the server starts. What only its pod would know is refused.
fn to_fetch(stack, role) {
    let named = asked(stack, role);
    if named != () {
        command::require_plain("--revision", named);
    }
    named
}

/// Prefill and decode exchange caches, which only the same weights can read.
fn require_alike(stack, roles) {
    let named = roles.map(|role| asked(stack, role) ?? "the default");
    let first = named[0];
    if named.some(|own| own != first) {
        fail(`the stack's servers ask for different revisions: ${named.join(" and ")}`, #{
            kind: "input",
            hint: "set vllmCommon.extraFlags.revision, which every server gets",
        });
    }
}

/// A downloaded folder has the tokenizer and the code of its weights.
fn require_one_for_all_files(stack, role) {
    let words = command::words(command::as_written(role));
    for flag in ["tokenizer-revision", "code-revision"] {
        let named = stack.vllmCommon.extraFlags.get(flag) ?? command::value(words, `--${flag}`);
        if named != () && named != asked(stack, role) && !command::has_flag(stack, role, "tokenizer") {
            fail(`--${flag} ${named} would have no effect on weights from the model claim`, #{
                kind: "input",
                hint: "give --revision the same value, or set storage.modelPvc.enabled to false",
            });
        }
    }
}

/// False for a command that has the server fetch the model by its name, whatever a claim holds.
fn is_for_local_weights(stack, role) {
    import stacks::engine(stack) as engine;
    let container = command::as_written(role);
    container.env += manifest::variables(#{ MODEL_NAME: stack.model.name });
    command::is_generated(role) || engine::read_command(container).source !in [stack.model.name, stack.model.huggingfaceId]
}

/// Where that revision of the weights goes, beside the default one's `path`.
fn folder(path, asked) {
    if asked == () { path } else { `${path}@${asked.split("/").join("--")}` }
}

/// For the workload, so that any process can tell what it serves. Either may be ().
fn annotations(asked, commit) {
    manifest::compact(#{ "llmd/revision": asked, "llmd/commit": commit })
}

/// The `revision` key of an endpoint, or no key if the workload's annotations tell nothing.
fn of_workload(workload) {
    let noted = workload.metadata.get("annotations") ?? #{};
    let revision = #{ asked: noted.get("llmd/revision"), commit: noted.get("llmd/commit") };
    if revision.asked == () && revision.commit == () { #{} } else { #{ revision: revision } }
}
