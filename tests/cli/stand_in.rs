//! `llmd test` with its stand-in for a cluster.

use std::net::TcpListener;

use crate::support::Sandbox;

#[test]
fn the_stdlibs_own_tests_pass() {
    let tests = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stdlib/standup.rhai");
    Sandbox::new().run(["test", tests]).succeeds().prints("6 passed");
}

#[test]
fn a_misspelt_field_in_a_methods_standup_fails_its_test() {
    let sandbox = Sandbox::new();
    let method = sandbox.run(["eject", "--print", "scripts/examples/cluster_method"]).succeeds().stdout;
    sandbox.write("spec.yaml", "method: stateful");
    sandbox.write(
        "tests/a.rhai",
        r#"import "phases" as phases; fn test_it() { phases::standup(spec().stacks[0]); }"#,
    );
    let with_standup = |body: &str| {
        let standup = format!(
            "fn standup(stack, servers) {{ let k = cluster(stack); let all = plan(stack, servers); {body} }}"
        );
        sandbox.write("stdlib/methods/stateful.rhai", method.clone() + &standup);
        sandbox.run(["test"])
    };
    with_standup("k.apply(all); k.wait_ready(`sts/${k.stack_id}`);").succeeds();
    with_standup("all[0].spec.replicas = stack.stateful.replica; k.apply(all);").exits(1).says("replica");
    with_standup("all[0].spec.template.spec.containers[0].imagePulPolicy = `Never`; k.apply(all);")
        .exits(1)
        .says(".containers.0.imagePulPolicy: unknown field; did you mean `imagePullPolicy`?");
    with_standup("all[0].spec.replicas = `2`; k.apply(all);").exits(1).says(".spec.replicas: invalid type");
}

#[test]
fn each_test_has_a_fresh_stand_in_that_takes_patches_and_custom_kinds_and_reaches_no_cluster() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    server.set_nonblocking(true).unwrap();
    let sandbox = Sandbox::new();
    let tests = r#"
        fn test_1_patches() {
            let k = cluster();
            let containers = [#{ name: "a", image: "x", resources: #{ limits: #{ cpu: 1 } } }, #{ name: "b" }];
            k.apply(#{ apiVersion: "apps/v1", kind: "Deployment", metadata: #{ name: "web" }, spec: #{ template: #{ spec: #{ containers: containers } } } });
            k.patch("deploy/web", #{ spec: #{ template: #{ spec: #{ containers: [#{ name: "b", image: "y" }] } } } });
            let web = k.patch("deploy/web", [#{ op: "add", path: "/spec/replicas", value: 3 }], #{ type: "json" });
            assert_eq([web.status.readyReplicas, web.spec.template.spec.containers.map(|own| own.image)], [3, ["x", "y"]]);
            assert_eq(k.changes(), ["apply deployment/web", "patch deployment/web", "patch deployment/web"]);
        }
        fn test_2_kinds() {
            let k = connect(#{ context: "production" });
            assert(k.list("deploy").is_empty() && !k.serves("models.example.com"));
            let names = #{ kind: "Model", plural: "models" };
            k.apply(#{ apiVersion: "apiextensions.k8s.io/v1", kind: "CustomResourceDefinition", metadata: #{ name: "models.example.com" },
                spec: #{ group: "example.com", names: names, versions: [#{ name: "v1", served: true }] } });
            k.apply(#{ apiVersion: "example.com/v1", kind: "Model", metadata: #{ name: "m" } });
            k.wait_ready("model/m");
        }"#;
    sandbox.write("tests/a.rhai", tests);
    let url = format!("https://{}", server.local_addr().unwrap());
    sandbox.run(["test", "--server", &url]).succeeds().says("add --cluster").prints("2 passed");
    assert!(server.accept().is_err());
    sandbox.run(["test", "--cluster"]).exits(1).says("no kubeconfig");
}

#[test]
fn a_test_keeps_to_its_own_servers_and_ends_them() {
    let sandbox = Sandbox::new().env("KUBECONFIG", "real");
    let tests = r#"
        import "phases" as phases;
        fn test_a_server_left_up() { write_text("url", phases::standup(spec().stacks[0]).url); }
        fn test_a_child() { assert_eq(run_command(["printenv", "KUBECONFIG"]).stdout, "/dev/null\n"); }
        fn test_a_smoke_test() {
            let stack = spec().stacks[0] + #{ method: "standalone" };
            phases::smoketest(stack, phases::standup(stack));
        }"#;
    sandbox.write("tests/deeper/a.rhai", tests);
    sandbox.run(["standup", "--spec", "local"]).succeeds();
    let tested = sandbox.run(["test"]);
    sandbox.run(["teardown", "--spec", "local"]).succeeds().says("deleted the server");
    tested.exits(1).prints("2 passed, 1 failed").says("the stand-in runs no container");
    sandbox.eval(r#"http(read_text("url"))"#).exits(1).says("refused");
}

#[test]
fn why_follows_a_custom_resources_pods_through_their_owners() {
    let sandbox = Sandbox::new();
    let tests = r#"
        fn under(owner, name) {
            let reference = #{ apiVersion: owner.apiVersion, kind: owner.kind, name: owner.metadata.name, uid: owner.metadata.uid, controller: true };
            #{ name: name, ownerReferences: [reference] }
        }
        fn test_it() {
            let k = cluster();
            k.apply(#{ apiVersion: "apiextensions.k8s.io/v1", kind: "CustomResourceDefinition", metadata: #{ name: "models.example.com" },
                spec: #{ group: "example.com", names: #{ kind: "Model", plural: "models" }, versions: [#{ name: "v1", served: true }] } });
            let models = ["a", "b"].map(|name| k.apply(#{ apiVersion: "example.com/v1", kind: "Model", metadata: #{ name: name } }));
            let set = k.apply(#{ apiVersion: "apps/v1", kind: "ReplicaSet", metadata: under(models[0], "set") });
            k.apply(#{ apiVersion: "v1", kind: "Pod", metadata: under(set, "slow"), status: #{ phase: "Pending" } });
            assert_eq([k.why("model/a"), k.why("model/b")], ["model/a is ready, but pod slow is not ready yet", "model/b is ready"]);
        }"#;
    sandbox.write("tests/a.rhai", tests);
    sandbox.run(["test"]).succeeds().prints("1 passed");
}
