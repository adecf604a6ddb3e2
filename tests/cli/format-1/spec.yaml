accelerator:
  blockSizeArgs: --block-size $VLLM_BLOCK_SIZE
  count: null
  dtypeArgs: --dtype bfloat16
  executionArgs: ""
  kvBufferDeviceJson: ""
  memory: 0
  memoryUtilizationArgs: --gpu-memory-utilization $VLLM_ACCELERATOR_MEM_UTIL
  resource: nvidia.com/gpu
  runtimePreamble: |
    for library in $(find / -name libcuda.so.1 2>/dev/null); do
      export LD_LIBRARY_PATH="${library%/*}${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
      export LIBRARY_PATH="${library%/*}${LIBRARY_PATH:+:$LIBRARY_PATH}"
    done
acceleratorType:
  labelKey: nvidia.com/gpu.product
  labelValue: auto
  labelValues: []
affinity:
  enabled: false
  nodeSelector: {}
  podAffinity: {}
  podAntiAffinity: {}
annotations:
  common: {}
chartVersions:
  agentgateway: v1.4.1
  inferencePool: v1.6.0
  istioBase: "1.29.2"
  istiod: "1.29.2"
  llmDInfra: v1.4.0
  llmDModelservice: v0.4.16
  llmDRouter: v0.10.0
  lws: v0.10.0
charts:
  infra: llm-d-infra
  modelservice: llm-d-modelservice
  routerGateway: oci://ghcr.io/llm-d/charts/llm-d-router-gateway
  routerStandalone: oci://ghcr.io/llm-d/charts/llm-d-router-standalone
control:
  ignoreFailedValidation: false
decode:
  accelerator:
    count: null
    resource: nvidia.com/gpu
  acceleratorType:
    labelKey: nvidia.com/gpu.product
    labelValue: auto
    labelValues: []
  additionalVolumeMounts: []
  additionalVolumes: []
  enabled: true
  ephemeralStorage: ""
  extraContainerConfig: {}
  extraEnvVars: []
  extraPodConfig: {}
  image:
    pullPolicy: IfNotPresent
    repository: docker.io/vllm/vllm-openai
    tag: v0.26.0
  initContainers: []
  monitoring:
    podmonitor:
      annotations: {}
      enabled: true
      interval: 30s
      labels: {}
      metricRelabelings: []
      path: /metrics
      portName: metrics
      relabelings: []
  mountModelVolume: true
  networkNr: ""
  networkResource: ""
  nodeSelector: {}
  parallelism:
    data: 1
    dataLocal: 1
    tensor: 1
    workers: 1
  podAnnotations: {}
  priorityClassName: ""
  probes:
    liveness:
      failureThreshold: 6
      initialDelaySeconds: 0
      path: ""
      periodSeconds: 10
      timeoutSeconds: 5
    readiness:
      failureThreshold: 30
      initialDelaySeconds: 0
      path: /health
      periodSeconds: 1
      timeoutSeconds: 5
    startup:
      failureThreshold: 1800
      initialDelaySeconds: 0
      path: /health
      periodSeconds: 1
      timeoutSeconds: 5
  replicas: 1
  resources:
    limits:
      cpu: "4"
      memory: 40Gi
    requests:
      cpu: "4"
      memory: 40Gi
  schedulerName: ""
  shm:
    size: 16Gi
  terminationGracePeriodSeconds: 2
  tolerations: []
  vllm:
    additionalFlags: []
    args: []
    cacheRoot: /tmp/vllm
    customCommand: ""
    customPreprocessCommand: ""
    enablePrefixCaching: null
    loadFormat: auto
    loggingLevel: INFO
    modelCommand: custom
    modelLoaderExtraConfig: "{}"
    workerMultiprocMethod: spawn
description:
  keywords: []
  text: ""
downloadJob:
  additionalVolumeMounts: []
  additionalVolumes: []
  backoffLimit: 3
  extraEnvVars: []
  extraPodConfig: {}
  image: docker.io/library/python:3.12-slim
