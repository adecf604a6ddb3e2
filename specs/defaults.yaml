# Every key of a spec, with its default. This file is also the schema: a key that is neither here nor
# in schema.yaml is refused, and a value must have its default's type. `{}` takes any keys, `~` is
# "not set", and `${a.b}` follows another key. Time-outs are seconds, or durations such as 15m.
# A file with `scenario:` gets a few of llm-d-benchmark's defaults instead: see `scenario` in schema.yaml.
# The comment after a key is what `llmd explain` shows. A role's key without one has that of `standalone`.

name: ""                        # The stack's name. By default it is the spec's file name.
method: ""                      # How to deploy: a script in stdlib/methods. By default it is the method whose section has `enabled: true`, or else standalone.
engine: vllm                    # The model server: vllm, sglang, trtllm, custom, or a script in stdlib/engines. `custom` runs your customCommand as written. See docs/how-to/use-another-engine.md.
endpointUrl: ""                 # A server that is already running, written as for -U. llmd then deploys nothing.
namespace:                      # Where the stack is deployed.
  name: ""                      # The Kubernetes namespace. By default it is the kubeconfig's.
description:                    # Your own notes on the run, which go into its results.
  text: ""                      # What the run is for.
  keywords: []                  # Words to find the run by.
workDir: ""                     # The folder in which results folders are made, unless --workspace names one. By default it is ./llmd-results.
output: local                   # Where results are copied after the run: s3://, gs:// or a folder. `local` copies nothing.
baseline:                       # Fails a nightly or a `run` that is worse than an earlier one. See docs/how-to/gate-a-nightly.md.
  path: ""                      # The earlier run's results folder. A path that ends in `latest` means the newest run there that passed with no baseline.
  threshold: 0.05               # How much worse a figure may get, as a share. Set it above what differs by chance from one deployment to the next.
control:                        # How llmd itself behaves.
  abandonAfter: 900             # How long a stack stays after the llmd process that should tear it down has died or lost the cluster. 0 keeps it for ever.
  notSecret: []                 # Values that look like keys to llmd but are not, such as that of a ROUTING_KEY. See docs/reference/secrets.md.
  ignoreFailedValidation: false  # Stand up although preflight finds that the model will not fit or cannot be read, or that no node suits the load's pods.
  podRestartBudget: 0           # How many crashing pods a standup may replace before it fails. Each replacement starts the time-outs afresh.
cost:                           # What the hardware costs.
  gpuHour: ~                    # The price of one GPU for an hour, in any currency. Each stage then reports the cost of a million output tokens.
events: []                      # Things to do to the servers during the load, as in { at: 30s, do: kill }. See docs/how-to/run-a-drill.md.
extra: {}                       # Your own keys, for your own scripts. llmd does not check them.

model:                          # The model, and the engine's limits for it.
  name: facebook/opt-125m       # The name that requests ask for.
  huggingfaceId: ${model.name}  # The Hub repository that the weights come from.
  path: models/${model.name}    # The weights' folder on the model claim.
  maxModelLen: 0                # The context length in tokens; 0 leaves it to the engine. It is SGLang's --context-length and TensorRT-LLM's --max_seq_len.
  blockSize: 0                  # Tokens in a block of the KV cache; 0 leaves it to the engine. It is SGLang's --page-size and TensorRT-LLM's kv_cache_config.tokens_per_block.
  gpuMemoryUtilization: 0       # The share of a GPU to use; 0 leaves it to the engine. It is SGLang's --mem-fraction-static and TensorRT-LLM's kv_cache_config.free_gpu_memory_fraction.
  size: 1Ti                     # The most that a modelservice pod may download from the Hub.
  maxNumSeq: ~                  # The most requests in a batch. It is SGLang's --max-running-requests and TensorRT-LLM's --max_batch_size.
  maxNumBatchedTokens: ~        # The most tokens in a batch. It is SGLang's --chunked-prefill-size (--max-prefill-tokens with chunking off) and TensorRT-LLM's --max_num_tokens.

huggingface:                    # The Hugging Face token that pods download with.
  enabled: true                 # With false, llmd sends no token to the cluster and uses none that it finds there.
  token: ""                     # The token itself. By default it comes from HF_TOKEN, LLMDBENCH_HF_TOKEN or HUGGING_FACE_HUB_TOKEN, in that order.
  sendToken: auto               # `auto` holds the token back if the model is known to be open and the spec names no other repository or mirror. Setting `token` implies `always`.
  secretName: llm-d-hf-token    # The token's Secret. With no token, llmd uses an existing Secret of this name, or else llm-d-hf-token, hf-token-secret or hf-token.
  tokenKey: HF_TOKEN            # The token's key in that Secret.

# --- The load

