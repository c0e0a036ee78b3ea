package machine

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"github.com/sideband-perf/sideband/record"
)

// An origin is the record that made a mapping or loaded a program.
type origin struct {
	record record.Record
	serial uint64 // its place among the records that were applied
}

// origins is what a machine keeps only in order to describe itself.
type origins struct {
	applying *origin
	programs map[uint32]*origin // the BPF programs that are loaded, by id
}

// NewDescribing returns a machine that runs nothing, and has [Machine.Describe].
// It keeps the records that it is given, which must not be changed.
func NewDescribing() *Machine {
	m := New()
	m.origins = &origins{programs: map[uint32]*origin{}}
	return m
}

// Follows reports whether records of a type change a machine.
func Follows(t record.Type) bool {
	switch t {
	case record.TypeMmap, record.TypeMmap2, record.TypeComm, record.TypeFork, record.TypeExit,
		record.TypeNamespaces, record.TypeKsymbol, record.TypeBPFEvent, record.TypeCgroup:
		return true
	}
	return false
}

// noteOrigin comes before a record is applied.
func (m *Machine) noteOrigin(r record.Record) {
	o := &origin{r, m.changes}
	m.origins.applying = o
	switch r := r.(type) {
	case *record.Mmap:
		if r.Mode != record.ModeKernel && IsJITDump(r.Path) {
			m.Thread(r.PID, r.TID).Process.dump = o
		}
	case *record.Namespaces:
		m.Thread(r.PID, r.TID).namespaces = r.Links
	case *record.BPFEvent:
		if r.Kind == record.BPFLoad {
			m.origins.programs[r.ProgramID] = o
		} else {
			delete(m.origins.programs, r.ProgramID)
		}
	}
}

// HasProgram reports whether a BPF program is loaded. The machine must be from [NewDescribing].
func (m *Machine) HasProgram(id uint32) bool { return m.origins.programs[id] != nil }

// Describe returns records, with no times, that bring an empty machine to the state of
// this one, which must be from [NewDescribing].
func (m *Machine) Describe() []record.Record {
	records := m.describeKernel()
	threads := slices.SortedFunc(maps.Values(m.threads), func(a, b *Thread) int {
		return cmp.Or(cmp.Compare(a.PID, b.PID), cmp.Compare(a.TID, b.TID))
	})
	for _, t := range threads {
		records = t.describe(records)
	}
	for _, t := range threads {
		if t.Process == t {
			records = t.describeMappings(records)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(m.cgroups)) {
		records = append(records, &record.Cgroup{CgroupID: id, Path: m.cgroups[id]})
	}
	return records
}

// describeKernel repeats the records whole and in their order: the kernel's own has its
// address where an offset would be, and a program's load must follow its functions.
func (m *Machine) describeKernel() (records []record.Record) {
	all := slices.Collect(maps.Values(m.origins.programs))
	for mapping := range m.Kernel.All() {
		all = append(all, mapping.origin)
	}
	slices.SortFunc(all, func(a, b *origin) int { return cmp.Compare(a.serial, b.serial) })
	for _, o := range slices.Compact(all) {
		switch r := o.record.(type) {
		case *record.Mmap:
			records = append(records, timeless(*r))
		case *record.Ksymbol:
			records = append(records, timeless(*r))
		case *record.BPFEvent:
			records = append(records, timeless(*r))
		}
	}
	return records
}

// timeless returns a copy of a record, with an empty stamp.
func timeless[R any, P interface {
	*R
	record.Record
}](r R) P {
	*record.StampOf(P(&r)) = record.Stamp{}
	return &r
}

func (t *Thread) describe(records []record.Record) []record.Record {
	if t.TID != 0 && t.Comm != ":"+strconv.Itoa(int(t.TID)) {
		records = append(records, &record.Comm{PID: t.PID, TID: t.TID, Name: t.Comm})
	}
	if t.namespaces != nil {
		records = append(records, &record.Namespaces{PID: t.PID, TID: t.TID, Links: t.namespaces})
	}
	return records
}

// describeMappings describes what is left of each mapping of a process.
func (t *Thread) describeMappings(records []record.Record) []record.Record {
	// A jitdump describes its process's code even if other mappings have covered it since.
	if t.dump != nil {
		records = append(records, t.asOwn(t.dump))
	}
	for mapping := range t.Space.All() {
		r := t.asOwn(mapping.origin)
		if mapping.origin == t.dump && mapping.End-mapping.Start == r.Len {
			continue
		}
		r.FileOffset += mapping.Start - r.Addr
		r.Addr = mapping.Start
		r.Len = mapping.End - mapping.Start
		records = append(records, r)
	}
	return records
}

// asOwn returns the record of a mapping as the process's, which may have it from an ancestor.
func (t *Thread) asOwn(o *origin) *record.Mmap {
	r := timeless(*o.record.(*record.Mmap))
	r.PID, r.TID = t.PID, t.PID
	return r
}
