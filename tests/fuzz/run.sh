#!/usr/bin/env bash
# Fuzzes each target, or those named, for SECONDS of processor time: run.sh [SECONDS] [TARGET...]
#
# It needs `cmake --preset fuzz && cmake --build --preset fuzz`. Each target's corpus, log and findings stay in
# build-fuzz/runs/TARGET, and the next run goes on from that corpus.
set -euo pipefail
build=$(realpath "$(dirname "$0")/../../build-fuzz")

seconds=600
if [[ ${1:-} =~ ^[1-9][0-9]*$ ]]; then
  seconds=$1
  shift
fi
known=("$build"/bin/fuzz_*)
if [[ ! -x ${known[0]} ]]; then
  echo "The fuzzers are not built; run ./dev fuzz" >&2
  exit 2
fi
known=("${known[@]##*/fuzz_}")
(($# > 0)) || set -- "${known[@]}"
for target; do
  if [[ ! -x $build/bin/fuzz_$target ]]; then
    echo "There is no fuzz target '$target'; choose from ${known[*]}" >&2
    exit 2
  fi
done

# In memory, since most inputs are read from a file.
TMPDIR=$(mktemp -d -p /dev/shm formic-fuzz-XXXXXX)
trap 'rm -rf "$TMPDIR"' EXIT

fuzz() {
  local program=$build/bin/fuzz_$1 run=$build/runs/$1
  mkdir -p "$run/corpus"
  if FORMIC_FUZZ_CORPUS=$run/corpus FORMIC_FUZZ_SECONDS=$seconds "$program" -max_len=4096 -malloc_limit_mb=64 \
    -report_slow_units=1200 -print_funcs=0 -print_final_stats=1 -artifact_prefix="$run/" "$run/corpus" \
    >"$run/log" 2>&1; then
    awk -v name="$1" -v seconds="$seconds" '
      $3 == "cov:" { edges = $4 }
      /^stat::number_of_executed_units/ { inputs = $2 }
      END { printf "%s: clean after %d s, %d inputs, %d edges\n", name, seconds, inputs, edges }' "$run/log"
  else
    grep -v '^#[0-9]' "$run/log" | tail -n 100 >&2
    echo "$1: FAILED. To repeat it, give $program the full path of the input named above." >&2
    return 1
  fi
}

export build seconds TMPDIR UBSAN_OPTIONS=print_stacktrace=1
export -f fuzz
# shellcheck disable=SC2016 # The inner shell expands it.
printf '%s\n' "$@" | xargs -P "$(nproc)" -n 1 bash -c 'fuzz "$1"' fuzz || exit 1
