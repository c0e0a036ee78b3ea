package recorder

import (
	"github.com/sideband-perf/sideband/internal/host/synth"
	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/internal/symbol/mapped"
	"github.com/sideband-perf/sideband/internal/symbol/object"
	"github.com/sideband-perf/sideband/internal/symbol/unwind"
)

// unwindTables reads the unwind tables of the files that a running target has mapped.
// It is safe for concurrent use.
type unwindTables struct {
	holder mapped.Holder
	tables mapped.Tables[*unwind.Table]
	dumps  mapped.Tables[*object.GrowingDump]
}

func newUnwindTables() *unwindTables {
	t := new(unwindTables)
	// A table goes on reading code from its file, so it lasts no longer than that is held.
	t.holder.Opened = func(key mapped.Key, _ *mapped.File) { t.drop(key) }
	t.holder.Released = t.drop
	return t
}

func (t *unwindTables) drop(key mapped.Key) {
	t.tables.Drop(key)
	t.dumps.Drop(key)
}

// generated returns the table that the jitdump of some generated code has for an address so far, or nil.
func (t *unwindTables) generated(code *machine.Object, addr, monotonic uint64) *unwind.Table {
	key := mapped.KeyOf(code.Dump())
	dump := t.dumps.Get(key, func() (*object.GrowingDump, int) {
		file, err := t.holder.Open(mapped.Mapping{Key: key, PID: code.PID, TID: code.PID})
		if err != nil {
			return nil, 0
		}
		return object.NewGrowingDump(file), int(file.Info().Size())
	})
	if dump == nil {
		return nil
	}
	return dump.Unwinding(addr, monotonic)
}

// table returns nil if there is none. Frame pointers then lead on, and a stack that ends there says why.
func (t *unwindTables) table(o *machine.Object) *unwind.Table {
	key := mapped.KeyOf(o)
	return t.tables.Get(key, func() (*unwind.Table, int) {
		if o.Path == synth.VDSOName {
			store := object.NewRunningStore()
			defer store.Close() // Our own vDSO is read from memory.
			table, _ := store.Unwinding(object.KeyOf(o))
			return table, 0
		}
		if !mapped.IsFile(o.Path) {
			return nil, 0
		}
		file, err := t.holder.Open(mapped.Mapping{Key: key, PID: o.PID, TID: o.PID})
		if err != nil {
			return nil, 0
		}
		return object.UnwindingOf(file, key.BuildID)
	})
}

func (t *unwindTables) close() {
	t.holder.Close()
	t.tables.Clear()
	t.dumps.Clear()
}
