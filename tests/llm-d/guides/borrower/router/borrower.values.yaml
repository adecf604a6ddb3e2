router: { modelServers: { matchLabels: { llm-d.ai/guide: borrower } } }
