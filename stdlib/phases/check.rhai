import "stacks" as stacks;

fn phase(stack) {
    // Importing finds a misspelt name, and a syntax error in a team's own file.
    import stacks::method(stack) as method;
    import stacks::harness(stack) as harness;
    harness::check(stack);
}
