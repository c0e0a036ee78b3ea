package load_test

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sideband-perf/sideband/internal/analysis/aggregate"
	"github.com/sideband-perf/sideband/internal/analysis/load"
	. "github.com/sideband-perf/sideband/internal/test/synthetic"
	"github.com/sideband-perf/sideband/record"
)

// rows returns the labels and the period of each row of the first event.
func rows(p *load.Profile, keys ...aggregate.Key) (lines []string) {
	for _, row := range aggregate.NewHistogram(p.Profile, aggregate.Options{Events: []int{0}, Keys: keys}).Rows {
		lines = append(lines, fmt.Sprint(row.Labels, " ", row.Self[0].Period))
	}
	return lines
}

func TestALabelIsAKey(t *testing.T) {
	source := app(New(t, Clock(record.SampleCgroup))).Add(&record.Cgroup{CgroupID: 7, Path: "/web"}, &record.Cgroup{CgroupID: 8, Path: "/db"})
	for i, cgroup := range []uint64{7, 8, 7, 9, 7, 8} {
		s := Sample(1, uint64(10+i), main)
		s.Cgroup = cgroup
		source.Add(s)
	}
	p, notices := read(t, source, load.Request{}, load.Needs{Keys: []aggregate.Key{aggregate.Cgroup}})
	if diff := cmp.Diff([]string{"[/web] 3000", "[/db] 2000", "[unknown] 1000"}, rows(p, aggregate.Cgroup)); diff != "" {
		t.Error(diff, notices)
	}
	if p, _ = read(t, source, load.Request{}, load.Needs{Keys: []aggregate.Key{aggregate.Comm}}); len(p.Contexts) != 1 {
		t.Errorf("a label that no key needs made %d contexts", len(p.Contexts))
	}
}

func TestAKeyThatNoSampleHasIsAnnounced(t *testing.T) {
	source := app(New(t)).Add(Sample(1, 10, main))
	_, notices := read(t, source, load.Request{}, load.Needs{Keys: []aggregate.Key{aggregate.Cgroup}})
	if diff := cmp.Diff([]string{"no sample says its cgroup. Record with --all-cgroups"}, notices); diff != "" {
		t.Error(diff)
	}
}
