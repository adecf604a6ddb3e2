# A deployment as a team keeps it. Its `vllm` is a script that starts `llmd sim`.
apiVersion: apps/v1
kind: Deployment
metadata: { name: llm }
spec:
  replicas: 1
  selector: { matchLabels: { app: llm } }
  template:
    metadata:
      labels: { app: llm, llm-d.ai/role: decode }
    spec:
      terminationGracePeriodSeconds: 0
      containers:
        - name: exporter
          image: test.local/busybox:1
          command: [sleep, "3600"]
          ports: [{ name: metrics, containerPort: 9400 }]
        - name: engine
          image: test.local/llmd:1
          command: [sh, -c]
          args:
            - |
              export PATH=/scripts:$PATH
              vllm serve $MODEL \
                --port 8100 2>&1
              echo ended
          envFrom: [{ configMapRef: { name: settings } }]
          env:
            - { name: HF_TOKEN, valueFrom: { secretKeyRef: { name: llm-d-hf-token, key: HF_TOKEN } } }
          ports: [{ name: api, containerPort: 8100 }]
          resources: { limits: { nvidia.com/gpu: 1 } }
          volumeMounts: [{ name: scripts, mountPath: /scripts }]
      volumes: [{ name: scripts, configMap: { name: scripts, defaultMode: 0755 } }]
---
apiVersion: v1
kind: ConfigMap
metadata: { name: settings }
data: { MODEL: team/model }
---
apiVersion: v1
kind: ConfigMap
metadata: { name: scripts }
data:
  vllm: |
    #!/bin/sh
    echo "started with: $*"
    echo "INFO 01-01 00:00:00 Loading weights took 1.25 seconds"
    case "$*" in *--broken*) echo "ValueError: the flag is broken"; exit 1 ;; esac
    exec llmd sim --host 0.0.0.0 --port "$4" --model "$2"
