package recorder

import (
	"cmp"
	"os"
	"slices"

	"github.com/sideband-perf/sideband/internal/sorting"
	"github.com/sideband-perf/sideband/perf"
	"github.com/sideband-perf/sideband/record"
)

// codeTracker follows the code that the kernel makes at run time: BPF programs,
// their trampolines, and probes. Anybody's program can run in the target, so it
// listens on every CPU. Its records are encoded anew as the metadata event's, which
// also drops the garbage that many kernels append when several events listen.
type codeTracker struct {
	list   *perf.List
	layout *record.Layout

	// What was described as already there. The kernel reports it again if it came
	// between the opening of the list and that description.
	symbols  map[symbolKey]bool
	programs map[uint32]bool

	own []uint32 // the watcher's programs
}

type symbolKey struct {
	addr uint64
	name string
}

func (r *Recorder) trackCode() {
	flags := record.FlagKsymbol | record.FlagBPFEvent
	if r.options.NoBPF {
		flags = record.FlagKsymbol
	}
	if r.options.NoBPF && !r.samplesKernel() {
		return
	}
	specs := dummy(r.events[r.metadataEvent()].Spec, flags)
	code, err := openCodeTracker(perf.Target{}, specs, perf.Options{})
	if err != nil && r.samplesKernel() {
		// What the target loads itself can be seen without privilege.
		code, err = openCodeTracker(r.target, specs, perf.Options{NoInherit: r.options.NoInherit})
		if err != nil {
			r.notice("samples in code that the kernel loads later will have no names: %v", err)
		}
	}
	r.code = code
}

func openCodeTracker(target perf.Target, specs []record.Spec, options perf.Options) (*codeTracker, error) {
	list, err := perf.Open(target, specs, options)
	if err != nil {
		return nil, err
	}
	c := &codeTracker{list: list, symbols: make(map[symbolKey]bool), programs: make(map[uint32]bool)}
	if _, err = mapAtMost(list, metadataPages()); err == nil {
		c.layout, err = list.Layout()
	}
	if err == nil {
		err = list.Enable()
	}
	if err != nil {
		_ = list.Close()
		return nil, err
	}
	return c, nil
}

// described notes a record of what was there at the start.
func (c *codeTracker) described(rec record.Record) {
	switch rec := rec.(type) {
	case *record.Ksymbol:
		c.symbols[symbolKey{rec.Addr, rec.Name}] = true
	case *record.BPFEvent:
		c.programs[rec.ProgramID] = true
	}
}

// wanted reports whether a record is news. It must get them in time order.
func (c *codeTracker) wanted(rec record.Record) bool {
	switch rec := rec.(type) {
	case *record.Ksymbol:
		key := symbolKey{rec.Addr, rec.Name}
		repeated := c.symbols[key] && !rec.Removed
		delete(c.symbols, key)
		return !repeated
	case *record.BPFEvent:
		// The watcher's own programs keep their symbols, for they run in the target too.
		// An unload is ours by its id alone: the watcher may be the last to close anybody's program.
		if rec.Kind == record.BPFLoad && int(rec.PID) == os.Getpid() {
			c.own = append(c.own, rec.ProgramID)
		}
		return !slices.Contains(c.own, rec.ProgramID) && (rec.Kind != record.BPFLoad || !c.programs[rec.ProgramID])
	}
	return true
}

func stampOf(rec record.Record) *record.Stamp {
	switch rec := rec.(type) {
	case *record.Ksymbol:
		return &rec.Stamp
	case *record.BPFEvent:
		return &rec.Stamp
	case *record.Lost:
		return &rec.Stamp
	}
	return nil
}

// take returns what the rings hold, in time order.
func (c *codeTracker) take() ([]record.Record, error) {
	var records []record.Record
	for _, ring := range c.list.Rings() {
		for raw, err := range ring.Records() {
			if err != nil {
				return nil, err
			}
			rec, err := c.layout.Decode(raw)
			if err != nil {
				return nil, err
			}
			if stampOf(rec) != nil {
				records = append(records, rec)
			}
		}
	}
	sorting.Stable(records, func(a, b record.Record) int {
		return cmp.Compare(stampOf(a).Time, stampOf(b).Time)
	})
	records = slices.DeleteFunc(records, func(rec record.Record) bool { return !c.wanted(rec) })
	clear(c.symbols) // any later symbol is a new one, even at the same address
	return records, nil
}

func (r *Recorder) drainCode() error {
	if r.captureErr != nil || r.code == nil {
		return r.captureErr
	}
	records, err := r.code.take()
	for _, rec := range records {
		stamp := stampOf(rec)
		stamp.Event, stamp.ID = r.metadataEvent(), 0
		r.redescribing.floor = max(r.redescribing.floor, stamp.Time)
		if lost, ok := rec.(*record.Lost); ok {
			err = r.writeMetadataLoss(stamp.Time, lost.Count)
		} else {
			err = r.write(rec)
		}
		if err != nil {
			break
		}
	}
	return err
}
