# Every key of a spec, with its default. This file is also the schema: a key that is neither here nor
# in schema.yaml is refused, and a value must have its default's type. `{}` takes any keys, `~` is
# "not set", and `${a.b}` follows another key. Time-outs are seconds, or durations such as 15m.
# A file with `scenario:` gets a few of llm-d-benchmark's defaults instead: see `scenario` in schema.yaml.

name: ""                # of the stack; by default the spec's file name
method: ""              # a script in stdlib/methods; by default the one whose `enabled` is true
engine: vllm            # or sglang, trtllm, custom, or a script in stdlib/engines; see docs/engines.md
endpointUrl: ""         # a server that is already there, as -U names it
namespace:
  name: ""              # by default the kubeconfig's
description: { text: "", keywords: [] }
workDir: ""             # where run folders go, unless --workspace says
output: local           # where results are copied afterwards: s3://, gs:// or a folder; local is nowhere
baseline:
  path: ""              # results that the nightly and `run` must not be worse than; see docs/compare.md
  threshold: 0.05       # how much worse a figure may get
control:
  abandonAfter: 900                 # how long a stack outlives the process that meant to tear it down; 0: for ever
  notSecret: []                     # values that llmd would take for keys; see docs/secrets.md
  ignoreFailedValidation: false     # true: stand up though the model is judged not to fit, or not readable
  podRestartBudget: 0               # how many crashing pods a standup may replace before it fails
cost: { gpuHour: ~ }    # the price of one GPU for an hour; gives each stage the cost of a million output tokens
events: []              # on the load's clock, as in { at: 30s, do: kill }; see docs/drills.md
extra: {}               # your own keys, for your own scripts

model:
  name: facebook/opt-125m           # what requests ask for
  huggingfaceId: ${model.name}      # where the weights come from
  path: models/${model.name}        # their folder on the model claim
  maxModelLen: 0                    # 0 leaves this and the next two to the server
  blockSize: 0
  gpuMemoryUtilization: 0
  size: 1Ti                         # the most that a modelservice pod may fetch from the Hub
  maxNumSeq: ~
  maxNumBatchedTokens: ~

huggingface:
  enabled: true         # false sends no token to the cluster
  token: ""             # else HF_TOKEN, LLMDBENCH_HF_TOKEN or HUGGING_FACE_HUB_TOKEN
  sendToken: auto       # auto: not for a model that anybody may download; always: implied by `token`
  secretName: llm-d-hf-token
  tokenKey: HF_TOKEN

# --- The load

harness:
  name: llmd
  profile: sanity_random            # a workload's name or path
  overrides: {}                     # dotted keys of the profile, and their values
  dataset: ""                       # a path that fills the profile's placeholders for a data set
  image: auto                       # auto: busybox for llmd's own load, images.benchmark for other tools
  extraEnvVars: []
  namespace: ""                     # where the load runs; by default beside the server
  forwardEnv: []                    # variables of this machine, handed over through a Secret
  serviceAccount: ""
  errorBudget: 0.01                 # the share of each stage's requests that may fail
  sharedServer: false               # true: others use the server too, so their traffic does not fail the run
  slos: []                          # for each stage, as in "ttft_ms.p99 < 500"
  slosOnlyReport: false             # true: a missed SLO does not fail the run
  stopEarly: false                  # true: a stage of llmd's own load sends no more once it cannot pass
  tokenizer: auto                   # the model's, if the Hub has it; or a Hub id, a path, or none
  waitTimeout: 3600                 # lengthened for a workload that is known to take longer
  canaries: false                   # true: ask questions with known answers, and fail if load makes the answers worse
  seed: ~                           # runs with one seed send the same prompts; by default each has its own
  threads: ~                        # in each pod of llmd's own load; by default as many as it needs and may use
  loadParallelism: 1                # pods
  resources: { cpu: ~, memory: ~ }  # by default 1 CPU and 1Gi for llmd's own load, 4 and 8Gi for other tools
  ephemeralStorage: ~               # for results and data sets; by default 4Gi on GKE, where Autopilot would give 1Gi
  nodeSelector: {}
  tolerations: []
  smoketest: { modelReadyTimeout: 300 }

