package fleet

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/sideband-perf/sideband/bpf"
	"github.com/sideband-perf/sideband/internal/count/counting"
	"github.com/sideband-perf/sideband/internal/count/metric"
	"github.com/sideband-perf/sideband/internal/count/result"
	"github.com/sideband-perf/sideband/internal/sys"
	"github.com/sideband-perf/sideband/perf"
	"github.com/sideband-perf/sideband/record"
)

// events counts the chosen events, for the machine and for cgroups.
type events struct {
	machine *counting.Set
	cgroups *cgroups // nil without patterns
	places  *counting.Places
	clocks  map[string]bool // by name

	options  Options
	previous counting.Snapshot // at the last scrape, if there are metrics
}

func openEvents(o Options) (_ *events, err error) {
	online, err := perf.OnlineCPUs()
	if err != nil {
		return nil, err
	}
	e := &events{options: o, clocks: map[string]bool{}}
	packages := slices.ContainsFunc(o.Specs, func(spec record.Spec) bool { return spec.PerPackage })
	if e.places, err = counting.SplitCPUs(os.DirFS(sys.Sysfs()), online.Slice(), result.Whole, packages); err != nil {
		return nil, err
	}
	specs := slices.Clone(o.Specs)
	for i := range specs {
		specs[i].Shared = true
	}
	request := counting.Request{Specs: specs, Targets: []perf.Target{{CPUs: online}}, Registry: o.Registry}
	if e.machine, err = start(request, o.Notice); err != nil {
		return nil, err
	}
	countable, err := e.checkEvents(o)
	if err == nil && o.Cgroups != "" {
		e.cgroups, err = followCgroups(o, online, countable)
	}
	if err != nil {
		return nil, errors.Join(err, e.close())
	}
	return e, nil
}

// start opens and enables counters.
func start(request counting.Request, notice func(string)) (*counting.Set, error) {
	set, err := counting.Open(request)
	if err != nil {
		return nil, err
	}
	if err := set.Enable(); err != nil {
		return nil, errors.Join(err, set.Close())
	}
	for _, text := range set.Notices {
		notice(text)
	}
	return set, nil
}

// checkEvents tells of the events that the machine lacks, and returns those that a cgroup can have.
func (e *events) checkEvents(o Options) (countable []record.Spec, err error) {
	snapshot, err := e.machine.Read()
	if err != nil {
		return nil, err
	}
	counted := false
	hasLeader := false // an earlier event of this group is among the countable
	for i, c := range snapshot.Counts {
		e.clocks[c.Spec.Name] = metric.IsClock(c.Spec.Attr)
		counted = counted || c.Err == nil
		spec := o.Specs[i]
		hasLeader = hasLeader && spec.Member
		switch {
		case spec.Tool != record.ToolNone: // only a metric uses it
		case c.Err != nil:
			o.Notice(fmt.Sprintf("%s has no series: %v", spec.Name, c.Err))
		case !spec.CPUOnly:
			spec.Shared = false
			spec.Member = hasLeader
			hasLeader = true
			countable = append(countable, spec)
		case o.Cgroups != "":
			o.Notice(spec.Name + " has no series for cgroups: its unit cannot tell tasks apart.")
		}
	}
	if !counted {
		return nil, errors.New("this machine can count none of the events.\nTo see what it has: sideband list")
	}
	return countable, nil
}

// rows sums each event that is open over its CPUs and units. A scaled count can fall, so none is scaled.
func (e *events) rows(snapshot counting.Snapshot) []result.Row {
	tally := counting.Tally{Rules: counting.Rules{Places: e.places, NoScale: true}}
	tally.Add(snapshot)
	return slices.DeleteFunc(tally.Rows(), func(row result.Row) bool {
		return row.State == result.NotSupported || row.Reason != "" || row.Source == counting.SourceTool
	})
}

// collect fails if any count has stopped being exact.
func (e *events) collect() (*result.EventTotals, error) {
	snapshot, err := e.machine.Read()
	for _, c := range snapshot.Counts {
		if errors.Is(c.Err, bpf.ErrInexact) {
			err = c.Err
		}
	}
	if err != nil {
		return nil, err
	}
	totals := &result.EventTotals{Machine: e.rows(snapshot), Clocks: e.clocks}
	if e.cgroups == nil {
		e.addFigures(totals, snapshot, nil)
		return totals, nil
	}
	snapshots, err := e.cgroups.read()
	if err != nil {
		return nil, err
	}
	e.addFigures(totals, snapshot, snapshots)
	totals.Cgroups = &result.CgroupTotals{
		Rows:      make(map[string][]result.Row, len(snapshots)),
		OverLimit: e.cgroups.overLimit,
		Failed:    e.cgroups.failed,
	}
	for name, snapshot := range snapshots {
		totals.Cgroups.Rows[name] = e.rows(snapshot)
	}
	return totals, nil
}

func (e *events) close() (err error) {
	if e.cgroups != nil {
		err = e.cgroups.close()
	}
	return errors.Join(err, e.machine.Close())
}
