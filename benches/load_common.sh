# shellcheck shell=bash disable=SC2154
# What the benchmarks of the load generator share. Clients run on core 0 and the simulator on core 1.
work=$(mktemp -d)
sim=
trap '[[ -z $sim ]] || kill $sim; rm -rf "$work"' EXIT
cd "$work" || exit
ulimit -n "$(ulimit -Hn)"
export HF_HUB_OFFLINE=1

start_sim() { # FLAG...: sets $url
  [[ -z $sim ]] || kill "$sim"
  : >sim.log
  taskset -c 1 "$llmd" sim --port 0 "$@" 2>>sim.log &
  sim=$!
  until url=$(grep -o 'http://.*' sim.log); do kill -0 $sim && sleep 0.05 || exit; done
}

timed() { # COMMAND...
  /usr/bin/time -o cost -f '{"user": %U, "system": %S, "kb": %M}' taskset -c 0 "$@" >output 2>&1 ||
    { tail -20 output >&2; return 1; }
}

note() { # NAME FILE FILTER: appends the figures of the last timed command to NAME.rounds
  jq -c --slurpfile cost cost "($3) + (\$cost[0] | {cpu: (.user + .system), mb: (.kb / 1024)})" "$2" >>"$1.rounds"
}

run_llmd() { # NAME FLAG...
  rm -rf out
  timed "$llmd" load "$url" --model sim --out out "${@:2}"
  note "$1" out/summary.json '.stages[0] |
    {ok: .requests.ok, ttft: .ttft_ms.mean, p99: .ttft_ms.p99, e2e: .e2e_ms.mean, rate: .output_tokens_per_s}'
}

profile() { # LOAD: writes profile.yaml
  cat >profile.yaml <<END
load: $1
api: {type: completion, streaming: true}
server: {type: vllm, model_name: sim, base_url: "$url", ignore_eos: true}
tokenizer: {pretrained_model_name_or_path: "$tokenizer"}
data:
  type: random
  input_distribution: {min: 128, max: 128, mean: 128, std_dev: 0, total_count: 10000}
  output_distribution: {min: 100, max: 100, mean: 100, std_dev: 0, total_count: 10000}
storage: {local_storage: {path: reports}}
END
}

run_inference_perf() { # NAME: runs profile.yaml
  rm -rf reports
  timed "$inference_perf" --config_file profile.yaml
  # shellcheck disable=SC2016 # a variable of jq
  note "$1" reports/stage_0_lifecycle_metrics.json '.successes | .latency.time_to_first_token as $first |
    {ok: .count, ttft: ($first.mean * 1000), p99: ($first.p99 * 1000), e2e: (.latency.request_latency.mean * 1000),
     rate: .throughput.output_tokens_per_sec}'
}

medians() { # NAME
  jq -rs '[("ok", "cpu", "mb", "ttft", "p99", "e2e", "rate") as $key | map(.[$key] // 0) | sort | .[(length - 1) / 2 | floor]]
    | @tsv' "$1.rounds"
}

report() { # NAME...
  printf '%-16s %9s %7s %8s %10s %9s %9s %9s\n' '' succeeded 'CPU s' 'peak MB' 'TTFT mean' 'TTFT p99' 'E2E mean' tokens/s
  for name; do
    medians "$name" | xargs printf '%-16s %9.0f %7.2f %8.1f %10.1f %9.1f %9.1f %9.0f\n' "$name"
  done
}

ratios() { # NAME PEER
  paste <(medians "$1") <(medians "$2") | awk '{ for (i = 1; i <= 7; i++) print $(i + 7) ? $i / $(i + 7) : "nan" }' |
    xargs printf '%-16s %9.2f %7.2f %8.2f %10.3f %9.3f %9.3f %9.3f\n' ratio
}