dynamo:
  apiVersion: auto
  deployTimeout: 1800
  frontend:
    args: []
    extraContainerConfig: {}
    extraEnvVars: []
    extraPodConfig: {}
    replicas: 1
  image:
    pullPolicy: IfNotPresent
    repository: nvcr.io/nvidia/ai-dynamo/vllm-runtime
    tag: "1.3.0"
  legacyFlags: false
  manifest: ""
  operator:
    check: true
    namespace: ""
    timeout: 60
  pvc:
    accessModes:
    - ReadWriteOnce
    name: dynamo-pvc
    size: 50Gi
    storageClassName: auto
  request:
    backend: vllm
    enabled: false
    image: nvcr.io/nvidia/ai-dynamo/vllm-runtime:1.3.0
    isl: 4000
    itl: 20
    osl: 1000
    spec: {}
    timeout: 14400
    ttft: 200
extra: {}
extraObjects: []
gateway:
  className: epponly
  deployTimeout: 600
  logLevel: error
  resources:
    limits:
      cpu: "16"
      memory: 16Gi
    requests:
      cpu: "4"
      memory: 4Gi
  service:
    type: ClusterIP
harness:
  dataset: ""
  errorBudget: 0.01
  extraEnvVars: []
  forwardEnv: []
  image: auto
  loadParallelism: 1
  name: llmd
  namespace: ""
  nodeSelector: {}
  overrides: {}
  profile: tiny.yaml
  resources:
    cpu: null
    memory: null
  serviceAccount: ""
  slos:
  - ttft_ms.p99 < 5000
  slosOnlyReport: false
  smoketest:
    modelReadyTimeout: 300
  tokenizer: none
  tolerations: []
  waitTimeout: 3600
helmRepositories:
  llmDInfra:
    url: https://llm-d-incubation.github.io/llm-d-infra/
  llmDModelservice:
    url: https://llm-d-incubation.github.io/llm-d-modelservice/
httpRoute:
  backendRequestTimeout: 0s
  mode: per-stack
  name: multi-model-route
  pathPrefix: /{stack.name}/v1
  requestTimeout: 300s
  rewriteTo: /v1
huggingface:
  enabled: true
  secretName: llm-d-hf-token
  token: null
  tokenKey: HF_TOKEN
images:
  benchmark:
    pullPolicy: IfNotPresent
    repository: ghcr.io/llm-d/llm-d-benchmark
    tag: v0.8.0
  routerEndpointPicker:
    pullPolicy: IfNotPresent
    repository: ghcr.io/llm-d/llm-d-router-endpoint-picker
    tag: v0.10.0
  routingSidecar:
    pullPolicy: IfNotPresent
    repository: ghcr.io/llm-d/llm-d-router-disagg-sidecar
    tag: v0.10.0
  vllm:
    pullPolicy: IfNotPresent
    repository: docker.io/vllm/vllm-openai
    tag: v0.26.0
  vllmOpenai:
    pullPolicy: IfNotPresent
    repository: docker.io/vllm/vllm-openai
    tag: v0.26.0
local:
  command:
  - llmd
  - sim
  - --port
  - "{port}"
  - --model
  - llmd/simulated
  - --ttft
  - 300ms
  env: {}
  readyTimeout: 300
method: local
model:
  blockSize: 64
  gpuMemoryUtilization: 0.95
  huggingfaceId: llmd/simulated
  maxModelLen: 16384
  maxNumBatchedTokens: null
  maxNumSeq: null
  name: llmd/simulated
  path: models/llmd/simulated
  size: 1Ti
modelArtifacts:
  extraLabels: {}
  mountPath: /model-cache
modelservice:
  deployTimeout: 1800
  enabled: false
  uriProtocol: auto
  values: {}
monitoring:
  enabled: true
  metricsPath: /metrics
  podmonitor:
    enabled: true
  scrapeInterval: 30s
multinode:
  enabled: false
name: local
namespace:
  name: ""
