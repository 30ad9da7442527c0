name: Save agentmem
description: >-
  Ends any step that still runs, saves the steps for the job's next attempt, and puts the tree and
  the errors into the job summary. Make it the last step, with `if: always()`.

runs:
  using: composite
  steps:
    - name: Pack this attempt
      id: pack
      if: always() && env.AGENTMEM_RESTORED == 'true'
      shell: bash
      run: agentmem ci save

    - name: Save this attempt
      if: always() && steps.pack.outcome == 'success' && env.AGENTMEM_CACHE_KEY != ''
      uses: actions/cache/save@v5
      with:
        path: ${{ env.AGENTMEM_CACHE_DIR }}
        key: ${{ env.AGENTMEM_CACHE_KEY }}saved-${{ github.run_attempt }}

    - name: Write the summary
      if: always() && env.AGENTMEM_RESTORED == 'true'
      shell: bash
      run: agentmem ci summary --diagram >> "$GITHUB_STEP_SUMMARY"
