package capture

import (
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/capture/outcome"
	"github.com/sideband-perf/sideband/internal/capture/recorder"
	"github.com/sideband-perf/sideband/internal/host/tracefs"
	"github.com/sideband-perf/sideband/internal/replay/loss"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

// describeEvents returns the opened events as a recording lists them.
func describeEvents(opened []recorder.Event) []perfdata.Event {
	events := make([]perfdata.Event, len(opened))
	for i, e := range opened {
		events[i] = perfdata.Event{
			Name:     e.Spec.Name,
			Attr:     e.Spec.Attr,
			IDs:      e.IDs(),
			AttrSize: e.Spec.Attr.Size(),
			Member:   e.Spec.Member,
			Group:    e.Spec.Group,
			CPUs:     e.Spec.CPUs,
		}
	}
	return events
}

// header returns what is known before the recording starts.
func (r *run) header() (h perfdata.Header, err error) {
	h = NewHeader(r.job.Version)
	h.BranchStack = slices.ContainsFunc(r.specs, func(spec record.Spec) bool {
		return spec.Attr.SampleType&record.SampleBranchStack != 0
	})
	if attr := r.specs[0].Attr; attr.Flags&record.FlagUseClockID != 0 {
		describeClock(&h, attr.ClockID)
	}
	var opened []record.Spec
	for _, e := range r.recorder.Events() {
		opened = append(opened, e.Spec)
	}
	h.TracingData, err = tracefs.TracingData(opened)
	return h, err
}

// describeClock ties the clock of the records to the time of day, if it can be read.
func describeClock(h *perfdata.Header, id int32) {
	var resolution, now unix.Timespec
	if unix.ClockGetres(id, &resolution) == nil && unix.ClockGettime(id, &now) == nil {
		h.Clock = &perfdata.Clock{ID: id, Wall: uint64(time.Now().UnixNano()), Time: uint64(now.Nano())}
		h.ClockResolution = uint64(resolution.Nano())
	}
}

// storedCapture returns the account of BPF programs as a header holds it.
func storedCapture(a *recorder.BPFAccount) *perfdata.BPFCapture {
	switch {
	case a == nil:
		return &perfdata.BPFCapture{Unknown: "recorded with --no-bpf-event"}
	case a.Refused != nil:
		return &perfdata.BPFCapture{Unknown: a.Refused.Error()}
	}
	stored := &perfdata.BPFCapture{Method: a.Method.String(), Loaded: uint64(a.Loaded), Captured: uint64(a.Captured)}
	for _, missed := range a.Missed {
		stored.Missed = append(stored.Missed, perfdata.MissedProgram(missed))
	}
	if !a.Exact {
		stored.Unknown = "the kernel's reports of some loads may have been lost"
	}
	return stored
}

// summarize puts the final account into the result.
func (r *run) summarize(a recorder.Account, header *perfdata.Header) {
	s := &r.result.Summary
	s.Samples = a.Samples
	s.WakeUps = a.WakeUps
	s.Loss = loss.NewAccount(describeEvents(r.recorder.Events()), a.Losses, header, a.Announced)
	s.Rings = outcome.Rings{Bytes: uint64(a.RingPages * os.Getpagesize()), Filled: a.RingFilled, Overflow: a.Overflow}
	if a.RingFilled || s.Loss.Sum().Lost.N > 0 {
		s.Rings.Largest = r.recorder.LargestRing()
	}
	if a.BPF == nil || a.BPF.Refused != nil {
		return
	}
	stored := storedCapture(a.BPF)
	s.BPF = &outcome.BPF{
		Method:   stored.Method,
		Fallback: a.BPF.Fallback,
		Loaded:   stored.Loaded,
		Captured: stored.Captured,
		Missed:   stored.Missed,
		Exact:    a.BPF.Exact,
	}
}
