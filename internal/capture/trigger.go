package capture

import (
	"fmt"
	"io"
	"time"

	"github.com/sideband-perf/sideband/internal/capture/recorder"
	"github.com/sideband-perf/sideband/perf"
	"github.com/sideband-perf/sideband/pmu"
	"github.com/sideband-perf/sideband/record"
)

// triggerPause keeps a flood of hits from costing a wake-up each. Files are named to a hundredth of a second.
const triggerPause = 10 * time.Millisecond

// chooseTriggers finds the events whose hits switch files.
func (p *Plan) chooseTriggers() error {
	lists := p.job.Output.Series.OnEvents
	if len(lists) == 0 {
		return nil
	}
	specs, err := parseEvents(pmu.System().For(p.target.Programs(p.job.Command.Args)...), lists)
	if err != nil {
		return err
	}
	for i, spec := range specs {
		if spec.Attr.SamplePeriod == 0 && !hasHits(spec) {
			return usagef("--switch-output-event: %s counts all the time. Say how much starts a file: %[1]s/period=N/",
				spec.Name)
		}
		specs[i].Cgroup = p.specs[0].Cgroup
	}
	p.triggers, err = recorder.Sampling{Period: 1, Unbuffered: true}.Apply(specs)
	return err
}

// hasHits reports whether an event stands for things that happen one by one, unlike cycles or time.
func hasHits(spec record.Spec) bool {
	a := spec.Attr
	return spec.Probe != nil || a.Type == record.PMUTracepoint || a.Type == record.PMUBreakpoint ||
		a.Type == record.PMUSoftware && a.Config > record.SoftwareTaskClock
}

// watchTriggers asks for a switch at each hit of the plan's triggers, until stop is called.
func (r *Recording) watchTriggers() (stop func(), err error) {
	if len(r.triggers) == 0 {
		return func() {}, nil
	}
	options := perf.Options{NoInherit: r.options.NoInherit, OnExec: r.options.Held, RingPages: 1}
	list, err := perf.Open(r.sampled(), r.triggers, options)
	if err == nil && !options.OnExec {
		err = list.Enable()
	}
	if err != nil {
		_ = list.Close()
		return nil, fmt.Errorf("--switch-output-event: %w", err)
	}
	for _, fallback := range list.Fallbacks() {
		r.job.notice("--switch-output-event: %s", fallback.Message)
	}
	go r.relayHits(list)
	return func() { _ = list.Close() }, nil
}

// relayHits returns when the list is closed, or its tasks have ended.
func (r *Recording) relayHits(list *perf.List) {
	for {
		result, err := list.Poll(-1)
		if err != nil || result.HungUp {
			return
		}
		for _, ring := range list.Rings() {
			if size, _ := ring.WriteTo(io.Discard); size > 0 { // A ring that is closed has no hits.
				r.Switch()
			}
		}
		time.Sleep(triggerPause)
	}
}
