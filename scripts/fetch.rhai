// Waits for each stack's detached load to end, and collects its results.
import "phases" as phases;

try_each(spec().stacks, |stack| phases::fetch(stack));
