package inject

import (
	"cmp"
	"errors"
	"slices"

	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/internal/symbol/object"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

var (
	errNoBuildID = errors.New("it has no build id, or is not here. sideband inject -b saves the names of a file without one")
	errGenerated = errors.New("a JIT's code is in no file. sideband inject -b saves its names")
)

// maxBuildID is the most bytes of an id that a record has room for.
const maxBuildID = 20

// AddNames adds the build ids of the files that the samples hit, or with all of every file
// that was mapped, and the symbols that they hit in files and in JITs.
func (s *Survey) AddNames(all bool) {
	var lacking gaps
	keys, hits := s.binaries(all)
	for _, recorded := range keys {
		key := s.list(recorded)
		if hits[recorded] == nil || s.store.Carried(recorded) != nil || s.store.Carried(key) != nil {
			continue
		}
		picker, err := s.store.Pick(key, s.unwinding)
		if err != nil {
			lacking.add(key.Path, err)
			continue
		}
		slices.SortFunc(hits[recorded], func(a, b hit) int { return cmp.Compare(a.position, b.position) })
		for _, h := range hits[recorded] {
			picker.Hit(h.position, h.isReturn)
		}
		s.header.Symbols = append(s.header.Symbols, picker.Take())
	}
	for _, code := range s.jits() {
		if s.carriesJIT(code) {
			continue
		}
		notes, err := s.store.PickJIT(code, s.addresses(code))
		if err != nil {
			lacking.add(code.Name, err)
		}
		s.header.Symbols = append(s.header.Symbols, notes...)
	}
	s.tell("found no symbols to save for", lacking)
}

// list puts a file's build id in the header, and returns the key by which a reader will then know the file.
func (s *Survey) list(recorded object.Key) object.Key {
	key := s.identified(recorded)
	listed, taken := s.listed[key.Path]
	switch {
	case listed == key.BuildID:
		return key
	// Given the vDSO's id, perf would look for it only in its cache. The header has one id for a path.
	case key.Path == "[vdso]", taken, len(key.BuildID) > maxBuildID:
		s.found[recorded] = ""
		return recorded
	}
	id := record.BuildID{Mode: record.ModeKernel, PID: -1, ID: []byte(key.BuildID), Path: key.Path}
	if key.Kind == object.User {
		id.Mode = record.ModeUser
	}
	s.header.BuildIDs = append(s.header.BuildIDs, id)
	s.listed[key.Path] = key.BuildID
	return key
}

// jits returns the generated code of each process that had samples in it.
func (s *Survey) jits() (all []*machine.Object) {
	for o := range s.hits {
		if o.Kind == machine.Anonymous {
			all = append(all, o)
		}
	}
	slices.SortFunc(all, func(a, b *machine.Object) int { return cmp.Compare(a.ID, b.ID) })
	return all
}

func (s *Survey) addresses(code *machine.Object) (all []uint64) {
	for h := range s.hits[code] {
		if h.isReturn {
			h.position--
		}
		all = append(all, h.position)
	}
	return all
}

func (s *Survey) carriesJIT(code *machine.Object) bool {
	return slices.ContainsFunc(s.header.Symbols, func(note perfdata.Symbols) bool {
		isJIT := note.Source == perfdata.FromPerfMap || note.Source == perfdata.FromJITDump
		sameLife := note.Inode.Generation == 0 || note.Inode.Generation == code.Life
		return isJIT && note.PID == code.PID && sameLife && len(note.List) > 0
	})
}
