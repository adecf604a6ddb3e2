//! From the user's files, folders, kustomize overlays and charts to objects.

const KUSTOMIZATIONS = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
const SUFFIXES = [".yaml", ".yml", ".json"];
const RENDER_TIMEOUT = "5m";

/// The full path of what the method's setting `key` names. A flag's is read from here, and a spec's from beside the spec first.
fn locate(stack, key, written) {
    let given = stack[stack.method].given;
    let path = if written.starts_with("~/") { env("HOME") + written.sub_string(1) } else { written };
    let is_of_spec = given.folder != () && !path.starts_with("/") && `${stack.method}.${key}` !in given.flagged;
    let places = if is_of_spec { [`${given.folder}/${path}`, path] } else { [path] };
    absolute_path(places.find(|place| path_exists(place)) ?? fail(`${stack.method}.${key} names ${written}, and there is no ${places[0]}`, #{ kind: "input" }))
}

/// The objects of a file, an overlay, or all the YAML and JSON under a folder.
fn objects(path) {
    let name = path.split("/")[-1];
    if name in global::KUSTOMIZATIONS {
        return objects(path.sub_string(0, path.len() - name.len()));
    }
    if !path_exists(`${path}/.`) {
        return manifest_objects(read_text(path), path);
    }
    if kustomization(path) != () {
        return overlay(path, path);
    }
    let names = list_folder(path, #{ deep: true }).filter(|name| !name.starts_with(".") && "/." !in name);
    for name in names.filter(|name| name.split("/")[-1] in global::KUSTOMIZATIONS + ["Chart.yaml"]) {
        let is_chart = name.ends_with("Chart.yaml");
        fail(`the folder ${path} holds ${if is_chart { "a chart" } else { "overlays" }}, as ${name} shows`, #{
            kind: "input",
            hint: if is_chart { "name the chart in manifests.charts" } else { "name the overlay that you mean in manifests.paths" },
        });
    }
    let found = [];
    for name in names.filter(|name| global::SUFFIXES.some(|suffix| name.to_lower().ends_with(suffix))) {
        found += manifest_objects(read_text(`${path}/${name}`), `${path}/${name}`, #{ others: true });
    }
    found
}

/// The file that makes a folder an overlay, or ().
fn kustomization(folder) {
    global::KUSTOMIZATIONS.map(|name| `${folder}/${name}`).find(|path| path_exists(path))
}

/// Whether kustomize takes the folder for a part of other overlays.
fn is_component(folder) {
    let file = kustomization(folder);
    file != () && values(file).get("kind") == "Component"
}

/// The objects that kustomize makes of a folder. Errors call it `name`.
fn overlay(folder, name) {
    let options = #{ check: false, in_dry_run: true, timeout: global::RENDER_TIMEOUT };
    for program in [["kustomize", "build"], ["kubectl", "kustomize"]] {
        let ending = ();
        try {
            ending = run_command(program + [folder], options);
        } catch (error) {
            if error.kind == "not_found" { continue; }
            throw;
        }
        if ending.code != 0 {
            ending.stderr.trim();
            fail(`the overlay ${name} does not render`, #{ kind: "input", detail: ending.stderr, hint: "mend it, or name another" });
        }
        return manifest_objects(ending.stdout, `what kustomize made of ${name}`);
    }
    fail(`${name} is an overlay, and neither kustomize nor kubectl is on the PATH`, #{ kind: "not_found", hint: "install either" });
}

/// A file of a chart's values, read as helm reads it.
fn values(path) {
    let documents = ();
    try {
        documents = yaml_documents(read_text(path));
    } catch (error) {
        error.message.replace("yaml_documents", path);
        throw error;
    }
    if documents.some(|document| type_of(document) != "map") {
        fail(`${path} must hold a map`, #{ kind: "input" });
    }
    documents.reduce(|all, document| merge(all, document), #{})
}
