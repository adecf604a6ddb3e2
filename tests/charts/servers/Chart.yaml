apiVersion: v2
name: servers
description: Takes the values of llm-d-modelservice, and makes a Deployment for each role. It has no sidecar, so decode servers reach the Service `prefill` themselves.
version: 0.1.0
