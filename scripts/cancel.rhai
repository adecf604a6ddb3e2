// Stops each stack's detached load, and keeps what it has measured so far.
import "phases" as phases;

try_each(spec().stacks, |stack| phases::cancel(stack));
