package recordcmd

import (
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/command/version"
	"github.com/sideband-perf/sideband/internal/recorder"
	"github.com/sideband-perf/sideband/internal/synth"
	"github.com/sideband-perf/sideband/internal/tracefs"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

func (s *session) events() []perfdata.Event {
	var events []perfdata.Event
	for _, e := range s.recorder.Events() {
		events = append(events, perfdata.Event{
			Name: e.Spec.Name, Attr: e.Spec.Attr, IDs: e.IDs(), Member: e.Spec.Member, Group: e.Spec.Group, CPUs: e.Spec.CPUs,
		})
	}
	return events
}

// header returns what is known before the recording starts.
func (s *session) header() (h perfdata.Header, err error) {
	h = synth.New(synth.Options{}).Host()
	h.Version, h.CommandLine = "sideband "+version.String(), slices.Clone(os.Args)
	if program, err := os.Executable(); err == nil {
		h.CommandLine[0] = program
	}
	h.BranchStack = slices.ContainsFunc(s.specs, func(spec record.Spec) bool { return spec.Attr.SampleType&record.SampleBranchStack != 0 })
	if attr := s.specs[0].Attr; attr.Flags&record.FlagUseClockID != 0 {
		var resolution, now unix.Timespec
		if unix.ClockGetres(attr.ClockID, &resolution) == nil && unix.ClockGettime(attr.ClockID, &now) == nil {
			h.Clock = &perfdata.Clock{ID: attr.ClockID, Wall: uint64(time.Now().UnixNano()), Time: uint64(now.Nano())}
			h.ClockResolution = uint64(resolution.Nano())
		}
	}
	var opened []record.Spec
	for _, e := range s.recorder.Events() {
		opened = append(opened, e.Spec)
	}
	h.TracingData, err = tracefs.TracingData(opened)
	return h, err
}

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
		stored.Unknown = inexactCapture
	}
	return stored
}
