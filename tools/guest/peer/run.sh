#!/bin/bash
# Usage: run.sh TOOL:TEST...
# Runs some of perf's shell tests, each in a new folder that is its home too. This script lies
# beside source/ (Linux's tools/perf), bin/perf (the stand-in) and TOOL/perf.
root=$(dirname "$0")
export PATH=$root/bin:$PATH PEER_BENCH=$root/perf/perf LC_ALL=C
for run; do
	home=$(mktemp -d)
	echo "peer: start $run"
	(cd "$home" && HOME=$home PEER_TOOL=$root/${run%%:*}/perf \
		timeout -k 5 2400 "$root/source/tests/shell/${run#*:}" </dev/null >"$home/.output" 2>&1)
	status=$?
	tail -n 200 "$home/.output"
	printf '\npeer: end %s %s\n' "$run" $status
	rm -rf "$home"
done
