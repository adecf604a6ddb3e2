# What defaults.yaml cannot say about a spec: exact types, and how llm-d-benchmark's files are read.
# `ROLE.key` stands for that key of each of `roles`.

# Types that the default does not show.
types:
  count: [model.maxNumSeq, model.maxNumBatchedTokens, accelerator.count, harness.seed]
  positive:
    - harness.loadParallelism
    - harness.threads
    - search.maxStages
    - standalone.replicas
    - ome.replicas
    - ROLE.probes.startup.periodSeconds
    - standalone.service.port
    - vllmCommon.inferencePort
    - routing.proxy.targetPort
    - gateway.listenerPort
    - ROLE.probes.startup.port
    - ROLE.probes.readiness.port
    - ROLE.probes.liveness.port
    - dynamo.frontend.replicas
  seconds_or_zero: [control.abandonAfter]
  seconds:
    - harness.waitTimeout
    - harness.smoketest.modelReadyTimeout
    - search.stageDuration
    - local.readyTimeout
    - standalone.deployTimeout
    - modelservice.deployTimeout
    - gateway.deployTimeout
    - dynamo.deployTimeout
    - dynamo.operator.timeout
    - dynamo.request.timeout
    - storage.downloadTimeout
    - ome.deployTimeout
    - ome.operatorTimeout
  number: [search.start, search.limit, cost.gpuHour]
  fraction: [model.gpuMemoryUtilization, harness.errorBudget, search.tolerance, baseline.threshold]
  boolean: [vllmCommon.flags.enablePrefixCaching, vllmCommon.flags.enableChunkedPrefill,
            routing.proxy.prefillerUseTLS, routing.proxy.zapDevel]
  switch: [storage.modelPvc.enabled]
  quantity:
    - harness.resources.cpu
    - harness.resources.memory
    - harness.ephemeralStorage
    - storage.modelPvc.size
    - storage.extraPvc.size
    - vllmCommon.shmMemory
    - model.size
    - ome.benchmark.size
    - dynamo.pvc.size
  resources: [ROLE.resources.limits, ROLE.resources.requests, gateway.resources.limits, gateway.resources.requests]
  words: [control.notSecret, harness.slos, harness.forwardEnv, local.command, ROLE.vllm.args, ROLE.vllm.additionalFlags, acceleratorType.labelValues,
          description.keywords, storage.modelPvc.accessModes, storage.extraPvc.accessModes, dynamo.pvc.accessModes,
          monitoring.timeSeriesMetrics, monitoring.dcgm, dynamo.frontend.args, decode.contextLengthRanges, prefill.contextLengthRanges]
  labels: [local.env, harness.nodeSelector, affinity.nodeSelector, annotations.common, standalone.labels,
           everyPod.labels, everyPod.annotations, everyJob.labels, everyJob.annotations,
           standalone.extraPodLabels, ROLE.podAnnotations, ROLE.nodeSelector,
           standalone.service.annotations, modelArtifacts.extraLabels, ROLE.monitoring.podmonitor.labels,
           ROLE.monitoring.podmonitor.annotations]
  objects: [harness.tolerations, ROLE.tolerations, standalone.service.additionalPorts, extraObjects,
            decode.ports, prefill.ports, decode.vllmVariants, prefill.vllmVariants, events, keda.scaledObjects,
            eppKedaSaturation.scaledObject.triggers]
  named: [harness.extraEnvVars, ROLE.extraEnvVars, ROLE.additionalVolumes, ROLE.additionalVolumeMounts,
          ROLE.initContainers, vllmCommon.volumes, vllmCommon.volumeMounts, dynamo.frontend.extraEnvVars,
          downloadJob.extraEnvVars, downloadJob.additionalVolumes, downloadJob.additionalVolumeMounts]