harness:                        # The load: what is sent, from where, and how it is judged.
  name: llmd                    # The load generator: llmd, inference-perf, guidellm, vllm-benchmark, aiperf, genai-perf, genai-bench, nop, or a script in stdlib/harnesses.
  profile: sanity_random        # The workload, as a name or a path. See docs/reference/workloads.md.
  overrides: {}                 # Changes to the workload, as dotted keys and their values.
  dataset: ""                   # A file or folder on this machine. It fills the workload's placeholders for a data set, and is copied to another tool's pod.
  image: auto                   # The load pods' image. `auto` is busybox for llmd's own load, else images.benchmark. Another tool's image needs sh and the tool, and runs as non-root.
  extraEnvVars: []              # More variables for the load pods, as in a container's `env`.
  namespace: ""                 # The namespace of the load pods. By default it is the stack's.
  forwardEnv: []                # Names of variables on this machine to give to the load pods. The values travel in a Secret and are masked.
  serviceAccount: ""            # The service account of the load pods.
  errorBudget: 0.01             # The share of each stage's requests that may fail.
  sharedServer: false           # Others use the servers too. Their traffic then gives only a warning, and pods may join during the run.
  slos: []                      # Objectives that each stage must meet, as in "ttft_ms.p99 < 500". See docs/reference/verdict.md.
  slosOnlyReport: false         # Report a missed SLO, but do not fail the run for it.
  stopEarly: false              # Stop sending a stage of llmd's own load as soon as it can no longer pass.
  tokenizer: auto               # A Hub id, a path on this machine, or none. `auto` is the workload's or the model's. llmd's own load warns and does without if the Hub lacks it.
  waitTimeout: 3600             # How long the load may take. A workload known to be longer gets its length, a tenth more, and this time (at least a minute) on top.
  canaries: false               # Ask questions with known answers, and fail if the answers get worse under load. It is off because it adds requests, and dummy weights know no answers.
  seed: ~                       # Runs with the same seed and the same version of llmd send the same prompts. By default each run has a new one.
  threads: ~                    # Threads in each pod of llmd's own load. By default llmd adds them as needed, up to resources.cpu. The requests are the same with any number.
  loadParallelism: 1            # How many pods share the load. Above 1 it needs llmd's own harness, because other tools' percentiles cannot be joined.
  resources:                    # The size of each load pod. What you set is used as written, and llmd fits its own defaults into a LimitRange.
    cpu: ~                      # By default 1 for llmd's own load, and 4 for other tools.
    memory: ~                   # By default 1Gi for llmd's own load, and 8Gi for other tools.
  ephemeralStorage: ~           # A load pod's disk for results and data sets. On GKE the load and the download ask for 4Gi by default, since Autopilot would give 1Gi.
  nodeSelector: {}              # Node labels that the load pods require.
  tolerations: []               # Taints that the load pods tolerate.
  smoketest:                    # The check, before any load, that the server lists the model and returns a token.
    modelReadyTimeout: 300      # How long to keep trying while the server refuses connections, lists no model, or answers 429, 502, 503 or 504.

# --- llmd search: the highest load that meets harness.slos

search:                         # The settings of `llmd search`. See docs/how-to/find-the-highest-load.md.
  by: rate                      # What the search varies: the request rate, the concurrency, or the speed of a trace, of which each stage replays as much as fits its time.
  start: ~                      # The first load to try. By default it is 16 requests a second, 16 streams, or a speed of 1.
  limit: 4096                   # The highest load to try. A stage may be up to 16 times the last one that passed, so lower this for a server that takes long to drain.
  tolerance: 0.05               # The search ends once a load at most this share above the best has failed, or one more stream has.
  maxStages: 16                 # The most loads to try.
  stageDuration: 30             # The shortest stage. Make it long enough for the SLOs' percentiles. llmd lengthens a stage to five times the p90 of a request.

# --- The local method: the server is a process on this machine

local:                          # The method `local`, which runs the server as a process on this machine. Its pid and log are under $XDG_STATE_HOME/llmd.
  command: [llmd, sim, --port, "{port}", --model, "${model.name}"]  # The server's command. {port} is a free port, and a first word `llmd` is this program. [] runs the engine's own, with the keys of `standalone`.
  env: {}                       # More variables for the server.
  readyTimeout: 300             # How long the server may take to start listening.

# --- The standalone method: one Deployment behind one Service

