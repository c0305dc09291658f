# Builds every package for a tag, and attaches them to a draft of its release.
name: release
on:
  push:
    tags: ["v*"]
  workflow_dispatch:
permissions:
  contents: read

jobs:
  package:
    runs-on: ubuntu-latest
    container: debian:12
    strategy:
      matrix:
        package: [archive linux, archive windows, archive macos, wheel linux, wheel windows]
    steps:
      - run: apt-get update && apt-get install --yes --no-install-recommends bzip2 ca-certificates git
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
      - run: scripts/onnxruntime_headers.sh
      - run: scripts/package.sh ${{ matrix.package }} dist
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.package }}
          path: dist

  draft:
    if: github.ref_type == 'tag'
    needs: package
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --draft --generate-notes dist/*
        env:
          GH_TOKEN: ${{ github.token }}
