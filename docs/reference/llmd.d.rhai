// Written by `llmd reference --definitions`.
module static;

/// Calls `body`, then the cleanups it registered, newest first. Returns its value.
///
/// Example:
///
///     scope(|| { defer(|| print("second")); print("first"); })
fn scope(body: FnPtr) -> ?;

/// Calls `body` and returns its value. What it prints goes to standard error, which leaves standard output to the answer.
///
/// Example:
///
///     print(aside(|| { print("working"); 42 }))
fn aside(body: FnPtr) -> ?;

/// Calls `body` with each item, in a scope of its own. An error is shown and the next item goes on; at the end, any error throws.
///
/// Example:
///
///     try_each(["a", "b"], |name| print(name))
fn try_each(items: Array, body: FnPtr) -> ();

/// Calls `cleanup` when the scope, or else the script, ends in any way. What it captures is copied now.
///
/// Example:
///
///     defer(|| print("done"))
fn defer(cleanup: FnPtr) -> ();

/// Like `defer`, but only after an error or an interrupt, which it is given.
///
/// Example:
///
///     on_failure(|error| warn(error.message))
fn on_failure(cleanup: FnPtr) -> ();

/// Like `defer`, but only if nothing has failed, newer cleanups included.
///
/// Example:
///
///     on_success(|| print("all is well"))
fn on_success(cleanup: FnPtr) -> ();

/// Throws an error: a map of `kind`, `message`, `detail` and `hint`.
///
/// Example:
///
///     try { fail("no GPUs", #{ hint: "ask for some" }); } catch (error) { print(error.hint); }
fn fail(message: String) -> ();

/// Throws an error: a map of `kind`, `message`, `detail` and `hint`.
///
/// Options, as a map after the arguments:
/// - `kind`: `input` or `unknown_key` (exit code 2), `not_found`, `forbidden`, `conflict`, `unreachable`, `timeout` or, by default, `failed`.
/// - `detail`: Evidence, on any number of lines.
/// - `hint`: What to do about it.
/// - `verdict`: It judges a run, so it is shown without the script's lines.
///
/// Example:
///
///     try { fail("no GPUs", #{ hint: "ask for some" }); } catch (error) { print(error.hint); }
fn fail(message: String, options: Map) -> ();

/// Ends the script with code 0, after its cleanups.
///
/// Example:
///
///     exit()
fn exit() -> ();

/// Ends the script with that code, after its cleanups. Any but 0 is a failure.
///
/// Example:
///
///     exit(0)
fn exit(code: int) -> ();

/// The command line's flags, by their long names with `_` for `-`. One not given is `()`.
///
/// Example:
///
///     flags().dry_run
fn flags() -> ?;

/// Whether primitives are holding back, as with `--dry-run`.
///
/// Example:
///
///     is_dry_run()
fn is_dry_run() -> bool;

/// Pauses. A duration is a number of seconds, or text such as "2m".
///
/// Example:
///
///     sleep("10ms")
fn sleep(duration: ?) -> ();

/// Calls `attempt` until it does not throw, and returns its value. Pauses grow from 20 ms to 2 s.
///
/// Example:
///
///     retry(|| read_text("/dev/null"), #{ timeout: "5s", kinds: ["input"] })
fn retry(attempt: FnPtr) -> ?;

/// Calls `attempt` until it does not throw, and returns its value. Pauses grow from 20 ms to 2 s.
///
/// Options, as a map after the arguments:
/// - `timeout`: When to give up, with the last error. Default: 1m.
/// - `kinds`: The kinds of error worth another attempt. Default: `["unreachable"]`.
///
/// Example:
///
///     retry(|| read_text("/dev/null"), #{ timeout: "5s", kinds: ["input"] })
fn retry(attempt: FnPtr, options: Map) -> ?;

/// Like `scope`, but stops `body` after that long, as Ctrl-C would, and throws a `timeout`. It works in a cleanup too.
///
/// Example:
///
///     try { with_timeout("10ms", || sleep("1h")); } catch (error) { print(error.kind); }
fn with_timeout(duration: ?, body: FnPtr) -> ?;

/// Calls `body` with each item at once, and returns the values in order. Each call has its own scope and its own copy of what `body` captures. The first error interrupts the rest, and is thrown after their cleanups.
///
/// Example:
///
///     parallel([1, 2, 3], |n| n * n, #{ limit: 2 })
fn parallel(items: Array, body: FnPtr) -> Array;

/// Calls `body` with each item at once, and returns the values in order. Each call has its own scope and its own copy of what `body` captures. The first error interrupts the rest, and is thrown after their cleanups.
///
/// Options, as a map after the arguments:
/// - `limit`: How many calls run at a time, up to 256. Default: 32.
///
/// Example:
///
///     parallel([1, 2, 3], |n| n * n, #{ limit: 2 })
fn parallel(items: Array, body: FnPtr, options: Map) -> Array;

/// Calls `body` and returns its value. Meanwhile `background` runs with its own copy of what it captures, and is interrupted when `body` ends. An error in `background` is only a warning.
///
/// Example:
///
///     alongside(|| loop { print("waiting"); sleep(1); }, || sleep("10ms"))
fn alongside(background: FnPtr, body: FnPtr) -> ?;

/// Calls `body` and returns its value. Meanwhile `background` runs with its own copy of what it captures, and is interrupted when `body` ends. An error in `background` is only a warning.
///
/// Options, as a map after the arguments:
/// - `needed`: `background` must succeed too: it is waited for, and its error interrupts `body` and is thrown.
///
/// Example:
///
///     alongside(|| loop { print("waiting"); sleep(1); }, || sleep("10ms"))
fn alongside(background: FnPtr, body: FnPtr, options: Map) -> ?;

/// The words after `--` on the command line.
///
/// Example:
///
///     arguments().len()
fn arguments() -> Array;

/// The defaults, with each `--name value` after `--` laid over them, and other names refused. A value takes its default's type: a boolean is a switch, an array collects repeats, and `()` is text that may be left out.
///
/// Example:
///
///     arguments(#{ pods: 2, keep_logs: false }).pods
fn arguments(defaults: Map) -> Map;

/// Throws unless the condition is true.
///
/// Example:
///
///     assert(1 < 2)
fn assert(condition: bool) -> ();

/// The same, with a message of your own.
///
/// Example:
///
///     assert(1 < 2, "one is not less than two")
fn assert(condition: bool, message: String) -> ();

/// Throws, and shows both, unless they are equal.
///
/// Example:
///
///     assert_eq([1, 2].len(), 2)
fn assert_eq(found: ?, expected: ?) -> ();

/// The modules in a stdlib folder, a team's own included.
///
/// Example:
///
///     module_names("methods")
fn module_names(folder: String) -> Array;

/// The path to import for a named module in a stdlib folder. Throws, with the nearest name, if there is none.
///
/// Example:
///
///     import module_path("methods", "local") as method;
fn module_path(folder: String, name: String) -> String;

/// The full path of a file beside the script or module in which this call is written.
///
/// Example:
///
///     module_file("values.yaml")
fn module_file(name: String) -> String;

/// Writes a heading to standard error.
///
/// Example:
///
///     heading("Standup")
fn heading(text: String) -> ();

/// Writes a line of progress to standard error.
///
/// Example:
///
///     info("the server is ready")
fn info(text: String) -> ();

/// Writes a warning to standard error.
///
/// Example:
///
///     warn("could not check the storage class")
fn warn(text: String) -> ();

/// Says what is going on now: one redrawn line on a terminal, an occasional line in a log.
///
/// Example:
///
///     status("waiting for the model")
fn status(text: String) -> ();

/// Like `print`, but on a terminal the text replaces what the last `redraw` showed.
///
/// Example:
///
///     redraw(table(["pod", "queued"], [["web", 3]]))
fn redraw(text: String) -> ();

/// Writes a value as YAML, with secrets masked.
///
/// Example:
///
///     to_yaml(#{ replicas: 2 })
fn to_yaml(value: ?) -> String;

/// Reads one YAML document.
///
/// Example:
///
///     from_yaml("replicas: 2").replicas
fn from_yaml(text: String) -> ?;

/// Reads every document of a YAML text, as an array.
///
/// Example:
///
///     yaml_documents("kind: A\n---\nkind: B").map(|object| object.kind)
fn yaml_documents(text: String) -> ?;

/// Writes a value as JSON on one line, with secrets masked.
///
/// Example:
///
///     json_text([1, 2])
fn json_text(value: ?) -> String;

/// Reads JSON.
///
/// Example:
///
///     from_json("[1, 2]")
fn from_json(text: String) -> ?;

/// Lays one map over another. Maps merge at every depth; anything else replaces.
///
/// Example:
///
///     merge(#{ a: #{ b: 1 } }, #{ a: #{ c: 2 } })
fn merge(base: Map, over: Map) -> Map;

/// Joins strings and numbers into one string.
///
/// Example:
///
///     ["a", 1].join(", ")
fn join(items: Array, separator: String) -> String;

/// Lays out rows of strings and numbers in columns.
///
/// Example:
///
///     print(table(["pod", "restarts"], [["web", 0]]))
fn table(header: Array, rows: Array) -> String;

/// Quotes text so that a shell reads it as one word, and never as code.
///
/// Example:
///
///     shell_quote("two words")
fn shell_quote(word: ?) -> String;

/// A duration as whole seconds, rounded up.
///
/// Example:
///
///     seconds("2m")
fn seconds(duration: ?) -> int;

/// Eight random hexadecimal digits, for a name that must not collide.
///
/// Example:
///
///     `probe-${random_id()}`
fn random_id() -> String;

/// A number from 0 up to 1 that looks random, and is the same for the same text.
///
/// Example:
///
///     random_fraction("seed 7, trial 1")
fn random_fraction(seed: ?) -> float;

/// A URL's `scheme`, `host`, `port`, `authority` (as in a Host header) and `path`, with no slash at its end.
///
/// Example:
///
///     parse_url("https://example.com/v1").port
fn parse_url(url: String) -> ?;

/// The time, as `text` in RFC 3339 and as `unix_ms`.
///
/// Example:
///
///     now().text
fn now() -> ?;

/// Wraps a token. It goes into manifests and headers as it is, and prints masked everywhere.
///
/// Example:
///
///     print(secret("hf_example"))
fn secret(text: String) -> Secret;

