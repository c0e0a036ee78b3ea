package fleet

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/sideband-perf/sideband/bpf"
	"github.com/sideband-perf/sideband/internal/counting"
	"github.com/sideband-perf/sideband/internal/metric"
	"github.com/sideband-perf/sideband/internal/view/counts"
	"github.com/sideband-perf/sideband/internal/view/exposition"
	"github.com/sideband-perf/sideband/perf"
	"github.com/sideband-perf/sideband/record"
)

const nanosecondsPerSecond = 1e9

// events counts the chosen events, for the machine and for cgroups.
type events struct {
	machine *counting.Set
	cgroups *cgroups // nil without patterns
	places  *counting.Places
	clocks  map[string]bool // by name
}

func openEvents(o Options) (_ *events, err error) {
	online, err := perf.OnlineCPUs()
	if err != nil {
		return nil, err
	}
	e := &events{clocks: map[string]bool{}}
	packages := slices.ContainsFunc(o.Specs, func(spec record.Spec) bool { return spec.PerPackage })
	var whole counts.Split
	if e.places, err = counting.SplitCPUs(os.DirFS("/sys"), online.Slice(), whole, packages); err != nil {
		return nil, err
	}
	specs := slices.Clone(o.Specs)
	for i := range specs {
		specs[i].Shared = true
	}
	if e.machine, err = start(counting.Request{Specs: specs, Targets: []perf.Target{{CPUs: online}}, Registry: o.Registry}, o.Notice); err != nil {
		return nil, err
	}
	countable, err := e.survey(o)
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

// survey tells of the events that the machine lacks, and returns those that a cgroup can have.
func (e *events) survey(o Options) (countable []record.Spec, err error) {
	snapshot, err := e.machine.Read()
	if err != nil {
		return nil, err
	}
	counted, hasLeader := false, false
	for i, c := range snapshot.Counts {
		e.clocks[c.Spec.Name], counted = metric.IsClock(c.Spec.Attr), counted || c.Err == nil
		spec := o.Specs[i]
		hasLeader = hasLeader && spec.Member
		switch {
		case c.Err != nil:
			o.Notice(fmt.Sprintf("%s has no series: %v", spec.Name, c.Err))
		case !spec.CPUOnly:
			spec.Shared, spec.Member, hasLeader = false, hasLeader, true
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

// rows sums each event over its CPUs and units. A scaled count can fall, so none is scaled.
func (e *events) rows(snapshot counting.Snapshot) []counts.Row {
	tally := counting.Tally{Rules: counting.Rules{Places: e.places, NoScale: true}}
	tally.Add(snapshot)
	return tally.Rows()
}

// collect adds nothing to page if it fails.
func (e *events) collect(page *exposition.Page) error {
	snapshot, err := e.machine.Read()
	for _, c := range snapshot.Counts {
		if errors.Is(c.Err, bpf.ErrInexact) {
			err = c.Err
		}
	}
	var groups []cgroupCounts
	if err == nil && e.cgroups != nil {
		groups, err = e.cgroups.read()
	}
	if err != nil {
		return err
	}
	info := page.Family("sideband_event_info", "How each event is counted for the machine: source is bpf for a shared counter, and perf_event for a plain one.")
	missed := page.Family("sideband_event_missed_total", "Hits of a probe or tracepoint that the kernel skipped.")
	machine := newFamilies(page, "sideband_", "on the machine")
	for _, row := range e.rows(snapshot) {
		if !isOpen(row) {
			continue
		}
		unit := row.Unit
		if e.clocks[row.Event] {
			unit = "seconds"
		}
		info.Add(1, "event", row.Event, "source", row.Source, "unit", unit)
		machine.add(row, e.clocks[row.Event], "")
		addExact(missed, row.ProbeMissed, "event", row.Event, "cause", "probe")
		addExact(missed, row.RecursionMissed, "event", row.Event, "cause", "recursion")
	}
	if e.cgroups != nil {
		within := newFamilies(page, "sideband_cgroup_", "in a cgroup and those below it")
		for _, group := range groups {
			for _, row := range e.rows(group.Snapshot) {
				if isOpen(row) {
					within.add(row, e.clocks[row.Event], group.label)
				}
			}
		}
		e.cgroups.account(page)
	}
	return nil
}

func isOpen(row counts.Row) bool { return row.State != counts.NotSupported && row.Reason == "" }

func addExact(family *exposition.Family, figure *record.Figure, labels ...string) {
	if figure != nil && figure.Exact {
		family.Add(float64(figure.N), labels...)
	}
}

type families struct{ events, clock, enabled, running *exposition.Family }

func newFamilies(page *exposition.Page, prefix, where string) families {
	return families{
		page.Family(prefix+"events_total", "Events counted "+where+", not scaled for multiplexing."),
		page.Family(prefix+"clock_seconds_total", "Time that a clock event counted "+where+", summed over CPUs."),
		page.Family(prefix+"event_enabled_seconds_total", "Time for which an event was enabled "+where+", summed over CPUs."),
		page.Family(prefix+"event_running_seconds_total", "The part of the enabled time for which an event had a counter "+where+"."),
	}
}

func (f families) add(row counts.Row, clock bool, cgroup string) {
	labels := []string{"cgroup", cgroup, "event", row.Event}
	f.enabled.Add(float64(row.Enabled)/nanosecondsPerSecond, labels...)
	f.running.Add(float64(row.Running)/nanosecondsPerSecond, labels...)
	switch {
	case row.Running == 0 && row.Enabled > 0: // it has waited in vain for a counter
	case clock:
		perSecond := map[string]float64{"msec": 1e3}[row.Unit]
		f.clock.Add(row.Value/cmp.Or(perSecond, nanosecondsPerSecond), labels...)
	default:
		f.events.Add(row.Value, labels...)
	}
}

func (e *events) close() (err error) {
	if e.cgroups != nil {
		err = e.cgroups.close()
	}
	return errors.Join(err, e.machine.Close())
}
