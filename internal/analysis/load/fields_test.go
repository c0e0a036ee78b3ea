package load_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sideband-perf/sideband/internal/analysis/aggregate"
	"github.com/sideband-perf/sideband/internal/analysis/load"
	. "github.com/sideband-perf/sideband/internal/test/synthetic"
	"github.com/sideband-perf/sideband/record"
)

func checkRows(t *testing.T, source *Recording, weight string, key aggregate.Key, want, wantNotices []string) {
	t.Helper()
	p, notices := read(t, source, load.Request{Weight: weight}, load.Needs{Keys: []aggregate.Key{key}})
	if diff := cmp.Diff(want, rows(p, key)) + cmp.Diff(wantNotices, notices); diff != "" {
		t.Error(diff)
	}
}

func TestANegativeFieldWeighsNothing(t *testing.T) {
	source := app(New(t, Tracepoint("io:read", 1), Tracepoint("io:sync", 2))).Formats([]string{"fd", "ret"}, nil)
	source.Add(Hit(0, 1, 10, main, 3, 100), Hit(0, 1, 11, main, 4, 7), Hit(0, 1, 12, main, 3, -9), Hit(1, 1, 13, main))
	checkRows(t, source, "ret", "io:read.fd", []string{"[3] 100", "[4] 7"},
		[]string{"io:sync has no ret, so its samples weigh their periods"})
}

func TestAReturnEndsTheInnermostCallOfItsThread(t *testing.T) {
	const entry, exit = 0, 1
	source := app(New(t, Tracepoint("probe:f", 1), Tracepoint("probe:f__return", 2))).Formats([]string{"n"}, nil)
	source.Add(
		Hit(exit, 1, 5, main), Hit(entry, 1, 10, main, 1), Hit(entry, 1, 20, main, 2), Hit(entry, 2, 21, main, 3),
		Hit(exit, 1, 25, main), Hit(exit, 1, 110, main), Hit(exit, 2, 121+7, main), Hit(entry, 1, 200, main, 4),
	)
	checkRows(t, source, "latency", "n", []string{"[3] 107", "[1] 100", "[2] 5"},
		[]string{"left out the starts and ends that lack their other half: 2"})
}

func TestABlockRequestEndsOnAnyThread(t *testing.T) {
	const issue, complete = 0, 1
	source := app(New(t, Tracepoint("block:block_rq_issue", 1), Tracepoint("block:block_rq_complete", 2)))
	source.Formats([]string{"dev", "sector"}, []string{"sector", "dev"}).Add(
		Hit(issue, 1, 10, parse, 8, 64), Hit(issue, 1, 20, encode, 9, 64), Hit(issue, 1, 30, main, 8, 72),
		Hit(complete, 0, 33, 1, 72, 8), Hit(complete, 0, 70, 1, 64, 9), Hit(complete, 2, 910, 1, 64, 8),
	)
	checkRows(t, source, "latency", aggregate.Symbol, []string{"[[.] parse] 900", "[[.] encode] 50", "[[.] main] 3"}, nil)
}

func TestTheHalvesOfAPairMayHaveTheirOwnTerms(t *testing.T) {
	entry, exit := Tracepoint("uprobe:./a:f/call-graph=fp/", 1), Tracepoint("uretprobe:./a:f", 2)
	source := app(New(t, entry, exit)).Formats([]string{"n"}, nil)
	source.Add(Hit(0, 1, 10, main, 1), Hit(1, 1, 30, main))
	checkRows(t, source, "latency", "n", []string{"[1] 20"}, nil)
}

func TestNoPairSpansALoss(t *testing.T) {
	source := app(New(t, Tracepoint("probe:f", 1), Tracepoint("probe:f__return", 2)))
	source.Add(Hit(0, 1, 10, main), &record.Lost{Stamp: record.Stamp{Time: 20}, Count: 2}, Hit(1, 1, 30, main))
	if p, _ := read(t, source, load.Request{Weight: "latency"}, load.Needs{}); len(p.Cells) != 0 {
		t.Error(cells(p))
	}
}
