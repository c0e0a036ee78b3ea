package rolling

import (
	"encoding/binary"

	"github.com/sideband-perf/sideband/record"
)

// Share counts the samples that came while one file was being written.
type Share struct {
	SampleBytes       int64    // of those kept, before compression
	Kept, Overwritten []uint64 // by event
	Programs          int      // BPF programs that the file has
	First, Last       uint64   // the times of those kept; 0 without any
}

func newShare(layout *record.Layout) Share {
	events := len(layout.Attrs())
	return Share{Kept: make([]uint64, events), Overwritten: make([]uint64, events)}
}

// eventOf relies on a recorder's samples beginning with their id.
func eventOf(layout *record.Layout, sample record.Raw) int {
	event, _ := layout.Event(binary.NativeEndian.Uint64(sample.Body))
	return event
}

func (s *Share) keep(layout *record.Layout, sample record.Raw) {
	s.SampleBytes += int64(record.HeaderSize + len(sample.Body))
	s.Kept[eventOf(layout, sample)]++
	at, _ := layout.Time(sample)
	if s.First == 0 || at < s.First {
		s.First = at
	}
	s.Last = max(s.Last, at)
}
