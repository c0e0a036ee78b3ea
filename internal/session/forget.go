package session

import (
	"maps"

	"github.com/sideband-perf/sideband/internal/machine"
	"github.com/sideband-perf/sideband/internal/stack"
)

// Over returns a session that names the stacks of another table, a subset of its own.
// It serves until the next Forget.
func (s *Session) Over(stacks *stack.Table) *Session {
	over := *s
	over.Stacks = stacks
	return &over
}

// spareFiles is how many files that are no longer needed may stay loaded and open.
const spareFiles = 256

// Forget bounds a session that runs without end. It drops the threads that are gone, and
// all else but what it takes to name the stacks of Stacks, of shown, and of samples to come.
// Afterwards the source may drop old BPF programs and BTF from its header.
func (s *Session) Forget(gone []*machine.Thread, shown *stack.Table, options Options) error {
	keep := map[*machine.Object]bool{}
	for _, table := range []*stack.Table{s.Stacks, shown} {
		for _, l := range table.Locations() {
			if l.Object != nil {
				keep[l.Object] = true
			}
		}
	}
	sampled := 0
	for o := range keep {
		if o.Kind != machine.Generated {
			sampled++
		}
	}
	code := maps.Clone(keep)
	s.Machine.Mapped(code)
	for o := range code {
		if o.Kind == machine.Generated && s.file(o) == nil {
			delete(s.files, o) // its program may be yet to come
		}
	}
	s.Machine.Sweep(gone, keep)
	for _, t := range gone {
		delete(s.waiting, t.TID)
	}

	// A namer is its caches. A new one inherits what costs much, or could not be had again.
	old := s.namer
	old.stopWarming()
	old.loading.Wait()
	s.namer, s.endings, s.unwinder, s.tables = newNamer(s.source, s.Machine, options), endings{}, nil, nil
	s.Stacks.CodeTime = s.codeTime
	old.Store.ForgetJITs()
	replace := old.Store.Files() > sampled+spareFiles
	for o, file := range old.files {
		if keep[o] && (o.Kind == machine.Generated || !replace) {
			s.files[o] = file
		}
	}
	if replace {
		return old.Store.Discard()
	}
	s.Store = old.Store
	return nil
}