standalone:                     # The method `standalone`: one Deployment behind one Service. See docs/how-to/deploy-one-server.md.
  <<: &server  # decode and prefill have these keys too
    accelerator:                # The GPUs of this role's pods.
      count: ${accelerator.count}  # How many each pod asks for.
      resource: ${accelerator.resource}  # The name under which the nodes offer GPUs.
    acceleratorType:            # The kind of GPU that this role requires.
      labelKey: ${acceleratorType.labelKey}  # The node label that names the kind.
      labelValue: ${acceleratorType.labelValue}  # The label's value, as for the top-level acceleratorType.
      labelValues: ${acceleratorType.labelValues}  # Several values, of which any will do.
    ephemeralStorage: ${vllmCommon.ephemeralStorage}  # The local disk that each pod asks for.
    networkResource: ${vllmCommon.networkResource}  # The resource of the RDMA devices that each pod asks for.
    networkNr: ${vllmCommon.networkNr}  # How many of those devices it asks for.
    shm:                        # The pod's shared memory.
      size: "${vllmCommon.shmMemory}"  # The size of /dev/shm.
    probes:                     # The server's probes. With the defaults, readiness is noticed within a second and a server that is only busy stays in service.
      startup:                  # The startup probe. It never gives up before deployTimeout.
        path: /health           # The HTTP path to ask for.
        port: ~                 # By default it is the server's port.
        initialDelaySeconds: 0  # The wait before the first probe.
        periodSeconds: 1        # The time between probes.
        timeoutSeconds: 5       # How long one probe may take.
        failureThreshold: 1800  # How many probes in a row must fail.
      readiness:                # The readiness probe.
        path: /health           # The HTTP path to ask for.
        port: ~                 # By default it is the server's port.
        initialDelaySeconds: 0  # The wait before the first probe.
        periodSeconds: 1        # The time between probes.
        timeoutSeconds: 5       # How long one probe may take.
        failureThreshold: 30    # How many probes in a row must fail.
      liveness:                 # The liveness probe. With no path it only opens a TCP connection.
        path: ""                # The HTTP path to ask for.
        port: ~                 # By default it is the server's port.
        initialDelaySeconds: 0  # The wait before the first probe.
        periodSeconds: 10       # The time between probes.
        timeoutSeconds: 5       # How long one probe may take.
        failureThreshold: 6     # How many probes in a row must fail.
    monitoring:                 # How Prometheus scrapes this role.
      podmonitor:               # This role's PodMonitor.
        enabled: true           # Make it, if the top-level monitoring.podmonitor.enabled is on too.
        portName: ${monitoring.podmonitor.portName}  # The name of the port to scrape.
        path: ${monitoring.metricsPath}  # The path of the metrics.
        interval: ${monitoring.scrapeInterval}  # The time between scrapes.
        scrapeTimeout: ""       # How long a scrape may take. By default Prometheus decides.
        labels: {}              # Labels on the PodMonitor.
        annotations: {}         # Annotations on the PodMonitor.
        relabelings: []         # Prometheus's rules for the targets' labels.
        metricRelabelings: []   # Prometheus's rules for the samples' labels.
    terminationGracePeriodSeconds: 2  # How long a deleted pod may take to end.
    mountModelVolume: true      # Mount the model's volume, if the stack has one.
    podAnnotations: {}          # Annotations on the pods.
    priorityClassName: ${vllmCommon.priorityClassName}  # The pods' priority class.
    schedulerName: ""           # The pods' scheduler. By default it is the top-level schedulerName.
    nodeSelector: {}            # Node labels that the pods require.
    tolerations: []             # Taints that the pods tolerate.
    hostIPC: false              # Share the node's IPC namespace.
    hostPID: false              # Share the node's process namespace.
    podSecurityContext: {}      # The pod's securityContext.
    enableServiceLinks: false   # It is off because a Service called vllm would set VLLM_PORT, which vLLM reads as its own setting.
    extraEnvVars: []            # More variables for the server, as in a container's `env`.
    additionalVolumes: []       # More volumes for the pod.
    additionalVolumeMounts: []  # More mounts for the server's container.
    initContainers: []          # Containers that run before the server.
    extraContainerConfig: {}    # Fields to merge over the finished container.
    extraPodConfig: {}          # Fields to merge over the finished pod spec.
  enabled: false                # Choose this method, unless -t or `method` names one.
  replicas: 1                   # How many servers to run.
  deployTimeout: 1800           # How long the servers may take to pull the image, load the weights and become ready.
  image:                        # The server's image.
    repository: ${images.vllmOpenai.repository}  # The image's name, without its tag.
    tag: ${images.vllmOpenai.tag}  # A tag, or a digest as in sha256:...
    pullPolicy: ${images.vllmOpenai.pullPolicy}  # When the node pulls it; see `images`.
  parallelism:                  # How one server is split over GPUs.
    tensor: 1                   # Tensor parallelism. It is SGLang's --tp-size and TensorRT-LLM's --tensor_parallel_size.
  resources:                    # The CPU and memory of the server's container.
    limits:                     # The container's limits.
      cpu: "4"                  # The most CPU that it may use.
      memory: 40Gi              # The most memory that it may use.
    requests:                   # The container's requests. By default they equal the limits.
      cpu: ${standalone.resources.limits.cpu}  # The CPU to reserve.
      memory: ${standalone.resources.limits.memory}  # The memory to reserve.
  vllm:                         # How the server is started. The section has this name for every engine.
    <<: &vllm
      customCommand: ""         # Shell text to run in place of `vllm serve`. It must listen on $VLLM_INFERENCE_PORT ($VLLM_METRICS_PORT under modelservice) and answer /health.
      customPreprocessCommand: ""  # Shell text to run first, in place of vllmCommon.preprocessScript.
      additionalFlags: []       # Shell text to add to the generated command. It is refused beside a customCommand, which it would not reach.
      modelCommand: custom      # `imageDefault` runs the image's entry point with `args`. Under modelservice, the chart puts the model and the port before them.
      args: []                  # The arguments for `modelCommand: imageDefault`.
      enablePrefixCaching: ${vllmCommon.flags.enablePrefixCaching}  # Turn the prefix cache on or off for this role.
      loadFormat: ${vllmCommon.loadFormat}  # How this role loads the weights.
      httpTimeoutKeepAlive: 120  # Seconds to keep an idle connection. vLLM's own 5 would close ones that a proxy is about to reuse. It sets SGLANG_TIMEOUT_KEEP_ALIVE too.
      modelLoaderExtraConfig: "{}"  # JSON for the --model-loader-extra-config of vLLM or SGLang.
      workerMultiprocMethod: spawn  # How vLLM starts its worker processes.
      loggingLevel: INFO        # The engine's log level. The steps of its start can be read only at INFO. It is SGLang's --log-level and TensorRT-LLM's --log_level.
      cacheRoot: ${vllmCommon.containerHome}/vllm  # Where the engine keeps what it compiles. For SGLang it sets SGLANG_CACHE_DIR.
    port: ${vllmCommon.inferencePort}  # The port that the server listens on.
  modelMountPath: /model-cache  # Where the model claim is mounted.
  service:                      # The Service in front of the servers.
    port: 80                    # Its port.
    type: ClusterIP             # Its type.
    annotations: {}             # Its annotations.
    additionalPorts: []         # More entries for its `ports`.
  role: both                    # The value of the pods' label llm-d.ai/role.
  labels: {}                    # Labels on the Deployment and the Service.
  extraPodLabels: {}            # More labels on the pods.