# --- llmd search: the highest load that meets harness.slos

search:
  by: rate                          # or concurrency, or the speed of a trace
  start: ~                          # by default 16 requests a second or streams, or a speed of 1
  limit: 4096                       # no higher load is tried
  tolerance: 0.05                   # it ends when a load this much above the best has failed
  maxStages: 16
  stageDuration: 30                 # at least; a stage lasts five times as long as a request

# --- The local method: the server is a process on this machine

local:
  command: [llmd, sim, --port, "{port}", --model, "${model.name}"]    # []: the engine's own, as for standalone
  env: {}
  readyTimeout: 300

# --- The standalone method: one Deployment behind one Service

standalone:
  <<: &server                       # decode and prefill have these keys too
    accelerator:
      count: ${accelerator.count}
      resource: ${accelerator.resource}
    acceleratorType:
      labelKey: ${acceleratorType.labelKey}
      labelValue: ${acceleratorType.labelValue}
      labelValues: ${acceleratorType.labelValues}
    ephemeralStorage: ${vllmCommon.ephemeralStorage}
    networkResource: ${vllmCommon.networkResource}
    networkNr: ${vllmCommon.networkNr}
    shm: { size: "${vllmCommon.shmMemory}" }
    # Ready is noticed within a second, and a server that is only busy stays in service.
    # The startup probe never gives up before deployTimeout. Liveness with no path is a TCP check.
    probes:
      startup: { path: /health, port: ~, initialDelaySeconds: 0, periodSeconds: 1, timeoutSeconds: 5, failureThreshold: 1800 }
      readiness: { path: /health, port: ~, initialDelaySeconds: 0, periodSeconds: 1, timeoutSeconds: 5, failureThreshold: 30 }
      liveness: { path: "", port: ~, initialDelaySeconds: 0, periodSeconds: 10, timeoutSeconds: 5, failureThreshold: 6 }
    monitoring:
      podmonitor:
        enabled: true               # monitoring.podmonitor.enabled must be on too
        portName: ${monitoring.podmonitor.portName}
        path: ${monitoring.metricsPath}
        interval: ${monitoring.scrapeInterval}
        scrapeTimeout: ""
        labels: {}
        annotations: {}
        relabelings: []
        metricRelabelings: []
    terminationGracePeriodSeconds: 2
    mountModelVolume: true
    podAnnotations: {}
    priorityClassName: ${vllmCommon.priorityClassName}
    schedulerName: ""
    nodeSelector: {}
    tolerations: []
    hostIPC: false
    hostPID: false
    podSecurityContext: {}
    enableServiceLinks: false       # a Service called vllm would set VLLM_PORT, which vLLM reads as its own
    extraEnvVars: []
    additionalVolumes: []
    additionalVolumeMounts: []
    initContainers: []
    extraContainerConfig: {}        # merged over the finished container
    extraPodConfig: {}              # merged over the finished pod spec
  enabled: false
  replicas: 1
  deployTimeout: 1800               # to pull the image, load the weights and become ready
  image:
    repository: ${images.vllmOpenai.repository}
    tag: ${images.vllmOpenai.tag}   # or a digest, sha256:...
    pullPolicy: ${images.vllmOpenai.pullPolicy}
  parallelism: { tensor: 1 }
  resources:
    limits: { cpu: "4", memory: 40Gi }
    requests:
      cpu: ${standalone.resources.limits.cpu}
      memory: ${standalone.resources.limits.memory}
  vllm:
    <<: &vllm
      customCommand: ""             # shell text, run in place of `vllm serve`
      customPreprocessCommand: ""   # run first, in place of vllmCommon.preprocessScript
      additionalFlags: []           # shell text, added to `vllm serve`
      modelCommand: custom          # imageDefault runs the image's entry point with `args`
      args: []
      enablePrefixCaching: ${vllmCommon.flags.enablePrefixCaching}
      loadFormat: ${vllmCommon.loadFormat}
      httpTimeoutKeepAlive: 120     # vLLM's own 5 s would close connections that a proxy is about to reuse
      modelLoaderExtraConfig: "{}"
      workerMultiprocMethod: spawn
      loggingLevel: INFO
      cacheRoot: ${vllmCommon.containerHome}/vllm
    port: ${vllmCommon.inferencePort}
  modelMountPath: /model-cache
  service: { port: 80, type: ClusterIP, annotations: {}, additionalPorts: [] }
  role: both                        # the label llm-d.ai/role
  labels: {}                        # of the Deployment and the Service
  extraPodLabels: {}

