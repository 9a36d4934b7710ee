# Does nothing until the repository variable GPU_RUNNERS is set. See docs/ci.md.
name: Nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read
  actions: read

jobs:
  baseline:
    if: ${{ vars.GPU_RUNNERS != '' }}
    runs-on: ubuntu-24.04
    outputs:
      run: ${{ steps.find.outputs.run }}
    steps:
      - id: find
        name: Find the last run that passed
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          run=$(gh run list --repo "$GITHUB_REPOSITORY" --workflow nightly.yml --branch "$GITHUB_REF_NAME" \
            --status success --limit 1 --json databaseId --jq '.[].databaseId')
          echo "run=$run" >> "$GITHUB_OUTPUT"

  gpus:
    needs: baseline
    uses: ./.github/workflows/gpu-matrix.yml
    with:
      runners: ${{ vars.GPU_RUNNERS }}
      baseline-run: ${{ needs.baseline.outputs.run }}
      packages: ${{ vars.GPU_PACKAGES }}
      preload: ${{ vars.GPU_PRELOAD }}
      compilers: ${{ vars.GPU_COMPILERS }}
      device: ${{ vars.GPU_DEVICE || 'cuda*' }}
