router: { modelServers: { matchLabels: { llm-d.ai/guide: optimized-baseline } } }
