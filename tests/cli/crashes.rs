//! The cause of a server's death, from its log. The logs are recorded from vLLM 0.32, or written here in its manner.

use crate::support::{SHORT_WORKLOAD, Sandbox, assert_fits_a_screen, recorded_failures};

const WORKER: &str = "(Worker_TP1 pid=31) ERROR 01-01 06:40:21 [multiproc_executor.py:870] ";
const OTHER_WORKER: &str = "(Worker_TP0 pid=30) ERROR 01-01 06:40:21 [multiproc_executor.py:870] ";
const CORE: &str = "(EngineCore pid=22) ERROR 01-01 06:40:21 [core.py:1510] ";
const API: &str = "\x1b[1;36m(APIServer pid=1)\x1b[0;0m ";
const CHAIN: &str = "\nThe above exception was the direct cause of the following exception:\n\n";
const ECHO: &str =
    "RuntimeError: Engine core initialization failed. See root cause above. Failed core proc(s): {}";

fn traceback(error: &str) -> String {
    format!(
        "Traceback (most recent call last):\n  File \"a.py\", line 1, in f\n    raise OSError(\n{error}\n"
    )
}

fn from(prefix: &str, text: &str) -> String {
    text.lines().map(|line| format!("{prefix}{line}\n")).collect()
}

fn failed_worker(prefix: &str, error: &str) -> String {
    from(prefix, &format!("WorkerProc failed to start.\n{}", traceback(error)))
}

fn cause(log: &str) -> String {
    let sandbox = Sandbox::new();
    sandbox.write("log", log);
    let script = r#"import "engines/vllm/errors" as errors; write_json("cause.json", [errors::cause(read_text("log"))])"#;
    sandbox.eval(script).succeeds();
    sandbox.read_json("cause.json")[0]["message"].as_str().unwrap_or("none").into()
}

#[test]
fn a_local_server_that_dies_is_reported_by_its_own_first_error_on_one_screen() {
    for (log, error) in recorded_failures() {
        let sandbox = Sandbox::new();
        sandbox.write("vllm.log", log);
        sandbox.write("dies.yaml", "method: local\nlocal:\n  command: [sh, -c, 'cat vllm.log', '{port}']\n");
        let outcome = sandbox.run(["scripts/nightly.rhai", "--spec", "dies.yaml"]).exits(1);
        let outcome = outcome.says(&format!("error: {error}")).says(&format!("likely cause: {error}"));
        assert_fits_a_screen(&outcome.stderr);
        let summary = sandbox.read("llmd-results/latest/diagnostics/summary.txt");
        assert!(
            summary.starts_with(&format!("Likely cause: {error}")) && !summary.contains("\\n"),
            "{summary}"
        );
    }
}

#[test]
fn a_missed_slo_on_a_sound_server_is_its_own_cause_in_plain_sentences() {
    let sandbox = Sandbox::new();
    sandbox.write("short.yaml", SHORT_WORKLOAD);
    let slos = ["--slo", "ttft_ms.p50 < 0.001", "--slo", "e2e_ms.p50 < 0.001"];
    let outcome = sandbox.run([&["scripts/nightly.rhai", "-w", "short.yaml"][..], &slos].concat()).exits(1);
    assert!(!outcome.stderr.contains(".;"), "{}", outcome.stderr);
    let summary = sandbox.read("llmd-results/latest/diagnostics/summary.txt");
    assert!(summary.starts_with("Likely cause: Stage 1") && summary.contains("ttft_ms.p50"), "{summary}");
}

#[test]
fn the_error_is_found_among_its_echoes() {
    let ending = from(
        CORE,
        &format!(
            "EngineCore failed to start.\n{}",
            traceback("Exception: WorkerProc initialization failed. See stack trace for root cause.")
        ),
    ) + &from(API, &traceback(ECHO));
    let memory = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 1.74 GiB.";
    let sampler =
        "RuntimeError: CUDA out of memory occurred when warming up sampler with 1024 dummy requests.";
    let nccl = "RuntimeError: NCCL error: unhandled system error (run with NCCL_DEBUG=INFO for details)";
    let shm = "torch.distributed.DistBackendError: NCCL error in: NCCLUtils.cpp:77\nncclSystemError: System call failed.\nLast error:\nError while creating shared memory segment";
    let gated = "OSError: You are trying to access a gated repo.";
    let length = "pydantic_core._pydantic_core.ValidationError: 1 validation error for ModelConfig\n  \
        Value error, User-specified max_model_len (32768) is greater than the derived max_model_len [type=value_error, input_value=ArgsKwargs((), {})]\n    \
        For further information visit https://errors.pydantic.dev";
    let handled = from("WARNING 01-01 06:40:01 [interface.py:1] ", &traceback("ImportError: no deep_gemm"))
        + &from("ERROR 01-01 06:40:02 [kernels.py:1] ", &traceback("ModuleNotFoundError: no triton_kernels"));
    let (first, second) = (failed_worker(WORKER, memory), failed_worker(OTHER_WORKER, nccl));
    let mixed: String = first.lines().zip(second.lines()).map(|(a, b)| format!("{a}\n{b}\n")).collect();
    let died = from(CORE, "Worker proc VllmWorker-0 died unexpectedly, shutting down executor.");
    let serving =
        format!("INFO:     Application startup complete.\n{}", traceback("ValueError: a bad request"));
    for (log, expected) in [
        (handled.clone() + &first + &ending, memory),
        (mixed + &ending, memory),
        (failed_worker(WORKER, &format!("{memory}\n{CHAIN}{}", traceback(sampler))) + &ending, sampler),
        (failed_worker(WORKER, nccl).replace('\n', "\r\n") + &ending, nccl),
        (
            from("[rank0]: ", &traceback(shm)),
            "torch.distributed.DistBackendError: NCCL error in: NCCLUtils.cpp:77 Last error: Error while creating shared memory segment",
        ),
        (
            handled
                + &from(
                    API,
                    &(traceback("huggingface_hub.errors.GatedRepoError: 401 Client Error.")
                        + CHAIN
                        + &traceback(gated)),
                ),
            gated,
        ),
        (
            from(API, &traceback(length)),
            "pydantic_core._pydantic_core.ValidationError: 1 validation error for ModelConfig Value error, User-specified max_model_len (32768) is greater than the derived max_model_len",
        ),
        (failed_worker(WORKER, "AssertionError") + &ending, "AssertionError"),
        (
            format!("terminate called\n  what():  CUDA error: an illegal memory access\n{died}{ending}"),
            "what():  CUDA error: an illegal memory access",
        ),
        (
            serving + &from(CORE, &format!("EngineCore encountered a fatal error.\n{}", traceback(memory))),
            memory,
        ),
        (from(API, &traceback(ECHO)), ECHO),
        (traceback("ImportError: survived") + "INFO:     Application startup complete.\n", "none"),
        ("sh: vllm: not found\n\n(\n[rank\n:\n.:\n".into(), "none"),
    ] {
        assert_eq!(cause(&log), expected, "{log}");
    }
}
