//! Load from a tool on this machine's PATH. It ends with llmd, so no later process has anything to take up.
import "internal/launcher" as launcher;
import "internal/profiles" as profiles;
import "internal/tool" as tool;
import "openai" as openai;

fn outlives_llmd() {
    false
}

fn start(stack, endpoint, how) {
    let input = temp_folder();
    let dataset = stack.harness.dataset;
    let places = #{ input: input, results: absolute_path(tool::native_folder(stack, how.dir)), dataset: if dataset != "" { absolute_path(dataset) } };
    // A tool may log a key. It then writes where nothing outlives llmd, and its files are masked before they are moved.
    if !secrets_in([openai::headers(stack), profiles::offline(stack), tool::variables(stack)]).is_empty() {
        places.results = `${temp_folder()}/results`;
    }
    let program = tool::prepare(stack, endpoint, input, places);
    if run_command(["sh", "-c", #"command -v "$0""#, program], #{ check: false }).code != 0 {
        fail(`${program} is not on the PATH`, #{ kind: "not_found", hint: "install it, or use -l llmd" });
    }
    info(`the logs of ${program} are in ${places.results}`);
    #{ sender: `${program} on this machine`, program: program, places: places }
}

fn pending(stack) {}

fn wait(load, dir, timeout) {
    let ending = run_command(launcher::command(load.places.input), #{ env: tool::variables(load.stack), timeout: timeout, check: false });
    if ending.code != 0 { #{ message: `${load.program} ended with code ${ending.code}`, detail: ending.stderr } }
}

fn collect(load, dir) {
    let written = load.places.results;
    let folder = absolute_path(tool::native_folder(load.stack, dir));
    if written != folder && path_exists(written) {
        mask_files(written);
        run_command(["mv", written, folder]);
    }
    [folder]
}

fn discard(stack) {}
