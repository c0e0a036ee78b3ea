package object

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/sideband-perf/sideband/internal/test/testenv"
)

const hiddenSource = `
static __attribute__((noinline)) int hidden(int x) { return x * 3; }
int shown(int x) { return hidden(x) + 1; }
int main(int n, char **v) { return shown(n); }`

func hasSymbol(f *File, name string) bool {
	return slices.ContainsFunc(f.Symbols(), func(s Symbol) bool { return s.Name == name })
}

func TestMiniDebugInfo(t *testing.T) {
	binary, objcopy := testenv.Compile(t, "a.c", hiddenSource), testenv.Tool(t, "objcopy")
	testenv.Run(t, objcopy, "--only-keep-debug", binary, binary+".mini")
	testenv.Run(t, testenv.Tool(t, "xz"), binary+".mini")
	testenv.Run(t, objcopy, "--strip-all", binary, binary+".bare")
	testenv.Run(t, objcopy, "--add-section", ".gnu_debugdata="+binary+".mini.xz", binary+".bare", binary)
	s := NewStore(Options{})
	defer s.Close()
	if !hasSymbol(s.File(Key{Path: binary}), "hidden") || hasSymbol(s.File(Key{Path: binary + ".bare"}), "hidden") {
		t.Error("hidden should be named by the MiniDebugInfo, and only by that")
	}
}

func TestModuleFile(t *testing.T) {
	root := t.TempDir()
	dir := filepath.Join(root, "lib/modules/1.0")
	module := filepath.Join(dir, "a-b.ko")
	if err := os.MkdirAll(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	testenv.Run(t, testenv.Tool(t, "ld"), "-r", "--build-id=0x0102", "-o", module, testenv.Compile(t, "a.c", hiddenSource, "-c", "-O0"))
	testenv.Run(t, testenv.Tool(t, "xz"), module)
	if err := os.WriteFile(filepath.Join(dir, "modules.dep"), []byte("x.ko:\na-b.ko.xz: x.ko\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	s := NewStore(Options{SymFS: root, Release: "1.0"})
	defer s.Close()
	for id, want := range map[string]string{"\x01\x02": "hidden", "\x01\x03": ""} {
		f := s.File(Key{Kind: Module, Path: "[a_b]", BuildID: id})
		if symbol, _ := f.Symbol(f.Address(1)); symbol.Name != want {
			t.Errorf("build id %x: got %q, want %q", id, symbol.Name, want)
		}
	}
}

func TestDwzFile(t *testing.T) {
	const source = `
volatile int sink;
struct big { long a, b, c, d, e, f, g, h; } shared;
static inline __attribute__((always_inline)) void inlined_in_both(struct big *b) { sink = b->a; }
int main(void) { inlined_in_both(&shared); return 0; }`
	for _, flags := range [][]string{nil, {"--dwarf-5"}} {
		first, dir := testenv.Compile(t, "a.c", source, "-g", "-O2"), t.TempDir()
		second, common := filepath.Join(dir, "second"), filepath.Join(dir, "common")
		testenv.Run(t, "cp", first, second)
		testenv.Run(t, testenv.Tool(t, "dwz"), append(flags, "-r", "-m", common, first, second)...)
		for _, want := range []string{"inlined_in_both", ""} {
			warnings := 0
			s := NewStore(Options{Warn: func(string) { warnings++ }})
			f := s.File(Key{Path: second})
			symbols := f.Symbols()
			lines := f.Lines(symbols[slices.IndexFunc(symbols, func(s Symbol) bool { return s.Name == "main" })].Start)
			if len(lines) != 2 || lines[0].Function != want || (warnings == 0) != (want != "") {
				t.Errorf("%q: got %v and %d warnings, want %q", flags, lines, warnings, want)
			}
			_, _ = s.Close(), os.Remove(common)
		}
	}
}
