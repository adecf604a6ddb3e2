// One workload over several methods, one after another, and then one comparison:
//   llmd scripts/methods.rhai --spec S -p NAMESPACE -t standalone,dynamo,ome
import "cycle" as cycle;
import "figures" as figures;
import "phases" as phases;
import "results" as results;

for stack in spec().stacks {
    phases::check(stack);
}

if !flags().dry_run {
    defer(|| print(figures::side_by_side(spec().stacks.map(|stack| {
        results::outcome(results_folder(stack)) + #{ name: `${stack.name} (${stack.method})` }
    }))));
}

try_each(spec().stacks, |stack| {
    results::record(stack);
    cycle::with_stack(stack, |endpoint| phases::run(stack, endpoint));
});