/// The value with every known secret masked, also inside its strings.
///
/// Example:
///
///     masked(#{ key: secret("hf_example") })
fn masked(value: ?) -> ?;

/// The user's keys and passwords that a value holds, each by the variable that carries it into a pod.
///
/// Example:
///
///     secrets_in(#{ server: #{ api_key: "sk-example" } }).len()
fn secrets_in(value: ?) -> Map;

/// A Kubernetes quantity, such as `500m` or `16Gi`, as a number.
///
/// Example:
///
///     quantity("500m")
fn quantity(text: ?) -> float;

/// Reads a UTF-8 file of at most 16 MiB.
///
/// Example:
///
///     write_text("note.txt", "hello"); read_text("note.txt")
fn read_text(path: String) -> String;

/// Reads a UTF-8 file of at most 16 MiB.
///
/// Options, as a map after the arguments:
/// - `first_bytes`: Read only so many, of a file of any size and content, such as a log.
///
/// Example:
///
///     write_text("note.txt", "hello"); read_text("note.txt")
fn read_text(path: String, options: Map) -> String;

/// Reads a file of one YAML document.
///
/// Example:
///
///     write_text("team.yaml", "gpus: 8"); read_yaml("team.yaml").gpus
fn read_yaml(path: String) -> ?;

/// Reads a JSON file.
///
/// Example:
///
///     write_json("team.json", #{ gpus: 8 }); read_json("team.json").gpus
fn read_json(path: String) -> ?;

/// The names of the files and folders directly in a folder, sorted.
///
/// Example:
///
///     write_text("notes/a.txt", "hello"); list_folder("notes")
fn list_folder(path: String) -> Array;

/// The names of the files and folders directly in a folder, sorted.
///
/// Options, as a map after the arguments:
/// - `deep`: Give the paths of all that is under it, at any depth.
///
/// Example:
///
///     write_text("notes/a.txt", "hello"); list_folder("notes")
fn list_folder(path: String, options: Map) -> Array;

/// Writes a file whole or not at all, making its folders, with secrets masked.
///
/// Example:
///
///     write_text("out/note.txt", "hello")
fn write_text(path: String, text: String) -> ();

/// Writes a file whole or not at all, making its folders, with secrets masked.
///
/// Options, as a map after the arguments:
/// - `reveal`: Leave secrets unmasked, in a file that a program needs them in.
///
/// Example:
///
///     write_text("out/note.txt", "hello")
fn write_text(path: String, text: String, options: Map) -> ();

/// Adds to the end of a file, with secrets masked.
///
/// Example:
///
///     append_text("notes.txt", "one more line\n")
fn append_text(path: String, text: String) -> ();

/// An environment variable, or `()` if it is unset or empty.
///
/// Example:
///
///     env("HOME") ?? "/tmp"
fn env(name: String) -> ?;

/// Like `write_text`, for a value as indented JSON.
///
/// Example:
///
///     write_json("out/facts.json", #{ gpus: 8 })
fn write_json(path: String, value: ?) -> ();

/// Like `write_text`, for a value as indented JSON.
///
/// Options, as a map after the arguments:
/// - `reveal`: Leave secrets unmasked, in a file that a program needs them in.
///
/// Example:
///
///     write_json("out/facts.json", #{ gpus: 8 })
fn write_json(path: String, value: ?, options: Map) -> ();

/// Masks secrets in a file, or in all under a folder, that another program wrote.
///
/// Example:
///
///     write_text("out/note.txt", "hello"); mask_files("out")
fn mask_files(path: String) -> ();

/// Whether there is a file or folder at the path.
///
/// Example:
///
///     path_exists("stdlib")
fn path_exists(path: String) -> bool;

/// The path as it reads from any folder.
///
/// Example:
///
///     absolute_path("specs")
fn absolute_path(path: String) -> String;

/// A new folder that only this user can read, and that goes when llmd ends, even by `kill -9`. A dry run writes there too.
///
/// Example:
///
///     write_text(temp_folder() + "/note.txt", "hello")
fn temp_folder() -> String;

/// Renames a file or folder within one file system.
///
/// Example:
///
///     write_text("draft.txt", "hello"); move_path("draft.txt", "final.txt")
fn move_path(from: String, to: String) -> ();

/// Removes a file, or a folder with all in it. Absent is fine.
///
/// Example:
///
///     remove_path("out")
fn remove_path(path: String) -> ();

/// The lines of a file that are JSON objects, as an array of maps. The file is streamed, so it may be of any size.
///
/// Example:
///
///     write_text("a.log", `{"msg": "done"}`); json_lines("a.log", #{ containing: ["done"] })
fn json_lines(path: String) -> Array;

/// The lines of a file that are JSON objects, as an array of maps. The file is streamed, so it may be of any size.
///
/// Options, as a map after the arguments:
/// - `containing`: An array of texts. Only lines that hold one of them are read.
/// - `fields`: An array of the keys to keep. One that a line lacks is `()`.
///
/// Example:
///
///     write_text("a.log", `{"msg": "done"}`); json_lines("a.log", #{ containing: ["done"] })
fn json_lines(path: String, options: Map) -> Array;

/// A time in RFC 3339, or already a number, as seconds since 1970.
///
/// Example:
///
///     unix_seconds("2026-01-01T00:00:00.5Z")
fn unix_seconds(time: ?) -> float;

/// The spec that the flags name, as `name`, `path` (for `--spec`, from any folder) and `stacks`. A stack has every key of specs/defaults.yaml; its `huggingface.token` is a secret, or `()`. `flagged` lists, by stack name, the keys that flags set, and `is_narrowed` says that `--stack` was given.
///
/// Example:
///
///     spec().stacks[0].model.name
fn spec() -> Map;

/// Another spec, by name or path, with this process's flags applied to it.
///
/// Example:
///
///     spec("cicd/kind").stacks[0].harness.image
fn spec(name: String) -> Map;

/// Reads `a.b=1,c=2` as `--set` does, into a map by dotted key for `spec_with`.
///
/// Example:
///
///     parse_settings("model.maxModelLen=4096,engine=sglang")
fn parse_settings(text: String) -> ?;

/// Like `spec()`, with these values, by dotted key, laid over the file and the flags. Its `unused` lists the keys that have no effect.
///
/// Example:
///
///     spec_with(#{ "model.maxModelLen": 4096 }).stacks[0].model.maxModelLen
fn spec_with(changes: ?) -> Map;

/// What a key of the spec holds: its `type`, `default`, `choices` and `note`, and the same for the `keys` under it.
///
/// Example:
///
///     explain("harness.errorBudget").note
fn explain(key: String) -> ?;

/// A JSON Schema of specs for an editor, as text.
///
/// Example:
///
///     spec_schema().len()
fn spec_schema() -> String;

/// Runs an argument list on this machine, with no shell, and returns `code`, `stdout` and `stderr`. A time-out or an interrupt sends it SIGTERM, and kills it with its children after 25 s. A dry run starts nothing.
///
/// Example:
///
///     run_command(["uname", "-s"]).stdout
fn run_command(argv: Array) -> ?;

/// Runs an argument list on this machine, with no shell, and returns `code`, `stdout` and `stderr`. A time-out or an interrupt sends it SIGTERM, and kills it with its children after 25 s. A dry run starts nothing.
///
/// Options, as a map after the arguments:
/// - `env`: A map of extra environment variables.
/// - `timeout`: How long it may take. Default: no limit.
/// - `check`: Throw unless it exits 0. Default: true.
/// - `log`: A file that takes both outputs, unmasked. Default: return them, up to 16 MiB each.
/// - `in_dry_run`: Run it in a dry run too, since it changes nothing outside a `temp_folder`.
///
/// Example:
///
///     run_command(["uname", "-s"]).stdout
fn run_command(argv: Array, options: Map) -> ?;

/// The place for a named server on this machine, running or not. Another llmd process is refused it until this one ends.
///
/// Example:
///
///     local_server("demo").running
fn local_server(name: String) -> LocalServer;

/// Starts an argument list that runs until `stop`, even after llmd ends. A first word `llmd` is this program.
///
/// Example:
///
///     let server = local_server("demo"); server.start(["sleep", 60]); server.stop()
fn start(server: LocalServer, command: Array) -> ();

/// Starts an argument list that runs until `stop`, even after llmd ends. A first word `llmd` is this program.
///
/// Options, as a map after the arguments:
/// - `env`: A map of extra environment variables.
/// - `facts`: Any data, which `server.facts` gives back in any process.
///
/// Example:
///
///     let server = local_server("demo"); server.start(["sleep", 60]); server.stop()
fn start(server: LocalServer, command: Array, options: Map) -> ();

/// Ends the server and its children, by force after 10 s. Returns whether it was running.
///
/// Example:
///
///     local_server("demo").stop()
fn stop(server: LocalServer) -> bool;

/// Whether the server is alive.
///
/// Example:
///
///     local_server("demo").running
fn get running(server: LocalServer) -> bool;

/// The `facts` it was started with, or `()` if it has not been started since its last `stop`.
///
/// Example:
///
///     local_server("demo").facts
fn get facts(server: LocalServer) -> ?;

/// Copies all that it has written to a file, with secrets masked.
///
/// Example:
///
///     let server = local_server("demo"); server.start(["echo", "hi"]); server.save_log("demo.log")
fn save_log(server: LocalServer, path: String) -> ();

/// The last lines that it has written, within its last 4 MiB.
///
/// Example:
///
///     let server = local_server("demo"); server.start(["echo", "hi"]); server.log_tail(5)
fn log_tail(server: LocalServer, lines: int) -> String;

/// A TCP port that nothing listens on at loopback.
///
/// Example:
///
///     free_port()
fn free_port() -> int;

/// This run's folder for the stack, made on first use under `--workspace`, else `workDir`, else `./llmd-results`. A stack that has a `folder` gets that.
///
/// Example:
///
///     results_folder(spec().stacks[0])
fn results_folder(stack: ?) -> String;

/// This run's folder for the stack, made on first use under `--workspace`, else `workDir`, else `./llmd-results`. A stack that has a `folder` gets that.
///
/// Options, as a map after the arguments:
/// - `separate`: A new folder for some other run's results, which `latest` does not lead to.
///
/// Example:
///
///     results_folder(spec().stacks[0])
fn results_folder(stack: ?, options: Map) -> String;

