package rolling

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/sideband-perf/sideband/internal/recorder"
	"github.com/sideband-perf/sideband/record"
)

// minSweep is the least size at which memory is swept.
const minSweep = 256

// memory is what a new file must be told of the records that went before it.
type memory struct {
	layout  *record.Layout
	options Options
	*state
	limit int // the size at which to sweep

	index []record.Raw
	// recent holds the records that are too new for the state: a sample that is yet to
	// come may be older. Like record.Order, it lets go of them after two rounds.
	recent          []timed
	newest, settled uint64

	programs map[uint32]*program
	types    map[uint32]*types
}

type timed struct {
	time uint64
	raw  record.Raw
}

type program struct {
	record.BPFProgram
	seen time.Time // when it was captured
}

type types struct {
	record.BTF
	gone time.Time // since when the kernel is known not to have it
}

func newMemory(layout *record.Layout, options Options) *memory {
	return &memory{
		layout: layout, options: options, state: newState(), limit: minSweep,
		programs: map[uint32]*program{}, types: map[uint32]*types{},
	}
}

func (m *memory) add(raw record.Raw) {
	switch {
	case raw.Type == record.TypeIDIndex:
		m.index = append(m.index, raw.Clone())
	case !describes(raw.Type):
	default:
		at, _ := m.layout.Time(raw)
		if m.newest = max(m.newest, at); at == 0 {
			m.settle(raw)
		} else {
			m.recent = append(m.recent, timed{at, raw.Clone()})
		}
	}
}

func (m *memory) settle(raw record.Raw) {
	if r, err := m.layout.Decode(raw); err == nil { // a file's reader reports one that is damaged
		m.apply(r)
	}
}

func (m *memory) addProgram(p record.BPFProgram) {
	m.programs[p.ID] = &program{p, m.options.Now()}
	m.size++
}

// endRound follows the records of a round that was drained at a time.
func (m *memory) endRound(drained time.Time) {
	m.now = drained
	slices.SortStableFunc(m.recent, func(a, b timed) int { return cmp.Compare(a.time, b.time) })
	n := 0
	for ; n < len(m.recent) && m.recent[n].time <= m.settled; n++ {
		m.settle(m.recent[n].raw)
	}
	m.recent, m.settled = slices.Delete(m.recent, 0, n), m.newest
	if m.size >= m.limit {
		m.sweep()
	}
}

// sweep forgets what no later sample can need.
func (m *memory) sweep() {
	now := m.options.Now()
	m.state.sweep(m.options.Runs, now)
	announced := map[uint32]bool{}
	for _, t := range m.recent {
		if t.raw.Type == record.TypeBPFEvent {
			r, _ := m.layout.Decode(t.raw)
			if event, ok := r.(*record.BPFEvent); ok {
				announced[event.ProgramID] = true
			}
		}
	}
	used := map[uint32]bool{}
	for id, p := range m.programs {
		if _, loaded := m.loads[id]; !loaded && !announced[id] && m.expired(p.seen) {
			delete(m.programs, id)
		} else {
			used[p.BTFID] = true
		}
	}
	// BTF is captured once, so it has to be kept while a new program could use it.
	for id, t := range m.types {
		switch {
		case used[id]:
		case m.expired(t.gone):
			delete(m.types, id)
		case t.gone.IsZero() && !m.options.HasBTF(id):
			t.gone = now
		}
	}
	m.size += len(m.programs)
	m.limit = max(minSweep, m.size+m.size/2)
}

// writeProgram writes a program after its BTF. A file ignores either the second time.
func (m *memory) writeProgram(file recorder.Sink, p record.BPFProgram) error {
	if t := m.types[p.BTFID]; t != nil {
		if err := file.AddBTF(t.BTF); err != nil {
			return err
		}
	}
	return file.AddBPFProgram(p)
}

// replay begins a file.
func (m *memory) replay(file recorder.Sink) error {
	m.sweep()
	raws := slices.Clone(m.index)
	for _, r := range append(m.records(), new(record.FinishedInit)) {
		raw, err := m.layout.Encode(r, nil)
		if err != nil {
			return err
		}
		raws = append(raws, raw)
	}
	for _, t := range m.recent {
		raws = append(raws, t.raw)
	}
	for _, id := range slices.Sorted(maps.Keys(m.programs)) {
		if err := m.writeProgram(file, m.programs[id].BPFProgram); err != nil {
			return err
		}
	}
	for _, raw := range raws {
		if err := file.WriteRaw(raw); err != nil {
			return err
		}
	}
	return nil
}
