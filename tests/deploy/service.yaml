apiVersion: v1
kind: Service
metadata: { name: llm }
spec:
  selector: { app: llm }
  ports: [{ name: exporter, port: 9400 }, { name: api, port: 9000, targetPort: api }]
