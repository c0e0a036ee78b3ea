package python

import (
	"io"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sideband-perf/sideband/internal/host/runtimeenv"
	"github.com/sideband-perf/sideband/internal/symbol/mapped"
)

// Chance is how likely a target is to run a Python.
type Chance uint8

// The chances.
const (
	// Unlikely spares the events a BPF program, which makes the kernel drop some samples.
	Unlikely Chance = iota
	// Possible attaches the gate, so that it reaches every task to come.
	Possible
	// Likely also loads the programs, so that they miss nothing of the first Python.
	Likely
)

// ChanceOf judges a target by its programs, and by the command line if it has one.
func ChanceOf(programs, command []string) (chance Chance) {
	for _, program := range programs {
		chance = max(chance, chanceOf(program))
	}
	if chance == Possible && slices.ContainsFunc(command, mentionsPython) {
		return Likely
	}
	return chance
}

func chanceOf(program string) Chance {
	path, err := exec.LookPath(program)
	if err != nil {
		return Unlikely
	}
	target, _ := filepath.EvalSymlinks(path)
	names := []string{filepath.Base(path), filepath.Base(target)}
	if slices.ContainsFunc(names, mayBeInterpreter) {
		return Likely
	}
	script := scriptAt(path)
	switch {
	case mentionsPython(script):
		return Likely
	case script != "", slices.ContainsFunc(names, runtimeenv.IsLauncher):
		return Possible
	}
	return Unlikely
}

func mentionsPython(text string) bool {
	return strings.Contains(text, "python") || strings.Contains(text, ".py")
}

// scriptAt returns the start of a script, or nothing for another file.
func scriptAt(path string) string {
	const enough = 16 << 10
	file, err := mapped.OpenRegular(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	start, _ := io.ReadAll(io.LimitReader(file, enough))
	if !strings.HasPrefix(string(start), "#!") {
		return ""
	}
	return string(start)
}
