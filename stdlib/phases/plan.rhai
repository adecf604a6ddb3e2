import "stacks" as stacks;

fn phase(stack) {
    import stacks::method(stack) as method;
    for object in method::plan(stack) {
        print("---\n" + to_yaml(object));
    }
}
