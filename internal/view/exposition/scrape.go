package exposition

import (
	"maps"
	"slices"
	"strconv"

	"github.com/sideband-perf/sideband/internal/count/metric"
	"github.com/sideband-perf/sideband/internal/count/result"
	"github.com/sideband-perf/sideband/record"
)

const nanosecondsPerSecond = 1e9

// AddScrape adds the metrics of a machine's events, cgroups and BPF programs. What is unknown has no series.
func (p *Page) AddScrape(scrape result.Scrape) {
	if events := scrape.Events; events != nil {
		p.addMachine(events.Machine, events.Clocks)
		p.addFigures(events.Figures)
		if events.Cgroups != nil {
			p.addCgroups(events.Cgroups, events.Clocks)
		}
	}
	restarts := p.Family("sideband_event_restarts_total",
		"Times that the event counters failed or stopped being exact, and were closed to start again from 0.")
	restarts.Add(float64(scrape.Restarts))
	if scrape.Programs != nil {
		p.addPrograms(scrape.Programs)
	}
}

func (p *Page) addMachine(rows []result.Row, clocks map[string]bool) {
	info := p.Family("sideband_event_info",
		"How each event is counted for the machine: "+
			"source is bpf for a shared counter, and perf_event for a plain one.")
	missed := p.Family("sideband_event_missed_total", "Hits of a probe or tracepoint that the kernel skipped.")
	partial := p.Family("sideband_event_lower_bound",
		"1 for a tracepoint whose hits a BPF program can hide, so that its counts are lower bounds.")
	machine := p.eventFamilies("sideband_", "on the machine")
	for _, row := range rows {
		unit := row.Unit
		if clocks[row.Event] {
			unit = "seconds"
		}
		info.Add(1, "event", row.Event, "source", row.Source, "unit", unit)
		machine.add(row, clocks[row.Event], "")
		if row.AtLeast != "" {
			partial.Add(1, "event", row.Event)
		}
		missed.addExact(row.ProbeMissed, "event", row.Event, "cause", "probe")
		missed.addExact(row.RecursionMissed, "event", row.Event, "cause", "recursion")
	}
}

func (p *Page) addFigures(figures map[string][]metric.Metric) {
	family := p.Family("sideband_metric", "A metric of -M since the last scrape, for the machine or for a cgroup.")
	labelled := map[string]bool{}
	// Of the paths that have one label, this keeps the one that addCgroups keeps.
	for _, path := range slices.Backward(slices.Sorted(maps.Keys(figures))) {
		if labelled[validText(path)] {
			continue
		}
		labelled[validText(path)] = true
		for _, m := range figures[path] {
			if m.Unknown == "" {
				family.Add(m.Value, "cgroup", path, "metric", m.Name, "core", m.Core, "unit", m.Unit)
			}
		}
	}
}

func (f *Family) addExact(figure *record.Figure, labels ...string) {
	if figure != nil && figure.Exact {
		f.Add(float64(figure.N), labels...)
	}
}

func (p *Page) addCgroups(cgroups *result.CgroupTotals, clocks map[string]bool) {
	// Prometheus refuses a page with two series of the same labels, so only one path is kept for each label.
	paths := make(map[string]string, len(cgroups.Rows))
	for path := range cgroups.Rows {
		label := validText(path)
		paths[label] = max(paths[label], path)
	}
	within := p.eventFamilies("sideband_cgroup_", "in a cgroup and those below it")
	inexact := p.Family("sideband_cgroup_event_inexact",
		"1 for a shared count that may be too high or too low, since the kernel did not report every context switch.")
	for _, label := range slices.Sorted(maps.Keys(paths)) {
		for _, row := range cgroups.Rows[paths[label]] {
			within.add(row, clocks[row.Event], label)
			if row.Inexact != "" {
				inexact.Add(1, "cgroup", label, "event", row.Event)
			}
		}
	}
	p.Family("sideband_cgroups", "Cgroups that are counted.").Add(float64(len(paths)))
	leftOut := p.Family("sideband_cgroups_left_out",
		"Cgroups that match but have no series, because of --max-cgroups or an error.")
	leftOut.Add(float64(cgroups.OverLimit), "cause", "limit")
	leftOut.Add(float64(cgroups.Failed+len(cgroups.Rows)-len(paths)), "cause", "error")
}

// eventFamilies are the metrics that one row adds to.
type eventFamilies struct{ events, clock, enabled, running *Family }

func (p *Page) eventFamilies(prefix, where string) eventFamilies {
	return eventFamilies{
		events: p.Family(prefix+"events_total",
			"Events counted "+where+", not scaled for multiplexing."),
		clock: p.Family(prefix+"clock_seconds_total",
			"Time that a clock event counted "+where+", summed over CPUs."),
		enabled: p.Family(prefix+"event_enabled_seconds_total",
			"Time for which an event was enabled "+where+", summed over CPUs."),
		running: p.Family(prefix+"event_running_seconds_total",
			"The part of the enabled time for which an event had a counter "+where+"."),
	}
}

func (f eventFamilies) add(row result.Row, isClock bool, cgroup string) {
	labels := []string{"cgroup", cgroup, "event", row.Event}
	f.enabled.Add(float64(row.Enabled)/nanosecondsPerSecond, labels...)
	f.running.Add(float64(row.Running)/nanosecondsPerSecond, labels...)
	switch {
	case row.Running == 0 && row.Enabled > 0: // The event has never had a counter, so its count is unknown.
	case isClock && row.Unit == "msec":
		f.clock.Add(row.Value/1e3, labels...)
	case isClock:
		f.clock.Add(row.Value/nanosecondsPerSecond, labels...)
	default:
		f.events.Add(row.Value, labels...)
	}
}

func (p *Page) addPrograms(totals *result.ProgramTotals) {
	runs := p.Family("sideband_bpf_program_runs_total", "Runs of a BPF program.")
	runTime := p.Family("sideband_bpf_program_run_seconds_total", "Time that the runs of a BPF program took.")
	misses := p.Family("sideband_bpf_program_recursion_misses_total",
		"Runs that the kernel skipped because the BPF program was running already.")
	uncounted := p.Family("sideband_bpf_program_uncounted",
		"1 for a freplace or tail-called BPF program, some or all of whose runs the kernel counts as its caller's.")
	for _, program := range totals.Programs {
		id := strconv.FormatUint(uint64(program.ID), 10)
		labels := []string{"id", id, "name", program.Name, "type", program.Type}
		if program.Uncounted {
			uncounted.Add(1, labels...)
		}
		if program.Runs > 0 || !program.Uncounted {
			runs.Add(float64(program.Runs), labels...)
			runTime.Add(float64(program.RunTime)/nanosecondsPerSecond, labels...)
		}
		if program.MissesKnown {
			misses.Add(float64(program.Misses), labels...)
		}
	}
	leftOut := p.Family("sideband_bpf_programs_left_out",
		"Loaded BPF programs that have no series, because of --max-programs.")
	leftOut.Add(float64(totals.OverLimit))
	if totals.Unseen != nil {
		unseen := p.Family("sideband_bpf_programs_unseen_total",
			"BPF programs that were unloaded before any scrape had shown them.")
		unseen.Add(float64(*totals.Unseen))
	}
}
