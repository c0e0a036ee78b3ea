package object

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/sideband-perf/sideband/internal/symbol/mapped"
	"github.com/sideband-perf/sideband/internal/test/testenv"
)

func TestSplitDWARF(t *testing.T) {
	const source = `static volatile int sink;
static inline __attribute__((always_inline)) void %[1]s_inlined(int n) { for (int i = 0; i < n; i++) sink += i; }
int %[1]s(int n) { if (n > 9) %[1]s_inlined(n); return sink; }`
	for _, build := range []string{"gcc -gdwarf-4", "gcc -gdwarf-5", "clang -gdwarf-5"} {
		dir := t.TempDir()
		shell := func(line string) {
			cmd := exec.Command("sh", "-c", line)
			cmd.Dir = dir
			if r := testenv.Try(t, cmd); r.Status != 0 {
				t.Fatalf("%s: %s", line, r.Stderr)
			}
		}
		testenv.Tool(t, "clang")
		for _, name := range []string{"a", "b"} {
			if err := os.WriteFile(filepath.Join(dir, name+".c"), fmt.Appendf(nil, source, name), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		shell(build + " -O2 -fPIC -gsplit-dwarf -c a.c b.c && gcc -shared a.o b.o -o lib.so")
		pack := "timeout 20 " + testenv.Tool(t, "llvm-dwp") + " a.dwo b.dwo -o lib.so.dwp && rm *.dwo"
		steps := []string{"true", pack, "rm *.dwp"}
		for i, step := range steps {
			shell(step)
			s := newTestStore(t, Options{})
			f := s.File(Key{Path: filepath.Join(dir, "lib.so")})
			want := i < len(steps)-1
			if inlines(t, f, "a", "a_inlined") != want || inlines(t, f, "b", "b_inlined") != want {
				t.Errorf("%s, after %s: inlined functions should be found: %v; warnings: %q", build, step, want, s.warnings)
			}
			if !want {
				s.wantWarning(t, "a.dwo")
			}
		}
	}
}

func TestStrippedFunctionsHaveBounds(t *testing.T) {
	path := compile(t)
	want := named(t, open(t, path), "hidden")
	want.Name = fmt.Sprintf("[program+%#x]", want.Start)
	testenv.Run(t, testenv.Tool(t, "strip"), path)
	f := open(t, path)
	for addr := want.Start; addr < want.End; addr++ {
		if got, _ := f.Symbol(addr); got != want {
			t.Errorf("%#x is in %v, want %v", addr, got, want)
		}
	}
	if code, err := f.Code(want); uint64(len(code)) != want.End-want.Start {
		t.Errorf("it has %d bytes of code: %v", len(code), err)
	}
}

func TestNoSectionHeaders(t *testing.T) {
	for _, style := range []string{"gnu", "sysv"} {
		path := testenv.Compile(t, "a.c", hiddenSource, "-shared", "-fPIC", "-Wl,--hash-style="+style)
		whole := open(t, path)
		want := []Symbol{named(t, whole, "shown"), named(t, whole, "main")}
		testenv.Run(t, testenv.Tool(t, "llvm-objcopy"), "--strip-sections", path, path+".bare")
		for _, symbol := range want {
			if got, _ := open(t, path+".bare").Symbol(symbol.Start); got != symbol {
				t.Errorf("with a %s hash table: got %v, want %v", style, got, symbol)
			}
		}
	}
}

func TestUnreadableDebugFile(t *testing.T) {
	path := compile(t)
	objcopy := testenv.Tool(t, "objcopy")
	testenv.Run(t, objcopy, "--only-keep-debug", path, path+".dbg")
	testenv.Run(t, objcopy, "--strip-all", "--add-gnu-debuglink="+path+".dbg", path)
	// Root reads a file whatever its mode, but not one that is cut short.
	if err := os.Truncate(path+".dbg", 100); err != nil {
		t.Fatal(err)
	}
	s := newTestStore(t, Options{})
	s.File(Key{Path: path}).Symbols()
	s.wantWarning(t, "debug file", path+".dbg")
}

func TestOverwrittenFileIsNotPicked(t *testing.T) {
	path, next := compile(t), compile(t, "-O0")
	key := keyOf(t, path)
	file := must(mapped.Open(func() (*os.File, error) { return os.Open(path) }))
	defer file.Close()
	put(t, next, path)
	if _, err := PickFile(file, key, "", false); err == nil {
		t.Error("the new file's symbols were picked under the old build id")
	}
}
