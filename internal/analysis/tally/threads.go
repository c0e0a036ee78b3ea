package tally

import (
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

// Thread is what the kernel said of a thread when it ended, in a recording made with -s.
type Thread struct {
	PID, TID int32
	Counts   map[int]uint64 // by event; one that is missing is unknown
}

type threads struct {
	list    []Thread
	byIDs   map[[2]int32]int
	eventOf map[uint64]int // by id
}

func (t *threads) add(r *perfdata.Reader, raw record.Raw) error {
	decoded, err := r.Layout().Decode(raw)
	read, ok := decoded.(*record.Read)
	if !ok {
		return err
	}
	if t.byIDs == nil {
		t.byIDs, t.eventOf = map[[2]int32]int{}, map[uint64]int{}
		for i, e := range r.Events() {
			for _, id := range e.IDs {
				t.eventOf[id] = i
			}
		}
	}
	key := [2]int32{read.PID, read.TID}
	if _, seen := t.byIDs[key]; !seen {
		t.byIDs[key] = len(t.list)
		t.list = append(t.list, Thread{read.PID, read.TID, map[int]uint64{}})
	}
	// Each member of a group has a record of its own, in which its value is one of several.
	for _, value := range read.Readout.Values {
		if event, known := t.eventOf[value.ID]; known && event == read.Event || len(read.Readout.Values) == 1 {
			t.list[t.byIDs[key]].Counts[read.Event] += value.Count
		}
	}
	return nil
}