/// llmd's version and this machine's user, name, system and processor count.
///
/// Example:
///
///     host_platform().os
fn host_platform() -> ?;

/// Writes `report.html` and `summary.csv` in the folder of a run or an experiment. Returns the page's `path`, and in `damage` what was missing or could not be read.
///
/// Example:
///
///     write_report("llmd-results/latest").path
fn write_report(dir: String) -> ?;

/// Judges the results `b` against the baseline `a`. Returns what `llmd compare --json` prints, with `passed`, `problems` and `findings` (each a `problem` and its `stage`, from 1, or `()` for the whole run), and its text as `table`. A regression does not throw.
///
/// Example:
///
///     print(compare("baseline", "llmd-results/latest").table)
fn compare(a: String, b: String) -> ?;

/// Judges the results `b` against the baseline `a`. Returns what `llmd compare --json` prints, with `passed`, `problems` and `findings` (each a `problem` and its `stage`, from 1, or `()` for the whole run), and its text as `table`. A regression does not throw.
///
/// Options, as a map after the arguments:
/// - `threshold`: How much worse a figure may get. Default: 0.05.
/// - `in_progress`: `b` is this script's own run, so its `run.json` may still say `running`.
/// - `verdict`: With false, `table` has the figures alone.
///
/// Example:
///
///     print(compare("baseline", "llmd-results/latest").table)
fn compare(a: String, b: String, options: Map) -> ?;

/// Reads the runs under a folder. Returns what `llmd history --json` prints: the `headline`, the `runs`, their `series`, the `changes` at which a figure stepped, and the folders that are `damaged`.
///
/// Example:
///
///     history("llmd-results").headline
fn history(dir: String) -> ?;

/// Reads the runs under a folder. Returns what `llmd history --json` prints: the `headline`, the `runs`, their `series`, the `changes` at which a figure stepped, and the folders that are `damaged`.
///
/// Options, as a map after the arguments:
/// - `threshold`: The least step, as a share. Default: 0.05.
/// - `page`: Where to write it as a page. Default: nowhere.
///
/// Example:
///
///     history("llmd-results").headline
fn history(dir: String, options: Map) -> ?;

/// A 98% interval of their mean, as `[low, high]`, that holds however often it is looked at while more numbers come. It is `()` for fewer than four.
///
/// Example:
///
///     anytime_interval([0.07, 0.09, 0.08, 0.06, 0.08, 0.09])
fn anytime_interval(numbers: ?) -> ?;

/// Each sample is a place, from 0, and a noisy number. If the numbers step up once along the places, this gives each place's chance of being the first after the step.
///
/// Example:
///
///     step_chances([[0, 1.0], [0, 1.1], [1, 1.0], [2, 2.0], [2, 2.1]], 3)
fn step_chances(samples: ?, places: int) -> ?;

/// The text with each figure's key, and any SLO on it, written out in words.
///
/// Example:
///
///     in_words("ttft_ms.p99 < 500")
fn in_words(text: String) -> String;

/// Copies `dir/a` to `destination/a`, at s3://, gs:// or a folder, and verifies it. Returns the counts `uploaded`, `skipped` (already there) and `bytes`. Throws with the names of the files that did not arrive.
///
/// A link to a file inside `dir` is sent as that file. Other links, pipes, sockets and empty folders are left out, and nothing at the destination is deleted. A file fails if it changes meanwhile or, for a bucket, if its name has a control character or is not UTF-8. A file that fails is sent once more, and after 16 failures in a row the rest are not tried.
///
/// At most eight parts are in memory. A part has 8 MiB, or more for a file over 78 GiB, to stay within 10,000 parts. No checksum header or trailer is sent, since some S3-compatible stores refuse them.
///
/// Example:
///
///     let dir = temp_folder(); write_text(`${dir}/a`, "a"); upload(dir, temp_folder()).uploaded
fn upload(dir: String, destination: String) -> ?;

/// Copies `dir/a` to `destination/a`, at s3://, gs:// or a folder, and verifies it. Returns the counts `uploaded`, `skipped` (already there) and `bytes`. Throws with the names of the files that did not arrive.
///
/// A link to a file inside `dir` is sent as that file. Other links, pipes, sockets and empty folders are left out, and nothing at the destination is deleted. A file fails if it changes meanwhile or, for a bucket, if its name has a control character or is not UTF-8. A file that fails is sent once more, and after 16 failures in a row the rest are not tried.
///
/// At most eight parts are in memory. A part has 8 MiB, or more for a file over 78 GiB, to stay within 10,000 parts. No checksum header or trailer is sent, since some S3-compatible stores refuse them.
///
/// Options, as a map after the arguments:
/// - `verify`: `checksum` compares the size and each part's ETag with its MD5 sum, and reads the object back where ETags are something else, as under a KMS key. `read` always reads it back. `size` compares only that, so a repeat sends every file again. Default: `LLMD_UPLOAD_VERIFY`, else `checksum`.
/// - `retries`: How often one request is repeated, up to 15 s apart. Default: `LLMD_UPLOAD_RETRIES`, else 10.
/// - `metadata`: Whether this machine's metadata service may give credentials. Default: `LLMD_UPLOAD_METADATA`, else false.
///
/// Example:
///
///     let dir = temp_folder(); write_text(`${dir}/a`, "a"); upload(dir, temp_folder()).uploaded
fn upload(dir: String, destination: String, options: Map) -> ?;

/// Resolves credentials, then writes, verifies and deletes a small file, `.llmd-check-*`. Throws if an upload would fail, after at most 3 repeats. It only warns if it may not delete the file.
///
/// Example:
///
///     check_upload(temp_folder())
fn check_upload(destination: String) -> ();

/// Resolves credentials, then writes, verifies and deletes a small file, `.llmd-check-*`. Throws if an upload would fail, after at most 3 repeats. It only warns if it may not delete the file.
///
/// Options, as a map after the arguments:
/// - `verify`: `checksum` compares the size and each part's ETag with its MD5 sum, and reads the object back where ETags are something else, as under a KMS key. `read` always reads it back. `size` compares only that, so a repeat sends every file again. Default: `LLMD_UPLOAD_VERIFY`, else `checksum`.
/// - `retries`: How often one request is repeated, up to 15 s apart. Default: `LLMD_UPLOAD_RETRIES`, else 10.
/// - `metadata`: Whether this machine's metadata service may give credentials. Default: `LLMD_UPLOAD_METADATA`, else false.
///
/// Example:
///
///     check_upload(temp_folder())
fn check_upload(destination: String, options: Map) -> ();

/// The cluster and namespace that the flags name. It connects on first use. What it applies outlives the script.
///
/// Example:
///
///     let k = cluster();
fn cluster() -> Cluster;

/// Like `cluster()`, with options in place of the flags.
///
/// Example:
///
///     let gateways = connect(#{ namespace: "gateways" });
fn connect() -> Cluster;

/// Like `cluster()`, with options in place of the flags.
///
/// Options, as a map after the arguments:
/// - `kubeconfig`: A kubeconfig file.
/// - `context`: A context in the kubeconfig.
/// - `namespace`: The namespace to work in.
/// - `server`: An API server's https URL, in place of a kubeconfig.
/// - `token`: The bearer token for `server`.
/// - `certificate_authority`: The CA file for `server`. Default: the system's roots.
///
/// Example:
///
///     let gateways = connect(#{ namespace: "gateways" });
fn connect(options: Map) -> Cluster;

/// The namespace that the handle works in.
///
/// Example:
///
///     cluster().namespace
fn get namespace(k: Cluster) -> String;

/// The kubeconfig context, which is fixed at first use.
///
/// Example:
///
///     cluster().context
fn get context(k: Cluster) -> String;

/// The flags that bring another llmd process to this cluster, from any folder.
///
/// Example:
///
///     cluster().flags.join(" ")
fn get flags(k: Cluster) -> Array;

/// The API server's URL.
///
/// Example:
///
///     cluster().server
fn get server(k: Cluster) -> String;

/// The context's user.
///
/// Example:
///
///     cluster().user
fn get user(k: Cluster) -> String;

/// In `llmd test`, each write that the stand-in for a cluster has taken, as in `apply deployment/web`. Elsewhere, `()`.
///
/// Example:
///
///     cluster().changes()
fn changes(k: Cluster) -> ?;

/// The API server's version.
///
/// Example:
///
///     cluster().version
fn get version(k: Cluster) -> String;

/// `openshift`, `gke`, `kind`, `minikube` or `kubernetes`.
///
/// Example:
///
///     cluster().platform
fn get platform(k: Cluster) -> String;

/// Applies a map, an array or YAML text on the server side, refusing unknown fields. Returns the object, or an array for an array or several documents.
///
/// Example:
///
///     cluster().apply(#{ apiVersion: "v1", kind: "ConfigMap", metadata: #{ name: "demo" } })
fn apply(k: Cluster, manifest: ?) -> ?;

/// Applies a map, an array or YAML text on the server side, refusing unknown fields. Returns the object, or an array for an array or several documents.
///
/// Options, as a map after the arguments:
/// - `keep`: On a stack handle: this claim outlives teardown, unless that is deep.
/// - `share`: On a stack handle: other stacks may use it too, and it goes with the last.
/// - `server_dry_run`: Have the server check it, admission included, and store nothing.
///
/// Example:
///
///     cluster().apply(#{ apiVersion: "v1", kind: "ConfigMap", metadata: #{ name: "demo" } })
fn apply(k: Cluster, manifest: ?, options: Map) -> ?;

/// Reads the object `kind/name`, or throws `not_found`.
///
/// Example:
///
///     cluster().get("deploy/web").spec.replicas
fn get(k: Cluster, target: String) -> ?;

/// Like `get`, but gives `()` if the object does not exist.
///
/// Example:
///
///     cluster().find("secret/hf-token") != ()
fn find(k: Cluster, target: String) -> ?;

/// A Secret's values by key, each as a secret, or `()` if it does not exist.
///
/// Example:
///
///     cluster().secret("hf-token")?.keys()
fn secret(k: Cluster, name: String) -> ?;