# --- The modelservice method: llm-d's charts, with a router before decode and prefill servers

modelservice:                   # The method `modelservice`: llm-d's charts, with a router in front of the servers. See docs/how-to/deploy-with-llm-d.md.
  enabled: false                # Choose this method, unless -t or `method` names one. It is true in a file with `scenario:`.
  uriProtocol: auto             # Where the weights come from: `pvc` is the model claim, `hf` is the Hub, and `auto` follows storage.modelPvc.enabled.
  deployTimeout: 1800           # How long the servers may take to become ready.
  values: {}                    # Any values of the modelservice chart. They are merged over those that llmd writes.

decode:                         # The servers that generate tokens, under modelservice and dynamo. With no prefill servers they do all the work.
  <<: &role  # prefill has these keys too
    <<: *server
    image:
      repository: ${images.vllm.repository}
      tag: ${images.vllm.tag}
      pullPolicy: ${images.vllm.pullPolicy}
    parallelism:                # How one replica is split. A pod takes tensor x dataLocal GPUs, unless resources.limits or accelerator.count says otherwise.
      tensor: 1
      data: 1                   # Data parallelism. It is SGLang's --data-parallel-size. With TensorRT-LLM it must be 1.
      dataLocal: 1              # How many of the data-parallel ranks are in each pod.
      workers: 1                # How many pods form one replica, with multinode.enabled.
    subGroupPolicy: {}          # The LeaderWorkerSet's subGroupPolicy.
    subGroupExclusiveTopology: false  # The chart's value of this name, for the LeaderWorkerSet's subgroups.
    ports: []                   # More ports of the container, besides `metrics`.
    vllm: *vllm
    contextLengthRanges: []     # A range of context lengths for each replica, with which llm-d-benchmark's preprocess script labels the pod. It needs that script.
    vllmVariants: []            # Limits for each replica: maxModelLen, and optionally maxNumSeq and maxNumBatchedTokens. It needs llm-d-benchmark's preprocess script.
  enabled: true                 # Deploy decode servers.
  replicas: 1
  resources:
    limits: { cpu: "4", memory: 40Gi }
    requests: { cpu: "${decode.resources.limits.cpu}", memory: "${decode.resources.limits.memory}" }

prefill:                        # Servers that only process prompts, and hand their KV cache to a decode server. They have the keys of `decode`.
  <<: *role
  enabled: false                # Deploy prefill servers. Set `replicas` too.
  replicas: 0
  resources:
    limits: { cpu: "4", memory: 40Gi }
    requests: { cpu: "${prefill.resources.limits.cpu}", memory: "${prefill.resources.limits.memory}" }

multinode:                      # Replicas that span several pods, under modelservice.
  enabled: false                # Use LeaderWorkerSets in place of Deployments. Each role then needs a customCommand.
resourcePreset: ""              # small, medium, large or xlarge, as specs/schema.yaml defines them. It replaces the sizing of decode and prefill.
resourcePresets: {}             # Your own presets by name. Each is a piece of a spec.
modelArtifacts:                 # The model's volume and labels under modelservice.
  mountPath: /model-cache       # Where the pods find the model's volume.
  extraLabels: {}               # More labels on the serving pods.
serviceAccountOverride: ""      # An existing service account for the modelservice pods.
tracing: {}                     # The modelservice chart's `tracing` values.
extraObjects: []                # Objects to create before the releases and to remove with the stack. One that somebody else made is used if it agrees, and refused if not.
release: ""                     # A name that is noted on the servers as llmd/release. Objects are named after the stack, not after this.

gateway:                        # How requests reach llm-d's router.
  className: epponly            # `epponly` is the proxy beside the router, and `none` a plain Service with no router or sidecar. istio, agentgateway, gke or another class gets a Gateway.
  deployTimeout: 600            # How long each of the router, the Gateway and the route may take to become ready.
  listenerPort: 80              # The port that the Gateway listens on.
  logLevel: error               # The log level of the Gateway's proxy, for istio and agentgateway.
  resources:                    # The size of the Gateway's proxy, for istio and agentgateway.
    limits:                     # The proxy's limits.
      cpu: "16"                 # In cores.
      memory: 16Gi              # In bytes, as in 4Gi.
    requests:                   # The proxy's requests.
      cpu: "4"                  # In cores.
      memory: 4Gi               # In bytes, as in 4Gi.
  service:                      # The Service in front of the Gateway's proxy.
    type: ClusterIP             # Its type.

router: {}                      # The router chart's `router` values. llmd adds the image, the token, the ports and the pool's selector, and checks no other key.

routing:                        # The routing sidecar in front of each decode server.
  servicePort: ${vllmCommon.inferencePort}  # The port on which the pods take requests.
  connector: nixlv2             # How the sidecar has the KV cache moved. With vLLM, any but nixlv2 needs vllmCommon.kvTransfer.
  secure: false                 # Have the sidecar serve TLS.
  proxy:                        # The chart's values for the sidecar.
    enabled: true               # Run the sidecar. Prefill servers get no work without it.
    targetPort: 8200            # The port on which the decode server listens behind the sidecar.
    prefillerUseTLS: ~          # Call the prefill servers over TLS.
    certPath: ""                # Where the sidecar finds its certificate.
    zapEncoder: json            # The format of its log.
    zapLogLevel: debug          # The level of its log.
    zapDevel: ~                 # Use its logger's development mode.
    zapStacktraceLevel: ""      # The level from which it logs stack traces.
    zapTimeEncoding: ""         # The format of times in its log.

