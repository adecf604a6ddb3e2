//! A namespace as Dynamo's own benchmarking tools expect it: the `dynamo-pvc` claim and the token Secret.
import "internal/server/checks" as checks;
import "internal/server/token" as token;
import "internal/storage" as storage;
import "methods/dynamo/request" as request;

// Dynamo's images run as this user, and must be able to read and write what is copied.
const OWNER = #{ user: 1000, group: 1000 };

/// Makes the claim and the Secret where they are missing, and changes nothing that is there. None of it goes at teardown.
fn prepare(stack) {
    let k = connect(#{ namespace: stack.namespace.name });
    let claim = storage::claim(stack.dynamo.pvc);
    if is_dry_run() {
        return k.apply([claim] + request::secrets(stack));
    }
    checks::claim_is_usable(k, claim);
    if checks::if_allowed("the namespace", || k.find(`namespace/${k.namespace}`) == ()) == true {
        k.apply(#{ apiVersion: "v1", kind: "Namespace", metadata: #{ name: k.namespace } });
    }
    let secrets = request::secrets(token::adopt(k, stack));
    if secrets.is_empty() {
        warn("there is no token, so no Secret is made: set HF_TOKEN for a gated model");
    }
    for object in [claim] + secrets {
        let target = `${object.kind.to_lower()}/${object.metadata.name}`;
        if k.find(target) == () {
            k.apply(object);
            info(`made ${target}`);
        } else {
            info(`${target} is already there`);
        }
    }
}

/// Copies a file or a folder into /data/configs on the claim, under its own name.
fn put_configs(stack, path) {
    let name = absolute_path(path).split("/").filter(|part| part != "").pop();
    open(stack, |pod| pod.copy_to(path, `/data/configs/${name}`));
}

/// Copies what /data/results on the claim holds into a folder on this machine.
fn get_results(stack, folder) {
    open(stack, |pod| pod.copy_from("/data/results", folder));
}

private fn open(stack, body) {
    let access = #{ cluster: connect(#{ namespace: stack.namespace.name }), image: stack.harness.image };
    with_volume(stack.dynamo.pvc.name, body, global::OWNER + access)
}
