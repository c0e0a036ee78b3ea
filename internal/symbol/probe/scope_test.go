package probe

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/test/testenv"
)

const namesakesSource = `namespace a { int count = 1; }
namespace b { int count = 2; }
int size = 3, calls = 4, alone = 5;
struct S { int size; int get(); };
int S::get() {
	return size + alone + b::count;
}
static inline __attribute__((always_inline)) int next() {
	static int calls asm("own_calls");
	return ++calls;
}
int main() { return S().get() + next(); }
`

// fetched returns an argument as the kernel gets it, or the error.
func fetched(t *testing.T, path string, p Point, argument string) string {
	t.Helper()
	s, err := OpenSource(path, false)
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	s.Frames = func(uint64) (uint8, int64, bool) { return 6, 16, true }
	got, _, err := s.Resolve(p, []string{argument})
	if err != nil {
		return err.Error()
	}
	return got.Args
}

func TestNamesakesInCPlusPlus(t *testing.T) {
	path := testenv.Compile(t, "namesakes.cc", namesakesSource, "-g", "-O1", "-fno-inline", "-pie", "-fPIE")
	for argument, want := range map[string]string{"count": "several namespaces", "size": "this->size", "alone": "alone=@+"} {
		if got := fetched(t, path, Point{Name: "S::get", Line: 1}, argument); !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", argument, got, want)
		}
	}
	var want string
	for line := range strings.Lines(testenv.Run(t, testenv.Tool(t, "nm"), path).Stdout) {
		if address, _, found := strings.Cut(line, " b own_calls"); found {
			want = fmt.Sprintf("calls=@+0x%s:s32", strings.TrimLeft(address, "0"))
		}
	}
	if got := fetched(t, path, Point{Name: "next", Line: 2}, "calls"); got != want {
		t.Errorf("an inlined function's static: got %q, want %q", got, want)
	}
}

func TestGoVariablesOnTheHeap(t *testing.T) {
	const source = `package main
		var keep *int
		func main() { work(1, 2) }
		func work(n, x int) {
			keep = &n
			if x := n + x; x > 0 {
				keep = &x
				println(n, x)
			}
		}`
	testenv.NeedHost(t)
	path := filepath.Join(t.TempDir(), "heap")
	if err := os.WriteFile(path+".go", []byte(source), 0o600); err != nil {
		t.Fatal(err)
	}
	testenv.Run(t, testenv.Tool(t, "go"), "build", "-gcflags=-N -l", "-o", path, path+".go")
	for _, name := range []string{"n", "x"} {
		if got := fetched(t, path, Point{Name: "main.work", Line: 4}, name); !strings.Contains(got, "moved it to the heap") {
			t.Errorf("%s: got %q", name, got)
		}
		if got := fetched(t, path, Point{Name: "main.work"}, name); !strings.HasPrefix(got, name+"=%") {
			t.Errorf("%s at the entry: got %q", name, got)
		}
	}
}
