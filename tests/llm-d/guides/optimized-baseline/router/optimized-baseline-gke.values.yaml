router: { modelServers: { matchLabels: { llm-d.ai/guide: optimized-baseline }, type: for-gke } }
