package recorder

import (
	"fmt"
	"slices"

	"github.com/sideband-perf/sideband/perf"
	"github.com/sideband-perf/sideband/record"
)

// openAnchors keeps the counts of exiting threads with the threads that they belong to.
//
// If a child has inherited all of its parent's events, a switch between the two swaps their sets of events, and
// then swaps the counts back by their places in each set. But the two sets are in different orders, so counts end
// up in other threads and events. One event that is not inherited, and never runs, rules that swap out.
func (r *Recorder) openAnchors() (err error) {
	if r.options.NoInherit || r.target.Threads.Len() == 0 {
		return nil
	}
	var anchors []record.Spec
	for _, e := range r.samples.Events() {
		spec := e.Spec()
		a := spec.Attr
		// Before Linux 6.2 a task has one set of events for software, and another for hardware.
		sameType := func(other record.Spec) bool { return other.Attr.Type == a.Type }
		if a.Flags&record.FlagInheritStat == 0 || e.Err() != nil || slices.ContainsFunc(anchors, sameType) {
			continue
		}
		a.SamplePeriod, a.ReadFormat = 0, 0
		a.Flags &^= record.FlagFreq | record.FlagInheritStat | record.FlagContextSwitch | r.metadataFlags()
		anchors = append(anchors, record.Spec{Name: spec.Name, Attr: a})
	}
	if len(anchors) == 0 {
		return nil
	}
	r.exits.wanted = true
	r.anchors, err = perf.Open(perf.Target{Threads: r.target.Threads}, anchors, perf.Options{NoInherit: true})
	if err != nil {
		return fmt.Errorf("cannot count by thread: %w", err)
	}
	return nil
}
