// Prints the objects that standup would create. Needs no cluster.
import "phases/check" as check;
import "phases/plan" as plan;

for stack in spec().stacks {
    check::deployment_only(stack);
    plan::phase(stack);
}