httpRoute:                      # The HTTPRoute from a Gateway to the stack.
  enabled: true                 # With false, llmd makes no route and you bring your own, as in extraObjects.
  mode: per-stack               # With `shared`, stacks use one Gateway, each under its pathPrefix. The Gateway goes with the last of them.
  name: multi-model-route       # The shared Gateway is named after this.
  pathPrefix: /{stack.name}/v1  # The stack's path on a shared Gateway.
  rewriteTo: /v1                # What replaces that prefix before a request reaches the servers.
  requestTimeout: 300s          # The route's time limit for a request.
  backendRequestTimeout: 0s     # The route's time limit for one try at a server. 0s is none.

charts:                         # llm-d's charts. Each is a name in its repository, an oci:// reference, or a path from the working folder that starts with . or /.
  modelservice: llm-d-modelservice  # The chart of the servers.
  routerStandalone: oci://ghcr.io/llm-d/charts/llm-d-router-standalone  # The chart of the router with its own proxy.
  routerGateway: oci://ghcr.io/llm-d/charts/llm-d-router-gateway  # The chart of the router behind a Gateway.
  infra: llm-d-infra            # The chart of the Gateway.
helmRepositories:               # Where the charts that are given by name come from.
  llmDModelservice:             # The repository of charts.modelservice.
    url: "https://llm-d-incubation.github.io/llm-d-modelservice/"  # Its address.
  llmDInfra:                    # The repository of charts.infra.
    url: "https://llm-d-incubation.github.io/llm-d-infra/"  # Its address.
chartVersions:                  # The charts' versions. `auto` means the default here, so that every run measures the same thing.
  llmDModelservice: v0.4.16     # Versions before v0.4.16 need images.routingSidecar.tag v0.9.0. Helm 4 cannot install the LeaderWorkerSets of v0.4.12 with a sidecar.
  llmDRouter: v0.10.0           # The version of both router charts.
  llmDInfra: v1.4.0             # The version of the Gateway's chart.
  agentgateway: v1.4.1          # The version of agentgateway that preflight suggests. llmd does not install it.
  inferencePool: v1.6.0         # The version of the InferencePool CRD that preflight suggests.
  istioBase: 1.29.2             # The version of Istio's base chart that preflight suggests.
  istiod: 1.29.2                # The version of istiod that preflight suggests.
  lws: v0.10.0                  # The version of LeaderWorkerSet that preflight suggests.

# --- The ome method: an InferenceService. Its engine starts as the standalone server does

ome:                            # The method `ome`: an InferenceService, whose server follows `standalone` unless it is set here. See docs/how-to/deploy-with-ome.md.
  <<: *server
  replicas: ${standalone.replicas}
  deployTimeout: ${standalone.deployTimeout}
  operatorTimeout: 120          # How long OME may leave a new object untouched.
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
  baseModel: ""                 # An existing BaseModel or ClusterBaseModel. By default llmd makes one. With `none` (OME 1.3), the server fetches the weights or reads the model claim.
  modelRoot: auto               # The nodes' folder that OME's model agent writes to. `auto` reads it from the agent's DaemonSet, or takes /mnt/data/models if you may not look.
  runtime: ""                   # An existing ServingRuntime or ClusterServingRuntime. By default llmd makes one.
  givenKeys: []                 # llmd fills this in with the keys that the spec sets. Only those are laid over a named runtime.
  decoder:                      # Separate decode servers, which need a `router`. The engine then does the prefill, and both get a KV connector from vllmCommon.kvTransfer.
    replicas: 0                 # How many to run.
    overrides: {}               # Keys of `ome` that differ for them.
  router: {}                    # The InferenceService's `router`, as OME takes it. It needs a `runner` unless the runtime has one.
  benchmark:                    # The BenchmarkJob in which the harness genai-bench runs.
    image: ghcr.io/moirai-internal/genai-bench:v0.0.3  # Its image, unless harness.image is set. The one in OME's chart, 0.1.113, is older than the `vllm` backend.
    claim: ""                   # An existing claim for results. By default each run has its own, which goes once its files are copied, or else at `teardown --deep`.
    size: 1Gi                   # The size of a run's own claim.
    storageClassName: auto      # The class of that claim. `auto` is the cluster's default.
    accessImage: docker.io/library/busybox:1.37.0  # The image of the pod that copies the files from the claim.
    path: /usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/root/.local/bin  # The pod's PATH, for an image that has genai-bench elsewhere.

# --- The dynamo method: a DynamoGraphDeployment, whose workers are `decode` and `prefill` above

