// Deletes what llmd created for each stack. With --deep, its claims too.
import "phases" as phases;

// As cleanups they run last stack first, and one that is stuck does not stop the rest.
for stack in spec().stacks {
    defer(|| phases::teardown(stack));
}
