# A release job that "Re-run failed jobs" continues at the failed step.
# In your own repository, name the actions as OWNER/agentmem/.github/actions/restore@REF.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  release:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        region: [eu, us]
    env:
      REGION: ${{ matrix.region }}
    steps:
      - uses: actions/checkout@v5
      - uses: ./.github/actions/restore
        with:
          # Neither has to exist. A re-run cannot change this file, so they are named beforehand.
          key: ${{ secrets.AGENTMEM_ENCRYPTION_KEY }}
          settle: ${{ vars.AGENTMEM_SETTLE }}

      # A new runner has no dist/, and gets back the very build that was uploaded.
      - run: agentmem run build --idempotent --keep-outputs --output-file dist/app.tar -- ./build.sh

      # What upload.sh wrote to GITHUB_OUTPUT is replayed when the step is skipped.
      - id: upload
        run: agentmem run upload -- ./upload.sh "$REGION"

      - run: agentmem run announce --check ./was-announced.sh -- ./announce.sh "${URL:?}"
        env:
          URL: ${{ steps.upload.outputs.url }}

      - uses: ./.github/actions/save
        if: always()
