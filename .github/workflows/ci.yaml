name: CI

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
  test:
    # These runners have a Docker engine, so the cluster tests run on kind.
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        target: [lint, test-quick, test-versions, test-cluster]
    steps:
      - uses: actions/checkout@v4
        with: {fetch-depth: 0} # The upgrade test takes the released commit from history.
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v2
      - name: Remove the runner's MySQL, which conflicts with MariaDB
        if: matrix.target != 'lint'
        run: sudo apt-get purge --yes 'mysql-*' && sudo rm -rf /var/lib/mysql
      - run: make ${{ matrix.target }}
