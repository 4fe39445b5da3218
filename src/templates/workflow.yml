# Runs the cases on a real GPU. Cases can run code, so pull requests from forks do not start it.
name: GPU memory

on: [push, workflow_dispatch]

permissions:
  contents: read

jobs:
  memback:
    # Add the label of your GPU runners. On a runner with no GPU, the job fails.
    runs-on: [self-hosted, linux]
    steps:
      - uses: actions/checkout@v4
      # Install your own packages into this environment too. Only a wheel of memback needs no Rust on the runner.
      - name: Install memback
        env:
          MEMBACK_FROM: ${{ vars.MEMBACK_FROM }}
        run: |
          python3 -m venv --system-site-packages "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/pip" install "${MEMBACK_FROM:?set it to a wheel of memback, or to git+URL}"
          echo "$RUNNER_TEMP/venv/bin" >> "$GITHUB_PATH"
      # Managed memory is skipped, because it is safe only on a GPU that nobody else uses.
      - run: memback run --device cuda --skip managed --allow-code --junit junit.xml
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: memback
          path: |
            junit.xml
            snapshots/**/*.snap.new
            snapshots/**/*.snap.failed
