# Copy this to .github/workflows/ in the repository that holds your models.
#
# Set the repository variable MICROTICK_SOURCE to a pinned source for pip, such as
# git+<URL>@<commit>. To set or move the baseline, commit this job's result.json as baseline.json:
# a count depends on the compiler's version, so the baseline should come from the same runner.
name: models

on: [push, pull_request]

permissions:
  contents: read

jobs:
  measure:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"

      - name: Install
        env:
          SOURCE: ${{ vars.MICROTICK_SOURCE }}
        run: |
          sudo apt-get update
          sudo apt-get install -y --no-install-recommends \
            cmake gcc-arm-none-eabi libnewlib-arm-none-eabi ninja-build qemu-system-arm
          pip install "$SOURCE"

      - name: Measure
        run: |
          microtick run models/*.tflite --platform baremetal --layers --max-ram 64K \
            --json result.json --junit junit.xml --markdown "$GITHUB_STEP_SUMMARY"

      - name: Report
        if: ${{ !cancelled() }}
        run: microtick report result.json -o report.html

      - name: Compare with the baseline
        run: |
          microtick compare baseline.json result.json --max-regression 1 \
            --markdown "$GITHUB_STEP_SUMMARY"

      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: microtick
          path: |
            result.json
            junit.xml
            report.html
