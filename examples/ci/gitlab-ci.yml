# A release job that "Retry" continues at the failed step. Copy `.agentmem`, and extend it.
# The session needs no setting: it is made from the pipeline's id and the job's name.
# Two CI/CD variables are optional: AGENTMEM_ENCRYPTION_KEY encrypts the cache, and AGENTMEM_SETTLE
# takes decisions for one retry.

.agentmem:
  image: python:3.13
  variables:
    # Where pip finds agentmem. The name on PyPI belongs to another project.
    AGENTMEM_SOURCE: git+https://gitlab.example.com/tools/agentmem.git
    AGENTMEM_CACHE_DIR: .agentmem/cache
    # Outside the checkout, since it holds the job's secrets until after_script removes it.
    AGENTMEM_JOB_DIR: $CI_PROJECT_DIR.tmp/agentmem-$CI_JOB_ID
    # A job that reaches its own timeout saves nothing, so the script must stop before that.
    RUNNER_SCRIPT_TIMEOUT: 50m
  timeout: 1h
  cache:
    # The slug is cut at 63 bytes, so the index keeps long matrix legs apart.
    key: agentmem-$CI_PIPELINE_ID-$CI_JOB_NAME_SLUG-$CI_NODE_INDEX
    # Otherwise the key would also depend on the role of whoever starts or retries the job.
    unprotect: true
    paths: [.agentmem/cache]
    when: always
  before_script:
    - command -v agentmem > /dev/null || pip install --quiet "agentmem[ci] @ $AGENTMEM_SOURCE"
    - agentmem ci restore
  after_script:
    - agentmem ci save || true
    - agentmem ci summary | tee agentmem-summary.md
    - rm -rf "$AGENTMEM_JOB_DIR"
  artifacts:
    expose_as: agentmem summary
    paths: [agentmem-summary.md]
    when: always

release:
  extends: .agentmem
  parallel:
    matrix:
      - REGION: [eu, us]
  script:
    - agentmem run build --idempotent --keep-outputs --output-file dist/app.tar -- ./build.sh
    - url=$(agentmem run upload -- ./upload.sh "$REGION")
    - agentmem run announce --check ./was-announced.sh -- ./announce.sh "$url"
