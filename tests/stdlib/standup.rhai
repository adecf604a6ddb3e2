// What standup makes and refuses, and what teardown removes. tests/cli/stand_in.rs runs these with `llmd test`.
import "phases" as phases;

fn stack_with(changes) {
    merge(spec().stacks[0], merge(#{ method: "standalone", namespace: #{ name: "lab" }, standalone: #{ replicas: 2 } }, changes))
}

fn refusal(work) {
    try { work.call(); } catch (error) { return error.message; }
    fail("it was not refused");
}

fn test_preflight_changes_nothing() {
    phases::preflight(stack_with(#{}));
    assert_eq(cluster().changes(), []);
}

fn test_teardown_removes_all_but_the_weights() {
    let stack = stack_with(#{ storage: #{ modelPvc: #{ enabled: true } } });
    let k = cluster(stack);
    assert_eq(phases::standup(stack).gpus, 2);
    phases::teardown(stack);
    let kinds = ["deployments", "services", "jobs", "configmaps", "secrets", "pvc"];
    assert_eq(kinds.filter(|kind| !k.list(kind).is_empty()), ["pvc"]);
}

fn test_a_namesake_is_refused_and_left_alone() {
    let stack = stack_with(#{});
    let theirs = #{ apiVersion: "v1", kind: "Service", metadata: #{ name: stack_id(stack), namespace: "lab" } };
    cluster().apply(theirs);
    assert("is not this stack's" in refusal(|| phases::standup(stack)));
    phases::teardown(stack);
    assert_eq(cluster().changes().filter(|change| "service/" in change), [`apply service/${stack_id(stack)}`]);
}

fn test_a_secret_that_the_pod_needs_must_be_there() {
    let key = #{ name: "KEY", valueFrom: #{ secretKeyRef: #{ name: "absent", key: "key" } } };
    let stack = stack_with(#{ standalone: #{ extraEnvVars: [key] } });
    assert("absent" in refusal(|| phases::preflight(stack)));
}

fn test_a_missing_storage_class_is_refused() {
    let stack = stack_with(#{ storage: #{ modelPvc: #{ enabled: true, storageClassName: "fast" } } });
    assert("fast" in refusal(|| phases::preflight(stack)));
}

fn test_the_namespaces_token_is_used_unless_it_is_another_stacks() {
    for (labels, index) in [#{ "used-by.llmd/other": "true" }, #{}] {
        let stack = stack_with(#{ name: `s${index}` });
        let metadata = #{ name: "hf-token", namespace: "lab", labels: labels };
        cluster().apply(#{ apiVersion: "v1", kind: "Secret", metadata: metadata, stringData: #{ token: "hf_of_the_team" } });
        phases::standup(stack);
        let pod = cluster(stack).get(`deploy/${stack_id(stack)}`).spec.template.spec;
        assert_eq("hf-token" in json_text(pod), labels.is_empty());
    }
}
