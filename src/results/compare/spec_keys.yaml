# Which keys of a spec can move a run's figures. A key stands for all that is under it.

always: [method, engine, extra, harness, cost, events, keda, eppKedaSaturation, wva]

of_a_method:
  existing: []
  local: [[local, model, vllmCommon, standalone]]
  standalone:
    - &on_a_cluster [model, accelerator, acceleratorType, affinity, annotations, everyPod, schedulerName, vllmCommon, storage]
    - [standalone]
  ome: [*on_a_cluster, [ome]]
  dynamo: [*on_a_cluster, [dynamo, decode, prefill, multinode]]
  modelservice:
    - *on_a_cluster
    - [modelservice, decode, prefill, multinode, gateway, router, routing, httpRoute, tracing, extraObjects]
    - [charts, chartVersions.llmDModelservice, chartVersions.llmDRouter, chartVersions.llmDInfra]
    - [images.routerEndpointPicker, images.routingSidecar, monitoring.metricsScrapeEnabled]
  # What the spec changes of the servers shows in their pods.
  manifests: [[manifests.endpoint, manifests.servers, everyPod]]
  kustomize: [[kustomize, gateway.className, router, charts.routerStandalone, charts.routerGateway, everyPod]]

# A team's own method may read any key. These are the likely ones, the second lot only if its pods were not read.
of_other_methods: [model]
of_other_methods_unobserved: [standalone, decode, prefill, accelerator, acceleratorType, vllmCommon, local]

# What only judges or places a run, and what another row says already.
never:
  - ome.givenKeys
  - model.name
  - model.huggingfaceId
  - model.path
  - harness.name
  - harness.loadParallelism
  - harness.namespace
  - harness.seed
  - harness.ephemeralStorage
  - harness.serviceAccount
  - harness.errorBudget
  - harness.slos
  - harness.slosOnlyReport
  - harness.smoketest
  - harness.overrides.server.api_key
  - dynamo.operator
  - kustomize.allowOutside
  - kustomize.given
  - kustomize.repoPath
never_ending_in: [.waitTimeout, .deployTimeout, .readyTimeout, .operatorTimeout, .downloadTimeout, .request.timeout]
