name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-latest
    # Debian, for its Chromium package.
    container: python:3.11-bookworm
    timeout-minutes: 40
    env:
      # Outside the checkout, so that no linter or package build sees the files.
      ELBOWROOM_DATA: /tmp/elbowroom-data
    steps:
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory '*'
      - uses: actions/cache@v4
        id: data
        with:
          path: ${{ env.ELBOWROOM_DATA }}
          key: public-data-${{ hashFiles('src/elbowroom/_io/named.py') }} # it holds the checksums
          restore-keys: public-data-
      # A named data set is downloaded into a subfolder of that name, which is the layout that the tests read.
      # Pretrained models have no such download, so the tests that need ELBOWROOM_REFERENCE are still skipped.
      - name: Fetch the public data sets
        if: steps.data.outputs.cache-hit != 'true'
        env:
          ELBOWROOM_CACHE: ${{ env.ELBOWROOM_DATA }}
        run: |
          make .venv/installed
          for name in mnist fashion-mnist cifar-10; do
            .venv/bin/python -c "import elbowroom; elbowroom.load_data('$name')"
          done
      - run: bash .ci/run
      - run: make test-slow