dynamo:                         # The method `dynamo`: a DynamoGraphDeployment, whose workers are `decode` and `prefill`. See docs/how-to/deploy-with-dynamo.md.
  deployTimeout: 1800           # How long the deployment may take to become ready.
  apiVersion: auto              # `auto` is v1beta1 if the cluster serves it. Otherwise, and in `llmd plan`, it is v1alpha1.
  manifest: ""                  # A file with one DynamoGraphDeployment of your own, and any other objects, to deploy in place of the generated one.
  image:                        # The workers' image. For SGLang it is sglang-runtime, and for TensorRT-LLM tensorrtllm-runtime.
    repository: nvcr.io/nvidia/ai-dynamo/vllm-runtime  # The image's name, without its tag.
    tag: 1.6.1                  # A current operator reads Dynamo's version from the tag. For a digest or a tag such as `nightly`, set runtimeVersion.
    pullPolicy: IfNotPresent    # When the node pulls it.
  runtimeVersion: ""            # Dynamo's version, as in 1.6.1. It becomes runtimeVersionOverride where that is not set, so leave it out for an operator that lacks that field.
  legacyFlags: false            # Set it for an image that takes --is-prefill-worker and not --disaggregation-mode.
  operator:                     # How llmd checks on Dynamo's operator.
    check: true                 # Have preflight look for a ready Deployment with `dynamo` and `operator` in its name or image.
    namespace: ""               # Where to look. By default llmd looks everywhere.
    timeout: 60                 # How long the operator may write no status, or keep reporting `failed`, which is a state that can clear.
  frontend:                     # Dynamo's frontend, which takes the requests.
    image: auto                 # `auto` is dynamo-frontend, which holds aiperf, with the workers' registry and tag. With legacyFlags, or an image that is not Dynamo's, it is dynamo.image.
    replicas: 1                 # How many frontends to run.
    args: []                    # Arguments of `python3 -m dynamo.frontend`, as in [--router-mode, kv].
    extraEnvVars: []            # More variables for the frontend.
    extraContainerConfig: {}    # Fields to merge over the finished container.
    extraPodConfig: {}          # Fields to merge over the finished pod spec.
  pvc:                          # The claim that scripts/dynamo/prepare.rhai makes for Dynamo's own tools.
    name: dynamo-pvc            # Its name.
    size: 50Gi                  # Its size.
    accessModes: [ReadWriteOnce]  # Its access modes.
    storageClassName: auto      # Its class. `auto` is the cluster's default.
  request:                      # A DynamoGraphDeploymentRequest, with which Dynamo's profiler chooses a deployment. It needs a Hub token, even for an open model.
    enabled: false              # Have standup run the profiler and deploy what it chooses.
    timeout: 14400              # How long the profiler may take.
    backend: vllm               # The engine to profile.
    image: auto                 # `auto` is dynamo-planner, chosen as frontend.image is. Since Dynamo 1.1 only that image holds the profiler's libraries.
    ttft: 200                   # The target for the time to the first token, in ms.
    itl: 20                     # The target for the time between tokens, in ms.
    isl: 4000                   # The length of a prompt, in tokens.
    osl: 1000                   # The length of a reply, in tokens.
    spec: {}                    # Any other fields, to merge over the request's spec.

# --- What every model server on a cluster shares

images:                         # Default images. The pullPolicy `auto` is Always for the tags latest, main and nightly, and otherwise IfNotPresent.
  vllmOpenai:                   # The server under standalone and ome. Other engines have their own default, in specs/schema.yaml.
    repository: docker.io/vllm/vllm-openai  # The image's name, without its tag.
    tag: v0.33.0                # `auto` means this default, and only in this repository.
    pullPolicy: auto            # When the node pulls it.
  vllm:                         # The decode and prefill servers under modelservice.
    repository: docker.io/vllm/vllm-openai  # The image's name, without its tag.
    tag: v0.33.0                # `auto` means this default, and only in this repository.
    pullPolicy: auto            # When the node pulls it.
  routerEndpointPicker:         # llm-d's router.
    repository: ghcr.io/llm-d/llm-d-router-endpoint-picker  # The image's name, without its tag.
    tag: v0.10.0                # `auto` means this default, and only in this repository.
    pullPolicy: auto            # When the node pulls it.
  routingSidecar:               # The sidecar in front of each decode server.
    repository: ghcr.io/llm-d/llm-d-router-disagg-sidecar  # The image's name, without its tag.
    tag: v0.10.0                # `auto` means this default, and only in this repository.
    pullPolicy: auto            # When the node pulls it.
  benchmark:                    # The load pods of harnesses other than llmd's own.
    repository: ghcr.io/llm-d/llm-d-benchmark  # The image's name, without its tag.
    tag: v0.8.0                 # `auto` means this default, and only in this repository.
    pullPolicy: auto            # When the node pulls it.

monitoring:                     # What Prometheus and llmd scrape.
  enabled: true                 # With false, llmd makes no PodMonitor.
  podmonitor:                   # The servers' PodMonitors.
    enabled: true               # Make them, where the cluster has that kind.
    portName: metrics           # The name of the port to scrape.
  metricsScrapeEnabled: false   # Have the endpoint picker log each request, for picker.json. llmd's own load scrapes the servers either way.
  metricsPath: /metrics         # The path that PodMonitors scrape.
  scrapeInterval: 30s           # The time between their scrapes.
  timeSeriesMetrics: []         # More Prometheus series, of the servers or of DCGM, for llmd's own load to keep. A name may have labels, as in a{b="c"}.
  dcgm: [auto]                  # The URLs of DCGM's exporters, for energy; [] is none. `auto` finds those on the servers' nodes, if you may list pods there.
openshift:                      # Settings for OpenShift.
  route: false                  # Make a Route, which opens the endpoint to the outside with no login. With serverDevMode, it serves only /v1.

