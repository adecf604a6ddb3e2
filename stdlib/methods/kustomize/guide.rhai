//! Finds a guide's parts by llm-d's layout. Where that leaves a choice, the one that its README names first is taken.
import "internal/manifests/files" as files;

// A guide with no servers of its own changes only the router of this one.
const BASELINE = "optimized-baseline";
// The variables that do not choose an overlay, and are read where they apply.
const OF_THE_ROUTER = ["ROUTER_CHART_VERSION", "ROUTER_STANDALONE_CHART", "ROUTER_GATEWAY_CHART", "GAIE_VERSION"];

/// Returns the folders `guides`, `folder` and `overlay`, the overlay's `steps` under modelserver/, the guide's
/// `variables`, and its `text` with those filled in.
fn find(stack, may_fetch) {
    let settings = stack.kustomize;
    if settings.guideName == "" {
        fail("the method kustomize needs a guide", #{ kind: "input", hint: "set kustomize.guideName, as in optimized-baseline" });
    }
    if settings.repoPath != "" && settings.repoRef != "main" && "kustomize.repoRef" in settings.given.flagged {
        fail("kustomize.repoRef would change nothing, since kustomize.repoPath names a checkout", #{ kind: "input", hint: "check that commit out there" });
    }
    let root = if settings.repoPath != "" { files::locate(stack, "repoPath", settings.repoPath) } else { fetched(settings, may_fetch) };
    let guides = `${root}/guides`;
    let folder = `${guides}/${settings.guideName}`;
    if !path_exists(`${folder}/router`) {
        let known = if path_exists(guides) { list_folder(guides, #{ deep: true }) } else { [] };
        known = known.filter(|path| path.ends_with("/router") && !path.starts_with("recipes/")).map(|path| path.sub_string(0, path.len() - 7));
        fail(`${root} has no guide ${settings.guideName} with a router`, #{
            kind: "input",
            hint: if known.is_empty() { "set kustomize.repoPath to a checkout of llm-d" } else { `set kustomize.guideName to one of: ${known.join(", ")}` },
        });
    }
    let text = if path_exists(`${folder}/README.md`) { read_text(`${folder}/README.md`) } else { "" };
    let given = settings.guideVariableOverrides;
    let variables = exported(if path_exists(`${guides}/env.sh`) { read_text(`${guides}/env.sh`) } else { "" }) + exported(text) + given;
    for name in keys(variables) {
        text.replace("${" + name + "}", `${variables[name]}`);
    }
    let found = #{ guides: guides, folder: folder, variables: variables, text: text };
    found + overlay(found, settings.acceleratorBackend, given.filter(|name| name !in global::OF_THE_ROUTER))
}

/// The one of `paths` that the README names first, or ().
fn first_named(guide, paths) {
    let places = paths.map(|path| {
        let found = ["\n", "/\n", " ", "/ "].map(|end| guide.text.index_of(path + end)).filter(|at| at >= 0);
        found.reduce(|least, at| min(least, at), guide.text.len())
    });
    let least = places.reduce(|least, at| min(least, at), guide.text.len());
    if least < guide.text.len() { paths[places.index_of(least)] }
}

private fn fetched(settings, may_fetch) {
    if !may_fetch {
        fail("a plan or a dry run fetches nothing, and kustomize.repoPath names no checkout of llm-d", #{
            kind: "input",
            hint: `git clone ${settings.repoUrl}, and then give --llmd-repo-path llm-d`,
        });
    }
    // Every phase of a run gets the same commit.
    once(`${settings.repoUrl} ${settings.repoRef}`, || {
        let folder = temp_folder();
        let git = |words| run_command(["git", "-C", folder] + words, #{ timeout: "10m", env: #{ GIT_TERMINAL_PROMPT: 0 } }).stdout;
        git.call(["init", "--quiet"]);
        git.call(["fetch", "--quiet", "--depth=1", "--", settings.repoUrl, settings.repoRef]);
        git.call(["checkout", "--quiet", "FETCH_HEAD"]);
        info(`the guides are those of ${settings.repoRef}, at ${git.call(["rev-parse", "HEAD"]).split()[0]}`);
        folder
    })
}

// The first plain value that each `export NAME=VALUE` gives.
private fn exported(text) {
    let found = #{};
    for words in text.split("\n").map(|line| line.split()).filter(|words| words.len() > 1 && words[0] == "export") {
        let parts = words[1].split("=", 2);
        if parts.len() == 2 && "$" !in parts[1] && parts[0] !in found {
            parts[1].remove("\"");
            found[parts[0]] = parts[1];
        }
    }
    found
}

private fn overlay(guide, backend, choices) {
    let steps = backend.split("/").filter(|step| step != "");
    if "ACCELERATOR_TYPE" in choices { steps[0] = `${choices.ACCELERATOR_TYPE}`; }
    if "MODEL_SERVER" in choices && "vllm" in steps { steps[steps.index_of("vllm")] = `${choices.MODEL_SERVER}`; }
    let start = steps.join("/");

    let own = `${guide.folder}/modelserver`;
    let is_borrowed = !path_exists(own) || (!path_exists(`${own}/${start}`) && `${global::BASELINE}/modelserver/${start}` in guide.text);
    let home = if is_borrowed { `${guide.guides}/${global::BASELINE}/modelserver` } else { own };
    let all = overlays(home);
    let under = all.filter(|path| path == start || (path.starts_with(`${start}/`) && !files::is_component(`${home}/${path}`)));
    let found = under.filter(|path| values(choices).all(|value| `/${value}/` in `/${path}/`));
    if found.is_empty() {
        let asked = keys(choices).map(|name| `${name}=${choices[name]}`);
        fail(if under.is_empty() { `the guide has no overlay under modelserver/${start}` } else { `no overlay under modelserver/${start} goes with ${asked.join(" and ")}` }, #{
            kind: "input",
            hint: `set kustomize.acceleratorBackend to one of: ${(if under.is_empty() { all } else { under }).join(", ")}; kustomize.guideVariableOverrides only chooses among them`,
        });
    }
    let plain = found.filter(|path| path.ends_with("/base"));
    let chosen = if found.len() == 1 || start in found { found[0] } else {
        first_named(guide, found.map(|path| `modelserver/${path}`))?.sub_string(12) ?? if plain.len() == 1 { plain[0] }
    };
    if chosen == () {
        fail(`the guide has several overlays under modelserver/${start}`, #{ kind: "input", hint: `set kustomize.acceleratorBackend to one of: ${found.join(", ")}` });
    }
    once(`${home}/${chosen}`, || info(`the overlay is ${home}/${chosen}`));
    #{ overlay: `${home}/${chosen}`, steps: chosen.split("/") }
}

private fn overlays(home) {
    let found = list_folder(home, #{ deep: true }).filter(|path| path.ends_with("/kustomization.yaml")).map(|path| path.sub_string(0, path.len() - 19));
    found.sort();
    found
}