/// Reads JSON from any path of the API server.
///
/// Example:
///
///     cluster().get_raw("/version").gitVersion
fn get_raw(k: Cluster, path: String) -> ?;

/// Every object of a kind in the namespace.
///
/// Example:
///
///     cluster().list("pods").len()
fn list(k: Cluster, kind: String) -> Array;

/// The objects of a kind whose labels match.
///
/// Example:
///
///     cluster().list("pods", "app=web")
fn list(k: Cluster, kind: String, selector: String) -> Array;

/// The objects of a kind whose labels match.
///
/// Options, as a map after the arguments:
/// - `fields`: A field selector, as in `status.phase=Running`.
/// - `all_namespaces`: Look in the whole cluster.
///
/// Example:
///
///     cluster().list("pods", "app=web")
fn list(k: Cluster, kind: String, selector: String, options: Map) -> Array;

/// Merges a map into an object as `kubectl patch` does, and returns it. `()` removes a key.
///
/// Example:
///
///     cluster().patch("deploy/web", #{ spec: #{ replicas: 2 } })
fn patch(k: Cluster, target: String, changes: ?) -> ?;

/// Merges a map into an object as `kubectl patch` does, and returns it. `()` removes a key.
///
/// Options, as a map after the arguments:
/// - `type`: `strategic`, the default, merges lists such as `containers` by name; `merge` replaces lists; `json` takes a list of operations.
///
/// Example:
///
///     cluster().patch("deploy/web", #{ spec: #{ replicas: 2 } })
fn patch(k: Cluster, target: String, changes: ?, options: Map) -> ?;

/// Deletes an object, if it exists, and waits until it and its pods are gone. A stack handle deletes only the stack's own.
///
/// Example:
///
///     cluster().delete("configmap/old")
fn delete(k: Cluster, target: String) -> ();

/// Deletes an object, if it exists, and waits until it and its pods are gone. A stack handle deletes only the stack's own.
///
/// Options, as a map after the arguments:
/// - `timeout`: How long things may take to go. Default: 5m.
/// - `wait`: On a stack handle, false returns at once. The stack's teardown, or else the end of the script, waits.
///
/// Example:
///
///     cluster().delete("configmap/old")
fn delete(k: Cluster, target: String, options: Map) -> ();

/// Deletes a pod, whoever made it, and returns at once.
///
/// Example:
///
///     cluster().stop_pod("web-0", #{ grace: 1 })
fn stop_pod(k: Cluster, name: String) -> ();

/// Deletes a pod, whoever made it, and returns at once.
///
/// Options, as a map after the arguments:
/// - `grace`: The seconds that it has to end by itself. Default: the pod's own.
///
/// Example:
///
///     cluster().stop_pod("web-0", #{ grace: 1 })
fn stop_pod(k: Cluster, name: String, options: Map) -> ();

/// Whether the cluster has that kind, such as `gateways.gateway.networking.k8s.io`.
///
/// Example:
///
///     cluster().serves("deployments.apps")
fn serves(k: Cluster, kind: String) -> bool;

/// The events about an object, oldest first.
///
/// Example:
///
///     cluster().events("deploy/web").map(|event| event.message)
fn events(k: Cluster, target: String) -> Array;

/// Waits for a pod, a rollout, a claim, a Job's pods to run, or a Ready or Available condition, and returns the object. A doomed or refused pod ends the wait early.
///
/// Example:
///
///     cluster().wait_ready("deploy/web", #{ timeout: "2m" })
fn wait_ready(k: Cluster, target: String) -> ?;

/// Waits for a pod, a rollout, a claim, a Job's pods to run, or a Ready or Available condition, and returns the object. A doomed or refused pod ends the wait early.
///
/// Options, as a map after the arguments:
/// - `timeout`: How long to wait. Default: 10m.
///
/// Example:
///
///     cluster().wait_ready("deploy/web", #{ timeout: "2m" })
fn wait_ready(k: Cluster, target: String, options: Map) -> ?;

/// Says at once whether a pod, workload, Service, claim or custom resource is ready, and if not, why: a sentence, and then log lines and events.
///
/// Example:
///
///     print(cluster().why("deploy/web"))
fn why(k: Cluster, target: String) -> String;

/// Like `wait_ready`, but only until a workload's pods are admitted and have nodes.
///
/// Example:
///
///     cluster().wait_scheduled("deploy/web")
fn wait_scheduled(k: Cluster, target: String) -> ?;

/// Like `wait_ready`, but only until a workload's pods are admitted and have nodes.
///
/// Options, as a map after the arguments:
/// - `timeout`: How long to wait. Default: 10m.
///
/// Example:
///
///     cluster().wait_scheduled("deploy/web")
fn wait_scheduled(k: Cluster, target: String, options: Map) -> ?;

/// Waits for matching pods to be ready, and returns them by name.
///
/// Example:
///
///     cluster().wait_pods("app=web", #{ count: 2 })
fn wait_pods(k: Cluster, selector: String) -> Array;

/// Waits for matching pods to be ready, and returns them by name.
///
/// Options, as a map after the arguments:
/// - `count`: How many must be ready. Default: all that exist, and at least one.
/// - `timeout`: How long to wait. Default: 10m.
///
/// Example:
///
///     cluster().wait_pods("app=web", #{ count: 2 })
fn wait_pods(k: Cluster, selector: String, options: Map) -> Array;

/// Waits for a Job or pod to succeed, and returns it. Throws if it fails or goes.
///
/// Example:
///
///     cluster().wait_done("job/load")
fn wait_done(k: Cluster, target: String) -> ?;

/// Waits for a Job or pod to succeed, and returns it. Throws if it fails or goes.
///
/// Options, as a map after the arguments:
/// - `timeout`: How long to wait. Default: 10m.
///
/// Example:
///
///     cluster().wait_done("job/load")
fn wait_done(k: Cluster, target: String, options: Map) -> ?;

/// Waits until an object no longer exists.
///
/// Example:
///
///     cluster().wait_gone("configmap/old")
fn wait_gone(k: Cluster, target: String) -> ();

/// Waits until an object no longer exists.
///
/// Options, as a map after the arguments:
/// - `timeout`: How long to wait. Default: 10m.
///
/// Example:
///
///     cluster().wait_gone("configmap/old")
fn wait_gone(k: Cluster, target: String, options: Map) -> ();

/// Waits until a closure is true of the object, or a condition such as "Ready" or "Ready=False" holds, and returns the object.
///
/// Example:
///
///     cluster().wait_for("deploy/web", |o| o.get("status")?.get("readyReplicas") == 2)
fn wait_for(k: Cluster, target: String, until: ?) -> ?;

/// Waits until a closure is true of the object, or a condition such as "Ready" or "Ready=False" holds, and returns the object.
///
/// Options, as a map after the arguments:
/// - `pods`: A selector. A doomed pod among these ends the wait.
/// - `must_exist`: With a closure: throw if the object is absent, and do not wait for it to appear.
/// - `timeout`: How long to wait. Default: 10m.
///
/// Example:
///
///     cluster().wait_for("deploy/web", |o| o.get("status")?.get("readyReplicas") == 2)
fn wait_for(k: Cluster, target: String, until: ?, options: Map) -> ?;

/// Calls the closure with all the matching objects: now, and after each change, until it returns false.
///
/// Example:
///
///     cluster().watch("pods", "app=web", |pods| pods.len() < 2)
fn watch(k: Cluster, kind: String, selector: String, closure: FnPtr) -> ();

/// A handle on one container of a pod, for commands, files and logs. The built-in `edit` role in the namespace is enough for all of them.
///
/// Example:
///
///     cluster().pod("cli", #{ container: "main" })
fn pod(k: Cluster, name: String) -> Pod;

/// A handle on one container of a pod, for commands, files and logs. The built-in `edit` role in the namespace is enough for all of them.
///
/// Options, as a map after the arguments:
/// - `container`: Which container. Default: the one that kubectl would pick.
///
/// Example:
///
///     cluster().pod("cli", #{ container: "main" })
fn pod(k: Cluster, name: String, options: Map) -> Pod;

/// The pod's name.
///
/// Example:
///
///     cluster().pod("cli").name
fn get name(pod: Pod) -> String;

/// Runs a command once, with no shell, and returns `code`, `stdout` and `stderr`. Throws `failed` if it exits non-zero or cannot start. Throws `unreachable` if the connection is lost before the exit status; the command may have run, so it is not started again.
///
/// A time-out or an interrupt ends the connection but not the command, so long work belongs in a Job. More than 64 MiB on an output is an error, unless it goes to a file or to `on_line`; the result then holds only its last 1 to 2 MiB. A quiet connection is pinged every 5 s and counts as lost after 45 s with no answer, except with more than 16 KiB of `stdin`.
///
/// Example:
///
///     cluster().pod("cli").exec(["ls", "/work"], #{ timeout: "10m" }).stdout
fn exec(pod: Pod, argv: Array) -> Map;

/// Runs a command once, with no shell, and returns `code`, `stdout` and `stderr`. Throws `failed` if it exits non-zero or cannot start. Throws `unreachable` if the connection is lost before the exit status; the command may have run, so it is not started again.
///
/// A time-out or an interrupt ends the connection but not the command, so long work belongs in a Job. More than 64 MiB on an output is an error, unless it goes to a file or to `on_line`; the result then holds only its last 1 to 2 MiB. A quiet connection is pinged every 5 s and counts as lost after 45 s with no answer, except with more than 16 KiB of `stdin`.
///
/// Options, as a map after the arguments:
/// - `timeout`: How long to wait. The command itself is not stopped. Default: no limit.
/// - `check`: With false, a non-zero exit is returned and not thrown.
/// - `stdin`: Text or a secret for standard input. A secret is refused as an argument, since API servers log those. If the image lacks `sh`, `head` or `cat`, the input needs exec protocol v5, on which Kubernetes 1.34 can report a lost connection to the node as exit code 0.
/// - `stdout_file`: Streams standard output to this file, with secrets masked.
/// - `stderr_file`: The same for standard error.
/// - `on_line`: A closure to call with each line of either output as it comes.
///
/// Example:
///
///     cluster().pod("cli").exec(["ls", "/work"], #{ timeout: "10m" }).stdout
fn exec(pod: Pod, argv: Array, options: Map) -> Map;

