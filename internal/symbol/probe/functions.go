package probe

import (
	"fmt"
	"slices"

	"github.com/sideband-perf/sideband/internal/symbol/elffile"
)

// Functions returns the names of a program's functions, sorted, as the source or else the linker has them.
func Functions(path string, demangle bool) ([]string, error) {
	binary, err := openProgram(path)
	if err != nil {
		return nil, err
	}
	defer binary.Close()
	var names []string
	for _, f := range binary.functions {
		if demangle {
			f.Name = elffile.Demangled(f.Name)
		}
		names = append(names, f.Name)
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

// NameAt returns the function at an offset in a file, as f or f+8. It returns the offset if none is known.
func NameAt(path string, offset uint64) string {
	if binary, err := openProgram(path); err == nil {
		defer binary.Close()
		for _, f := range binary.functions {
			switch start, ok := binary.offset(f.Start); {
			case ok && start == offset:
				return f.Name
			case ok && offset-start < f.End-f.Start:
				return fmt.Sprintf("%s+%d", f.Name, offset-start)
			}
		}
	}
	return fmt.Sprintf("%#x", offset)
}
