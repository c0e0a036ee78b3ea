// Package buildids lists the binaries of a recording with their build ids.
package buildids

import (
	"slices"
	"strings"

	"github.com/sideband-perf/sideband/internal/replay"
	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/record"
)

// Binary is a mapped file. Its ID is raw bytes, and empty if the recording has none for it.
type Binary struct {
	Path, ID string
}

func binaryAt(path, id string) Binary {
	if strings.HasPrefix(path, machine.KernelName) {
		path = machine.KernelName // without the name of its reference symbol
	}
	return Binary{path, id}
}

// Source is a recording.
type Source interface {
	replay.Source
	replay.Describer
}

// List returns the binaries that have a build id, or with withHits those that have
// samples. For a recording with no ids at all it returns the latter, as perf does.
func List(source Source, withHits bool) ([]Binary, error) {
	found := findings{hit: map[Binary]bool{}, objects: map[*machine.Object]bool{}}
	mappings := func(t record.Type) bool { return t == record.TypeMmap || t == record.TypeMmap2 }
	for b, err := range replay.New(source, replay.Options{Records: mappings, NoStacks: true}).Batches() {
		if err != nil {
			return nil, err
		}
		for i := range b.Events {
			found.add(&b.Events[i])
		}
	}
	all := found.withHeader(source.Header().BuildIDs)
	withHits = withHits || !slices.ContainsFunc(all, func(b Binary) bool { return b.ID != "" })
	return slices.DeleteFunc(all, func(b Binary) bool {
		if withHits {
			return !found.hit[b]
		}
		return b.ID == ""
	}), nil
}

// findings is what the records tell.
type findings struct {
	mapped  []Binary // each once, in order
	hit     map[Binary]bool
	objects map[*machine.Object]bool // those that were hit
}

func (f *findings) add(e *replay.Event) {
	if e.Other == nil {
		f.addSample(e)
	} else if m, ok := e.Other.Record.(*record.Mmap); ok {
		f.addMapping(m)
	}
}

func (f *findings) addMapping(m *record.Mmap) {
	b := binaryAt(m.Path, string(m.BuildID))
	if _, seen := f.hit[b]; !seen {
		f.mapped = append(f.mapped, b)
		f.hit[b] = false
	}
}

func (f *findings) addSample(e *replay.Event) {
	o, _ := e.Task.Space(e.Mode).Find(e.IP)
	if o == nil || f.objects[o] {
		return
	}
	f.objects[o] = true
	switch o.Kind {
	case machine.Kernel:
		f.hit[Binary{machine.KernelName, o.BuildID}] = true
	case machine.File, machine.Module:
		f.hit[Binary{o.Path, o.BuildID}] = true
	}
}

// withHeader returns the header's binaries, and then the mapped ones that it lacks.
func (f *findings) withHeader(ids []record.BuildID) (all []Binary) {
	listed := map[Binary]bool{}
	for _, id := range ids {
		b := binaryAt(id.Path, string(id.ID))
		unnamed := Binary{Path: b.Path} // A mapping without an id has the header's.
		if !listed[b] {
			all = append(all, b)
		}
		listed[b], listed[unnamed] = true, true
		f.hit[b] = f.hit[b] || f.hit[unnamed]
	}
	for _, b := range f.mapped {
		if !listed[b] {
			all = append(all, b)
		}
	}
	return all
}