# --- The modelservice method: llm-d's charts, with a router before decode and prefill servers

modelservice:
  enabled: false                    # true in a file with `scenario:`
  uriProtocol: auto                 # pvc: from the model claim; hf: from the Hub; auto: as storage.modelPvc.enabled
  deployTimeout: 1800
  values: {}                        # merged over the values that the modelservice chart gets

decode:
  <<: &role                         # prefill has these keys too
    <<: *server
    image:
      repository: ${images.vllm.repository}
      tag: ${images.vllm.tag}
      pullPolicy: ${images.vllm.pullPolicy}
    parallelism: { tensor: 1, data: 1, dataLocal: 1, workers: 1 }   # workers: pods to a replica, if multinode
    subGroupPolicy: {}              # of the LeaderWorkerSet
    subGroupExclusiveTopology: false
    ports: []                       # of the container, beside `metrics`
    vllm: *vllm
    # One item for each replica. llm-d-benchmark's preprocess script picks the pod's own.
    contextLengthRanges: []
    vllmVariants: []                # each has maxModelLen, and maybe maxNumSeq and maxNumBatchedTokens
  enabled: true
  replicas: 1
  resources:
    limits: { cpu: "4", memory: 40Gi }
    requests: { cpu: "${decode.resources.limits.cpu}", memory: "${decode.resources.limits.memory}" }

prefill:
  <<: *role
  enabled: false
  replicas: 0
  resources:
    limits: { cpu: "4", memory: 40Gi }
    requests: { cpu: "${prefill.resources.limits.cpu}", memory: "${prefill.resources.limits.memory}" }

multinode: { enabled: false }       # LeaderWorkerSets in place of Deployments
resourcePreset: ""                  # small, medium, large or xlarge: replaces the sizing of decode and prefill
resourcePresets: {}                 # your own, each a piece of a spec
modelArtifacts: { mountPath: /model-cache, extraLabels: {} }
serviceAccountOverride: ""
tracing: {}                         # the modelservice chart's `tracing` values
extraObjects: []                    # made and removed with the stack
release: ""                         # noted on the servers as llmd/release; names come from the stack

gateway:
  className: epponly                # or none, istio, agentgateway, gke, or the name of another GatewayClass
  deployTimeout: 600                # for the router, the Gateway and the route, each
  listenerPort: 80
  logLevel: error
  resources:
    limits: { cpu: "16", memory: 16Gi }
    requests: { cpu: "4", memory: 4Gi }
  service: { type: ClusterIP }

router: {}                          # the router chart's `router` values; see docs/modelservice.md

routing:                            # the sidecar before each decode server
  servicePort: ${vllmCommon.inferencePort}
  connector: nixlv2
  secure: false
  proxy:
    enabled: true
    targetPort: 8200
    prefillerUseTLS: ~
    certPath: ""
    zapEncoder: json
    zapLogLevel: debug
    zapDevel: ~
    zapStacktraceLevel: ""
    zapTimeEncoding: ""

