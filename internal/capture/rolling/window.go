package rolling

import (
	"time"

	"github.com/sideband-perf/sideband/record"
)

const (
	// minWeight is the room for metadata and BPF programs in even the smallest window.
	minWeight = 16 << 20
	// recordWeight is about what holding a record costs, besides its body.
	recordWeight = 64
)

// A round is what one pass over the rings gave.
type round struct {
	samples []byte // with whatever else their rings held
	others  []record.Raw
	weight  int // the bytes of all but the samples
	drained time.Time
}

// A window holds the latest rounds.
type window struct {
	size            int
	rounds          []round
	open            round
	samples, weight int    // of all rounds
	spare           []byte // the storage of the last round to go
}

func (w *window) endRound(now time.Time) {
	if len(w.open.samples)+w.open.weight == 0 {
		return
	}
	r := w.open
	// A round that stays for hours must not pin the storage of a much larger one.
	if cap(r.samples) > 2*len(r.samples) {
		w.spare = r.samples
		r.samples = append([]byte(nil), r.samples...)
	}
	r.drained = now
	r.weight += recordWeight
	w.rounds = append(w.rounds, r)
	w.samples += len(r.samples)
	w.weight += r.weight
	w.open = round{samples: w.spare[:0]}
	w.spare = nil
}

// overflows reports whether the oldest round has to go.
func (w *window) overflows() bool {
	return len(w.rounds) > 1 && (w.samples-len(w.rounds[0].samples) >= w.size || w.weight > max(w.size, minWeight))
}

// pop removes the oldest round, which is valid until the next round ends.
func (w *window) pop() round {
	r := w.rounds[0]
	w.rounds[0] = round{}
	w.rounds = w.rounds[1:]
	w.samples -= len(r.samples)
	w.weight -= r.weight
	w.spare = r.samples
	return r
}

// A pastTaker is a file that wants to know when its records were taken long ago. Which
// threads run now then says nothing of which its later rounds have.
type pastTaker interface{ ExpectPast() }

// Dump writes what the window holds to the file, and empties it.
func (s *Sink) Dump() error {
	w := s.window
	if w == nil {
		return nil
	}
	if file, ok := s.file.(pastTaker); ok {
		file.ExpectPast()
	}
	if err := s.beginFile(); err != nil {
		return err
	}
	for len(w.rounds) > 0 {
		r := w.pop()
		if err := s.play(r); err != nil {
			return err
		}
		if err := s.file.EndRound(); err != nil {
			return err
		}
		s.addToPast(r)
	}
	last := w.open
	w.open = round{}
	for _, raw := range last.others {
		s.past.add(raw)
	}
	return s.play(last)
}

func (s *Sink) play(r round) error {
	for _, raw := range r.others {
		if err := s.file.WriteRaw(raw); err != nil {
			return err
		}
	}
	_, err := s.write(r.samples)
	return err
}
