# Checked with actionlint, but not yet run on GitHub. See docs/development/testing.md.
name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  windows:
    runs-on: windows-latest
    timeout-minutes: 40
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.13"]
    steps:
      - name: Keep line ends as committed
        run: git config --global core.autocrlf false
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - run: python build_scripts/test.py
      - run: python build_scripts/test.py -m network

  linux:
    runs-on: ubuntu-latest
    container:
      # Debian 12 has Python 3.11, and the Wine 8 that the test bed is made for. The agents need Node.js 20 or newer.
      image: node:22-bookworm
      # The tests run in a network namespace of their own.
      options: --init --cap-add SYS_ADMIN --cap-add NET_ADMIN
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v6
      - run: bash .ci/run
