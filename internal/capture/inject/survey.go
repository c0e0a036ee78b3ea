// Package inject makes a finished recording, such as one of perf's, readable on other machines.
// It adds the build ids and the symbols that sideband's own recorder would have saved, or gathers
// the binaries themselves.
package inject

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sideband-perf/sideband/internal/capture/carry"
	"github.com/sideband-perf/sideband/internal/replay"
	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/internal/replay/names"
	"github.com/sideband-perf/sideband/internal/sorting"
	"github.com/sideband-perf/sideband/internal/symbol/buildcache"
	"github.com/sideband-perf/sideband/internal/symbol/mapped"
	"github.com/sideband-perf/sideband/internal/symbol/object"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

// A hit is a position in an object.
type hit struct {
	position uint64
	isReturn bool
}

// Survey is what one pass over a recording has found. The caller closes it.
type Survey struct {
	events    []perfdata.Event
	header    perfdata.Header // with what has been added
	store     *object.Store
	notice    func(string)
	unwinding bool // the samples have stack dumps
	monotonic bool // they are timed by CLOCK_MONOTONIC

	hits   map[*machine.Object]map[hit]bool
	mapped map[object.Key]bool   // the user-space files
	listed map[string]string     // the header's build ids, by path
	found  map[object.Key]string // build ids, by the key of a mapping that has none
	jitted []*record.Mmap        // to be added, in time order
}

// Read passes over a recording, and notes what it maps and what its samples hit.
// Files are found by options, whose Warn is told of those that are missing.
func Read(r *perfdata.Reader, options object.Options) (*Survey, error) {
	s := &Survey{
		hits: map[*machine.Object]map[hit]bool{}, mapped: map[object.Key]bool{},
		listed: map[string]string{}, found: map[object.Key]string{},
	}
	visitor := carry.Visitor{Hit: s.addHit}
	mappings := func(t record.Type) bool { return t == record.TypeMmap || t == record.TypeMmap2 }
	for b, err := range replay.New(r, replay.Options{Records: mappings}).Batches() {
		if err != nil {
			return nil, err
		}
		for i := range b.Events {
			if e := &b.Events[i]; e.Other == nil {
				visitor.Visit(e)
			} else if m, ok := e.Other.Record.(*record.Mmap); ok {
				s.addMapping(m)
			}
		}
	}
	s.events, s.header = slices.Clone(r.Events()), *r.Header()
	s.unwinding = replay.AnyHas(r.Layout().Attrs(), record.SampleStackUser)
	s.monotonic = replay.AnyMonotonic(r.Layout().Attrs())
	for _, id := range slices.Backward(s.header.BuildIDs) { // The first of a path counts.
		s.listed[names.ListedPath(&id)] = string(id.ID)
	}
	options.Release, options.Arch, options.Host = s.header.OSRelease, s.header.Arch, s.header.Hostname
	options.Monotonic = s.monotonic
	if !r.Info().Pipe {
		options.Written = r.Info().Modified
	}
	s.store, s.notice = object.NewStore(options), options.Warn
	for _, note := range s.header.Symbols {
		s.store.Carry(note)
	}
	return s, nil
}

// Close closes the files that were found.
func (s *Survey) Close() error { return s.store.Close() }

func (s *Survey) addHit(_ *machine.Task, m *machine.Mapping, addr uint64, isReturn bool) {
	if s.hits[m.Object] == nil {
		s.hits[m.Object] = map[hit]bool{}
	}
	s.hits[m.Object][hit{addr - m.Start + m.Position, isReturn}] = true
}

func (s *Survey) addMapping(m *record.Mmap) {
	if key, ok := keyOfMapping(m); ok {
		s.mapped[key] = true
	}
}

// keyOfMapping returns the key of a user-space file, as [object.KeyOf] would.
func keyOfMapping(m *record.Mmap) (object.Key, bool) {
	key := object.Key{Path: m.Path, BuildID: string(m.BuildID), Inode: perfdata.Inode(machine.InodeOf(m))}
	return key, m.Mode == record.ModeUser && !m.Data && isBinary(key) && !machine.IsJITMemory(m)
}

