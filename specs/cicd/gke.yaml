# vLLM on one H100 of a GKE cluster. The weights stay on a Filestore claim from one night to the next.
method: standalone
model:
  name: facebook/opt-125m
  maxModelLen: 2048
acceleratorType:
  labelKey: cloud.google.com/gke-accelerator
  labelValue: nvidia-h100-80gb
storage:
  modelPvc:
    storageClassName: standard-rwx
    size: 1Ti
vllmCommon:
  # GKE mounts the driver's libraries in a folder that the image does not search.
  preprocessScript: ${accelerator.runtimePreamble}
  flags:
    noPrefixCaching: true
router:
  epp: { resources: &modest { requests: { cpu: "1", memory: 1Gi } } }
  proxy: { resources: *modest }
