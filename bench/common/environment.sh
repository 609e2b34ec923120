# shellcheck shell=bash
# Sourced by each benchmark's command. Benchmarks start their nodes with the tests' harness.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
export PYTHONPATH=$root:$root/tests/cluster
