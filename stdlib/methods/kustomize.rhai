fn settings() {
    #{
        enabled: false,
        guideName: "",
        repoPath: "",
        repoRef: "main",
        acceleratorBackend: "gpu/vllm",
        routerChartVersion: "",
        gaieVersion: "",
        monitoring: false,
        deployTimeout: 900,
        patches: [],
        overlayPath: "",
        extraHelmValues: [],
        extraHelmSets: #{},
        guideVariableOverrides: #{},
        given: [],
    }
}
fn plan(stack) { [] }
fn endpoint(stack) { #{} }
