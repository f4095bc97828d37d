name: Release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
defaults:
  run:
    shell: bash
jobs:
  build:
    strategy:
      matrix:
        include:
        - {arch: amd64, runner: ubuntu-24.04}
        - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    permissions: {contents: read, packages: write}
    env:
      ARCH: ${{ matrix.arch }}
    steps:
    - uses: actions/checkout@v4
      with: {persist-credentials: false}
    - name: Check that the programs will say the tag's version
      run: |
        grep --quiet --line-regexp --fixed-strings "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml ||
          { echo "::error::Cargo.toml has another version than the tag; change it, and tag that commit"; exit 1; }
    - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
    - run: docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
      env:
        TOKEN: ${{ github.token }}
    - run: make push IMAGE="ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}-$ARCH"
    - run: tar --create --gzip --file "paddock-linux-$ARCH.tar.gz" --directory "target/$(rustc --print host-tuple)/release" paddock kubectl-paddock
    - uses: actions/upload-artifact@v4
      with:
        name: ${{ matrix.arch }}
        path: paddock-linux-*.tar.gz

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions: {contents: write, packages: write}
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
    - uses: actions/checkout@v4
      with: {persist-credentials: false}
    - uses: actions/download-artifact@v4
      with: {path: dist, merge-multiple: true}
    - run: docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
    - name: Join the two images, and publish the chart and the programs
      run: |
        version=${GITHUB_REF_NAME#v}
        image=ghcr.io/${GITHUB_REPOSITORY,,}:$version
        docker buildx imagetools create --tag "$image" "$image-amd64" "$image-arm64"
        sed -i "s|^image: .*|image: $image|" config/chart/values.yaml
        helm package config/chart --version "$version" --app-version "$version" --destination dist
        helm push "dist/paddock-$version.tgz" "oci://ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/charts"
    # GitHub makes a new package private, and has no API to change that.
    - name: Check that anybody can pull the image and the chart
      run: |
        docker logout ghcr.io
        version=${GITHUB_REF_NAME#v}
        { docker manifest inspect "ghcr.io/${GITHUB_REPOSITORY,,}:$version" &&
          helm show chart "oci://ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/charts/paddock" --version "$version"; } ||
          { echo "::error::make both packages public in their settings at GitHub, and run this job again"; exit 1; }
    - run: gh release create "$GITHUB_REF_NAME" --generate-notes dist/*
