//go:build linux

package meter

import (
	"errors"
	"io/fs"

	"github.com/cilium/ebpf"
)

// Why the kernel's statistics lack runs of a program. Both kinds of run are charged to the caller.
const (
	Replaces   = "the kernel counts a freplace program's runs as its target's"
	TailCalled = "the kernel counts runs that a tail call starts as the caller's"
)

// TailCalls finds the programs that a tail call can start. The zero value is ready for use.
type TailCalls struct {
	arrays []ebpf.MapID // of programs
	newest ebpf.MapID   // ids only grow, so each map's type is read once
}

// Targets returns the programs that are in any array of programs now.
func (t *TailCalls) Targets() (map[ebpf.ProgramID]bool, error) {
	for {
		id, err := ebpf.MapGetNextID(t.newest)
		if errors.Is(err, fs.ErrNotExist) {
			break
		} else if err != nil {
			return nil, Explain("list BPF maps", err)
		}
		t.arrays = append(t.arrays, id)
		t.newest = id
	}
	targets := map[ebpf.ProgramID]bool{}
	var arrays []ebpf.MapID
	for _, id := range t.arrays {
		if addTargets(id, targets) {
			arrays = append(arrays, id)
		}
	}
	t.arrays = arrays
	return targets, nil
}

// addTargets reports whether the map is an array of programs that can be read.
func addTargets(id ebpf.MapID, targets map[ebpf.ProgramID]bool) bool {
	array, err := ebpf.NewMapFromID(id)
	if err != nil {
		return false
	}
	defer array.Close()
	if array.Type() != ebpf.ProgramArray {
		return false
	}
	for slot := range array.MaxEntries() {
		var program uint32
		if array.Lookup(slot, &program) == nil {
			targets[ebpf.ProgramID(program)] = true
		}
	}
	return true
}
