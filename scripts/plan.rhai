// Prints the objects that standup would create. Needs no cluster.
import "phases" as phases;

for stack in spec().stacks {
    phases::check_deployment(stack);
    phases::plan(stack);
}
