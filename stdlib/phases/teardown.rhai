import "stacks" as stacks;

fn phase(stack) {
    import stacks::method(stack) as method;
    stacks::open_phase("Teardown", stack);
    if flags().dry_run {
        info("dry run: would delete what the stack's record lists");
        return;
    }
    stacks::advise_teardown(stack);

    // On a cluster the record says what to delete, so a method needs no teardown of its own.
    let outcome = if method::on_cluster() {
        cluster(stack).teardown(#{ deep: flags().deep })
    } else {
        method::teardown(stack)
    };

    info(if outcome.deleted.is_empty() { "nothing to delete" } else { `deleted ${outcome.deleted.join(", ")}` });
    if !outcome.kept.is_empty() {
        info(`kept ${outcome.kept.join(", ")}; to delete that too: ${stacks::command_for("teardown", stack)} --deep`);
    }
}
