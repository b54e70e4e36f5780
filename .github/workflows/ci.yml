# Runs .ci/run in a container with the CUDA toolkit. There is no GPU, and there are no real traces.
name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: true

jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          # A test builds an earlier release from its commit.
          fetch-depth: 0
          persist-credentials: false

      - name: Make room for the toolkit and the wheels
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet

      - name: Keep the neighbours' wheels between runs
        uses: actions/cache@v4
        with:
          path: ~/.cache/kprof/neighbours
          key: neighbours-debian12-${{ hashFiles('tests/neighbours/pins.txt') }}

      - name: Build the image
        run: docker build --tag kprof-ci - <.github/Dockerfile

      # Tests use namespaces, mounts and perf events, and ClickHouse's tests use /dev/shm.
      - name: Run every check
        run: |
          mkdir -p ~/.cache/kprof/neighbours
          docker run --rm --init --privileged --shm-size 4g \
            --volume "$PWD:/src/kprof" --workdir /src/kprof \
            --volume ~/.cache/kprof/neighbours:/root/.cache/kprof/neighbours \
            kprof-ci .ci/run