ome:
  accelerator:
    count: null
    resource: nvidia.com/gpu
  acceleratorType:
    labelKey: nvidia.com/gpu.product
    labelValue: auto
    labelValues: []
  additionalVolumeMounts: []
  additionalVolumes: []
  baseModel: ""
  benchmark:
    accessImage: docker.io/library/busybox:1.37.0
    claim: ""
    path: /usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/root/.local/bin
    size: 1Gi
    storageClassName: auto
  decoder:
    overrides: {}
    replicas: 0
  deployTimeout: 1800
  ephemeralStorage: ""
  extraContainerConfig: {}
  extraEnvVars: []
  extraPodConfig: {}
  image:
    pullPolicy: IfNotPresent
    repository: docker.io/vllm/vllm-openai
    tag: v0.26.0
  initContainers: []
  modelRoot: /mnt/data/models
  monitoring:
    podmonitor:
      annotations: {}
      enabled: true
      interval: 30s
      labels: {}
      metricRelabelings: []
      path: /metrics
      portName: metrics
      relabelings: []
  mountModelVolume: true
  networkNr: ""
  networkResource: ""
  nodeSelector: {}
  operatorTimeout: 120
  parallelism:
    tensor: 1
  podAnnotations: {}
  priorityClassName: ""
  probes:
    liveness:
      failureThreshold: 6
      initialDelaySeconds: 0
      path: ""
      periodSeconds: 10
      timeoutSeconds: 5
    readiness:
      failureThreshold: 30
      initialDelaySeconds: 0
      path: /health
      periodSeconds: 1
      timeoutSeconds: 5
    startup:
      failureThreshold: 1800
      initialDelaySeconds: 0
      path: /health
      periodSeconds: 1
      timeoutSeconds: 5
  replicas: 1
  resources:
    limits:
      cpu: "4"
      memory: 40Gi
    requests:
      cpu: "4"
      memory: 40Gi
  router: {}
  runtime: ""
  schedulerName: ""
  shm:
    size: 16Gi
  terminationGracePeriodSeconds: 2
  tolerations: []
  vllm:
    additionalFlags: []
    args: []
    cacheRoot: /tmp/vllm
    customCommand: ""
    customPreprocessCommand: ""
    enablePrefixCaching: null
    loadFormat: auto
    loggingLevel: INFO
    modelCommand: custom
    modelLoaderExtraConfig: "{}"
    port: 8080
    workerMultiprocMethod: spawn
openshift:
  route: true
output: local
prefill:
  accelerator:
    count: null
    resource: nvidia.com/gpu
  acceleratorType:
    labelKey: nvidia.com/gpu.product
    labelValue: auto
    labelValues: []
  additionalVolumeMounts: []
  additionalVolumes: []
  enabled: false
  ephemeralStorage: ""
  extraContainerConfig: {}
  extraEnvVars: []
  extraPodConfig: {}
  image:
    pullPolicy: IfNotPresent
    repository: docker.io/vllm/vllm-openai
    tag: v0.26.0
  initContainers: []
  monitoring:
    podmonitor:
      annotations: {}
      enabled: true
      interval: 30s
      labels: {}
      metricRelabelings: []
      path: /metrics
      portName: metrics
      relabelings: []
  mountModelVolume: true
  networkNr: ""
  networkResource: ""
  nodeSelector: {}
  parallelism:
    data: 1
    dataLocal: 1
    tensor: 1
    workers: 1
  podAnnotations: {}
  priorityClassName: ""
  probes:
    liveness:
      failureThreshold: 6
      initialDelaySeconds: 0
      path: ""
      periodSeconds: 10
      timeoutSeconds: 5
    readiness:
      failureThreshold: 30
      initialDelaySeconds: 0
      path: /health
      periodSeconds: 1
      timeoutSeconds: 5
    startup:
      failureThreshold: 1800
      initialDelaySeconds: 0
      path: /health
      periodSeconds: 1
      timeoutSeconds: 5
  replicas: 0
  resources:
    limits:
      cpu: "4"
      memory: 40Gi
    requests:
      cpu: "4"
      memory: 40Gi
  schedulerName: ""
  shm:
    size: 16Gi
  terminationGracePeriodSeconds: 2
  tolerations: []
  vllm:
    additionalFlags: []
    args: []
    cacheRoot: /tmp/vllm
    customCommand: ""
    customPreprocessCommand: ""
    enablePrefixCaching: null
    loadFormat: auto
    loggingLevel: INFO
    modelCommand: custom
    modelLoaderExtraConfig: "{}"
    workerMultiprocMethod: spawn
