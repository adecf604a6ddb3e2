# What defaults.yaml cannot say about a spec: exact types, and how llm-d-benchmark's files are read.

# Types that the default does not show.
types:
  count: [model.maxNumSeq, model.maxNumBatchedTokens, accelerator.count]
  positive:
    - harness.loadParallelism
    - standalone.replicas
    - standalone.probes.startup.periodSeconds
    - standalone.service.port
    - vllmCommon.inferencePort
  seconds:
    - harness.waitTimeout
    - harness.smoketest.modelReadyTimeout
    - local.readyTimeout
    - standalone.deployTimeout
    - storage.downloadTimeout
  fraction: [model.gpuMemoryUtilization, harness.errorBudget]
  boolean: [vllmCommon.flags.enablePrefixCaching, vllmCommon.flags.enableChunkedPrefill]
  switch: [storage.modelPvc.enabled]
  quantity:
    - harness.resources.cpu
    - harness.resources.memory
    - storage.modelPvc.size
    - storage.extraPvc.size
    - vllmCommon.shmMemory
  resources: [standalone.resources.limits, standalone.resources.requests]
  words: [harness.slos, local.command, standalone.vllm.args, standalone.vllm.additionalFlags, acceleratorType.labelValues,
          description.keywords, storage.modelPvc.accessModes, storage.extraPvc.accessModes]
  labels: [local.env, harness.nodeSelector, affinity.nodeSelector, annotations.common, standalone.labels,
           standalone.extraPodLabels, standalone.podAnnotations, standalone.nodeSelector,
           standalone.service.annotations]
  objects: [harness.tolerations, standalone.tolerations, standalone.service.additionalPorts]
  named: [harness.extraEnvVars, standalone.extraEnvVars, standalone.additionalVolumes, standalone.additionalVolumeMounts,
          standalone.initContainers, vllmCommon.volumes, vllmCommon.volumeMounts,
          downloadJob.extraEnvVars, downloadJob.additionalVolumes, downloadJob.additionalVolumeMounts]

choices:
  standalone.vllm.modelCommand: [custom, imageDefault]
  standalone.service.type: [ClusterIP, NodePort, LoadBalancer]
  images.vllmOpenai.pullPolicy: [Always, IfNotPresent, Never]
  images.vllm.pullPolicy: [Always, IfNotPresent, Never]

# A switch left at `auto` is on when the spec sets a key under `set`, or a value holds `mentioned`.
switches:
  storage.modelPvc.enabled: { set: [storage.modelPvc, standalone.modelMountPath], mentioned: /model-cache }

# With no -t and no `method`: the first of these whose `enabled` is true, else the fallback.
methods:
  order: [nok8s, kustomize, fma, standalone, modelservice]
  fallback: standalone

# A key under `common` also goes into each of these sections that has it and does not set it.
roles: [standalone]

# Keys that move to the top level when written inside a section.
lifted:
  modelservice: [common, gateway, router, routing, httpRoute, inferenceExtension, prefill, decode, multinode]

# Other spellings. Where one file has both, the left one wins.
aliases:
  harness.experimentProfile: harness.profile
  harness.output: output
  standalone.modelPvcName: storage.modelPvc.name
  vllmCommon.flags.maxNumBatchedTokens: model.maxNumBatchedTokens

# llm-d-benchmark's keys that change what is deployed or measured, and that llmd does not act on.
# Refused unless false, empty or one of `harmless`.
refused:
  fma.enabled: { feature: fast model actuation (fma) }
  kustomize.enabled: { feature: deployment from kustomize guides }
  nok8s.enabled: { feature: deployment in local containers (nok8s) }
  wva.enabled: { feature: the workload variant autoscaler (wva) }
  eppKedaSaturation.enabled: { feature: autoscaling with keda }
  keda.scaledObjects: { feature: autoscaling with keda }
  standalone.launcher.enabled: { feature: the vLLM launcher }
  standalone.deployment.name: { feature: a chosen name for the Deployment }
  standalone.service.name: { feature: a chosen name for the Service }
  standalone.vllm.preprocessCommand: { feature: a second preprocess command, harmless: [/bin/true] }
  harness.entrypoint: { feature: a harness image's own entry point (eval-containers) }
  harness.debug: { feature: an idle harness pod }
  harness.namespace: { feature: a separate namespace for the harness }
  experiment.datasetUrl: { feature: downloading a data set }
  storage.hostPath.enabled: { feature: weights on each node's disk }
  storage.extraPvc.volumeMode: { feature: a block volume, harmless: [Filesystem] }
  dra.enabled: { feature: dynamic resource allocation }
  accelerator.profile: { feature: accelerator overlays, harmless: [auto, nvidia] }
  vllmCommon.kvEvents.enabled: { feature: publishing KV cache events }
  vllmCommon.flags.chatTemplate: { feature: an inline chat template }
  vllmCommon.flags.chatTemplateContentFormat: { feature: an inline chat template }
  huggingface.tokenBase64: { feature: a token in base64 }
  idleCleanup.enabled: { feature: scheduled clean-up of idle servers }

# llm-d-benchmark's keys, with all that is under them, that are accepted and reported as unused.
unused: [
  # The modelservice method.
  modelservice.enabled, modelservice.uriProtocol, decode, prefill, multinode, gateway, router, routing,
  httpRoute, inferenceExtension, modelArtifacts, resourcePreset, resourcePresets, extraObjects, release,
  serviceAccountOverride, chartVersions, helmRepositories, gatewayProviders, gatewayApiCrd, lws,
  annotations.decode, annotations.prefill, model.size, model.cacheBase, accelerator.type,
  accelerator.resources, accelerator.env, images.routerEndpointPicker, images.routingSidecar,
  images.udsTokenizer, standalone.parallelism.data, standalone.parallelism.dataLocal,
  standalone.parallelism.workers,
  # Settings of features that are refused when switched on.
  fma, fmaWarmupStep, kustomize, nok8s, wva, keda, eppKedaSaturation, dra, idleCleanup, standalone.launcher,
  standalone.deployment, storage.hostPath, vllmCommon.kvEvents,
  # That tool's own machinery.
  _anchors, monitoring, openshiftMonitoring, serviceAccount, dataAccess, labels, experiment, namespace.labels,
  model.shortName, images.benchmark.sourceRepo, images.python, images.vllm.sourceRepo,
  images.vllmOpenai.sourceRepo, storage.workloadPvc, storage.downloadMaxRetries, downloadJob.name,
  downloadJob.mountPath, control.waitTimeout, control.waitPeriod, control.contextSecretName,
  harness.executable, harness.condaEnvName, harness.podLabel, harness.inferencePerf,
  harness.pvcSize, harness.smoketest.modelReadyPollInterval,
  # In published scenarios, and without effect there too.
  timeouts, vllmCommon.timeouts, vllmCommon.annotations, storage.uriProtocol, storage.modelPvc.accessMode,
]
