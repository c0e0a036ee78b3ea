package summary

import (
	"testing"

	"github.com/sideband-perf/sideband/internal/capture/outcome"
	"github.com/sideband-perf/sideband/record"
)

func TestAdviceFitsTheCause(t *testing.T) {
	const slower = "sample less often, with -F or -c"
	one, some := record.Figure{N: 1, Exact: true}, record.Figure{N: 1}
	var roomy outcome.Rings
	filled := outcome.Rings{Filled: true}
	for _, c := range []struct {
		loss  record.Loss
		rings outcome.Rings
		want  string
	}{
		{record.Loss{Lost: record.Figure{Exact: true}}, filled, ""},
		{record.Loss{Lost: one}, filled, "; lost 1 (10.00%): use larger rings, such as -m 4M"},
		{record.Loss{Lost: one}, outcome.Rings{Filled: true, Overflow: 5 << 20}, "; lost 1 (10.00%): use larger rings, such as -m 16M"},
		{record.Loss{Lost: one, Overwritten: 1}, outcome.Rings{Bytes: 2 << 20, Largest: 2 << 20},
			"; overwrote the oldest 1 (10.00%): to keep more, raise -m, which needs sudo or a higher ulimit -l"},
		{record.Loss{Lost: one}, outcome.Rings{Filled: true, Largest: 2 << 20}, "; lost 1 (10.00%): use larger rings, such as -m 2M"},
		{record.Loss{Lost: one}, outcome.Rings{Filled: true, Overflow: 5 << 20, Largest: 4 << 20},
			"; lost 1 (10.00%): " + slower + ". Rings that are large enough (-m 16M) need sudo or a higher ulimit -l"},
		{record.Loss{Lost: some}, filled, "; lost at least 1 (10.00%): use larger rings, such as -m 4M"},
		{record.Loss{Lost: one}, roomy, "; lost 1 (10.00%): the rings had room, so " + slower},
		{record.Loss{}, filled, "; loss unknown, and a ring filled up: use larger rings, such as -m 4M"},
		{record.Loss{Dropped: one}, roomy, "; the hardware dropped 1 (10.00%): " + slower},
		{record.Loss{ProbeMissed: one}, roomy, "; probes missed at most 1: give a kretprobe a higher /maxactive=N/"},
		{record.Loss{Throttled: record.Figure{N: 2e6, Exact: true}}, roomy, "; the kernel throttled sampling for 2ms: " + slower},
	} {
		c.loss.Samples = 9
		if got := describeLoss(c.loss, c.rings); got != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}

func TestLineNamesTheFiles(t *testing.T) {
	earlier := []string{"a.1"}
	for want, files := range map[string]outcome.Files{
		"1.000 MB a (1 sample)":                                                 {},
		"1.000 MB a.<timestamp> (1 sample)":                                     {Stamped: earlier, LastStamped: true},
		"1.000 MB a.<timestamp> and a (1 sample)":                               {Stamped: earlier},
		"1.000 MB a (1 sample), compressed (original 3.000 MB, ratio is 3.000)": {Compressed: true, Original: 3 << 20},
		"1.000 MB a (1 sample); of those, --switch-max-files removed 2 files":   {Removed: 2},
	} {
		files.Path = "a"
		files.Stored = 1 << 20
		got := Line(outcome.Summary{Samples: 1, Files: files})
		if got != "[ sideband record: Captured and wrote "+want+" ]" {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