release: ""
resourcePreset: ""
resourcePresets: {}
router: {}
routing:
  connector: nixlv2
  proxy:
    enabled: true
    targetPort: 8200
    zapEncoder: json
    zapLogLevel: debug
  secure: false
  servicePort: 8000
schedulerName: ""
serviceAccountOverride: ""
standalone:
  accelerator:
    count: null
    resource: nvidia.com/gpu
  acceleratorType:
    labelKey: nvidia.com/gpu.product
    labelValue: auto
    labelValues: []
  additionalVolumeMounts: []
  additionalVolumes: []
  deployTimeout: 1800
  enabled: false
  ephemeralStorage: ""
  extraContainerConfig: {}
  extraEnvVars: []
  extraPodConfig: {}
  extraPodLabels: {}
  image:
    pullPolicy: IfNotPresent
    repository: docker.io/vllm/vllm-openai
    tag: v0.26.0
  initContainers: []
  labels: {}
  modelMountPath: /model-cache
  monitoring:
    podmonitor:
      annotations: {}
      enabled: true
      interval: 30s
      labels: {}
      metricRelabelings: []
      path: /metrics
      portName: metrics
      relabelings: []
  mountModelVolume: true
  networkNr: ""
  networkResource: ""
  nodeSelector: {}
  parallelism:
    tensor: 1
  podAnnotations: {}
  priorityClassName: ""
  probes:
    liveness:
      failureThreshold: 6
      initialDelaySeconds: 0
      path: ""
      periodSeconds: 10
      timeoutSeconds: 5
    readiness:
      failureThreshold: 30
      initialDelaySeconds: 0
      path: /health
      periodSeconds: 1
      timeoutSeconds: 5
    startup:
      failureThreshold: 1800
      initialDelaySeconds: 0
      path: /health
      periodSeconds: 1
      timeoutSeconds: 5
  replicas: 1
  resources:
    limits:
      cpu: "4"
      memory: 40Gi
    requests:
      cpu: "4"
      memory: 40Gi
  role: both
  schedulerName: ""
  service:
    additionalPorts: []
    annotations: {}
    port: 80
    type: ClusterIP
  shm:
    size: 16Gi
  terminationGracePeriodSeconds: 2
  tolerations: []
  vllm:
    additionalFlags: []
    args: []
    cacheRoot: /tmp/vllm
    customCommand: ""
    customPreprocessCommand: ""
    enablePrefixCaching: null
    loadFormat: auto
    loggingLevel: INFO
    modelCommand: custom
    modelLoaderExtraConfig: "{}"
    port: 8000
    workerMultiprocMethod: spawn
storage:
  downloadTimeout: 2400
  extraPvc:
    accessModes:
    - ReadWriteMany
    name: ""
    size: 10Gi
    storageClassName: auto
  modelPvc:
    accessModes:
    - ReadWriteMany
    enabled: false
    name: model-pvc
    size: 300Gi
    storageClassName: auto
vllmCommon:
  containerHome: /tmp
  ephemeralStorage: ""
  ephemeralStorageResource: ephemeral-storage
  flags:
    allowLongMaxModelLen: "1"
    disableLogRequests: true
    disableUvicornAccessLog: true
    enableChunkedPrefill: null
    enablePrefixCaching: null
    enforceEager: true
    noPrefixCaching: false
    serverDevMode: "1"
  hfHome: /tmp/huggingface
  host: "0.0.0.0"
  inferencePort: 8000
  kvEvents:
    enabled: false
    port: 5557
    publisher: zmq
    topicPrefix: kv
  kvTransfer:
    connector: NixlConnector
    enabled: false
    extraConfig: {}
    role: kv_both
  networkNr: ""
  networkResource: ""
  nixlSideChannelPort: 5557
  preprocessScript: ""
  priorityClassName: ""
  pullSecret: ""
  shell: auto
  shmMemory: 16Gi
  ucxSockaddrTlsPriority: tcp
  ucxTls: sm,cuda_ipc,cuda_copy,tcp
  volumeMounts: []
  volumes: []
workDir: ""