/// Makes `remote` a whole copy of a file or tree, or throws. Missing parent folders are made. A file replaces a file, a tree is merged into an existing folder, and neither replaces the other.
///
/// The copy is built under a temporary name, and an interrupt removes it. Permission bits, symbolic links and any bytes in names are kept. Owners, set-user-ID bits, pipes, sockets and devices are not. A copy that is cut starts again, and eight failures in a row with no progress are an error.
///
/// The image needs `sh`, `mkdir`, `mv`, `rm` and `chmod`. A file also needs `cat`, and `stat` or `wc`. A tree needs `tar`, or else `dd` (and `ln` for links).
///
/// Example:
///
///     cluster().pod("cli").copy_to("profile.yaml", "/work/profile.yaml")
fn copy_to(pod: Pod, local: String, remote: String) -> ();

/// The reverse of `copy_to`. It writes nothing outside `local`, whatever names or links the pod sends. After a lost connection it resumes at the same byte and compares SHA-256 sums, and starts again if the source has changed.
///
/// The image needs `sh` and `cat`. A tree needs `tar`, or else `readlink` for links. Resuming needs `tail` and `sha256sum`. With neither `tar` nor `stat`, the only permission that is kept is whether a file is executable.
///
/// Example:
///
///     cluster().pod("cli").copy_from("/work/results", "results")
fn copy_from(pod: Pod, remote: String, local: String) -> ();

/// Returns the arguments that start this version of llmd in the pod. Unless the image has it on its `PATH`, this program, its libraries and this machine's CA roots are first copied to `folder/llmd-carried`. That works in plain busybox, under any user and with a read-only root, but not from macOS or another architecture.
///
/// Example:
///
///     let pod = cluster().pod("cli"); pod.exec(pod.carry_llmd("/work") + ["--version"])
fn carry_llmd(pod: Pod, folder: String) -> Array;

/// The container's log, up to 64 MiB. Throws `not_found` if it has none.
///
/// Example:
///
///     cluster().pod("cli").logs(#{ tail: 20 })
fn logs(pod: Pod) -> String;

/// The container's log, up to 64 MiB. Throws `not_found` if it has none.
///
/// Options, as a map after the arguments:
/// - `previous`: With true, the log of the container's run before this one.
/// - `tail`: Only this many lines from the end.
/// - `timestamps`: With true, each line starts with its time.
///
/// Example:
///
///     cluster().pod("cli").logs(#{ tail: 20 })
fn logs(pod: Pod, options: Map) -> String;

/// Streams the log to a file, whole or not at all, making its folders, with secrets masked.
///
/// Example:
///
///     cluster().pod("cli").save_logs("logs/cli.log")
fn save_logs(pod: Pod, path: String) -> ();

/// Streams the log to a file, whole or not at all, making its folders, with secrets masked.
///
/// Options, as a map after the arguments:
/// - `previous`: With true, the log of the container's run before this one.
/// - `tail`: Only this many lines from the end.
/// - `timestamps`: With true, each line starts with its time.
///
/// Example:
///
///     cluster().pod("cli").save_logs("logs/cli.log")
fn save_logs(pod: Pod, path: String, options: Map) -> ();

/// Waits for the container to start, and calls the closure once with each line, from the first, until the container ends or the closure returns false. It reconnects after a lost connection or 20 s of silence. Lines that the kubelet rotates away meanwhile are lost.
///
/// Example:
///
///     cluster().pod("cli").follow_logs(|line| { print(line); line != "ready" }, #{ timeout: "1m" })
fn follow_logs(pod: Pod, closure: FnPtr) -> ();

/// Waits for the container to start, and calls the closure once with each line, from the first, until the container ends or the closure returns false. It reconnects after a lost connection or 20 s of silence. Lines that the kubelet rotates away meanwhile are lost.
///
/// Options, as a map after the arguments:
/// - `timeout`: How long to follow before throwing. Default: no limit.
///
/// Example:
///
///     cluster().pod("cli").follow_logs(|line| { print(line); line != "ready" }, #{ timeout: "1m" })
fn follow_logs(pod: Pod, closure: FnPtr, options: Map) -> ();

/// A map from the name of each pod with these labels to its log.
///
/// Example:
///
///     cluster().logs("app=web", #{ tail: 20 })
fn logs(k: Cluster, selector: String) -> Map;

/// A map from the name of each pod with these labels to its log.
///
/// Options, as a map after the arguments:
/// - `previous`: With true, the log of the container's run before this one.
/// - `tail`: Only this many lines from the end.
/// - `timestamps`: With true, each line starts with its time.
/// - `container`: Which container. Default: the one that kubectl would pick.
///
/// Example:
///
///     cluster().logs("app=web", #{ tail: 20 })
fn logs(k: Cluster, selector: String, options: Map) -> Map;

/// Like `pod.follow_logs`, for all the pods that have these labels now. The closure gets a pod's name and a line.
///
/// Example:
///
///     cluster().follow_logs("job-name=load", |pod, line| print(`${pod}: ${line}`))
fn follow_logs(k: Cluster, selector: String, closure: FnPtr) -> ();

/// Like `pod.follow_logs`, for all the pods that have these labels now. The closure gets a pod's name and a line.
///
/// Options, as a map after the arguments:
/// - `timeout`: How long to follow before throwing. Default: no limit.
/// - `container`: Which container. Default: the one that kubectl would pick.
///
/// Example:
///
///     cluster().follow_logs("job-name=load", |pod, line| print(`${pod}: ${line}`))
fn follow_logs(k: Cluster, selector: String, closure: FnPtr, options: Map) -> ();

/// Sends one request from this machine and returns `status`, `body` (up to 64 MiB) and `json`, which is () unless the body is JSON. It follows no redirect, and uses no proxy for loopback.
///
/// Throws `unreachable` if nobody answers or the answer is cut short, `forbidden` for 401 and 403, `not_found` for 404, and `failed` for any other status from 400.
///
/// Example:
///
///     http("http://127.0.0.1:8000/v1/models").json
fn http(url: String) -> ?;

/// Sends one request from this machine and returns `status`, `body` (up to 64 MiB) and `json`, which is () unless the body is JSON. It follows no redirect, and uses no proxy for loopback.
///
/// Throws `unreachable` if nobody answers or the answer is cut short, `forbidden` for 401 and 403, `not_found` for 404, and `failed` for any other status from 400.
///
/// Options, as a map after the arguments:
/// - `method`: Default: GET, or POST with `json` or `body`.
/// - `headers`: A map. Values may be secrets.
/// - `json`: A value to send as JSON.
/// - `body`: Text to send as it is.
/// - `timeout`: How long the whole exchange may take. Default: 60s.
/// - `check`: With false, a status of 400 and up is returned and not thrown.
/// - `timed`: With true, the reply also has `line_ms`: when each line of the body came, in ms after the request.
/// - `address`: The IP address to connect to, in place of asking DNS.
///
/// Example:
///
///     http("http://127.0.0.1:8000/v1/models").json
fn http(url: String, options: Map) -> ?;

/// What a model server's URL means, however much of the path it has: the `root` that /metrics follows, the `base` that /models follows, and the `api` whose path it ends in, which is "chat", "completions" or ().
///
/// Example:
///
///     server_url("http://127.0.0.1:8000/team/v1/chat/completions").root
fn server_url(url: String) -> ?;

/// Like `http`, to `svc/NAME:PORT` or `pod/NAME:PORT` through a port-forward. The port is a number or a name, and may be left out if there is only one. A Service with no ready pod, and a refused connection, throw `unreachable`.
///
/// An answer proves the Service's selector and target port, but not kube-proxy or a network policy. The server must accept connections on the pod's loopback, as one bound to 0.0.0.0 does.
///
/// Example:
///
///     cluster().http("svc/web:8000", "/v1/models").json
fn http(k: Cluster, target: String, path: String) -> ?;

/// Like `http`, to `svc/NAME:PORT` or `pod/NAME:PORT` through a port-forward. The port is a number or a name, and may be left out if there is only one. A Service with no ready pod, and a refused connection, throw `unreachable`.
///
/// An answer proves the Service's selector and target port, but not kube-proxy or a network policy. The server must accept connections on the pod's loopback, as one bound to 0.0.0.0 does.
///
/// Options, as a map after the arguments:
/// - `method`: Default: GET, or POST with `json` or `body`.
/// - `headers`: A map. Values may be secrets.
/// - `json`: A value to send as JSON.
/// - `body`: Text to send as it is.
/// - `timeout`: How long the whole exchange may take. Default: 60s.
/// - `check`: With false, a status of 400 and up is returned and not thrown.
/// - `timed`: With true, the reply also has `line_ms`: when each line of the body came, in ms after the request.
/// - `tls_name`: Speak HTTPS, and verify the certificate for this name.
///
/// Example:
///
///     cluster().http("svc/web:8000", "/v1/models").json
fn http(k: Cluster, target: String, path: String, options: Map) -> ?;

/// Listens on loopback until closed, and takes each connection through a tunnel of its own to a pod that is ready at that moment. A client that closes its sending half ends its connection. The traffic crosses the API server, so do not measure through it.
///
/// Example:
///
///     cluster().forward("svc/web:8000").url
fn forward(k: Cluster, target: String) -> Forward;

/// Where a forward listens, as in `http://127.0.0.1:40123`.
///
/// Example:
///
///     http(cluster().forward("svc/web:8000").url + "/health")
fn get url(forward: Forward) -> String;

/// Stops listening and ends every connection.
///
/// Example:
///
///     cluster().forward("svc/web:8000").close()
fn close(forward: Forward) -> ();

/// A handle whose `apply` labels and records objects as the stack's. It reads `namespace.name`, and `id` or else `name` and `method`. It throws `conflict` if another process is working on that stack, or somebody else made it.
///
/// Example:
///
///     let k = cluster(#{ name: "demo", method: "standalone" });
fn cluster(stack: ?) -> Cluster;

/// The value of the stack's `llmd/stack` label: a DNS label of at most 40 characters.
///
/// Example:
///
///     stack_id(#{ name: "demo", method: "standalone" })
fn stack_id(stack: ?) -> String;

