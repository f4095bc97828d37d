common: &common {githubConfigUrl: "https://github.com/acme", githubConfigSecret: acme-app}
sizes: {arm: false}
intel: {<<: *common, runnerScaleSetName: intel, maxRunners: 4}
arm: {<<: *common, runnerScaleSetName: arm, maxRunners: 6}
