# Checked with actionlint, but not yet run on GitHub. See docs/development/contributing.md.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    # In containers, so that the packages do not depend on what ubuntu-latest is this month.
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        include:
          # The bundle needs the glibc that it was built on, so this is the oldest system that it runs on.
          - { kind: linux, image: "ubuntu:22.04" }
          # Debian 12 has the Wine 8 that the test bed is made for. Only there can the installer be tried safely.
          - { kind: windows, image: "debian:12" }
          - { kind: wheel, image: "debian:12" }
    container:
      image: ${{ matrix.image }}
      # The trials run in a network namespace of their own.
      options: --init --cap-add SYS_ADMIN --cap-add NET_ADMIN
    env:
      DEBIAN_FRONTEND: noninteractive
    steps:
      - run: apt-get update && apt-get install -y --no-install-recommends binutils ca-certificates git python3
      - uses: actions/checkout@v6
      - name: Install Python 3.11, which Ubuntu 22.04 lacks
        if: matrix.kind == 'linux'
        uses: actions/setup-python@v6
        with:
          python-version: "3.11"
        env:
          # Not the host's store, whose Pythons need the host's glibc.
          AGENT_TOOLSDIRECTORY: /opt/pythons
      - name: The tag names the version
        run: test "$GITHUB_REF_NAME" = "v$(python3 -c 'import engine_runner; print(engine_runner.__version__)')"
      - run: python3 build_scripts/package.py ${{ matrix.kind }} --yes
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.kind }}
          path: dist/*
          if-no-files-found: error

  draft:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          merge-multiple: true
      - name: Write the checksums
        run: sha256sum ninfer* > SHA256SUMS
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --draft --verify-tag --generate-notes ninfer* SHA256SUMS
