# Generated programs on the compilers that run on a CPU, with a new seed each night. See docs/search.md.
name: Search

on:
  schedule:
    - cron: "43 1 * * *"
  workflow_dispatch:
    inputs:
      seed:
        description: The seed. By default it is the run's id.
      minutes:
        description: How long each target is searched.
        default: "30"

permissions:
  contents: read

jobs:
  search:
    runs-on: ubuntu-24.04
    timeout-minutes: 300
    strategy:
      fail-fast: false
      matrix:
        include:
          - {backend: torch, target: torch/cpu/inductor}
          - {backend: jax, target: jax/cpu/jit}
          - {backend: tensorflow, target: tensorflow/cpu/xla}
          - {backend: onnxruntime, target: onnxruntime/cpu/optimized}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - name: Install
        run: make setup SHARED="$BACKEND" SEPARATE=
        env:
          BACKEND: ${{ matrix.backend }}
          # A CUDA build of torch would fill the runner's disk.
          PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu
      - name: Search
        # With exec, the signal of a cancelled job reaches dlconform, which then writes what it has found.
        run: exec .venv/bin/dlconform search -n auto --target "$TARGET" --minutes "$MINUTES" --seed "$SEED"
        env:
          TARGET: ${{ matrix.target }}
          MINUTES: ${{ inputs.minutes || '30' }}
          SEED: ${{ inputs.seed || github.run_id }}
      - name: Show the summary
        if: ${{ always() && hashFiles('dlconform-report/summary.md') != '' }}
        run: cat dlconform-report/summary.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v7
        if: ${{ always() }}
        with:
          name: search-${{ matrix.backend }}
          path: dlconform-report
          overwrite: true