/// The id of the stack that the handle is bound to.
///
/// Example:
///
///     cluster(#{ name: "demo", method: "standalone" }).stack_id
fn get stack_id(k: Cluster) -> String;

/// Keeps up to 16 KiB in the stack's record until teardown. `()` forgets it.
///
/// Example:
///
///     cluster(#{ name: "demo", method: "standalone" }).remember("port", 8000)
fn remember(k: Cluster, key: String, value: ?) -> ();

/// What this or an earlier process remembered, or `()`.
///
/// Example:
///
///     cluster(#{ name: "demo", method: "standalone" }).recall("port") ?? 8000
fn recall(k: Cluster, key: String) -> ?;

/// Deletes what the stack made, newest first, and waits until its pods are gone. Returns `deleted`, `kept` (claims) and `in_use` (left to other stacks), as arrays of `kind/name`.
///
/// Example:
///
///     cluster(#{ name: "demo", method: "standalone" }).teardown(#{ deep: true }).deleted
fn teardown(k: Cluster) -> ?;

/// Deletes what the stack made, newest first, and waits until its pods are gone. Returns `deleted`, `kept` (claims) and `in_use` (left to other stacks), as arrays of `kind/name`.
///
/// Options, as a map after the arguments:
/// - `deep`: Also remove the stack's kept claims. Default: false.
/// - `timeout`: How long things may take to go. Default: 5m.
/// - `spare`: Objects, as `kind/name`, to leave in place and in the record.
/// - `keep_record`: Keep what was remembered, for a later teardown that has more to do.
///
/// Example:
///
///     cluster(#{ name: "demo", method: "standalone" }).teardown(#{ deep: true }).deleted
fn teardown(k: Cluster, options: Map) -> ?;

/// Those of the pods whose owners lead, by UID, to an object that the stack made. If none does, all but known copies of its objects. A handle that is bound to no stack goes by the one that `cluster(stack)` last gave.
///
/// Example:
///
///     let k = cluster(#{ name: "demo", method: "standalone" }); k.own(k.list("pods"))
fn own(k: Cluster, pods: Array) -> Array;

/// The namespace's stacks, each with `id`, `namespace`, `name`, `method`, `owner`, `from`, `spec`, `gpus`, `created`, `expires`, `expired`, `damaged` and the `facts` that it remembers.
///
/// Example:
///
///     cluster().stacks().map(|stack| stack.id)
fn stacks(k: Cluster) -> ?;

/// The namespace's stacks, each with `id`, `namespace`, `name`, `method`, `owner`, `from`, `spec`, `gpus`, `created`, `expires`, `expired`, `damaged` and the `facts` that it remembers.
///
/// Options, as a map after the arguments:
/// - `all_namespaces`: Look wherever the user may.
///
/// Example:
///
///     cluster().stacks().map(|stack| stack.id)
fn stacks(k: Cluster, options: Map) -> ?;

/// What `teardown` would return, with nothing changed.
///
/// Example:
///
///     cluster(#{ name: "demo", method: "standalone" }).inventory().kept
fn inventory(k: Cluster) -> ?;

/// What `teardown` would return, with nothing changed.
///
/// Options, as a map after the arguments:
/// - `deep`: Also remove the stack's kept claims. Default: false.
///
/// Example:
///
///     cluster(#{ name: "demo", method: "standalone" }).inventory().kept
fn inventory(k: Cluster, options: Map) -> ?;

/// From now on the stack goes by itself, this long after the process has died or lost the cluster. A script that ends with no attempt at a teardown leaves it up, for `--ttl` if that is given.
///
/// Example:
///
///     let k = cluster(#{ name: "timed", method: "standalone" }); k.keep_alive("15m"); k.teardown()
fn keep_alive(k: Cluster, grace: ?) -> ();

/// The stack outlives this process: for this long or, with `()`, until an earlier time to live ends or it is torn down.
///
/// Example:
///
///     cluster(#{ name: "demo", method: "standalone" }).leave_up(())
fn leave_up(k: Cluster, ttl: ?) -> ();

/// A load may run for this long, so the stack does not expire sooner, and its record stays. `()` says that the load is collected.
///
/// Example:
///
///     cluster(#{ name: "demo", method: "standalone" }).hold(())
fn hold(k: Cluster, duration: ?) -> ();

/// One of the stack's objects does not go when the stack expires.
///
/// Example:
///
///     let k = cluster(#{ name: "exempt", method: "standalone" }); k.exempt("configmap/results"); k.teardown()
fn exempt(k: Cluster, target: String) -> ();

/// Checks a profile for llmd's own generator, and returns it as a map. The source is a map, a path, or a name in ./workload/profiles/inference-perf or built in.
///
/// Example:
///
///     workload("quick", #{ overrides: #{ "load.stages.0.rate": 9 } }).load.stages
fn workload(source: ?) -> ?;

/// Checks a profile for llmd's own generator, and returns it as a map. The source is a map, a path, or a name in ./workload/profiles/inference-perf or built in.
///
/// Options, as a map after the arguments:
/// - `model`: Fills the profile's placeholders for the model and its tokenizer.
/// - `url`: Fills the placeholder for the endpoint.
/// - `max_model_len`: Fills the placeholder for the context length.
/// - `dataset`: A path that fills the placeholders for a data set's folder and file.
/// - `overrides`: Values by dotted key, as in `load.stages.0.rate`. One that matches nothing throws.
///
/// Example:
///
///     workload("quick", #{ overrides: #{ "load.stages.0.rate": 9 } }).load.stages
fn workload(source: ?, options: Map) -> ?;

/// Like `workload`, for any harness, and with no check of its keys.
///
/// Example:
///
///     profile("inference-perf", "quick").load.type
fn profile(harness: String, source: ?) -> ?;

/// Like `workload`, for any harness, and with no check of its keys.
///
/// Options, as a map after the arguments:
/// - `model`: Fills the profile's placeholders for the model and its tokenizer.
/// - `url`: Fills the placeholder for the endpoint.
/// - `max_model_len`: Fills the placeholder for the context length.
/// - `dataset`: A path that fills the placeholders for a data set's folder and file.
/// - `overrides`: Values by dotted key, as in `load.stages.0.rate`. One that matches nothing throws.
///
/// Example:
///
///     profile("inference-perf", "quick").load.type
fn profile(harness: String, source: ?, options: Map) -> ?;

/// The version of the `helm` on the PATH, such as `v4.2.0`, or `()`.
///
/// Example:
///
///     helm_version() ?? "no helm"
fn helm_version() -> ?;

/// The objects that a chart makes, as an array, with no cluster asked. `chart` is a name in `repo`, an `oci://` reference or a path.
///
/// Example:
///
///     helm_template("web", "./chart", #{ values: #{ replicas: 2 } })
fn helm_template(release: String, chart: String) -> ?;

/// The objects that a chart makes, as an array, with no cluster asked. `chart` is a name in `repo`, an `oci://` reference or a path.
///
/// Options, as a map after the arguments:
/// - `repo`: The URL of the repository that has a chart of this name.
/// - `version`: The chart's version. Default: the newest.
/// - `values`: A map. It reaches helm on standard input, so it may hold secrets.
/// - `timeout`: How long helm may take. Default: 5m.
/// - `namespace`: The release's namespace. Default: that of `-p`, else `default`.
/// - `crds`: Include those in the chart's `crds` folder. Default: false.
/// - `api_versions`: What the chart is told that the cluster serves, beside what helm knows.
/// - `kube_version`: The version of Kubernetes that the chart is told. Default: helm's own.
///
/// Example:
///
///     helm_template("web", "./chart", #{ values: #{ replicas: 2 } })
fn helm_template(release: String, chart: String, options: Map) -> ?;

/// Installs a release of the handle's stack, or upgrades it to exactly these values, and does not wait for its pods. A release that failed or is half done is removed, but for its claims, and installed afresh. Throws `conflict` if the release is somebody else's. It needs Helm 3.13 or later.
///
/// Helm gets a temporary kubeconfig with only llmd's own server and identity. `HELM_KUBE*`, `HELM_NAMESPACE`, `HELM_DRIVER*` and `HELM_DEBUG` are withheld, while repository and registry logins still count. Helm ends when llmd does, even by `kill -9`.
///
/// The release is recorded as `release/NAME`. Teardown needs no helm: it deletes the objects of every revision, waits for their pods, and deletes helm's Secrets last. Delete hooks are not run. Claims stay until a deep teardown. Namespaces, CRDs and objects marked `helm.sh/resource-policy: keep` always stay.
///
/// Example:
///
///     cluster(#{ name: "demo", method: "standalone" }).helm("web", "./chart", #{ values: #{ replicas: 2 } })
fn helm(k: Cluster, release: String, chart: String) -> ();

/// Installs a release of the handle's stack, or upgrades it to exactly these values, and does not wait for its pods. A release that failed or is half done is removed, but for its claims, and installed afresh. Throws `conflict` if the release is somebody else's. It needs Helm 3.13 or later.
///
/// Helm gets a temporary kubeconfig with only llmd's own server and identity. `HELM_KUBE*`, `HELM_NAMESPACE`, `HELM_DRIVER*` and `HELM_DEBUG` are withheld, while repository and registry logins still count. Helm ends when llmd does, even by `kill -9`.
///
/// The release is recorded as `release/NAME`. Teardown needs no helm: it deletes the objects of every revision, waits for their pods, and deletes helm's Secrets last. Delete hooks are not run. Claims stay until a deep teardown. Namespaces, CRDs and objects marked `helm.sh/resource-policy: keep` always stay.
///
/// Options, as a map after the arguments:
/// - `repo`: The URL of the repository that has a chart of this name.
/// - `version`: The chart's version. Default: the newest.
/// - `values`: A map. It reaches helm on standard input, so it may hold secrets.
/// - `timeout`: How long helm may take. Default: 5m.
/// - `share`: Let other stacks use it. One that is already there is used if its values and any pinned version are the same. It goes with the last stack. Default: false.
///
/// Example:
///
///     cluster(#{ name: "demo", method: "standalone" }).helm("web", "./chart", #{ values: #{ replicas: 2 } })
fn helm(k: Cluster, release: String, chart: String, options: Map) -> ();

