// Finds the highest load that meets the SLOs: on each stack, stood up once, or on the server named with -U.
import "search" as search;

for stack in spec().stacks {
    search::check(stack);
}

try_each(spec().stacks, |stack| search::run(stack));
