// Checks that each stack lists its model and gives a real token back.
import "phases" as phases;

for stack in spec().stacks {
    phases::smoketest(stack, phases::endpoint(stack));
}