accelerator:                    # The GPUs of every server, and pieces of text for a customCommand, as in ${accelerator.dtypeArgs}.
  count: ~                      # How many each pod asks for. By default it is parallelism.tensor.
  resource: nvidia.com/gpu      # The name under which the nodes offer GPUs. `auto` is the one kind that the nodes offer.
  memory: 0                     # The GPU's advertised GB, for the capacity check of a GPU that llmd does not know and whose nodes lack nvidia.com/gpu.memory.
  runtimePreamble: |            # Shell text that puts the driver's libcuda before the image's own.
    for library in $(find / -name libcuda.so.1 ! -path '*/compat/*' ! -path '*/stubs/*' 2>/dev/null); do
      export LD_LIBRARY_PATH="${library%/*}${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
      export LIBRARY_PATH="${library%/*}${LIBRARY_PATH:+:$LIBRARY_PATH}"
    done
  dtypeArgs: --dtype bfloat16   # A customCommand's flag for the type of the weights.
  blockSizeArgs: --block-size $VLLM_BLOCK_SIZE  # A customCommand's flag for the block size.
  memoryUtilizationArgs: --gpu-memory-utilization $VLLM_ACCELERATOR_MEM_UTIL  # A customCommand's flag for the share of GPU memory.
  executionArgs: ""             # Any further flags for a customCommand.
  kvBufferDeviceJson: ""        # A piece of JSON for a customCommand's KV connector.

acceleratorType:                # The kind of GPU that the servers require, as a node label.
  labelKey: nvidia.com/gpu.product  # The label that names the kind.
  labelValue: auto              # `auto` is the kind on the nodes that the pod could get, by GPU count, taints, selector and affinity; several kinds stop standup. "" is any.
  labelValues: []               # Several values, of which any will do. They replace labelValue.

affinity:                       # Where the servers may be scheduled.
  enabled: false                # Apply this section.
  nodeSelector: {}              # Node labels that the servers require.
  podAffinity: {}               # The pods' podAffinity.
  podAntiAffinity: {}           # The pods' podAntiAffinity.
annotations:                    # Annotations for the stack's objects.
  common: {}                    # Those that the objects of the servers have in common.
everyPod:                       # Metadata for the pods of the servers, the load and the download, as a service mesh may need.
  labels: {}                    # Their labels.
  annotations: {}               # Their annotations. These can overrule llmd's own, which ask the cluster autoscaler and Karpenter not to evict the pods.
everyJob:                       # Metadata for the Jobs of the load and the download.
  labels: {}                    # Their labels. Put Kueue's queue name here; llmd waits for a suspended Job.
  annotations: {}               # Their annotations.
schedulerName: ""               # The servers' scheduler. By default it is the cluster's.

# --- Autoscalers, of which a stack may have one; see docs/how-to/run-a-drill.md

keda:                           # Scales the servers with a KEDA ScaledObject that has your own triggers.
  prometheus:                   # The Prometheus that the triggers ask.
    baseUrl: "http://prometheus"  # Its URL, without the port.
    port: 9090                  # Its port.
    authMode: none              # With `bearer-secret`, KEDA logs in with the Secret that secretName names.
    secretName: ""              # An existing Secret with the keys bearerToken and ca.crt.
    unsafeSsl: false            # Do not verify Prometheus's certificate.
  scaledObjects: []             # At most one entry, with its `triggers`.
eppKedaSaturation:              # Scales the servers with KEDA, by the endpoint picker's saturation and running requests.
  enabled: false                # Make the ScaledObject, as --epp-keda-saturation does.
  prometheus:                   # The Prometheus to ask. It must scrape the endpoint picker, and KEDA needs the Secret prometheus-auth for it.
    baseUrl: "https://thanos-querier.openshift-monitoring.svc.cluster.local"  # Its URL, without the port.
    port: 9091                  # Its port.
  epp:                          # The endpoint picker whose metrics count.
    poolName: ""                # Its InferencePool. By default it is the stack's own.
  scaledObject:                 # The ScaledObject's settings.
    minReplicas: 1              # The fewest servers. It must be at least 1.
    maxReplicas: 10             # The most servers.
    pollingInterval: 15         # The seconds between KEDA's queries.
    behavior: {}                # The HorizontalPodAutoscaler's `behavior`.
    triggers:                   # Prometheus queries and their thresholds. llmd fills in the pool's and the model's name.
      - { name: pool-saturation, threshold: "0.7", query: 'max(llm_d_epp_flow_control_pool_saturation{inference_pool="${poolName}"})' }
      - { name: running-requests, threshold: "16", query: 'sum(llm_d_epp_request_running{model_name="${modelName}"})' }
wva:                            # Scales the servers with KEDA, as llm-d's workload variant autoscaler asks. That controller must be installed.
  enabled: false                # Make the ScaledObject, as --wva does.
  prometheus:                   # The Prometheus to ask. KEDA needs the Secret prometheus-auth for it.
    baseUrl: "https://thanos-querier.openshift-monitoring.svc.cluster.local"  # Its URL, without the port.
    port: 9091                  # Its port.
  variantAutoscaling:           # What the controller is told about these servers.
    variantCost: "10.0"         # Their cost, as the annotation llm-d.ai/variant-cost.
  hpa:                          # The limits of the scaling.
    minReplicas: 1              # The fewest servers. It must be at least 1.
    maxReplicas: 16             # The most servers.
    targetAvgValue: 1           # The trigger's threshold.
    behavior: {}                # The HorizontalPodAutoscaler's `behavior`.

# --- Every engine's flags and volumes, and storage

