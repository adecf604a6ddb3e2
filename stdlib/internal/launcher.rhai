//! The script that runs a tool, in a pod or on this machine. It keeps the logs, passes on a request to
//! stop, and leaves notes in the results on how the tool ended. Every word from outside is quoted.

const NOTES = ".llmd";

// Every user of a machine can read a process's arguments, and aiperf and genai-perf take a key in no other way.
const FROM_VARIABLE = #"import json, os, runpy, sys
sys.argv = sys.argv[1:] + json.loads(os.environ.pop("LLMD_ARGUMENTS"))
sys.path[0] = os.path.dirname(sys.argv[0])
runpy.run_path(sys.argv[0], run_name="__main__")"#;

const SCRIPT = #"
mkdir -p "$notes" && cp "$input/facts.json" "$notes/" || exit
date -u +%Y-%m-%dT%H:%M:%SZ > "$notes/started"
python=$(sed -n '1s/^#!\(.*python[0-9.]*\)$/\1/p' "$(command -v "$1")" 2>/dev/null)
if [ -n "$python" ]; then
  $python -c 'import importlib.metadata as m, sys; print(m.version(sys.argv[1]))' "$package" > "$notes/version" 2>/dev/null
fi

out=$results/stdout.log err=$results/stderr.log
: > "$out"; : > "$err"
if [ -n "$python" ] && [ -n "$hidden" ]; then
  export LLMD_ARGUMENTS="$hidden"
  set -- $python -c "$from_variable" "$(command -v "$1")"
fi
PYTHONUNBUFFERED=1 "$@" >> "$out" 2>> "$err" &
tool=$!
stop() {
  stopped=yes
  kill -s "$signal" "$tool"
  (sleep 20; kill -s KILL "$tool") 2>/dev/null &
}
stopped=
trap stop TERM
if [ -n "$follow" ]; then tail -n +1 -f "$err" & fi
wait "$tool"; code=$?
while kill -0 "$tool" 2>/dev/null; do wait "$tool"; code=$?; done
if [ -n "$stopped" ]; then exit 143; fi

echo "$code" > "$notes/exit-code"
if [ "$code" != 0 ]; then
  { tail -n 3 "$out"; tail -n 7 "$err"; } >&2
  exit "$code"
fi
analyse >> "$out" 2>> "$err"
for plot in "$results"/*.png; do
  if [ -e "$plot" ]; then mkdir -p "$results/analysis" && mv "$plot" "$results/analysis/"; fi
done
exit 0
"#;

/// `facts` are options of `write_summary`, which `take_notes` gives back.
fn write(folder, tool, places, facts) {
    let settings = #{
        input: places.input,
        results: places.results,
        notes: `${places.results}/${global::NOTES}`,
        "package": tool.get("python_package") ?? "",
        signal: tool.get("stop_signal") ?? "TERM",
        // In a Job, the log is how progress is seen. Standard output has whole reports.
        follow: if places.get("follow") == true { "yes" } else { "" },
        hidden: if secrets_in(tool.command).is_empty() { "" } else { json_text(tool.command.extract(1).map(|word| [word].join(""))) },
        from_variable: global::FROM_VARIABLE,
    };
    let lines = keys(settings).map(|name| `${name}=${shell_quote(settings[name])}`);
    let variables = tool.get("env") ?? #{};
    lines += keys(variables).filter(|name| variables[name] != ()).map(|name| `export ${name}=${shell_quote(variables[name])}`);
    lines += [`analyse() { ${quoted(tool.get("analysis") ?? ["true"])}; }`, `set -- ${quoted(tool.command)}`];
    write_text(`${folder}/launch.sh`, lines.join("\n") + "\n" + global::SCRIPT, #{ reveal: true });
    write_json(`${folder}/facts.json`, facts);
}

fn command(input) {
    ["sh", `${input}/launch.sh`]
}

/// Leaves such options for a tool that the launcher did not run.
fn leave_notes(results, facts) {
    write_json(`${results}/${global::NOTES}/facts.json`, facts);
}

/// Removes the notes from a tool's results, and returns them as options of `write_summary`.
fn take_notes(results) {
    let folder = `${results}/${global::NOTES}`;
    let code = note(folder, "exit-code");
    let faults = switch code {
        "0" => [],
        () => ["The tool was stopped before its end."],
        _ => [`The tool ended with code ${code}.`],
    };
    let options = #{ started: note(folder, "started"), version: note(folder, "version"), faults: faults };
    options += from_json(note(folder, "facts.json") ?? "{}");
    remove_path(folder);
    options
}

private fn note(folder, name) {
    let text = if path_exists(`${folder}/${name}`) { read_text(`${folder}/${name}`) } else { "" };
    text.trim();
    if text != "" { text }
}

private fn quoted(words) {
    words.map(|word| shell_quote(word)).join(" ")
}