choices:
  huggingface.sendToken: [auto, always]
  keda.prometheus.authMode: [none, bearer-secret]
  search.by: [rate, concurrency, speed]
  ROLE.vllm.modelCommand: [custom, imageDefault]
  standalone.service.type: [ClusterIP, NodePort, LoadBalancer]
  images.vllmOpenai.pullPolicy: [auto, Always, IfNotPresent, Never]
  images.vllm.pullPolicy: [auto, Always, IfNotPresent, Never]
  modelservice.uriProtocol: [auto, pvc, hf]
  gateway.service.type: [ClusterIP, NodePort, LoadBalancer]
  httpRoute.mode: [per-stack, shared]
  dynamo.apiVersion: [auto, v1alpha1, v1beta1]
  dynamo.request.backend: [vllm, sglang, trtllm]

# `auto` here means the default, so that every run measures the same thing. A tag has one only in its default repository.
pinned: [ROLE.image.tag, images.vllm.tag, images.vllmOpenai.tag, images.benchmark.tag, images.routerEndpointPicker.tag,
         images.routingSidecar.tag, chartVersions.llmDModelservice, chartVersions.llmDRouter, chartVersions.llmDInfra,
         chartVersions.agentgateway, chartVersions.inferencePool, chartVersions.istioBase, chartVersions.istiod,
         chartVersions.lws]

# Under `pullPolicy: auto` these are always pulled, or a node would go on running an earlier night's image.
moving_tags: [latest, main, nightly]

# What `resourcePreset` lays over the spec.
presets:
  small:
    decode: &small
      parallelism: { tensor: 1, data: 1, dataLocal: 1, workers: 1 }
      resources: { limits: { cpu: 4, memory: 40Gi }, requests: { cpu: 4, memory: 40Gi } }
      shm: { size: 16Gi }
    prefill: *small
  medium:
    decode: &medium
      parallelism: { tensor: 1, data: 1, dataLocal: 1, workers: 1 }
      resources: { limits: { cpu: 16, memory: 64Gi }, requests: { cpu: 16, memory: 64Gi } }
      shm: { size: 16Gi }
    prefill: *medium
  large:
    decode: &large
      parallelism: { tensor: 4, data: 1, dataLocal: 1, workers: 4 }
      resources: { limits: { cpu: 32, memory: 256Gi }, requests: { cpu: 32, memory: 256Gi } }
      shm: { size: 64Gi }
    prefill: *large
  xlarge:
    decode: &xlarge
      parallelism: { tensor: 8, data: 1, dataLocal: 1, workers: 8 }
      resources: { limits: { cpu: 32, memory: 256Gi }, requests: { cpu: 32, memory: 256Gi } }
      shm: { size: 64Gi }
    prefill: *xlarge

# The defaults that differ with the engine. Those of `scenario` that only suit vLLM are taken back.
engines:
  sglang:
    images: { vllmOpenai: &sglang { repository: docker.io/lmsysorg/sglang, tag: v1.0.1 }, vllm: *sglang }
    dynamo: { image: { repository: nvcr.io/nvidia/ai-dynamo/sglang-runtime }, request: { backend: sglang } }
    local: { command: [] }
    routing: { connector: sglang }
    model: { gpuMemoryUtilization: 0 }
  trtllm:
    images: { vllmOpenai: &trtllm { repository: nvcr.io/nvidia/tensorrt-llm/release, tag: 1.3.0rc29 }, vllm: *trtllm }
    dynamo: { image: { repository: nvcr.io/nvidia/ai-dynamo/tensorrtllm-runtime }, request: { backend: trtllm } }
    local: { command: [] }
    monitoring: { metricsPath: /prometheus/metrics }
    model: { gpuMemoryUtilization: 0 }
    vllmCommon: { flags: { disableUvicornAccessLog: false, allowLongMaxModelLen: false } }

# Where the left key is set, the right one lists the keys that the spec sets, since no default may apply.
lists_given: { ome.runtime: ome.givenKeys }

# A switch left at `auto` is on when the spec sets a key under `set`, or a value holds `mentioned`.
switches:
  storage.modelPvc.enabled: { set: [storage.modelPvc, standalone.modelMountPath], mentioned: /model-cache }

