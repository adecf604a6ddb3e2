//! A guide's objects: its overlay under the spec's patches, and what else the guide applies.
import "internal/manifests/files" as files;
import "internal/manifests/workloads" as workloads;

// Beside the overlay, where a guide has them: the router's tokenizer, and the objectives of flow control.
const MORE = ["render", "objectives.yaml"];
const MARK = "llmd/patch-";

fn objects(stack, guide) {
    let found = patched(stack, guide);
    for path in global::MORE.map(|name| `${guide.folder}/${name}`).filter(|path| path_exists(path)) {
        found += files::objects(path);
    }
    if stack.kustomize.monitoring {
        let is_split = found.some(|object| workloads::templates(object).some(|place| workloads::labels(object, place).get("llm-d.ai/role") == "prefill"));
        let monitors = files::objects(`${guide.guides}/recipes/modelserver/components/monitoring${if is_split { "-pd" } else { "" }}`);
        found += monitors.map(|monitor| workloads::changed(monitor, ["spec", "selector", "matchLabels"], #{ "llmd/server": stack_id(stack) }));
    }
    found
}

private fn patched(stack, guide) {
    let patches = stack.kustomize.patches.map(|entry| if type_of(entry) == "map" { entry } else { #{ patch: entry } });
    let components = [];
    if stack.kustomize.overlayPath != "" {
        let folder = files::locate(stack, "overlayPath", stack.kustomize.overlayPath);
        let names = list_folder(folder).filter(|name| name.ends_with(".yaml") || name.ends_with(".yml"));
        if files::kustomization(folder) != () {
            components.push(from_anywhere(folder));
        } else if names.is_empty() {
            fail(`kustomize.overlayPath would change nothing: ${folder} holds no YAML`, #{ kind: "input" });
        } else {
            patches += names.map(|name| #{ patch: read_text(`${folder}/${name}`) });
        }
    }
    if patches.is_empty() && components.is_empty() {
        return files::overlay(guide.overlay, guide.overlay);
    }
    let folder = temp_folder();
    let targeted = patches.filter(|patch| "target" in patch);
    let marks = targeted.map(|patch, index| #{ target: patch.target, patch: mark(index) });
    let wrapper = #{ resources: [from_anywhere(guide.overlay)], components: components, patches: marks + patches };
    write_json(`${folder}/kustomization.yaml`, wrapper, #{ reveal: true });
    without_marks(files::overlay(folder, `${guide.overlay}, with kustomize.patches and overlayPath,`), targeted)
}

// kustomize takes no full path, and there is no folder above the root.
private fn from_anywhere(path) {
    let up = "";
    up.pad(3 * 40, "../");
    up + path.sub_string(1)
}

// kustomize says nothing of a target that matches no object, so each leaves a mark.
private fn mark(index) {
    let notes = #{};
    notes[`${global::MARK}${index}`] = "applied";
    json_text(#{ apiVersion: "v1", kind: "Any", metadata: #{ name: "any", annotations: notes } })
}

private fn without_marks(objects, targeted) {
    for (patch, index) in targeted {
        let key = `${global::MARK}${index}`;
        if !objects.some(|object| workloads::at(object, ["metadata", "annotations", key]) != ()) {
            fail(`a patch would change nothing: no object matches its target ${json_text(patch.target)}`, #{
                kind: "input",
                hint: `mend kustomize.patches; the objects are ${objects.map(|object| workloads::name(object)).join(", ")}`,
            });
        }
        objects.for_each(|| if "annotations" in this.metadata { this.metadata.annotations.remove(key); });
    }
    objects
}
