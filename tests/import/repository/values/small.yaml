runnerScaleSetName: small
maxRunners: 2
