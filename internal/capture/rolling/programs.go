package rolling

import (
	"maps"
	"slices"
	"time"

	"github.com/sideband-perf/sideband/internal/capture/recorder"
	"github.com/sideband-perf/sideband/record"
)

const (
	// minSweep is the least number of programs and BTFs at which they are swept.
	minSweep = 64
	// captureLead is how long before the record of its load a program may be captured.
	captureLead = time.Second
)

// programs keeps the BPF programs and BTF that were captured, for the files to come.
// They arrive beside the records, so the machine knows only which are loaded.
type programs struct {
	options Options
	byID    map[uint32]*program
	types   map[uint32]*types
	sweepAt int
}

type program struct {
	record.BPFProgram
	captured time.Time
}

type types struct {
	record.BTF
	gone time.Time // since when the kernel is known not to have it
}

func newPrograms(options Options) *programs {
	return &programs{options: options, byID: map[uint32]*program{}, types: map[uint32]*types{}, sweepAt: minSweep}
}

func (ps *programs) add(p record.BPFProgram) { ps.byID[p.ID] = &program{p, ps.options.Now()} }

func (ps *programs) addBTF(b record.BTF) { ps.types[b.ID] = &types{BTF: b} }

func (ps *programs) size() int { return len(ps.byID) + len(ps.types) }

func (ps *programs) hasGrown() bool { return ps.size() >= ps.sweepAt }

// sweep drops what no sample can need that is drained after a time.
func (ps *programs) sweep(drained time.Time, loaded func(id uint32) bool) {
	longBefore := func(t time.Time) bool { return !t.IsZero() && drained.Sub(t) > captureLead }
	used := map[uint32]bool{}
	for id, p := range ps.byID {
		if !loaded(id) && longBefore(p.captured) {
			delete(ps.byID, id)
		} else {
			used[p.BTFID] = true
		}
	}
	// BTF is captured once, so it has to be kept while a new program could use it.
	for id, t := range ps.types {
		switch {
		case used[id]:
		case longBefore(t.gone):
			delete(ps.types, id)
		case t.gone.IsZero() && !ps.options.HasBTF(id):
			t.gone = ps.options.Now()
		}
	}
	ps.sweepAt = max(minSweep, ps.size()*3/2)
}

// write writes a program after its BTF. A file ignores either the second time.
func (ps *programs) write(file recorder.Sink, p record.BPFProgram) error {
	if t := ps.types[p.BTFID]; t != nil {
		if err := file.AddBTF(t.BTF); err != nil {
			return err
		}
	}
	return file.AddBPFProgram(p)
}

func (ps *programs) writeAll(file recorder.Sink) error {
	for _, id := range slices.Sorted(maps.Keys(ps.byID)) {
		if err := ps.write(file, ps.byID[id].BPFProgram); err != nil {
			return err
		}
	}
	return nil
}