# With no -t and no `method`: the first of these whose `enabled` is true, else the fallback.
methods:
  order: [nok8s, kustomize, fma, standalone, modelservice]
  fallback: standalone
  # The section that describes a method's servers, where that is not the method's own.
  servers: { modelservice: decode, dynamo: decode }
  # Sections that have no say in a switch under each method.
  ignores: { standalone: [decode, prefill, modelArtifacts], modelservice: [standalone], dynamo: [standalone] }

scenario:
  # What a file with `scenario:` starts from: llm-d-benchmark's defaults, but for those that open a server up.
  defaults:
    modelservice: { enabled: true }
    model: { maxModelLen: 16384, blockSize: 64, gpuMemoryUtilization: 0.95 }
    vllmCommon:
      nixlSideChannelPort: 5557
      ucxTls: sm,cuda_ipc,cuda_copy,tcp
      ucxSockaddrTlsPriority: tcp
      flags: { enforceEager: true, disableLogRequests: true, disableUvicornAccessLog: true, allowLongMaxModelLen: true }
  # Those that a server with no accelerator goes without. vLLM would take this for a share of the node's memory.
  for_accelerators: [model.gpuMemoryUtilization]

# A key under `common` also goes into each of these sections that has it and does not set it.
roles: [standalone, decode, prefill, ome]

# Keys that move to the top level when written inside a section.
lifted:
  modelservice: [common, gateway, router, routing, httpRoute, inferenceExtension, prefill, decode, multinode]

# Other spellings. Where one file has both, the left one wins.
aliases:
  harness.experimentProfile: harness.profile
  harness.output: output
  annotations.decode.pod: decode.podAnnotations
  annotations.prefill.pod: prefill.podAnnotations
  ROLE.vllm.imagePullPolicy: ROLE.image.pullPolicy
  routing.proxy.imagePullPolicy: images.routingSidecar.pullPolicy
  standalone.modelPvcName: storage.modelPvc.name
  vllmCommon.flags.maxNumBatchedTokens: model.maxNumBatchedTokens
  vllmCommon.maxNumBatchedTokens: model.maxNumBatchedTokens
  vllmCommon.maxNumSeq: model.maxNumSeq

