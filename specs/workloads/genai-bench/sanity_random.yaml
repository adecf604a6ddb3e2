# A short check that the stack serves. Each scenario runs at each level, until either limit is reached.
task: text-to-text
trafficScenarios: ["D(100,100)"]
numConcurrency: [1, 4]
maxTimePerIteration: 1        # minutes
maxRequestsPerIteration: 20
