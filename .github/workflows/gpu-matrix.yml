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
      pythons:
        description: BACKEND=PATH of an interpreter on the runners that has the build to test, one a line
        type: string
        default: ""
      preload:
        description: BACKEND=MODULE to import before discovery, one a line
        type: string
        default: ""
      compilers:
        description: Names of torch.compile backends, one a line
        type: string
        default: ""
      device:
        description: Glob of the device that every job must check
        type: string
        default: cuda*
      known:
        description: Path of a known-defect file in the caller's repository
        type: string
        default: ""
      name:
        description: The report's artifact is NAME-report. Each call in one run needs a name of its own
        type: string
        default: dlconform
      baseline-run:
        description: Id of an earlier workflow run whose report to compare with
        type: string
        default: ""
      narrower:
        description: This run holds fewer checks than the baseline on purpose
        type: boolean
        default: false
      repository:
        description: The repository that holds dlconform, if not the one that holds this workflow
        type: string
        default: ""
      ref:
        description: Its branch, tag or commit, if not this workflow's own commit
        type: string
        default: ""
    secrets:
      token:
        description: Reads dlconform's repository, if that is private and not the caller's
        required: false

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
      call: ${{ steps.plan.outputs.call }}
      repository: ${{ steps.source.outputs.repository }}
      ref: ${{ steps.source.outputs.ref }}
    steps:
      - id: inputs
        name: Refuse inputs that cannot work
        env:
          BACKENDS: ${{ inputs.backends }}
          PACKAGES: ${{ inputs.packages }}
          PYTHONS: ${{ inputs.pythons }}
          PRELOAD: ${{ inputs.preload }}
          COMPILERS: ${{ inputs.compilers }}
          DEVICE: ${{ inputs.device }}
        run: |
          refuse() { echo "$1"; exit 1; }
          runs() { [[ $BACKENDS == *"\"$1\""* ]]; }
          while read -r line; do
            [[ -z $line ]] || { [[ $line == *=?* ]] && runs "${line%%=*}"; } ||
              refuse "'$line' must start with one of the backends and ="
          done <<< "$PYTHONS"$'\n'"$PRELOAD"
          [[ -z $COMPILERS ]] || runs torch || refuse "compilers needs torch among the backends"
          for backend in mxnet caffe onnxruntime; do
            if runs "$backend" && [[ $DEVICE != cpu* && ${PACKAGES,,} != *"$backend"* && $PYTHONS != *"$backend="* ]]; then
              refuse "dlconform installs only a CPU build of $backend. Name yours in packages or pythons, or set device to cpu"
            fi
          done
      - id: plan
        name: Number the shards
        env:
          SHARDS: ${{ inputs.shards }}
          INPUTS: ${{ toJSON(inputs) }}
        run: |
          [[ $SHARDS =~ ^[1-9][0-9]*$ ]] || { echo "shards must be a whole number, at least 1"; exit 1; }
          echo "shards=[$(seq "$SHARDS" | paste -sd , -)]" >> "$GITHUB_OUTPUT"
          # Every call of this workflow in one run shares the artifacts' names.
          echo "call=$(sha256sum <<< "$INPUTS" | cut -c 1-12)" >> "$GITHUB_OUTPUT"
      - id: source
        name: Find the commit of dlconform that the caller has named
        env:
          REPOSITORY: ${{ inputs.repository }}
          REF: ${{ inputs.ref }}
          # Through JSON, since actionlint does not know these two properties.
          OWN_REPOSITORY: ${{ fromJSON(toJSON(job)).workflow_repository || github.repository }}
          OWN_COMMIT: ${{ fromJSON(toJSON(job)).workflow_sha }}
        run: |
          REPOSITORY=${REPOSITORY:-$OWN_REPOSITORY}
          [[ ${REPOSITORY,,} != "${OWN_REPOSITORY,,}" ]] || REF=${REF:-$OWN_COMMIT}
          printf 'repository=%s\nref=%s\n' "$REPOSITORY" "$REF" >> "$GITHUB_OUTPUT"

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
      PYTHONS: ${{ inputs.pythons }}
    steps:
      - uses: actions/checkout@v7
        with:
          repository: ${{ needs.plan.outputs.repository }}
          ref: ${{ needs.plan.outputs.ref }}
          token: ${{ secrets.token || github.token }}
          persist-credentials: false
      - uses: actions/checkout@v7
        if: ${{ inputs.known != '' || contains(inputs.packages, './caller') }}
        with:
          path: caller
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - id: install
        name: Install
        env:
          PACKAGES: ${{ inputs.packages }}
        run: |
          python -m venv .venv
          echo "$PWD/.venv/bin" >> "$GITHUB_PATH"
          if grep -q "^ *$BACKEND=" <<< "$PYTHONS"; then
            .venv/bin/pip install --constraint requirements/pins.txt .
          elif [ -n "$PACKAGES" ]; then
            echo "$PACKAGES" > packages.txt
            .venv/bin/pip install . --requirement packages.txt
            # An environment that an earlier job built on this runner would be tested in their place.
            echo "DLCONFORM_HOME=$RUNNER_TEMP/dlconform" >> "$GITHUB_ENV"
          elif [ "$BACKEND" = torch ] || [ "$BACKEND" = onnxruntime ]; then
            .venv/bin/pip install --constraint requirements/pins.txt ".[$BACKEND]"
          else
            .venv/bin/pip install --constraint requirements/pins.txt .
            .venv/bin/dlconform install "$BACKEND"
          fi
      - id: check
        name: Check
        timeout-minutes: 170
        env:
          PROFILE: ${{ inputs.profile }}
          SHARD: ${{ matrix.shard }}/${{ inputs.shards }}
          REPORT: shards/${{ matrix.backend }}-${{ strategy.job-index }}
          PRELOAD: ${{ inputs.preload }}
          COMPILERS: ${{ inputs.compilers }}
          DEVICE: ${{ inputs.device }}
          KNOWN: ${{ inputs.known }}
        run: |
          options=(--backend "$BACKEND" --profile "$PROFILE" --shard "$SHARD" --require "$BACKEND/$DEVICE")
          while read -r line; do [[ $line != "$BACKEND="* ]] || options+=("--python=$line"); done <<< "$PYTHONS"
          while read -r line; do [[ $line != "$BACKEND="* ]] || options+=("--preload=$line"); done <<< "$PRELOAD"
          while read -r line; do [[ -z $line || $BACKEND != torch ]] || options+=("--compiler=$line"); done <<< "$COMPILERS"
          [[ -z $KNOWN ]] || options+=("--known=caller/$KNOWN")
          # Only the step's own process is told of a time-out, and dlconform must hear of it to write its report.
          exec dlconform run -n auto "${options[@]}" --report-dir "$REPORT"
      - uses: actions/upload-artifact@v7
        if: ${{ always() }}
        with:
          name: dlconform-shard-${{ needs.plan.outputs.call }}-${{ strategy.job-index }}
          path: |
            shards/*/results.json
            shards/*/dlconform-unfinished.jsonl
          if-no-files-found: error
          overwrite: true

  publish:
    needs: [plan, check]
    if: ${{ !cancelled() && needs.plan.result == 'success' }}
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v7
        with:
          repository: ${{ needs.plan.outputs.repository }}
          ref: ${{ needs.plan.outputs.ref }}
          token: ${{ secrets.token || github.token }}
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - run: pip install --constraint requirements/pins.txt .
      - uses: actions/download-artifact@v8
        with:
          pattern: dlconform-shard-${{ needs.plan.outputs.call }}-*
          merge-multiple: true
          path: shards
      - id: merge
        name: Merge
        run: |
          dlconform merge shards/* --report-dir report
      - id: baseline
        uses: actions/download-artifact@v8
        if: ${{ !cancelled() && inputs.baseline-run != '' }}
        # Artifacts expire. Without this, a run that compares with the last good one could never pass again.
        continue-on-error: true
        with:
          name: ${{ inputs.name }}-report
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
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: ${{ inputs.name }}-report
          path: report
          # Two calls with one name must fail, and not lose a report.
          overwrite: ${{ github.run_attempt != '1' }}
