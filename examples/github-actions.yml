# Save as .github/workflows/rehearing.yml. docs/ci.md explains it.
name: Rehearing

on:
  pull_request:

permissions:
  contents: read

concurrency:
  group: rehearing-${{ github.ref }}
  cancel-in-progress: true

jobs:
  replay:
    # A runner that reaches your model server. It must not run code from forks.
    runs-on: self-hosted
    if: github.event.pull_request.head.repo.full_name == github.repository
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.14"
      - name: Install
        run: pip install -r requirements.txt # which lists Rehearing, as a wheel or a Git URL
      - name: Import the sessions
        run: rehearing import evidence/p0.jsonl
      - name: Replay P0
        run: rehearing run --target next --tier P0 --junit rehearing.xml --markdown "$GITHUB_STEP_SUMMARY"
      - name: Keep the results
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: rehearing
          path: rehearing.xml
          retention-days: 14
