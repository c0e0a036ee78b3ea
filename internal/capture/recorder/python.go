package recorder

import (
	"slices"

	"github.com/sideband-perf/sideband/internal/capture/runtimes"
	"github.com/sideband-perf/sideband/internal/capture/runtimes/python"
	"github.com/sideband-perf/sideband/record"
)

// openPython returns the reader of Python's frames, for the unwound events and for waits.
func (r *Recorder) openPython(host *runtimes.Host) *python.Reader {
	setup := python.Setup{Host: host, Stamped: r.events[0].Spec.Attr, Chance: r.options.Python, OnCPUs: r.target.Threads.Len() == 0}
	var sampled []bool // by event
	for _, e := range r.samples.Events() {
		if e.Err() != nil {
			continue
		}
		sampled = append(sampled, takesProgram(e.Spec()))
		if takesProgram(e.Spec()) {
			setup.Events = append(setup.Events, e)
		}
	}
	setup.Source = func(event int) python.Source {
		switch {
		case event >= len(sampled):
			return python.Waited
		case sampled[event]:
			return python.Sampled
		}
		return python.Unread
	}
	if r.waits != nil {
		setup.Waits = r.waits.tracer
	}
	reader := python.New(setup)
	if r.waits != nil {
		r.waits.tracer.Inspector = reader
	}
	return reader
}

// takesProgram reports whether an event's stacks are unwound here, and a BPF program of the type perf_event can be set on it.
func takesProgram(spec record.Spec) bool {
	a := &spec.Attr
	isProbe := a.Type > record.PMUBreakpoint && slices.Contains([]string{"", "kprobe", "uprobe"}, spec.PMU)
	isOutput := a.Type == record.PMUSoftware && a.Config == record.SoftwareBPFOutput
	return spec.CallGraph == Unwound && a.Type != record.PMUTracepoint && !isProbe && !isOutput
}

func (r *Recorder) drainPython() error {
	if r.unwinding == nil || r.unwinding.languages.python == nil {
		return nil
	}
	return r.unwinding.languages.python.Round()
}
