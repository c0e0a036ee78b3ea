package script_test

import (
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/sink/script"
	"github.com/sideband-perf/sideband/internal/test/synthetic"
	"github.com/sideband-perf/sideband/internal/view/lines"
	"github.com/sideband-perf/sideband/record"
)

func TestCgroupIsPrintedOrRefused(t *testing.T) {
	known, unknown := synthetic.Sample(7, 2, 0x1000), synthetic.Sample(7, 3, 0x1000)
	known.Cgroup, unknown.Cgroup = 5, 6
	source := synthetic.New(t, synthetic.Clock(record.SampleCgroup))
	source.Add(&record.Cgroup{Stamp: record.Stamp{Time: 1}, CgroupID: 5, Path: "/web\x1b"}, known, unknown)
	if got, err := run(t, source, "cgroup", script.Options{}); err != nil || got != `/web\x1b unknown` {
		t.Errorf("got %q, %v", got, err)
	}
	var o lines.Options
	if err := o.Choice.Add("cgroup"); err != nil {
		t.Fatal(err)
	}
	_, err := o.Fields("cpu-clock", new(synthetic.Clock(0).Attr))
	if err == nil || !strings.Contains(err.Error(), "--all-cgroups") {
		t.Errorf("a recording without cgroups gives %v", err)
	}
}