httpRoute:
  enabled: true                     # false: the route is yours, as in extraObjects
  mode: per-stack                   # shared: stacks use one Gateway, each under its pathPrefix
  name: multi-model-route           # of what they share
  pathPrefix: /{stack.name}/v1
  rewriteTo: /v1
  requestTimeout: 300s
  backendRequestTimeout: 0s

charts:                             # a name in the repository, an oci:// reference, or a path that starts with . or /
  modelservice: llm-d-modelservice
  routerStandalone: oci://ghcr.io/llm-d/charts/llm-d-router-standalone
  routerGateway: oci://ghcr.io/llm-d/charts/llm-d-router-gateway
  infra: llm-d-infra
helmRepositories:
  llmDModelservice: { url: "https://llm-d-incubation.github.io/llm-d-modelservice/" }
  llmDInfra: { url: "https://llm-d-incubation.github.io/llm-d-infra/" }
chartVersions:
  llmDModelservice: v0.4.16         # the first that passes the flags which the sidecar v0.10.0 takes
  llmDRouter: v0.10.0
  llmDInfra: v1.4.0
  # llmd installs none of these. They go into the commands that preflight suggests.
  agentgateway: v1.4.1
  inferencePool: v1.6.0
  istioBase: 1.29.2
  istiod: 1.29.2
  lws: v0.10.0

# --- The ome method: an InferenceService. Its engine starts as the standalone server does

ome:
  <<: *server
  replicas: ${standalone.replicas}
  deployTimeout: ${standalone.deployTimeout}
  operatorTimeout: 120              # for OME to act on a new object at all
  image:
    repository: ${standalone.image.repository}
    tag: ${standalone.image.tag}
    pullPolicy: ${standalone.image.pullPolicy}
  parallelism: { tensor: "${standalone.parallelism.tensor}" }
  resources:
    limits: { cpu: "${standalone.resources.limits.cpu}", memory: "${standalone.resources.limits.memory}" }
    requests: { cpu: "${ome.resources.limits.cpu}", memory: "${ome.resources.limits.memory}" }
  vllm:
    <<: *vllm
    port: 8080
    additionalFlags: ${standalone.vllm.additionalFlags}
    customCommand: ${standalone.vllm.customCommand}
    modelCommand: ${standalone.vllm.modelCommand}
    args: ${standalone.vllm.args}
  extraEnvVars: ${standalone.extraEnvVars}
  baseModel: ""                     # an existing BaseModel or ClusterBaseModel, or none; by default llmd makes one
  modelRoot: auto                   # the folder on the nodes that OME's model agent writes to; auto: as its DaemonSet says
  runtime: ""                       # an existing ServingRuntime or ClusterServingRuntime; by default llmd makes one
  givenKeys: []                     # filled in by llmd: the keys that the spec sets, which alone are laid over that runtime
  decoder: { replicas: 0, overrides: {} }     # overrides: keys of `ome` that differ for the decoder
  router: {}                        # the InferenceService's `router`, as OME takes it
  benchmark:                        # the BenchmarkJob of the harness genai-bench
    image: ghcr.io/moirai-internal/genai-bench:v0.0.3     # unless harness.image is set
    claim: ""                       # an existing claim for the results; by default one for each run
    size: 1Gi
    storageClassName: auto
    accessImage: docker.io/library/busybox:1.37.0     # of the pod that reads the claim
    path: /usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/root/.local/bin     # where the image has genai-bench

# --- The dynamo method: a DynamoGraphDeployment, whose workers are `decode` and `prefill` above

