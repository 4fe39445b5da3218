# Copy this to .github/workflows/, and memback-ci to ci/. Set the repository variable MEMBACK_GIT_URL to
# where memback is, and put your GPU runners' labels under `runner`.
name: GPU memory

on:
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

env:
  # Each of these must work on the runners: a missing library is an error, not a skip.
  MEMBACK_ALLOCATORS: driver,torch

jobs:
  build:
    runs-on: ubuntu-latest
    # Its glibc must be no newer than that of the GPU runners.
    container: rust:bookworm
    steps:
      - uses: actions/checkout@v4
      - run: cargo install cargo-nextest --locked
      - if: vars.MEMBACK_GIT_URL != ''
        env:
          URL: ${{ vars.MEMBACK_GIT_URL }}
        run: cargo install --locked --git "$URL" memback
      - run: ci/memback-ci pack bundle.tar.gz
      - uses: actions/upload-artifact@v4
        with:
          name: bundle
          path: bundle.tar.gz

  run:
    needs: build
    strategy:
      fail-fast: false
      matrix:
        runner: [gpu-h100, gpu-h200]
        part: [1, 2]
    runs-on: [self-hosted, "${{ matrix.runner }}"]
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: bundle
      - run: rm -rf memback-bundle results && tar -xzf bundle.tar.gz
      - run: memback-bundle/memback-ci run --partition hash:${{ matrix.part }}/2
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: results-${{ matrix.runner }}-${{ matrix.part }}
          path: results

  diff:
    needs: [build, run]
    if: ${{ !cancelled() && needs.build.result == 'success' }}
    runs-on: ubuntu-latest
    permissions:
      contents: read
      pull-requests: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          path: artifacts
      - run: |
          tar -xzf artifacts/bundle/bundle.tar.gz
          MEMBACK=memback-bundle/memback ci/memback-ci diff artifacts/results-*/snapshots.tar.gz > diff.md
          cat diff.md >> "$GITHUB_STEP_SUMMARY"
      - if: github.event.pull_request.head.repo.full_name == github.repository
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: gh pr comment "$NUMBER" --body-file diff.md
