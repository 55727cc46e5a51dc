# This workflow has not run yet. Its Linux commands have, but the demo has never run on macOS or Windows.
name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 3 * * 1"  # Mondays
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: .ci/run

  demo:
    strategy:
      fail-fast: false
      matrix:
        os: [macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - if: runner.os == 'macOS'
        run: make demo
      - if: runner.os == 'Windows'
        name: The steps of `make demo`, since the Makefile needs Unix
        shell: bash
        run: |
          python -m pip install -r requirements.txt
          python predict.py --format text --text "Women are too emotional to run a company."
          accelerate launch train.py --model_name_or_path detector --output_dir runs/demo
          python predict.py --model runs/demo --format text --text "Mi hermana terminó ayer su primera maratón."

  weekly:
    if: github.event_name == 'schedule' || github.event_name == 'workflow_dispatch'
    strategy:
      fail-fast: false
      matrix:
        target: [test-slow, test-older, test-floors]
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: make ${{ matrix.target }}
