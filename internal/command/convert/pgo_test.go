package convert_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/test/testenv"
)

// The compiler finds a call by its distance from the caller's first line.
const optimised = `package main

var sink int

//go:noinline
func leaf(n int) {
	for i := range n {
		sink += i * sink
	}
}

func inlined() {
	leaf(100000)
}

func main() {
	for range 1000 {
		inlined()
	}
}
`

func TestPprofDrivesGosOptimiser(t *testing.T) {
	testenv.NeedHost(t)
	testenv.NeedRoot(t)
	dir := t.TempDir()
	path := func(name string) string { return filepath.Join(dir, name) }
	if err := os.WriteFile(path("main.go"), []byte(optimised), 0o600); err != nil {
		t.Fatal(err)
	}
	goTool, sideband := testenv.Tool(t, "go"), testenv.Sideband(t)
	testenv.Run(t, goTool, "build", "-o", path("app"), path("main.go"))
	testenv.Run(t, sideband, "record", "-e", "cpu-clock", "--call-graph", "unwind", "-o", path("data"), path("app"))
	testenv.Run(t, sideband, "convert", "-i", path("data"), "--to", "pprof", "-o", path("cpu.pprof"))
	edges := testenv.Run(t, goTool, "tool", "preprofile", "-i", path("cpu.pprof")).Stdout
	if !regexp.MustCompile(`(?m)^main\.inlined\nmain\.leaf\n1 \d+$`).MatchString(edges) {
		t.Errorf("the call from inlined to leaf is not one line into its caller:\n%s", edges)
	}
	raw := testenv.Run(t, goTool, "tool", "pprof", "-raw", path("cpu.pprof")).Stdout
	if strings.Contains(raw, ".abi0") || !strings.Contains(raw, " runtime.goexit ") {
		t.Errorf("the assembly function runtime.goexit is not named as Go names it:\n%s", raw)
	}
}
