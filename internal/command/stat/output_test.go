package stat

import (
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/internal/count/result"
	"github.com/sideband-perf/sideband/internal/view/counts"
)

func TestALowerBoundIsToldWhereNoRowShowsIt(t *testing.T) {
	for _, format := range []counts.Options{{}, {MetricOnly: true}, {Topdown: true}} {
		var said strings.Builder
		cmd := new(cobra.Command)
		cmd.SetErr(&said)
		o := newOutput(cmd, new(flags))
		o.format = format
		o.caveats([]result.Row{{State: result.Counted, AtLeast: "it is tail-called"}})
		if told := strings.Contains(said.String(), "lower bound: it is tail-called"); told != (format.MetricOnly || format.Topdown) {
			t.Errorf("with %+v, it said %q", format, said.String())
		}
	}
}
