runnerScaleSetName: large
maxRunners: 30
