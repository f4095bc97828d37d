sizes: {arm: true}
intel: {maxRunners: 40}
