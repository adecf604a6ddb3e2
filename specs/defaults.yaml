# Every key of a spec, with its default. This file is also the schema: a key that is neither here nor
# in schema.yaml is refused, and a value must have its default's type. `{}` takes any keys, `~` is
# "not set", and `${a.b}` follows another key. Time-outs are seconds, or durations such as 15m.

name: ""                # of the stack; by default the spec's file name
method: ""              # a script in stdlib/methods; by default the one whose `enabled` is true
namespace:
  name: ""              # by default the kubeconfig's
description: { text: "", keywords: [] }
workDir: ""             # where run folders go, unless --workspace says
output: local           # where results are copied afterwards: s3://, gs:// or a folder; local is nowhere
control:
  ignoreFailedValidation: false     # true: stand up though the model is judged not to fit, or not readable
extra: {}               # your own keys, for your own scripts

model:
  name: facebook/opt-125m           # what requests ask for
  huggingfaceId: ${model.name}      # where the weights come from
  path: models/${model.name}        # their folder on the model claim
  maxModelLen: 16384                # 0 leaves this and the next two to the server
  blockSize: 64
  gpuMemoryUtilization: 0.95
  maxNumSeq: ~
  maxNumBatchedTokens: ~

huggingface:
  enabled: true         # false sends no token to the cluster
  token: ""             # else HF_TOKEN, LLMDBENCH_HF_TOKEN or HUGGING_FACE_HUB_TOKEN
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
  forwardEnv: []                    # variables of this machine, handed over through a Secret
  serviceAccount: ""
  errorBudget: 0.01                 # the share of requests that may fail
  slos: []                          # for each stage, as in "ttft_ms.p99 < 500"
  slosOnlyReport: false             # true: a missed SLO does not fail the run
  tokenizer: auto                   # the model's, if the Hub has it; or a Hub id, a path, or none
  waitTimeout: 3600
  loadParallelism: 1                # pods
  resources: { cpu: ~, memory: ~ }  # by default 1 CPU and 1Gi for llmd's own load, 4 and 8Gi for other tools
  nodeSelector: {}
  tolerations: []
  smoketest: { modelReadyTimeout: 300 }

# --- The local method: the server is a process on this machine

local:
  command: [llmd, sim, --port, "{port}", --model, "${model.name}"]
  env: {}
  readyTimeout: 300

# --- The standalone method: one Deployment behind one Service

standalone:
  enabled: false
  replicas: 1
  deployTimeout: 1800               # to pull the image, load the weights and become ready
  image:
    repository: ${images.vllmOpenai.repository}
    tag: ${images.vllmOpenai.tag}   # or a digest, sha256:...
    pullPolicy: ${images.vllmOpenai.pullPolicy}
  parallelism: { tensor: 1 }
  accelerator:
    count: ${accelerator.count}
    resource: ${accelerator.resource}
  acceleratorType:
    labelKey: ${acceleratorType.labelKey}
    labelValue: ${acceleratorType.labelValue}
    labelValues: ${acceleratorType.labelValues}
  resources:
    limits: { cpu: "4", memory: 40Gi }
    requests:
      cpu: ${standalone.resources.limits.cpu}
      memory: ${standalone.resources.limits.memory}
  ephemeralStorage: ${vllmCommon.ephemeralStorage}
  networkResource: ${vllmCommon.networkResource}
  networkNr: ${vllmCommon.networkNr}
  shm: { size: "${vllmCommon.shmMemory}" }
  vllm:
    port: ${vllmCommon.inferencePort}
    customCommand: ""               # shell text, run in place of `vllm serve`
    customPreprocessCommand: ""     # run first, in place of vllmCommon.preprocessScript
    additionalFlags: []             # shell text, added to `vllm serve`
    modelCommand: custom            # imageDefault runs the image's entry point with `args`
    args: []
    enablePrefixCaching: ${vllmCommon.flags.enablePrefixCaching}
    loadFormat: auto
    modelLoaderExtraConfig: "{}"
    workerMultiprocMethod: spawn
    loggingLevel: INFO
    cacheRoot: ${vllmCommon.containerHome}/vllm
  # Ready is noticed within a second, and a server that is only busy stays in service.
  # The startup probe never gives up before deployTimeout. Liveness with no path is a TCP check.
  probes:
    startup: { path: /health, initialDelaySeconds: 0, periodSeconds: 1, timeoutSeconds: 5, failureThreshold: 1800 }
    readiness: { path: /health, initialDelaySeconds: 0, periodSeconds: 1, timeoutSeconds: 5, failureThreshold: 30 }
    liveness: { path: "", initialDelaySeconds: 0, periodSeconds: 10, timeoutSeconds: 5, failureThreshold: 6 }
  terminationGracePeriodSeconds: 2
  mountModelVolume: true
  modelMountPath: /model-cache
  service: { port: 80, type: ClusterIP, annotations: {}, additionalPorts: [] }
  role: both                        # the label llm-d.ai/role
  labels: {}                        # of the Deployment and the Service
  extraPodLabels: {}
  podAnnotations: {}
  priorityClassName: ${vllmCommon.priorityClassName}
  schedulerName: ""
  nodeSelector: {}
  tolerations: []
  extraEnvVars: []
  additionalVolumes: []
  additionalVolumeMounts: []
  initContainers: []
  extraContainerConfig: {}          # merged over the finished container
  extraPodConfig: {}                # merged over the finished pod spec

# --- What every model server on a cluster shares

images:
  vllmOpenai: { repository: docker.io/vllm/vllm-openai, tag: v0.26.0, pullPolicy: IfNotPresent }
  vllm: { repository: docker.io/vllm/vllm-openai, tag: v0.26.0, pullPolicy: IfNotPresent }   # for `imageKey`
  benchmark: { repository: ghcr.io/llm-d/llm-d-benchmark, tag: v0.8.0, pullPolicy: IfNotPresent }

accelerator:
  count: ~                          # per pod; by default parallelism.tensor
  resource: nvidia.com/gpu          # auto: the one kind that the nodes offer
  memory: 0                         # GB as advertised, for the capacity check on a GPU that llmd does not know
  # Pieces for custom commands, as in ${accelerator.dtypeArgs}.
  runtimePreamble: |
    for library in $(find / -name libcuda.so.1 2>/dev/null); do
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
  labelValue: auto                  # auto: read from the nodes; "": any
  labelValues: []                   # any of these, in place of labelValue

affinity: { enabled: false, nodeSelector: {}, podAffinity: {}, podAntiAffinity: {} }
annotations: { common: {} }
schedulerName: ""

vllmCommon:
  host: 0.0.0.0
  inferencePort: 8000
  shell: auto                       # bash where the image has it, else sh
  preprocessScript: ""              # shell text, run before the server
  pullSecret: ""
  priorityClassName: ""
  containerHome: /tmp
  hfHome: /tmp/huggingface
  shmMemory: 16Gi                   # the size of /dev/shm
  ephemeralStorage: ""
  ephemeralStorageResource: ephemeral-storage
  networkResource: ""               # auto: the first RDMA resource that the nodes offer
  networkNr: ""
  nixlSideChannelPort: 5557
  ucxTls: sm,cuda_ipc,cuda_copy,tcp
  ucxSockaddrTlsPriority: tcp
  kvTransfer: { enabled: false, connector: NixlConnector, role: kv_both, extraConfig: {} }
  flags:
    enforceEager: true
    disableLogRequests: true
    disableUvicornAccessLog: true
    noPrefixCaching: false
    enablePrefixCaching: ~
    enableChunkedPrefill: ~
    allowLongMaxModelLen: "1"
    serverDevMode: "1"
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