vllmCommon:                     # Settings for all the servers. The section has this name for every engine.
  host: 0.0.0.0                 # The address that the servers listen on.
  inferencePort: 8000           # The port that they take requests on.
  shell: auto                   # The shell that runs the command. `auto` is bash where the image has it, and otherwise sh.
  preprocessScript: ""          # Shell text to run before the server. If it fails, the server does not start.
  extraFlags: {}                # The engine's flags, without the leading dashes, and their values. They go at the end of any command, a custom one too, so they win.
  pullSecret: ""                # The name of an existing Secret for pulling the image.
  priorityClassName: ""         # The servers' priority class.
  loadFormat: auto              # How the weights are loaded: the --load-format of vLLM and SGLang, or TensorRT-LLM's load_format.
  containerHome: /tmp           # The servers' HOME.
  hfHome: /tmp/huggingface      # The servers' HF_HOME.
  shmMemory: 16Gi               # The size of /dev/shm.
  ephemeralStorage: ""          # The local disk that each server asks for.
  ephemeralStorageResource: ephemeral-storage  # The Kubernetes resource that counts that disk.
  networkResource: ""           # The resource of the RDMA devices to ask for. `auto` is the one kind that the server's nodes offer.
  networkNr: ""                 # How many of those devices each pod asks for. By default it is 1.
  nixlSideChannelPort: 5600     # The port of NIXL's side channel in vLLM. It is not 5557, because KV events use that.
  ucxTls: ""                    # The value of UCX_TLS. By default UCX takes the best transports that the pod has.
  ucxSockaddrTlsPriority: ""    # The value of UCX_SOCKADDR_TLS_PRIORITY.
  kvTransfer:                   # The connector that moves KV cache between servers. For vLLM it becomes --kv-transfer-config.
    enabled: false              # Add the connector. Prefill servers turn this on, unless the command has the flag already.
    connector: NixlConnector    # Its class. SGLang takes NixlConnector or MooncakeConnector (--disaggregation-transfer-backend), and TensorRT-LLM the first (cache_transceiver_config).
    role: kv_both               # vLLM's kv_role. With prefill servers, NIXL's two sides are by default kv_producer and kv_consumer.
    extraConfig: {}             # vLLM's kv_connector_extra_config.
  kvEvents:                     # The events by which a router learns what each server has cached. For vLLM they become --kv-events-config.
    enabled: false              # Publish them. Dynamo's KV routing turns this on, unless the command has the flag already.
    publisher: zmq              # How they are published.
    port: 5557                  # Their port. It must be the socketPort of llm-d's precise-prefix-cache plugin, unless that has a zmqEndpoint for the servers to connect to.
    topicPrefix: kv             # The start of their topic.
    serviceName: ""             # A host to send them to. By default the server listens for subscribers.
  flags:                        # Switches of the generated command.
    enforceEager: false         # Capture no CUDA graphs. SGLang gets --disable-decode-cuda-graph and --disable-prefill-cuda-graph, or --disable-cuda-graph for a tag v0.*.
    disableLogRequests: false   # Do not log each request. SGLang and TensorRT-LLM log none unless told to.
    disableUvicornAccessLog: false  # Write no HTTP access log. SGLang gets --log-level-http warning.
    noPrefixCaching: false      # Turn the prefix cache off. It is SGLang's --disable-radix-cache, and sets TensorRT-LLM's kv_cache_config.enable_block_reuse.
    enablePrefixCaching: ~      # Turn the prefix cache on or off. By default the engine decides.
    enableChunkedPrefill: ~     # Turn chunked prefill on or off. For SGLang, false is --chunked-prefill-size -1. It is TensorRT-LLM's enable_chunked_prefill.
    allowLongMaxModelLen: false  # Accept a context past the model's limit. It sets VLLM_ALLOW_LONG_MAX_MODEL_LEN or SGLANG_ALLOW_OVERWRITE_LONGER_CONTEXT_LEN.
    serverDevMode: false        # Open vLLM's development routes, which let any caller run code in its workers. `llmd experiment` sets it for reset_caches.
  volumes: []                   # More volumes for every server's pod.
  volumeMounts: []              # More mounts for every server's container.

storage:                        # The stack's claims. They stay after a teardown, unless it is --deep.
  downloadTimeout: 2400         # How long the model claim may take to bind and the weights to download.
  modelPvc:                     # The model claim. A Job downloads the weights to it, unless they are complete. Without it, each server fetches its own.
    enabled: auto               # `auto` is on when the spec sets a key of this claim or mentions /model-cache.
    name: model-pvc             # Its name. A claim of this name that somebody else made is used as it is.
    size: 300Gi                 # Its size.
    accessModes: [ReadWriteMany]  # Its access modes.
    storageClassName: auto      # Its class. `auto` is the cluster's default.
  extraPvc:                     # A second claim, which you mount through vllmCommon.volumes.
    name: ""                    # Its name. Without one, no claim is made.
    size: 10Gi                  # Its size.
    accessModes: [ReadWriteMany]  # Its access modes.
    storageClassName: auto      # Its class. `auto` is the cluster's default.

downloadJob:                    # The Job that downloads the weights to the model claim.
  image: docker.io/library/python:3.12-slim  # Its image, which needs sh, and either pip or `hf` 1.x.
  backoffLimit: 3               # How often a failed download is tried again.
  extraEnvVars: []              # More variables for it, such as HF_ENDPOINT or HTTPS_PROXY.
  additionalVolumes: []         # More volumes for its pod.
  additionalVolumeMounts: []    # More mounts for its container.
  extraPodConfig: {}            # Fields to merge over the finished pod spec.
