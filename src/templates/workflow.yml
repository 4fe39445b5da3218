# Runs the cases on each kind of GPU, and then makes one decision for all of them.
# Cases can run code, so pull requests from forks do not start it.
name: GPU memory

on: [push, workflow_dispatch]

permissions:
  contents: read

env:
  # Only a wheel of memback needs no Rust on the runners.
  MEMBACK_FROM: ${{ vars.MEMBACK_FROM }}

jobs:
  memback:
    strategy:
      fail-fast: false
      matrix:
        # The label of each kind of GPU runner. Name their GPUs in snapshots/fleet.yaml too.
        runner: [gpu]
    runs-on: [self-hosted, linux, "${{ matrix.runner }}"]
    steps:
      - uses: actions/checkout@v4
      # Install your own packages into this environment too.
      - name: Install memback
        run: |
          python3 -m venv --system-site-packages "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/pip" install "${MEMBACK_FROM:?set it to a wheel of memback, or to git+URL}"
          echo "$RUNNER_TEMP/venv/bin" >> "$GITHUB_PATH"
      # Exit code 1 is for the gate to judge. 2 and 3 mean that something was not tested, as on a runner with no GPU.
      # Managed memory is skipped, because it is safe only on a GPU that nobody else uses.
      - name: Run the cases
        env:
          MEMBACK_LABEL: ${{ matrix.runner }}
        run: |
          memback check --strict
          memback run --device cuda --skip managed --builtin --allow-code --strict --junit junit.xml || [ $? = 1 ]
      - name: Pack the results
        if: ${{ !cancelled() }}
        run: find snapshots -name '*.snap.*' -print0 | tar -czf results.tar.gz --null --files-from -
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: results-${{ matrix.runner }}
          path: |
            junit.xml
            results.tar.gz

  gate:
    needs: memback
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - name: Install memback
        run: |
          python3 -m venv --system-site-packages "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/pip" install "${MEMBACK_FROM:?set it to a wheel of memback, or to git+URL}"
          echo "$RUNNER_TEMP/venv/bin" >> "$GITHUB_PATH"
      - uses: actions/download-artifact@v4
        with:
          pattern: results-*
          path: artifacts
      # To accept a change, unpack the same files in your checkout, run `memback accept`, and commit.
      - name: Decide
        shell: bash
        run: |
          mkdir -p artifacts && find artifacts -name results.tar.gz -exec tar -xzf {} ';'
          memback diff --pending --regressions-only --skip managed --format markdown --html fleet.html |
            tee -a "$GITHUB_STEP_SUMMARY"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: fleet
          path: fleet.html
      - if: ${{ !cancelled() && needs.memback.result != 'success' }}
        run: echo "A runner did not test everything. Its own job says why." | tee -a "$GITHUB_STEP_SUMMARY" && exit 1
