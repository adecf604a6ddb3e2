# shellcheck shell=bash
# What the benchmarks on the test node share. Sourcing it starts the node if it is not up, makes
# $namespace and enters an empty folder. All three are undone on exit.
cluster=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../tests/cluster/cluster")
work=$(mktemp -d)
namespace=llmd-bench-$$

stop=true
"$cluster" is_up || stop="$cluster down"
KUBECONFIG=$("$cluster" up)
export KUBECONFIG PATH=$PATH:${TESTCLUSTER_TOOLS:-/opt/testcluster}/bin
helpers=() # ids of background processes
trap '((${#helpers[@]} == 0)) || kill "${helpers[@]}"; kubectl delete namespace $namespace --wait=false >/dev/null; cd /; rm -rf "$work"; $stop' EXIT
kubectl create namespace $namespace >/dev/null
kubectl -n $namespace wait --for=create serviceaccount/default >/dev/null
cd "$work" || exit

measure() { # NAME COMMAND...: appends "seconds kilobytes" to the file NAME
  local started=$EPOCHREALTIME
  /usr/bin/time -o peak -f %M "${@:2}" >output 2>&1 || { cat output >&2; return 1; }
  awk -v from="$started" -v to="$EPOCHREALTIME" '{ print to - from, $1 }' peak >>"$1"
}
median() { sort -n "$1" | awk '{ seconds[NR] = $1 } END { print seconds[int((NR + 1) / 2)] }'; }
peak_mb() { awk '$2 > most { most = $2 } END { print most / 1024 }' "$1"; }
