namePrefix: demo-
resources: [../../../../../../../deploy/server]
labels: [{ pairs: { llm-d.ai/guide: optimized-baseline }, includeSelectors: true }]
