name: Release

on:
  push:
    tags: ["v*"]
  # On a branch, this builds and tests everything and publishes nothing.
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-24.04, target: x86_64-unknown-linux-gnu }
          - { runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu }
          - { runner: macos-15, target: aarch64-apple-darwin }
          - { runner: macos-15-intel, target: x86_64-apple-darwin }
          - { runner: windows-2025, target: x86_64-pc-windows-msvc }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    defaults:
      run:
        shell: bash
    steps:
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - run: rustup toolchain install 1.95.0 --profile minimal && rustup default 1.95.0
      - name: Test
        run: cargo test --release --locked
      - name: Build the wheel
        uses: PyO3/maturin-action@v1
        with:
          target: ${{ matrix.target }}
          rust-toolchain: 1.95.0
          manylinux: "2_28"
          args: --release --locked --out dist --target-dir target/wheel
      - name: Try the wheel, and pack its binary
        run: |
          python -m pip install --no-index --find-links dist drceval
          version=v$(drceval --version | cut -d ' ' -f 2)
          [ "$GITHUB_REF_TYPE" != tag ] || [ "$version" = "$GITHUB_REF_NAME" ]
          drceval score --model testdata/example-run --out "$RUNNER_TEMP/results"
          name=drceval-$version-${{ matrix.target }}
          python -m zipfile -e dist/*.whl unpacked
          mkdir "$name" archives
          install -m 755 unpacked/*.data/scripts/drceval* "$name"
          cp README.md LICENSE CHANGELOG.md "$name"
          tar -czf "archives/$name.tar.gz" "$name"
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.target }}
          path: |
            dist/*
            archives/*

  publish:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" dist/* archives/* --repo "$GITHUB_REPOSITORY" --notes "See CHANGELOG.md."
        env:
          GH_TOKEN: ${{ github.token }}
