package locktext_test

import (
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/analysis/locks"
	"github.com/sideband-perf/sideband/internal/view/locktext"
)

func TestTableByThread(t *testing.T) {
	result := &locks.Result{HasKernel: true, Kernel: []locks.Row{
		{Waits: locks.Waits{Count: 2, Total: 3_000_000, Max: 999}, ID: 7, Comm: "a\x1b[2J"},
		{Waits: locks.Waits{Count: 1}, ID: 8, Comm: "past the limit"},
	}}
	table := locktext.Table{Figures: []locks.Figure{locks.Contended, locks.Mean, locks.Longest}, ByThread: true, Entries: 1}
	var out strings.Builder
	if err := table.Write(&out, result); err != nil {
		t.Fatal(err)
	}
	const want = `contended avg wait max wait pid comm 2 1.50 ms 999 ns 7 a\x1b[2J`
	if got := strings.Join(strings.Fields(out.String()), " "); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
