router:
  epp:
    image: { registry: test.local, repository: busybox, tag: "1", pullPolicy: IfNotPresent }
    env: []
    flags: { v: 2 }
  inferencePool: { failureMode: FailOpen }
  extraServicePorts: [{ name: http, port: 80 }]
  modelServers: { targetPorts: [{ number: 8100 }] }
