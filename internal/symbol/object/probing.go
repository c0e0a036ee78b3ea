package object

import (
	"github.com/sideband-perf/sideband/internal/symbol/elffile"
	"github.com/sideband-perf/sideband/internal/symbol/unwind"
)

// RunningVMLinux returns the path of the running kernel's ELF image, or "" if none is installed.
func RunningVMLinux() string {
	s := NewRunningStore()
	defer s.Close()
	id, _ := KernelBuildID() // without one, no file matches
	if m := s.findVMLinux(Key{BuildID: string(id)}); m != nil {
		return m.Path
	}
	return ""
}

// UnwindingOfImage returns the table of an open file, or nil if it is of no use.
func UnwindingOfImage(m *elffile.Image) *unwind.Table {
	table, _ := unwindingTable(m, func() []byte { // What is damaged is left out of it.
		s := NewStore(Options{})
		defer s.Close()
		return s.debugFrames(m, m.Path)
	})
	return table
}