# llm-d-benchmark's keys that change what is deployed or measured, and that llmd does not act on.
# Refused unless false, empty or one of `harmless`.
refused:
  fma.enabled: { feature: fast model actuation (fma) }
  nok8s.enabled: { feature: deployment in local containers (nok8s) }
  wva.namespace: &elsewhere { feature: an autoscaler in another namespace }
  eppKedaSaturation.namespace: *elsewhere
  standalone.launcher.enabled: { feature: the vLLM launcher }
  standalone.deployment.name: { feature: a chosen name for the Deployment }
  standalone.service.name: { feature: a chosen name for the Service }
  standalone.service.sessionAffinity: { feature: session affinity, harmless: [None] }
  standalone.service.nodePort: &exposure { feature: settings for a Service's outside address }
  standalone.service.externalTrafficPolicy: *exposure
  standalone.service.loadBalancerIP: *exposure
  standalone.service.loadBalancerSourceRanges: *exposure
  ROLE.podLabels: { feature: labels that pods give themselves }
  requester.enable: { feature: fast model actuation (fma) }
  standalone.vllm.preprocessCommand: { feature: a second preprocess command, harmless: [/bin/true] }
  harness.entrypoint: { feature: a harness image's own entry point (eval-containers) }
  harness.debug: { feature: an idle harness pod }
  experiment.datasetUrl: { feature: downloading a data set }
  storage.hostPath.enabled: { feature: weights on each node's disk }
  storage.extraPvc.volumeMode: { feature: a block volume, harmless: [Filesystem] }
  dra.enabled: &dra { feature: dynamic resource allocation }
  ROLE.resourceClaims: *dra
  ROLE.resources.limits.claims: *dra
  routing.proxy.resources: { feature: resources for the routing sidecar }
  accelerator.profile: { feature: accelerator overlays, harmless: [auto, nvidia] }
  accelerator.env: { feature: variables by accelerator type }
  ROLE.autoscaling.enabled: { feature: autoscaling }
  gateway.namespace: { feature: a separate namespace for the Gateway, harmless: [auto] }
  inferenceExtension: { feature: the router's former section (now `router`) }
  vllmCommon.flags.chatTemplate: { feature: an inline chat template }
  vllmCommon.flags.chatTemplateContentFormat: { feature: an inline chat template }
  huggingface.tokenBase64: { feature: a token in base64 }
  idleCleanup.enabled: { feature: scheduled clean-up of idle servers }

# llm-d-benchmark's keys, with all that is under them, that are accepted and reported as unused.
unused: [
  # llmd names objects after the stack, and installs nothing for the whole cluster.
  gateway.name, gateway.providerNamespace, gateway.skipInstall, gateway.externallyManaged, gatewayProviders,
  gatewayApiCrd, lws, helmRepositories.agentgateway, helmRepositories.gaie, helmRepositories.inferencePool,
  helmRepositories.istio, helmRepositories.llmDRouter, helmRepositories.lws, helmRepositories.llmDInfra.sourceRepo,
  helmRepositories.llmDModelservice.sourceRepo, monitoring.installPrometheusCrds, monitoring.prometheusCrdUrls,
  monitoring.enableUserWorkload,
  # What other keys settle: `routing` the ports, accelerator.resource the device, the next wait a claim's binding.
  decode.vllm.port, prefill.vllm.port, ROLE.vllm.servicePort, accelerator.type, accelerator.resources,
  model.cacheBase, storage.pvcBindTimeout, routing.debugLevel, images.udsTokenizer,
  ROLE.accelerator.type, ROLE.accelerator.resourceName, vllmCommon.blockSize, vllmCommon.gpuMemoryUtilization,
  vllmCommon.maxModelLen, vllmCommon.loggingLevel, vllmCommon.vllmPort, vllmCommon.workerMultiprocMethod,
  standalone.parallelism.data, standalone.parallelism.dataLocal, standalone.parallelism.workers,
  # Settings of features that are refused when switched on.
  fma, fmaWarmupStep, nok8s, dra, idleCleanup, standalone.launcher,
  standalone.deployment, storage.hostPath, ROLE.autoscaling, requester,
  chartVersions.prometheusAdapter, chartVersions.wva,
  # The autoscalers' controllers, and Prometheus's way to the picker, must be there already.
  wva.wellLitPath, wva.repoRef, wva.image, wva.replicaCount, wva.controller, wva.namespaceScoped, wva.metrics,
  wva.vllmService, wva.hpa.enabled, eppKedaSaturation.scaledObject.unsafeSsl, eppKedaSaturation.epp.serviceLabelSelector,
  eppKedaSaturation.epp.metricsPortName, eppKedaSaturation.epp.metricsPort, eppKedaSaturation.epp.prometheusServiceAccount,
  eppKedaSaturation.epp.prometheusServiceAccountNamespace,
  # That tool's own machinery.
  monitoring.embedTimeSeries, monitoring.timeSeriesMaxPoints,
  images.routerEndpointPicker.sourceRepo, images.routingSidecar.sourceRepo,
  _anchors, openshiftMonitoring, serviceAccount, dataAccess, labels, experiment, namespace.labels,
  model.shortName, images.benchmark.sourceRepo, images.python, images.vllm.sourceRepo,
  images.vllmOpenai.sourceRepo, storage.workloadPvc, storage.downloadMaxRetries, downloadJob.name,
  downloadJob.mountPath, control.waitTimeout, control.waitPeriod, control.contextSecretName,
  harness.executable, harness.condaEnvName, harness.podLabel, harness.inferencePerf,
  harness.runAsUser, harness.resultsDirPrefix, harness.stackName, harness.pvcSize,
  harness.smoketest.modelReadyPollInterval,
  # In published scenarios, and without effect there too.
  timeouts, vllmCommon.timeouts, vllmCommon.annotations, storage.uriProtocol, storage.modelPvc.accessMode,
  ROLE.tensorParallelSize, router.pluginsConfigFile, router.pluginsCustomConfig, annotations.decode.container,
  annotations.prefill.container, ROLE.annotations, vllmCommon.podScheduler,
  vllmCommon.flags.enableAutoToolChoice, vllmCommon.flags.toolCallParser,
]
