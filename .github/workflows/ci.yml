name: CI

on: [push, pull_request]

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-latest
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - run: .ci/run

  host:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04-arm, windows-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    env:
      GPUVEC_DEVICE: host
    steps:
      - uses: actions/checkout@v4
      - run: cargo run --example quickstart
      - run: cargo test --features approx,argmin,complex,half,ndarray,npy,proptest,serde,sprs,tracing --test suite
