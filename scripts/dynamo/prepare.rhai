// Prepares a namespace for Dynamo's own benchmarking tools: the claim of `dynamo.pvc`, and the token's Secret.
import "dynamo/workspace" as workspace;

for stack in spec().stacks {
    workspace::prepare(stack);
}
