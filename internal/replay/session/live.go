package session

import (
	"github.com/sideband-perf/sideband/internal/host/synth"
	"github.com/sideband-perf/sideband/internal/replay"
	"github.com/sideband-perf/sideband/internal/symbol/mapped"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

// Stream is a recording that is being made: records in rounds, and the BPF programs that come beside them.
type Stream interface {
	replay.Source
	Events() []perfdata.Event
	Header() perfdata.Header
	TakeBPF() ([]record.BPFProgram, []record.BTF)
}

// NewLive returns a session of a stream from this machine, which may never end. Its engine
// forgets what is gone. Its sink must keep no ids of locations, and now and then trim the names.
func NewLive(stream Stream, options Options) *Session {
	if options.Live == nil { // A test brings a machine of its own.
		options.Objects.Running = mapped.Running{}
		options.Live = new(synth.Probes(""))
	}
	return New(&liveSource{Stream: stream, header: stream.Header()}, options)
}

type liveSource struct {
	Stream
	header perfdata.Header
}

func (s *liveSource) Header() *perfdata.Header { return &s.header }

// AllSymbols returns none: names come from the machine itself.
func (*liveSource) AllSymbols() ([]perfdata.Symbols, bool) { return nil, true }
