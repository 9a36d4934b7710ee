# Runs every runner, backend and shard, then merges, compares with a baseline and publishes. See docs/ci.md.
name: GPU matrix

on:
  workflow_call:
    inputs:
      runners:
        description: JSON list with a runner label, or a list of labels, for each model of GPU
        type: string
        required: true
      backends:
        description: JSON list of backends
        type: string
        default: '["torch", "tensorflow", "jax"]'
      shards:
        description: Jobs for each runner and backend
        type: number
        default: 2
      profile:
        description: quick, standard or full
        type: string
        default: standard
      packages:
        description: pip requirements of the builds to test, one a line; without them, the pinned releases
        type: string
        default: ""
      baseline-run:
        description: Id of an earlier workflow run whose report to compare with
        type: string
        default: ""
      narrower:
        description: This run holds fewer checks than the baseline on purpose
        type: boolean
        default: false
      repository:
        description: The repository that holds dlconform, if it is not the caller's
        type: string
        default: ""
      ref:
        description: Its branch, tag or commit
        type: string
        default: ""

permissions:
  contents: read
  actions: read

defaults:
  run:
    shell: bash

jobs:
  plan:
    runs-on: ubuntu-24.04
    outputs:
      shards: ${{ steps.plan.outputs.shards }}
    steps:
      - id: plan
        name: Number the shards
        env:
          SHARDS: ${{ inputs.shards }}
        run: |
          [[ $SHARDS =~ ^[1-9][0-9]*$ ]] || { echo "shards must be a whole number, at least 1"; exit 1; }
          echo "shards=[$(seq "$SHARDS" | paste -sd , -)]" >> "$GITHUB_OUTPUT"

  check:
    needs: plan
    strategy:
      fail-fast: false
      matrix:
        runner: ${{ fromJSON(inputs.runners) }}
        backend: ${{ fromJSON(inputs.backends) }}
        shard: ${{ fromJSON(needs.plan.outputs.shards) }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 180
    env:
      BACKEND: ${{ matrix.backend }}
    steps:
      - uses: actions/checkout@v4
        with:
          repository: ${{ inputs.repository || github.repository }}
          ref: ${{ inputs.ref }}
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - id: install
        name: Install
        env:
          PACKAGES: ${{ inputs.packages }}
        run: |
          python -m venv .venv
          echo "$PWD/.venv/bin" >> "$GITHUB_PATH"
          if [ -n "$PACKAGES" ]; then
            echo "$PACKAGES" > packages.txt
            .venv/bin/pip install . --requirement packages.txt
            # An environment that an earlier job built on this runner would be tested in their place.
            echo "DLCONFORM_HOME=$RUNNER_TEMP/dlconform" >> "$GITHUB_ENV"
          elif [ "$BACKEND" = torch ]; then
            .venv/bin/pip install --constraint requirements/pins.txt ".[torch]"
          else
            .venv/bin/pip install --constraint requirements/pins.txt .
            .venv/bin/dlconform install "$BACKEND"
          fi
      - id: check
        name: Check
        env:
          PROFILE: ${{ inputs.profile }}
          SHARD: ${{ matrix.shard }}/${{ inputs.shards }}
          REPORT: shards/${{ matrix.backend }}-${{ strategy.job-index }}
        run: |
          dlconform run -n auto --backend "$BACKEND" --profile "$PROFILE" --shard "$SHARD" \
            --require "$BACKEND/cuda*" --report-dir "$REPORT"
      - uses: actions/upload-artifact@v4
        if: ${{ always() }}
        with:
          name: dlconform-shard-${{ strategy.job-index }}
          path: |
            shards/*/results.json
            shards/*/dlconform-unfinished.jsonl
          if-no-files-found: error
          overwrite: true

  publish:
    needs: check
    if: ${{ !cancelled() }}
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          repository: ${{ inputs.repository || github.repository }}
          ref: ${{ inputs.ref }}
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: pip install --constraint requirements/pins.txt .
      - uses: actions/download-artifact@v4
        with:
          pattern: dlconform-shard-*
          merge-multiple: true
          path: shards
      - id: merge
        name: Merge
        run: |
          dlconform merge shards/* --report-dir report
      - id: baseline
        uses: actions/download-artifact@v4
        if: ${{ !cancelled() && inputs.baseline-run != '' }}
        # Artifacts expire. Without this, a run that compares with the last good one could never pass again.
        continue-on-error: true
        with:
          name: dlconform-report
          run-id: ${{ inputs.baseline-run }}
          github-token: ${{ github.token }}
          path: baseline
      - if: ${{ !cancelled() && steps.baseline.outcome == 'failure' }}
        run: echo "::warning::The baseline's report could not be fetched, so nothing was compared."
      - id: diff
        name: Compare with the baseline
        if: ${{ !cancelled() && steps.baseline.outcome == 'success' }}
        env:
          NARROWER: ${{ inputs.narrower && 'yes' || '' }}
        run: |
          dlconform diff baseline report --report-dir report ${NARROWER:+--narrower}
      - id: summary
        name: Show the summary
        if: ${{ !cancelled() }}
        run: |
          cat report/*.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: dlconform-report
          path: report
          overwrite: true