/// Sends a workload from this process and returns its summary. Failed requests do not throw: look at `passed` and `problems`. An interrupt leaves partial results. A dry run returns `()`.
///
/// Example:
///
///     load("http://127.0.0.1:8000", #{ model: "sim", workload: "quick" }).passed
fn load(url: String) -> ?;

/// Sends a workload from this process and returns its summary. Failed requests do not throw: look at `passed` and `problems`. An interrupt leaves partial results. A dry run returns `()`.
///
/// Options, as a map after the arguments:
/// - `model`: The model to ask for. Default: the workload's `server.model_name`.
/// - `workload`: A name, a path or a map, as for `workload`. Default: `sanity_random`.
/// - `error_budget`: The share of requests that may fail, as 0.05 or "5%". Default: 1%.
/// - `seed`: Sends the prompts of the run that recorded this seed. Default: a new one.
/// - `tokenizer`: A Hub id, a tokenizer.json or its folder, or `none`. Default: the model's, if the Hub has it.
/// - `token`: A Secret, or false for none. Default: `HF_TOKEN`, else the token that `hf auth login` saved.
/// - `stop_early`: A stage sends no more once it cannot pass. Requests in flight finish.
/// - `metrics`: The URLs of the servers' Prometheus pages. Default: `/metrics` at the URL.
/// - `threads`: How many threads send and read in each process. Default: as many as it needs and may use.
/// - `context`: The server's, in tokens. A trace with a longer request is refused.
/// - `series`: More Prometheus series to keep, of the servers or of DCGM.
/// - `dcgm`: The `urls` of DCGM's exporters, for energy. With `pods` and a `namespace`, only their GPUs count.
/// - `metric_names`: What an engine calls its metrics, as its `metrics()` gives them. They are tried before those that llmd knows.
/// - `replicas`: All the servers behind the URL. Each has a `name`, and may have a `role`, the URL of its `metrics`, and an `address` such as `10.0.0.7:8000`, to which llmd then sends its share of the requests.
/// - `routed`: A router picks a replica for each request.
/// - `slos`: Objectives for each stage, as in `["ttft_ms.p99 < 500"]`. They give goodput, and a miss fails the run.
/// - `slos_only_report`: Report a missed SLO, and pass all the same.
/// - `shared_server`: Others use the servers too, so their traffic does not fail the run.
/// - `gpus`: How many GPUs serve the load, for tokens per second per GPU.
/// - `gpu_hour`: What one GPU costs for an hour, for the cost of a million output tokens.
/// - `dir`: The folder for summary.json and requests.jsonl. Default: write nothing.
///
/// Example:
///
///     load("http://127.0.0.1:8000", #{ model: "sim", workload: "quick" }).passed
fn load(url: String, options: Map) -> ?;

/// Writes all that `llmd load --packed FOLDER` needs in a bare pod.
///
/// Example:
///
///     pack_load("packed", "http://127.0.0.1:8000", #{ model: "sim", pods: 2 })
fn pack_load(folder: String, url: String) -> ();

/// Writes all that `llmd load --packed FOLDER` needs in a bare pod.
///
/// Options, as a map after the arguments:
/// - `model`: The model to ask for. Default: the workload's `server.model_name`.
/// - `workload`: A name, a path or a map, as for `workload`. Default: `sanity_random`.
/// - `error_budget`: The share of requests that may fail, as 0.05 or "5%". Default: 1%.
/// - `seed`: Sends the prompts of the run that recorded this seed. Default: a new one.
/// - `tokenizer`: A Hub id, a tokenizer.json or its folder, or `none`. Default: the model's, if the Hub has it.
/// - `token`: A Secret, or false for none. Default: `HF_TOKEN`, else the token that `hf auth login` saved.
/// - `stop_early`: A stage sends no more once it cannot pass. Requests in flight finish.
/// - `metrics`: The URLs of the servers' Prometheus pages. Default: `/metrics` at the URL.
/// - `threads`: How many threads send and read in each process. Default: as many as it needs and may use.
/// - `context`: The server's, in tokens. A trace with a longer request is refused.
/// - `series`: More Prometheus series to keep, of the servers or of DCGM.
/// - `dcgm`: The `urls` of DCGM's exporters, for energy. With `pods` and a `namespace`, only their GPUs count.
/// - `metric_names`: What an engine calls its metrics, as its `metrics()` gives them. They are tried before those that llmd knows.
/// - `replicas`: All the servers behind the URL. Each has a `name`, and may have a `role`, the URL of its `metrics`, and an `address` such as `10.0.0.7:8000`, to which llmd then sends its share of the requests.
/// - `routed`: A router picks a replica for each request.
/// - `slos`: Objectives for each stage, as in `["ttft_ms.p99 < 500"]`. They give goodput, and a miss fails the run.
/// - `slos_only_report`: Report a missed SLO, and pass all the same.
/// - `shared_server`: Others use the servers too, so their traffic does not fail the run.
/// - `gpus`: How many GPUs serve the load, for tokens per second per GPU.
/// - `gpu_hour`: What one GPU costs for an hour, for the cost of a million output tokens.
/// - `pods`: How many pods share the load. Default: 1.
/// - `sealed`: Leave keys out. The pod must have the variables that `secrets_in` gives for the workload.
///
/// Example:
///
///     pack_load("packed", "http://127.0.0.1:8000", #{ model: "sim", pods: 2 })
fn pack_load(folder: String, url: String, options: Map) -> ();

/// Joins the pods' results and returns the summary. A missing or unfinished shard fails the verdict, and what it recorded is kept. Throws if no shard left anything. A dry run returns `()`.
///
/// Example:
///
///     merge_load(["shards/0", "shards/1"], "merged").passed
fn merge_load(shard_dirs: Array, out_dir: String) -> ?;

/// Fails the summary in `dir` for what its figures do not show. Each finding has a `problem`, and may name the one `stage` that it fails, from 1.
///
/// Example:
///
///     note_findings("results", [#{ stage: 1, problem: "Stage 1 gave wrong answers." }])
fn note_findings(dir: String, findings: ?) -> ();

/// Judges a stage of a summary. Returns `slo`, `found` and `met` for each.
///
/// Example:
///
///     judge_slos(#{ ttft_ms: #{ p99: 80 } }, ["ttft_ms.p99 < 500"])[0].met
fn judge_slos(stage: ?, slos: Array) -> ?;

/// A summary as text: its figures, and then its verdict with the reasons.
///
/// Example:
///
///     summary_table(load("http://127.0.0.1:8000", #{ model: "sim", workload: "quick" }))
fn summary_table(summary: ?) -> String;

/// A summary as text: its figures, and then its verdict with the reasons.
///
/// Options, as a map after the arguments:
/// - `verdict`: With false, the figures alone.
///
/// Example:
///
///     summary_table(load("http://127.0.0.1:8000", #{ model: "sim", workload: "quick" }))
fn summary_table(summary: ?, options: Map) -> String;

/// What llmd follows on a Prometheus page, under the same names for every engine: `requests`, `input_tokens`, `output_tokens`, `running` and more. It is empty unless the page is a model server's.
///
/// Example:
///
///     parse_metrics("vllm:num_requests_running 2").running
fn parse_metrics(page: String) -> ?;

/// What llmd follows on a Prometheus page, under the same names for every engine: `requests`, `input_tokens`, `output_tokens`, `running` and more. It is empty unless the page is a model server's.
///
/// Options, as a map after the arguments:
/// - `metric_names`: What an engine calls its metrics, as its `metrics()` gives them. They are tried before those that llmd knows.
///
/// Example:
///
///     parse_metrics("vllm:num_requests_running 2").running
fn parse_metrics(page: String, options: Map) -> ?;

/// The sum of the series of a Prometheus page that `name` or `name{label="value"}` matches, or `()` if none does.
///
/// Example:
///
///     metric_sum("hits 2", "hits")
fn metric_sum(page: String, selector: String) -> ?;

/// Reads a JSON file of any size that a load tool wrote. Python's `NaN` and `Infinity` become `()`.
///
/// Example:
///
///     write_text("out.json", `{"p99": NaN, "prompts": []}`); read_tool_json("out.json", #{ only: ["p99"] })
fn read_tool_json(path: String) -> ?;

/// Reads a JSON file of any size that a load tool wrote. Python's `NaN` and `Infinity` become `()`.
///
/// Options, as a map after the arguments:
/// - `only`: Dotted paths, which lead through lists. All that is not under one of them is passed over.
///
/// Example:
///
///     write_text("out.json", `{"p99": NaN, "prompts": []}`); read_tool_json("out.json", #{ only: ["p99"] })
fn read_tool_json(path: String, options: Map) -> ?;

/// Builds summary.json from stages or records, as a harness's `read` returns them, judges it, and returns it. A dry run returns `()`.
///
/// Example:
///
///     write_summary("converted", [#{ ok: 10, duration_s: 2.0, e2e_ms: #{ mean: 80.0 } }]).passed
fn write_summary(dir: String, found: ?) -> ?;

/// Builds summary.json from stages or records, as a harness's `read` returns them, judges it, and returns it. A dry run returns `()`.
///
/// Options, as a map after the arguments:
/// - `harness`: The name of what sent the load.
/// - `model`: The model that was asked for.
/// - `url`: Where the load went.
/// - `started`: When the tool started, in RFC 3339. Default: now.
/// - `version`: The tool's version, should its files not say.
/// - `simulated`: The server was `llmd sim`.
/// - `stages`: How many stages there should be.
/// - `unreported`: How many requests the tool sends that its results leave out, or `unknown`.
/// - `faults`: Sentences on what else went wrong, such as an exit code. Any fails the verdict.
/// - `warnings`: Sentences for the summary's warnings.
/// - `error_budget`: The share of requests that may fail, as 0.05 or "5%". Default: 1%.
/// - `slos`: Objectives for each stage, as in `["ttft_ms.p99 < 500"]`. They give goodput, and a miss fails the run.
/// - `slos_only_report`: Report a missed SLO, and pass all the same.
/// - `shared_server`: Others use the servers too, so their traffic does not fail the run.
/// - `gpus`: How many GPUs serve the load, for tokens per second per GPU.
/// - `gpu_hour`: What one GPU costs for an hour, for the cost of a million output tokens.
///
/// Example:
///
///     write_summary("converted", [#{ ok: 10, duration_s: 2.0, e2e_ms: #{ mean: 80.0 } }]).passed
fn write_summary(dir: String, found: ?, options: Map) -> ?;

