{{- $gateway := .Values.gateway }}
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: { name: {{ $gateway.fullnameOverride }} }
spec:
  gatewayClassName: {{ $gateway.gatewayClassName }}
  listeners: {{ toJson $gateway.listeners }}
---
apiVersion: v1
kind: Service
metadata: { name: {{ $gateway.fullnameOverride }} }
spec:
  type: {{ $gateway.service.type }}
  selector: { llm-d.ai/role: decode }
  ports: [{ name: http, port: 80, targetPort: 8000 }]
