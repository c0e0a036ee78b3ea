package object

import (
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/sideband-perf/sideband/internal/test/testenv"
)

const inliningGo = `package main

var sink int

func inner(i int) { sink += i * sink }

//go:noinline
func outer(i int) { inner(i) }

func main() { outer(sink) }
`

func buildGo(t *testing.T, toolchain string, flags ...string) string {
	t.Helper()
	testenv.NeedHost(t)
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "main.go"), []byte(inliningGo), 0o600); err != nil {
		t.Fatal(err)
	}
	build := exec.Command(testenv.Tool(t, "go"), slices.Concat([]string{"build", "-o", "app"}, flags, []string{"main.go"})...)
	build.Dir = dir
	build.Env = append(os.Environ(), "GOTOOLCHAIN="+toolchain)
	if r := testenv.Try(t, build); r.Status != 0 {
		t.Fatal(r.Stderr)
	}
	return filepath.Join(dir, "app")
}

// inlines reports whether some instruction of a function comes from another.
func inlines(t *testing.T, f *File, holder, inlined string) bool {
	t.Helper()
	symbol := named(t, f, holder)
	for addr := symbol.Start; addr < symbol.End; addr++ {
		if lines := f.Lines(addr); len(lines) == 2 && lines[0].Function == inlined && lines[1].Function == holder {
			return true
		}
	}
	return false
}

// CI names the newest Go that it can get in SIDEBAND_TEST_GO.
func TestInlinedFramesOfEachGo(t *testing.T) {
	for _, toolchain := range []string{"local", os.Getenv("SIDEBAND_TEST_GO")} {
		if toolchain != "" && !inlines(t, open(t, buildGo(t, toolchain, "-ldflags=-s -w")), "main.outer", "main.inner") {
			t.Errorf("toolchain %s: main.inner is not found in main.outer", toolchain)
		}
	}
}

func TestUnknownGoLayout(t *testing.T) {
	for _, hasDWARF := range []bool{true, false} {
		path := buildGo(t, "local", map[bool]string{true: "-ldflags=", false: "-ldflags=-w"}[hasDWARF])
		file := must(elf.Open(path))
		module := file.Section(".go.module")
		data := must(os.ReadFile(path))
		clear(data[module.Offset+38*8 : module.Offset+module.Size])
		_ = file.Close()
		if err := os.WriteFile(path, data, 0o600); err != nil {
			t.Fatal(err)
		}
		s := newTestStore(t, Options{})
		if got := inlines(t, s.File(Key{Path: path}), "main.outer", "main.inner"); got != hasDWARF {
			t.Errorf("with DWARF: %v; main.inner found: %v", hasDWARF, got)
		}
		if !hasDWARF {
			s.wantWarning(t, "inlined functions", "layout")
		}
	}
}
