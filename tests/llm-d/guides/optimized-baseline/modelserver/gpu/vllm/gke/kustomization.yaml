resources: [../base]
commonAnnotations: { provider: gke }