func isBinary(key object.Key) bool {
	return key.Kind != object.User || key.Path == "[vdso]" || mapped.IsFile(key.Path) && !machine.IsJITDump(key.Path)
}

// binaries returns the hits in each file, and with all the files that were only mapped too.
func (s *Survey) binaries(all bool) (keys []object.Key, hits map[object.Key][]hit) {
	hits = map[object.Key][]hit{}
	for o, positions := range s.hits {
		isFile := o.Kind == machine.File || o.Kind == machine.Kernel || o.Kind == machine.Module
		if key := object.KeyOf(o); isFile && isBinary(key) {
			hits[key] = slices.AppendSeq(hits[key], maps.Keys(positions))
		}
	}
	keys = slices.Collect(maps.Keys(hits))
	for key := range s.mapped {
		if all && hits[key] == nil {
			keys = append(keys, key)
		}
	}
	sorting.Stable(keys, func(a, b object.Key) int {
		return cmp.Or(cmp.Compare(a.Path, b.Path), cmp.Compare(a.BuildID, b.BuildID), cmp.Compare(a.Inode.Number, b.Inode.Number))
	})
	return keys, hits
}

// identified returns a key with its build id, from wherever that can be had, or else as it is.
func (s *Survey) identified(key object.Key) object.Key {
	if key.BuildID != "" {
		return key
	}
	id, known := s.found[key]
	if !known {
		id = s.listed[key.Path]
		if id == "" {
			id = s.store.Identify(key)
		}
		s.found[key] = id
	}
	if id != "" {
		key.BuildID, key.Inode = id, perfdata.Inode{}
	}
	return key
}

// Binaries returns the files that the samples hit, or with all every one that was mapped, as
// entries of a cache. They are good until Close. A notice tells of what no cache can hold.
func (s *Survey) Binaries(all bool) []buildcache.Entry {
	var entries []buildcache.Entry
	var lacking gaps
	seen := map[string]bool{}
	keys, _ := s.binaries(all)
	for _, key := range keys {
		key = s.identified(key)
		if len(key.BuildID) < buildcache.MinID {
			lacking.add(key.Path, errNoBuildID)
			continue
		}
		if seen[key.BuildID] {
			continue
		}
		files, err := s.store.CacheFiles(key)
		if err != nil {
			lacking.add(key.Path, err)
			continue
		}
		seen[key.BuildID] = true
		entries = append(entries, buildcache.Entry{ID: key.BuildID, Path: key.Path, Files: files})
	}
	for _, code := range s.jits() {
		if !s.carriesJIT(code) {
			lacking.add(code.Name, errGenerated)
		}
	}
	s.tell("left out", lacking)
	return entries
}

// BuildIDs returns the ids that the recording itself gives for its files, as entries without files.
func (s *Survey) BuildIDs() []buildcache.Entry {
	var entries []buildcache.Entry
	keys, _ := s.binaries(true)
	for _, key := range keys {
		if id := cmp.Or(key.BuildID, s.listed[key.Path]); id != "" {
			entries = append(entries, buildcache.Entry{ID: id, Path: key.Path})
		}
	}
	return entries
}

// gaps lists what could not be had, and why.
type gaps []string

func (g *gaps) add(name string, err error) {
	why, _, _ := strings.Cut(err.Error(), "\n") // The rest is advice for report.
	*g = append(*g, fmt.Sprintf("%s: %s", name, strings.TrimSuffix(why, ".")))
}

func (s *Survey) tell(what string, g gaps) {
	const most = 5
	if len(g) == 0 || s.notice == nil {
		return
	}
	if len(g) > most {
		g = append(g[:most], fmt.Sprintf("and %d more", len(g)-most))
	}
	s.notice(what + ":\n  " + strings.Join(g, "\n  "))
}
