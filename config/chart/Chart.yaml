apiVersion: v2
name: paddock
description: A Kubernetes operator that keeps runners for GitHub Actions and Buildkite warm
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
keywords: [github-actions, runners, ci]
