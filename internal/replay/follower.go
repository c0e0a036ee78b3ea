package replay

import (
	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/record"
)

// Follower is the first half of the engine, order and machine, for a caller that pushes a
// live recording through it and needs the machine between any two rounds. It has no use
// for samples, and starts no goroutine.
type Follower struct {
	// Machine has had all records but those that are [Follower.Waiting]. It can describe itself.
	Machine *machine.Machine

	layout  *record.Layout
	reaper  *machine.Reaper
	waiting []byte // whole records
	earlier int    // the bytes of those that came before this round
	spare   []byte
}

// NewFollower returns a follower at the start of a recording, which forgets as [Options.Live] says.
func NewFollower(layout *record.Layout, probes machine.Probes) *Follower {
	m := machine.NewDescribing()
	return &Follower{Machine: m, layout: layout, reaper: machine.NewReaper(m, probes)}
}

// Add takes a record, which it does not keep.
func (f *Follower) Add(raw record.Raw) {
	if !machine.Follows(raw.Type) {
		return
	}
	if time, _ := f.layout.Time(raw); time == 0 {
		f.apply(raw)
	} else {
		f.waiting = raw.Append(f.waiting)
	}
}

func (f *Follower) apply(raw record.Raw) {
	r, err := f.layout.Decode(raw)
	if err != nil {
		return // The recording has it too, and its reader says that it is damaged.
	}
	f.reaper.Saw(record.StampOf(r).Time)
	f.reaper.Apply(r)
}

// EndRound applies the records that no later round can come before.
func (f *Follower) EndRound() {
	if f.earlier > 0 {
		f.settle()
	}
	f.earlier = len(f.waiting)
	f.reaper.EndRound()
	f.reaper.Take()
}

// settle puts the waiting records in order as a recording of two rounds. What the end of
// the second releases is settled, and the rest waits on.
func (f *Follower) settle() {
	const rounds = 2
	recording := func(yield func(record.Raw, error) bool) {
		for _, round := range [rounds][]byte{f.waiting[:f.earlier], f.waiting[f.earlier:]} {
			for raw, err := range record.Split(round) {
				if !yield(raw, err) {
					return
				}
			}
			if !yield(record.Raw{Type: record.TypeFinishedRound}, nil) {
				return
			}
		}
	}
	later := f.spare[:0]
	ended := 0
	for raw := range record.Order(recording, f.layout) { // Records that Add has appended are whole.
		switch {
		case raw.Type == record.TypeFinishedRound:
			ended++
		case ended < rounds:
			f.apply(raw)
		default:
			later = raw.Append(later)
		}
	}
	f.waiting, f.spare = later, f.waiting
}

// Waiting returns the records that are too new for the machine, since a sample that is yet
// to come may be older. They are for [record.Split], and are valid until the next call.
func (f *Follower) Waiting() []byte { return f.waiting }
