name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: true

jobs:
  cpu:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - run: bash .ci/run
        env:
          SHARD: 1/1
          # A CUDA build of torch would fill the runner's disk.
          PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu
      - name: Show the summary
        if: ${{ !cancelled() && hashFiles('reports/out/summary.md') != '' }}
        run: cat reports/out/summary.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: dlconform-report
          path: reports/out
          overwrite: true
