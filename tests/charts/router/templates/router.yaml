{{- $router := .Values.router }}
{{- $name := printf "%s-epp" .Release.Name }}
{{- $port := (first $router.modelServers.targetPorts).number }}
apiVersion: apps/v1
kind: Deployment
metadata: { name: {{ $name }} }
spec:
  selector: { matchLabels: { llm-d-router-gateway: {{ $name }} } }
  template:
    metadata:
      labels: { llm-d-router-gateway: {{ $name }} }
      annotations: {{ toJson $router.epp.podAnnotations }}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
        {{- $image := printf "%s/%s:%s" $router.epp.image.registry $router.epp.image.repository $router.epp.image.tag }}
        {{- if $router.proxy }}
        - name: envoy-proxy
          image: {{ $image }}
          imagePullPolicy: {{ $router.epp.image.pullPolicy }}
          command: [sleep, "3600"]
        {{- end }}
        - name: epp
          image: {{ $image }}
          imagePullPolicy: {{ $router.epp.image.pullPolicy }}
          command: [sh, -c, "echo picker started; exec sleep 3600"]
          env: {{ toJson $router.epp.env }}
---
apiVersion: v1
kind: Service
metadata: { name: {{ $name }} }
spec:
  selector: {{ toJson (merge (dict "llm-d.ai/role" "decode") $router.modelServers.matchLabels) }}
  ports:
    {{- range $router.extraServicePorts }}
    - {{ toJson (merge (dict "targetPort" $port) .) }}
    {{- end }}
---
apiVersion: inference.networking.k8s.io/v1
kind: InferencePool
metadata: { name: {{ .Release.Name }} }
spec:
  selector: { matchLabels: {{ toJson $router.modelServers.matchLabels }} }
  targetPorts: {{ toJson $router.modelServers.targetPorts }}
  endpointPickerRef: { name: {{ $name }}, port: { number: 9002 }, failureMode: {{ $router.inferencePool.failureMode }} }