dynamo:
  deployTimeout: 1800
  apiVersion: auto                  # v1alpha1 or v1beta1; auto: the newer that the cluster serves
  manifest: ""                      # a file with your own DynamoGraphDeployment, in place of the generated one
  image: { repository: nvcr.io/nvidia/ai-dynamo/vllm-runtime, tag: 1.6.1, pullPolicy: IfNotPresent }
  runtimeVersion: ""                # Dynamo's version in an image whose tag does not say it, as in 1.6.1
  legacyFlags: false                # true for an image that takes --is-prefill-worker, not --disaggregation-mode
  operator:
    check: true                     # whether preflight looks for its Deployment
    namespace: ""                   # where to look; by default everywhere
    timeout: 60                     # how long it may stay silent, or keep reporting `failed`
  frontend:
    image: auto                     # a full reference; auto: dynamo-frontend, beside the workers' image
    replicas: 1
    args: []                        # of `python3 -m dynamo.frontend`, as in [--router-mode, kv]
    extraEnvVars: []
    extraContainerConfig: {}        # merged over the finished container
    extraPodConfig: {}              # merged over the finished pod spec
  pvc:                              # what scripts/dynamo/prepare.rhai makes
    name: dynamo-pvc
    size: 50Gi
    accessModes: [ReadWriteOnce]
    storageClassName: auto
  request:                          # a DynamoGraphDeploymentRequest
    enabled: false                  # true: standup deploys what the profiler chooses
    timeout: 14400
    backend: vllm
    image: auto                     # of the profiler; auto: dynamo-planner, beside the workers' image
    ttft: 200                       # targets, in ms
    itl: 20
    isl: 4000                       # tokens in and out
    osl: 1000
    spec: {}                        # merged over the request's spec

# --- What every model server on a cluster shares

images:                             # pullPolicy auto: Always for the tags latest, main and nightly, else IfNotPresent
  vllmOpenai: { repository: docker.io/vllm/vllm-openai, tag: v0.33.0, pullPolicy: auto }
  vllm: { repository: docker.io/vllm/vllm-openai, tag: v0.33.0, pullPolicy: auto }
  routerEndpointPicker: { repository: ghcr.io/llm-d/llm-d-router-endpoint-picker, tag: v0.10.0, pullPolicy: auto }
  routingSidecar: { repository: ghcr.io/llm-d/llm-d-router-disagg-sidecar, tag: v0.10.0, pullPolicy: auto }
  benchmark: { repository: ghcr.io/llm-d/llm-d-benchmark, tag: v0.8.0, pullPolicy: auto }

monitoring:
  enabled: true
  podmonitor: { enabled: true, portName: metrics }  # made where the cluster has that kind
  metricsScrapeEnabled: false       # true: the endpoint picker logs each request. Servers are always scraped
  metricsPath: /metrics
  scrapeInterval: 30s
  timeSeriesMetrics: []             # more Prometheus series for llmd's own load to keep, of the servers or of DCGM
  dcgm: [auto]                      # the pages of DCGM's exporters, for energy; auto: those on the servers' nodes
openshift: { route: false }         # true: on OpenShift, a Route opens the endpoint to the outside, with no login

accelerator:
  count: ~                          # per pod; by default parallelism.tensor
  resource: nvidia.com/gpu          # auto: the one kind that the nodes offer
  memory: 0                         # GB as advertised, for the capacity check on a GPU that llmd does not know
  # Pieces for custom commands, as in ${accelerator.dtypeArgs}. An image's own libcuda must not come before the driver's.
  runtimePreamble: |
    for library in $(find / -name libcuda.so.1 ! -path '*/compat/*' ! -path '*/stubs/*' 2>/dev/null); do
      export LD_LIBRARY_PATH="${library%/*}${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
      export LIBRARY_PATH="${library%/*}${LIBRARY_PATH:+:$LIBRARY_PATH}"
    done
  dtypeArgs: --dtype bfloat16
  blockSizeArgs: --block-size $VLLM_BLOCK_SIZE
  memoryUtilizationArgs: --gpu-memory-utilization $VLLM_ACCELERATOR_MEM_UTIL
  executionArgs: ""
  kvBufferDeviceJson: ""

acceleratorType:                    # the node label that servers require
  labelKey: nvidia.com/gpu.product
  labelValue: auto                  # auto: the one kind on the nodes that the server may use; "": any
  labelValues: []                   # any of these, in place of labelValue

