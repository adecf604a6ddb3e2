{{- range $name := list "decode" "prefill" }}
{{- $role := get $.Values $name }}
{{- if $role.create }}
{{- $labels := merge (dict "llm-d.ai/role" $name) $.Values.modelArtifacts.labels }}
{{- $containers := list }}
{{- range $role.containers }}
{{- $templated := tpl (toYaml (merge (dict "env" .env) .extraConfig)) $ | fromYaml }}
{{- $containers = append $containers (merge $templated (omit . "env" "extraConfig" "modelCommand" "mountModelVolume")) }}
{{- end }}
{{- $pod := dict "containers" $containers "initContainers" $role.initContainers "volumes" $role.volumes }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $.Values.fullnameOverride }}-{{ $name }}
  annotations: {{ toJson $role.annotations }}
spec:
  replicas: {{ $role.replicas }}
  strategy: {{ toJson $role.strategy }}
  selector: { matchLabels: {{ toJson $labels }} }
  template:
    metadata: { labels: {{ toJson $labels }}, annotations: {{ toJson $role.podAnnotations }} }
    spec: {{ toJson (merge $pod $role.extraConfig) }}
{{- if eq $name "prefill" }}
---
apiVersion: v1
kind: Service
metadata: { name: prefill }
spec: { selector: {{ toJson $labels }}, ports: [{ port: 8000 }] }
{{- end }}
{{- end }}
{{- end }}
