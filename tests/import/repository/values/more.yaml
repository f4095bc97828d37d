maxRunners: 9
