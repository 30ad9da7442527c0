name: Restore agentmem
description: >-
  Installs agentmem, gives this job and matrix leg a session, and brings back the steps of the
  job's earlier attempts. Use it after the checkout, and end the job with the save action.

inputs:
  matrix:
    description: The job's matrix leg, as JSON.
    default: ${{ toJSON(matrix) }}
  label:
    description: Tells apart jobs with one id and leg, such as two calls of a reusable workflow.
    default: ""
  cache:
    description: >-
      Set to false when AGENTMEM_DIR is on a lasting disk, or the cache is read-only.
      AGENTMEM_URL turns it off too.
    default: "true"
  key:
    description: >-
      A secret of 16 or more characters that encrypts the cache. Without one, logs and results
      that hold a secret are left out of it.
    default: ""
  settle:
    description: Decisions for one re-run, as the job's summary shows them. Pass a variable.
    default: ""
  python:
    description: The Python, 3.11 or newer, with which to install agentmem if it is not on PATH.
    default: python3

runs:
  using: composite
  steps:
    - name: Install agentmem
      shell: bash
      env:
        PYTHON: ${{ inputs.python }}
        HAS_KEY: ${{ inputs.key != '' }}
      # From this action's own checkout: the name on PyPI belongs to another project.
      run: |
        command -v agentmem > /dev/null && exit
        home="$RUNNER_TEMP/agentmem"
        root=$(cd "$GITHUB_ACTION_PATH/../../.." && pwd)
        "$PYTHON" -m venv "$home"
        if [ -n "${AGENTMEM_URL:-}" ]; then
          root+="[postgres]"
        elif [ "$HAS_KEY" = true ]; then
          root+="[ci]"
        fi
        "$home/bin/pip" install --quiet --disable-pip-version-check "$root"
        # A folder of its own, so that the job's python and pip stay as they are.
        mkdir -p "$home/command"
        ln -sf "$home/bin/agentmem" "$home/command/agentmem"
        echo "$home/command" >> "$GITHUB_PATH"

    - name: Set the session
      shell: bash
      env:
        MATRIX: ${{ inputs.matrix }}
        LABEL: ${{ inputs.label }}
        CACHE: ${{ inputs.cache }}
      run: |
        options=(--matrix "$MATRIX" --label "$LABEL")
        [ "$CACHE" = false ] || options+=(--cache)
        agentmem ci env "${options[@]}" >> "$GITHUB_ENV"

    - name: Look for the last attempt's marker
      id: started
      if: env.AGENTMEM_CACHE_KEY != ''
      uses: actions/cache/restore@v5
      with:
        path: ${{ env.AGENTMEM_CACHE_DIR }}-marker
        key: ${{ env.AGENTMEM_CACHE_KEY }}started-${{ github.run_attempt }}
        restore-keys: ${{ env.AGENTMEM_CACHE_KEY }}started-
        lookup-only: true

    # If two jobs ever met on this key, what is saved under it may be the other's.
    - name: Look for a dispute over the key
      id: disputed
      if: env.AGENTMEM_CACHE_KEY != '' && github.run_attempt != '1'
      uses: actions/cache/restore@v5
      with:
        path: ${{ env.AGENTMEM_CACHE_DIR }}-marker
        key: ${{ env.AGENTMEM_CACHE_KEY }}disputed
        lookup-only: true

    - name: Fetch the last attempt's steps
      if: >-
        env.AGENTMEM_CACHE_KEY != '' && github.run_attempt != '1' &&
        steps.disputed.outputs.cache-hit != 'true'
      uses: actions/cache/restore@v5
      with:
        path: ${{ env.AGENTMEM_CACHE_DIR }}
        key: ${{ env.AGENTMEM_CACHE_KEY }}saved-${{ github.run_attempt }}
        restore-keys: ${{ env.AGENTMEM_CACHE_KEY }}saved-

    - name: Restore the steps
      id: restore
      shell: bash
      env:
        STARTED: ${{ steps.started.outputs.cache-matched-key }}
        AGENTMEM_ENCRYPTION_KEY: ${{ inputs.key }}
        AGENTMEM_SETTLE: ${{ inputs.settle }}
      run: |
        if [ -z "${AGENTMEM_CACHE_KEY:-}" ]; then
          agentmem ci restore
          exit
        fi
        previous=${STARTED##*-}
        [ "$previous" != "$GITHUB_RUN_ATTEMPT" ] || echo "disputed=true" >> "$GITHUB_OUTPUT"
        agentmem ci restore --previous "${previous:-0}"

    - name: Save this attempt's marker
      if: env.AGENTMEM_CACHE_KEY != ''
      uses: actions/cache/save@v5
      with:
        path: ${{ env.AGENTMEM_CACHE_DIR }}-marker
        key: ${{ env.AGENTMEM_CACHE_KEY }}started-${{ github.run_attempt }}

    # A save that fails only warns, so the marker has to come back from the cache.
    - name: Remove the marker
      if: env.AGENTMEM_CACHE_KEY != ''
      shell: bash
      run: rm "$AGENTMEM_CACHE_DIR-marker"

    - name: Read the marker back
      id: marker
      if: env.AGENTMEM_CACHE_KEY != ''
      uses: actions/cache/restore@v5
      with:
        path: ${{ env.AGENTMEM_CACHE_DIR }}-marker
        key: ${{ env.AGENTMEM_CACHE_KEY }}started-${{ github.run_attempt }}

    - name: Give the cache a moment
      if: env.AGENTMEM_CACHE_KEY != '' && steps.marker.outputs.cache-hit != 'true'
      shell: bash
      run: sleep 5

    - name: Read the marker back once more
      if: env.AGENTMEM_CACHE_KEY != '' && steps.marker.outputs.cache-hit != 'true'
      uses: actions/cache/restore@v5
      with:
        path: ${{ env.AGENTMEM_CACHE_DIR }}-marker
        key: ${{ env.AGENTMEM_CACHE_KEY }}started-${{ github.run_attempt }}

    - name: Check that the key is this job's own
      id: claim
      shell: bash
      run: |
        if [ -n "${AGENTMEM_CACHE_KEY:-}" ] && ! agentmem ci claim; then
          touch "$AGENTMEM_CACHE_DIR-marker"
          echo "disputed=true" >> "$GITHUB_OUTPUT"
          exit 75
        fi
        echo "AGENTMEM_RESTORED=true" >> "$GITHUB_ENV"

    - name: Record the dispute
      if: always() && (steps.restore.outputs.disputed || steps.claim.outputs.disputed)
      uses: actions/cache/save@v5
      with:
        path: ${{ env.AGENTMEM_CACHE_DIR }}-marker
        key: ${{ env.AGENTMEM_CACHE_KEY }}disputed
