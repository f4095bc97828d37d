name: CI
on:
  pull_request:
  push:
    branches: [main]
permissions:
  contents: read
jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
    - uses: actions/checkout@v4
      # The upgrade scenario builds the last release from the history.
      with: {persist-credentials: false, fetch-depth: 0}
    - uses: mamba-org/setup-micromamba@v2
    - run: rustup toolchain install 1.95 --profile minimal --component clippy,rustfmt && rustup default 1.95
    - run: .ci/run
