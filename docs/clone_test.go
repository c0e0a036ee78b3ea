package docs

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/sideband-perf/sideband/internal/test/testenv"
)

// buildPrograms returns a folder of the programs that the guides assume, which every user can run.
func buildPrograms(t *testing.T) string {
	dir := publicDir(t)
	cp, goTool := testenv.Tool(t, "cp"), testenv.Tool(t, "go")
	testenv.Run(t, cp, testenv.Sideband(t), testenv.Program(t, "internal/test/prog/bpfload"), dir)
	testenv.Run(t, goTool, "build", "-o", filepath.Join(dir, "before"), visitors)

	source := read(t, visitors)
	for _, b := range blocksOf(read(t, "guides/first-profile.md")) {
		if b.language == "diff" {
			source = b.patched(t, source)
		}
	}
	fixed := filepath.Join(t.TempDir(), "main.go")
	write(t, fixed, source)
	testenv.Run(t, goTool, "build", "-o", filepath.Join(dir, "after"), fixed)

	write(t, filepath.Join(dir, "loader"), "#!/bin/sh\nexec ./bpfload -burn 200ms\n")
	write(t, filepath.Join(dir, "server"), "#!/bin/sh\nwhile :; do :; done\n")
	return dir
}

// newClone returns a folder that stands for a reader's clone: it has the programs, and a
// copy of the examples that builds against this checkout.
func newClone(t *testing.T, programs string) string {
	dir := publicDir(t)
	entries, err := os.ReadDir(programs)
	if err != nil {
		t.Fatal(err)
	}
	for _, entry := range entries {
		link(t, filepath.Join(programs, entry.Name()), filepath.Join(dir, entry.Name()))
	}
	if err := os.CopyFS(filepath.Join(dir, "docs", "examples"), os.DirFS("examples")); err != nil {
		t.Fatal(err)
	}
	checkout, err := filepath.Abs("..")
	if err != nil {
		t.Fatal(err)
	}
	write(t, filepath.Join(dir, "go.mod"), "module clone\n\ngo 1.26.0\n")
	write(t, filepath.Join(dir, "go.work"), "go 1.26.0\n\nuse .\nuse \""+checkout+"\"\n")
	return dir
}

// publicDir is t.TempDir for every user.
func publicDir(t *testing.T) string {
	dir, err := os.MkdirTemp("", "sideband-guide")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	if err := os.Chmod(dir, 0o777); err != nil {
		t.Fatal(err)
	}
	return dir
}

func lookUp(t *testing.T, program string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err != nil {
		t.Fatal(err)
	}
	return path
}

func link(t *testing.T, target, name string) {
	t.Helper()
	if err := os.Symlink(target, name); err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// write makes a file that can also be run as a script.
func write(t *testing.T, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o755); err != nil {
		t.Fatal(err)
	}
}
