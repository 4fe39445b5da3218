# Include this from .gitlab-ci.yml, and copy memback-ci to ci/. Set the variable MEMBACK_GIT_URL to where
# memback is, and put your GPU runners' tags under `RUNNER`. With an API token in MEMBACK_COMMENT_TOKEN,
# the diff is posted on the merge request.
#
# It sets nothing for other jobs. If your pipeline has no stage `test`, give `.memback` one that it has.
.memback:
  stage: test
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_PIPELINE_SOURCE == "web"
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  variables:
    # Each of these must work on the runners: a missing library is an error, not a skip.
    MEMBACK_ALLOCATORS: driver,torch

memback-build:
  extends: .memback
  needs: []
  # Its glibc must be no newer than that of the GPU runners.
  image: rust:bookworm
  script:
    - cargo install cargo-nextest --locked
    - if [ -n "$MEMBACK_GIT_URL" ]; then cargo install --locked --git "$MEMBACK_GIT_URL" memback; fi
    - ci/memback-ci pack bundle.tar.gz
  artifacts:
    paths: [bundle.tar.gz]

memback-run:
  extends: .memback
  needs: [memback-build]
  parallel:
    matrix:
      - RUNNER: [gpu-h100, gpu-h200]
        PART: ["1", "2"]
  tags: [$RUNNER]
  script:
    - tar -xzf bundle.tar.gz
    - memback-bundle/memback-ci run --out "results/$RUNNER-$PART" --partition "hash:$PART/2"
  artifacts:
    when: always
    paths: [results]
    reports:
      junit: results/*/junit.xml

memback-diff:
  extends: .memback
  needs: [memback-build, memback-run]
  when: always
  image: rust:bookworm
  script:
    - tar -xzf bundle.tar.gz
    - MEMBACK=memback-bundle/memback ci/memback-ci diff results/*/snapshots.tar.gz | tee diff.md
    - |
      if [ -n "$CI_MERGE_REQUEST_IID" ] && [ -n "$MEMBACK_COMMENT_TOKEN" ]; then
        curl --fail --silent --show-error --header "PRIVATE-TOKEN: $MEMBACK_COMMENT_TOKEN" --data-urlencode body@diff.md \
          "$CI_API_V4_URL/projects/$CI_PROJECT_ID/merge_requests/$CI_MERGE_REQUEST_IID/notes"
      fi
  artifacts:
    paths: [diff.md]
