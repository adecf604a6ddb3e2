// Finds the highest load that meets the SLOs: on each stack, stood up once, or on the server named with -U.
import "cycle" as cycle;
import "ledger" as ledger;
import "phases" as phases;
import "search" as search;

for stack in spec().stacks {
    search::check(stack);
}

try_each(spec().stacks, |stack| {
    let book = ledger::open("search", stack.name, stack);
    if flags().endpoint_url == () {
        cycle::with_stack(stack, |endpoint| search::highest(stack, endpoint, book));
    } else {
        search::highest(stack, phases::endpoint(stack), book);
    }
});