affinity: { enabled: false, nodeSelector: {}, podAffinity: {}, podAntiAffinity: {} }
annotations: { common: {} }
everyPod: { labels: {}, annotations: {} }       # of the servers, the load and the download, as for a mesh
everyJob: { labels: {}, annotations: {} }       # of the load and the download, as for Kueue
schedulerName: ""

# --- Autoscalers, of which a stack may have one; see docs/drills.md

keda:
  prometheus: { baseUrl: "http://prometheus", port: 9090, authMode: none, secretName: "", unsafeSsl: false }
  scaledObjects: []
eppKedaSaturation:
  enabled: false
  prometheus: { baseUrl: "https://thanos-querier.openshift-monitoring.svc.cluster.local", port: 9091 }
  epp: { poolName: "" }             # by default the stack's own InferencePool
  scaledObject:
    minReplicas: 1
    maxReplicas: 10
    pollingInterval: 15
    behavior: {}
    triggers:
      - { name: pool-saturation, threshold: "0.7", query: 'max(llm_d_epp_flow_control_pool_saturation{inference_pool="${poolName}"})' }
      - { name: running-requests, threshold: "16", query: 'sum(llm_d_epp_request_running{model_name="${modelName}"})' }
wva:
  enabled: false
  prometheus: { baseUrl: "https://thanos-querier.openshift-monitoring.svc.cluster.local", port: 9091 }
  variantAutoscaling: { variantCost: "10.0" }
  hpa: { minReplicas: 1, maxReplicas: 16, targetAvgValue: 1, behavior: {} }

# --- Every engine's flags and volumes, and storage

vllmCommon:
  host: 0.0.0.0
  inferencePort: 8000
  shell: auto                       # bash where the image has it, else sh
  preprocessScript: ""              # shell text, run before the server
  extraFlags: {}                    # engine flags without dashes, and their values; added to any command
  pullSecret: ""
  priorityClassName: ""
  loadFormat: auto
  containerHome: /tmp
  hfHome: /tmp/huggingface
  shmMemory: 16Gi                   # the size of /dev/shm
  ephemeralStorage: ""
  ephemeralStorageResource: ephemeral-storage
  networkResource: ""               # auto: the one RDMA resource that the server's nodes offer
  networkNr: ""
  nixlSideChannelPort: 5600
  ucxTls: ""                        # UCX_TLS; by default UCX takes the best transports that the pod has
  ucxSockaddrTlsPriority: ""
  # Prefill turns the first on, and Dynamo's KV routing the second, unless the command has that flag already.
  kvTransfer: { enabled: false, connector: NixlConnector, role: kv_both, extraConfig: {} }
  kvEvents: { enabled: false, publisher: zmq, port: 5557, topicPrefix: kv, serviceName: "" }
  flags:
    enforceEager: false
    disableLogRequests: false
    disableUvicornAccessLog: false
    noPrefixCaching: false
    enablePrefixCaching: ~
    enableChunkedPrefill: ~
    allowLongMaxModelLen: false
    serverDevMode: false            # vLLM's development routes; an experiment with reset_caches turns them on
  volumes: []
  volumeMounts: []

storage:
  downloadTimeout: 2400
  modelPvc:
    enabled: auto                   # on when the spec sets a key of this claim or mentions /model-cache
    name: model-pvc
    size: 300Gi
    accessModes: [ReadWriteMany]
    storageClassName: auto          # the cluster's default
  extraPvc:                         # made when it has a name; mount it through vllmCommon.volumes
    name: ""
    size: 10Gi
    accessModes: [ReadWriteMany]
    storageClassName: auto

downloadJob:
  image: docker.io/library/python:3.12-slim     # needs sh, and pip or `hf` 1.x
  backoffLimit: 3
  extraEnvVars: []                  # such as HF_ENDPOINT or HTTPS_PROXY
  additionalVolumes: []
  additionalVolumeMounts: []
  extraPodConfig: {}
