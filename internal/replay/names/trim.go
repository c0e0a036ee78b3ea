package names

import (
	"maps"
	"slices"

	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/internal/symbol/object"
	"github.com/sideband-perf/sideband/record"
)

// spareFiles is how many files that are no longer needed may stay loaded.
const spareFiles = 256

// Trim bounds the namer of a live recording, which carries no symbols. It keeps what it takes
// to name the objects in use and the kernel's present code. Anything else is looked up again
// if it is hit again, and so are the files of JITs, which may have grown.
func (n *Namer) Trim(inUse map[*machine.Object]bool) error {
	n.loaders.stop()
	n.mu.Lock()
	defer n.mu.Unlock()
	files, tables := 0, 0
	for o := range inUse {
		if o.Kind == machine.Generated {
			n.findFile(o) // Its program is about to go.
		} else {
			files++
		}
	}
	for o, e := range n.objects {
		if e.table != nil && !inUse[o] {
			tables++
		}
	}
	n.bpf.trim(n.stillLoaded)
	n.bpf.kept = len(n.bpf.byID)
	n.store.ForgetJITs()
	replace := n.store.Files()+tables > files+spareFiles
	maps.DeleteFunc(n.objects, func(o *machine.Object, e *entry) bool {
		if o.Kind == machine.Generated {
			return !inUse[o]
		}
		return replace || !inUse[o] && e.table == nil
	})
	if !replace {
		return nil
	}
	old := n.retired
	n.retired, n.store = n.store, object.NewStore(n.options)
	if old == nil {
		return nil
	}
	return old.Discard()
}

// stillLoaded reports whether the kernel has a program's code.
func (n *Namer) stillLoaded(p *record.BPFProgram) bool {
	return slices.ContainsFunc(p.Functions, func(f record.BPFFunction) bool {
		o, _ := n.kernel.Find(f.Addr)
		return o != nil && o.Kind == machine.Generated && n.bpf.of(o, n.machine) == p
	})
}

// Crowded reports whether so much has come in that it is time to Trim.
func (n *Namer) Crowded(inUse int) bool {
	n.mu.RLock()
	defer n.mu.RUnlock()
	return len(n.objects)+len(n.bpf.byID) > 2*(inUse+recentPrograms)+n.bpf.kept
}
