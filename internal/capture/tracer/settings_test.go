package tracer

import (
	"encoding/binary"
	"testing"

	"github.com/sideband-perf/sideband/internal/replay/syscalls"
)

func TestEveryCallsMemoryFitsItsPlan(t *testing.T) {
	for _, arch := range []string{"amd64", "arm64"} {
		table, err := syscalls.NewTable(arch)
		if err != nil {
			t.Fatal(err)
		}
		for _, call := range table.Specs {
			p := planOf(call)
			for i, arg := range call.Args {
				planned := arg.Kind == syscalls.Texts && int(p.Argv) == i
				for _, c := range p.Copies {
					planned = planned || c.How != 0 && int(c.Arg) == i
				}
				if planned != (arg.Kind >= syscalls.Text) {
					t.Errorf("%s: the plan of %s is wrong about %s", arch, call.Name, arg.Name)
				}
			}
		}
	}
}

func TestStructuresAgreeWithTheProgram(t *testing.T) {
	spec, err := loadPrograms()
	if err != nil {
		t.Fatal(err)
	}
	for name, sizes := range map[string][2]int{
		"settings": {binary.Size(settings{}), int(spec.Variables["settings"].Size())},
		"task":     {binary.Size(task{}), int(spec.Maps["tasks"].ValueSize)},
		"sum":      {binary.Size(sum{}), int(spec.Maps["sums"].ValueSize)},
		"header":   {binary.Size(syscalls.Header{}), syscalls.HeaderSize},
	} {
		if sizes[0] != sizes[1] {
			t.Errorf("%s has %d bytes in Go, and %d in the program", name, sizes[0], sizes[1])
		}
	}
}