/// Says whether a Hub id or a folder can be read, as `access`, `message` and `hint`. It reads a file to find out, since a gated model's listing is public. No answer throws.
///
/// `access` is `open` (anyone may read it, or it is on this machine), `granted` (this token may), `gated` (the token is absent or not approved), `bad_token`, `missing` (no such model or revision, or a private or disabled one), `rate_limited` or `unreachable` (no answer, or one that says nothing of the model, such as a proxy's 403).
///
/// Example:
///
///     model_access("Qwen/Qwen3-0.6B").access
fn model_access(model: String) -> ?;

/// Says whether a Hub id or a folder can be read, as `access`, `message` and `hint`. It reads a file to find out, since a gated model's listing is public. No answer throws.
///
/// `access` is `open` (anyone may read it, or it is on this machine), `granted` (this token may), `gated` (the token is absent or not approved), `bad_token`, `missing` (no such model or revision, or a private or disabled one), `rate_limited` or `unreachable` (no answer, or one that says nothing of the model, such as a proxy's 403).
///
/// Options, as a map after the arguments:
/// - `token`: A Secret, or false for none. Default: `HF_TOKEN`, else the token that `hf auth login` saved.
/// - `revision`: A branch, a tag or a commit. Default: main.
///
/// Example:
///
///     model_access("Qwen/Qwen3-0.6B").access
fn model_access(model: String, options: Map) -> ?;

/// Reads a Hub id, a folder or a config file without downloading weights, and returns `commit`, `config` and `checkpoint_bytes`. A path that exists wins over an id. Throws `forbidden`, `not_found` or `unreachable`.
///
/// `checkpoint_bytes` is the stored size of the tensors in `model.safetensors.index.json`, else `model.safetensors`, else `consolidated*.safetensors`. It is () if there are none, or if a file is absent or only a Git LFS pointer. A tensor whose size disagrees with its shape is an error. In the config, Python's `Infinity` and `NaN` become (), and ModelOpt's `hf_quant_config.json` stands in for a missing `quantization_config`.
///
/// Connecting may take 3 s, a silence 5 s, a listing 15 s and a file 120 s. Each request waits up to 10 s on a 429 or 5xx. A config may have 16 MiB, an index 64, a header 24 and another file 128. A checkpoint may have 4,096 files, which are read 16 at a time.
///
/// Example:
///
///     model_info("Qwen/Qwen3-0.6B").config.num_hidden_layers
fn model_info(model: String) -> ?;

/// Reads a Hub id, a folder or a config file without downloading weights, and returns `commit`, `config` and `checkpoint_bytes`. A path that exists wins over an id. Throws `forbidden`, `not_found` or `unreachable`.
///
/// `checkpoint_bytes` is the stored size of the tensors in `model.safetensors.index.json`, else `model.safetensors`, else `consolidated*.safetensors`. It is () if there are none, or if a file is absent or only a Git LFS pointer. A tensor whose size disagrees with its shape is an error. In the config, Python's `Infinity` and `NaN` become (), and ModelOpt's `hf_quant_config.json` stands in for a missing `quantization_config`.
///
/// Connecting may take 3 s, a silence 5 s, a listing 15 s and a file 120 s. Each request waits up to 10 s on a 429 or 5xx. A config may have 16 MiB, an index 64, a header 24 and another file 128. A checkpoint may have 4,096 files, which are read 16 at a time.
///
/// Options, as a map after the arguments:
/// - `token`: A Secret, or false for none. Default: `HF_TOKEN`, else the token that `hf auth login` saved.
/// - `revision`: A branch, a tag or a commit. Default: main.
///
/// Example:
///
///     model_info("Qwen/Qwen3-0.6B").config.num_hidden_layers
fn model_info(model: String, options: Map) -> ?;

/// Says whether vLLM could serve a Hub id or a folder, as `llmd capacity --json` does. The `verdict` is `unknown` when the Hub cannot be reached; a model that is missing, gated or malformed throws.
///
/// Example:
///
///     capacity("Qwen/Qwen3-32B", #{ gpu: "H100", tp: 2, max_model_len: 8192 }).verdict
fn capacity(model: String) -> ?;

/// Says whether vLLM could serve a Hub id or a folder, as `llmd capacity --json` does. The `verdict` is `unknown` when the Hub cannot be reached; a model that is missing, gated or malformed throws.
///
/// Options, as a map after the arguments:
/// - `gpu`: The GPU, by name or node label, as in H100. Without one, every known GPU is tried
/// - `gpu_memory`: The GiB that CUDA reports, for a GPU that llmd does not know
/// - `gpus`: The GPUs that each pod asks for. By default, as many as the parallelism needs
/// - `vllm_version`: The vLLM release. By default, that of llmd's default image
/// - `tp`: Tensor parallelism. By default, 1
/// - `pp`: Pipeline parallelism. By default, 1
/// - `dp`: Data parallelism. By default, 1
/// - `dp_local`: The data-parallel ranks in each pod. By default, all
/// - `nnodes`: The pods that one server spans. By default, 1
/// - `enable_expert_parallel`: Give each GPU whole experts
/// - `all2all_backend`: How tokens reach the experts of other ranks. By default, each rank gathers them all
/// - `max_model_len`: The longest request, as in 8192 or 32K; `auto` is the longest that fits. By default, the model's limit
/// - `allow_long_max_model_len`: Accept a length past the model's limit, as VLLM_ALLOW_LONG_MAX_MODEL_LEN=1 does
/// - `gpu_memory_utilization`: The share of each GPU that vLLM may use. By default, the release's
/// - `dtype`: The type of unquantised weights and of activations: auto, bfloat16, float16 or float32. By default, auto
/// - `quantization`: Quantise while loading, as with fp8
/// - `kv_cache_dtype`: The type of the KV cache, as with fp8. By default, auto
/// - `kv_cache_memory_bytes`: A fixed size for the KV pool, as in 20G
/// - `block_size`: Tokens in a block of the cache. By default, the release's
/// - `max_num_seqs`: Requests in a batch. By default, vLLM's for the GPU
/// - `max_num_batched_tokens`: Tokens in a batch. By default, vLLM's for the GPU
/// - `enforce_eager`: Capture no CUDA graphs
/// - `enable_prefix_caching`: Matters to hybrids only, which then keep more states. By default, the release's
/// - `disable_hybrid_kv_cache_manager`: Keep every token of sliding-window layers. By default, as the connector and the release decide
/// - `kv_transfer_config`: The KV connector, as in {"kv_connector": "NixlConnector"}
/// - `kv_events_config`: The server publishes KV events
/// - `kv_offloading_size`: The server offloads its cache, which takes a connector
/// - `kv_offloading_backend`: Where it offloads to: native or lmcache. By default, native
/// - `compilation_config`: The server has compilation settings of its own, so it may capture fewer CUDA graphs
/// - `speculative_config`: The server has a draft model, whose memory is not counted
/// - `enable_lora`: The server has LoRA slots, whose memory is not counted
/// - `cpu_offload_gb`: The GiB of each GPU's weights that stay in host memory. By default, 0.0
/// - `hf_overrides`: Keys to lay over config.json
/// - `revision`: The model's branch, tag or commit
/// - `token`: A Secret, or false for none. Default: `HF_TOKEN`, else the token that `hf auth login` saved.
///
/// Example:
///
///     capacity("Qwen/Qwen3-32B", #{ gpu: "H100", tp: 2, max_model_len: 8192 }).verdict
fn capacity(model: String, options: Map) -> ?;

/// What `capacity` returned, as the text that `llmd capacity` prints.
///
/// Example:
///
///     print(capacity_table(capacity("Qwen/Qwen3-32B")))
fn capacity_table(report: ?) -> String;

/// Reads the command with which a container starts a server, in its words or in a shell script, with its variables filled in. The signature has a regular expression for the `command`, and may have one for the name of an `image` whose entry point is the server. Returns `()` if there is no such command. Otherwise it returns the `operand` before the first flag, the `flags` by name, the `strays` that follow a flag's value, and what is `unread` because only the pod will know it. A name has dashes for underscores, and a bare flag is `true`.
///
/// Example:
///
///     server_command(#{ args: ["llama-server", "--port", "80"] }, #{ command: "llama-server" }).flags.port
fn server_command(container: ?, signature: ?) -> ?;

/// The container's `command` and `args` with these words after the server's last argument, wherever a script starts it. Returns `()` if `server_command` would.
///
/// Example:
///
///     with_arguments(#{ args: ["sh", "-c", "llama-server | tee log"] }, #{ command: "llama-server" }, ["-t", 2]).args
fn with_arguments(container: ?, signature: ?, words: Array) -> ?;

/// Lists every primitive, by topic, and the stdlib's modules.
///
/// Example:
///
///     help()
fn help() -> ();

/// Describes a primitive (`get`, `k.get`), a handle's methods (`k`), a stdlib module (`phases`) or its function (`phases::standup`).
///
/// Example:
///
///     help("defer")
fn help(name: String) -> ();

/// Calls `body` with a pod that has the claim at /data, removes the pod, and returns what `body` did.
fn with_volume(claim: ?, body: ?) -> ?;

/// Does the same with options: the `cluster` handle, the pod's `image`, the `path` to mount at, its numeric `user` and
/// `group`, and `patience`, how long it stays with no sign of life from llmd.
fn with_volume(claim: ?, body: ?, options: ?) -> ?;

/// Prints what is serving in the namespace: each server's pod, GPUs, queue, use of the KV cache and prefix hit rate.
fn top() -> ?;

/// Does the same with options: `at`, a URL or svc/NAME to look behind, and `every`, a pause after which to redraw until Ctrl-C.
fn top(options: ?) -> ?;

/// Sends one prompt to a URL, svc/NAME, pod/NAME or gateway/NAME, and returns the `text` with `ttft_ms`, `tpot_ms`, `e2e_ms` and its counts of tokens.
fn ask(place: ?, prompt: ?) -> ?;

/// Does the same, and adds `fields` such as `model` or `max_tokens` to the request.
fn ask(place: ?, prompt: ?, fields: ?) -> ?;
