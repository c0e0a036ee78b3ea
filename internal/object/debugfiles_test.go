package object

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/sideband-perf/sideband/internal/testenv"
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
