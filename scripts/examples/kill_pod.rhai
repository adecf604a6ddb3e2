// Stands a stack up, kills a serving pod under load, and says what that cost.
//     llmd scripts/examples/kill_pod.rhai --spec S -p NS -w WORKLOAD -- --after 30s
import "cycle" as cycle;
import "phases" as phases;

let stack = spec_with(#{ events: [#{ at: arguments(#{ after: "30s" }).after, "do": "kill" }] }).stacks[0];
phases::check(stack);
cycle::with_stack(stack, |endpoint| phases::run(stack, endpoint));
