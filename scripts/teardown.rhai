// Deletes what llmd created for each stack. With --deep, its claims too. With --dry-run, only lists it.
import "phases" as phases;
import "phases/teardown" as teardown;
import "stacks" as stacks;

let chosen = if flags().id == () { spec().stacks } else { [stacks::by_id(flags().id, flags().deep)] };

// As cleanups they run last stack first, and one that is stuck does not stop the rest.
for written in chosen {
    let stack = stacks::without_broken_method(written);
    if flags().dry_run && stacks::on_cluster(stack) {
        defer(|| teardown::preview(stack));
    }
    defer(|| phases::teardown(stack));
}
