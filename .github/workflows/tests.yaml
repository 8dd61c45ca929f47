name: tests

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 3 * * 0"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v6
      - uses: ./.github/actions/setup
      - run: .ci/run

  list-long-parts:
    if: github.event_name == 'schedule' || github.event_name == 'workflow_dispatch'
    runs-on: ubuntu-latest
    outputs:
      parts: ${{ steps.list.outputs.parts }}
    steps:
      - uses: actions/checkout@v6
      - id: list
        run: echo "parts=$(python3 tests/support/long_parts.py)" >> "$GITHUB_OUTPUT"

  long:
    # It waits for `ci`, which leaves the built programs in the cache.
    needs: [ci, list-long-parts]
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        part: ${{ fromJSON(needs.list-long-parts.outputs.parts) }}
    steps:
      - uses: actions/checkout@v6
      - uses: ./.github/actions/setup
      - run: make test-long PART="$PART"
        env:
          PART: ${{ matrix.part }}
