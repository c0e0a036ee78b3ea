// Package clients checks that the command lines of programs which drive perf work through a link of that name:
// those of FlameGraph's README, cargo-flamegraph and hotspot.
package clients
