package locks_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/analysis/load"
	"github.com/sideband-perf/sideband/internal/analysis/locks"
	"github.com/sideband-perf/sideband/internal/test/synthetic"
	"github.com/sideband-perf/sideband/record"
)

func TestWaitsAreSummedOnlyIfBothEndsWereSeen(t *testing.T) {
	const begin, end, pid, lock, spinning, sleeping = 0, 1, 7, 0x500, 33, 32
	r := synthetic.New(t, synthetic.Tracepoint(locks.Begin, 1), synthetic.Tracepoint(locks.End, 2)).
		Formats([]string{"common_pid", "lock_addr", "flags"}, []string{"common_pid", "lock_addr"}).
		Add(
			synthetic.Comm(pid, 1, "app"),
			synthetic.Hit(end, pid, 50, 1, pid, lock), // It began before the recording.
			synthetic.Hit(begin, pid, 100, 1, pid, lock, spinning),
			synthetic.Hit(begin, pid, 110, 1, pid, lock, sleeping),
			synthetic.Hit(end, pid, 130, 1, pid, lock),
			synthetic.Hit(begin, pid, 200, 1, pid, lock, sleeping),
			&record.Lost{Stamp: record.Stamp{Time: 210}, Count: 2},
			synthetic.Hit(end, pid, 900, 1, pid, lock),
			synthetic.Hit(begin, pid, 1000, 1, pid, lock, sleeping),
			synthetic.Hit(end, pid, 1010, 1, pid, lock),
		)
	var notices []string
	result, err := locks.Read(load.Request{Notice: func(text string) { notices = append(notices, text) }}, r, true)
	if err != nil {
		t.Fatal(err)
	}
	want := locks.Waits{Count: 2, Total: 40, Min: 10, Max: 30}
	if rows := result.Kernel; len(rows) != 1 || rows[0].Waits != want || rows[0].Comm != "app" {
		t.Errorf("got %+v, want one row of %+v", rows, want)
	}
	if !slices.ContainsFunc(notices, func(text string) bool { return strings.Contains(text, "lacks the end of 1 waits") }) {
		t.Errorf("the notices are %q", notices)
	}
}
