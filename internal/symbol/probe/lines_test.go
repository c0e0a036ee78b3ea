package probe

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/test/testenv"
)

const linesSource = `volatile long sink;
int exported;
static inline __attribute__((always_inline)) long twice(long v) {
	sink = v;
	return 2 * v;
}
long work(int n, double ratio) {
	long total = ratio;
	// no code
	for (int i = 0; i < n; i++) {
		long n = i + sink + exported;
		total += twice(n) + twice(i);
	}
	return total;
}
int main(void) { return work(3, 0); }
`

func openLines(t *testing.T, flags ...string) *Source {
	t.Helper()
	s, err := OpenSource(testenv.Compile(t, "lines.c", linesSource, flags...), false)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	// At -O0, gcc on amd64 keeps the CFA at 16 bytes above the frame pointer.
	s.Frames = func(uint64) (uint8, int64, bool) { return 6, 16, true }
	return s
}

func TestLines(t *testing.T) {
	for _, version := range []string{"-gdwarf-4", "-gdwarf-5"} {
		s := openLines(t, version)
		for p, want := range map[Point]string{
			{Name: "work"}:                  "work 7 [0 1 3 4 5 7 8]",
			{Name: "work", File: "lines.c"}: "work 7 [0 1 3 4 5 7 8]",
			{Name: "twice"}:                 "twice 3 [1 2]",
			{Name: "lines.c"}:               " 0 [4 5 7 8 10 11 12 14 15 16]",
			{Name: "ines.c"}:                "no function or source file",
			{Name: "work", File: "other.c"}: "in a file other.c",
			{Name: "absent"}:                "has no function",
		} {
			l, err := s.Lines(p)
			if got := fmt.Sprint(l.Function, " ", l.Base, " ", l.Lines, err); !strings.Contains(got, want) {
				t.Errorf("%s, %+v: got %s, want %s", version, p, got, want)
			}
		}
	}
}

func TestPlacesOfALine(t *testing.T) {
	s := openLines(t, "-g")
	for p, want := range map[Point]int{
		{Name: "work", Line: 3}:     2, // the loop's start and its step
		{Name: "work", Line: 4}:     1,
		{Name: "work", Line: 5}:     1, // though two calls are inlined in it
		{Name: "twice", Line: 1}:    2,
		{Name: "lines.c", Line: 4}:  2,
		{Name: "lines.c", Line: 16}: 1,
	} {
		if sites, err := s.Variables(p, false); err != nil || len(sites) != want {
			t.Errorf("%+v: got %d places, %v; want %d", p, len(sites), err, want)
		}
	}
	if _, _, err := s.Resolve(Point{Name: "work", Line: 2}, nil); err == nil || !strings.Contains(err.Error(), "[1 3]") {
		t.Errorf("a comment's line: %v", err)
	}
}

func TestVariables(t *testing.T) {
	s := openLines(t, "-g", "-shared", "-fPIC")
	for p, want := range map[Point]string{
		{Name: "work"}:            "int n",
		{Name: "work", Offset: 1}: "", // The parameters are not in the frame yet.
		{Name: "work", Line: 5}:   "int i, long int n, long int total",
		{Name: "work", Line: 7}:   "int n, long int total",
		{Name: "twice", Line: 1}:  "long int v",
	} {
		sites, err := s.Variables(p, true) // The globals are a library's exports, which are never available.
		if err != nil {
			t.Fatal(p, err)
		}
		var got []string
		for _, v := range sites[0].Variables {
			if v.Available {
				got = append(got, v.Type+" "+v.Name)
			}
		}
		slices.Sort(got)
		if strings.Join(got, ", ") != want {
			t.Errorf("%+v: got %q, want %s", p, got, want)
		}
	}
}

func TestSourcesThatAreRefused(t *testing.T) {
	if _, err := OpenSource(testenv.Compile(t, "bare.c", linesSource), false); !errors.Is(err, ErrNoDWARF) {
		t.Errorf("without -g: %v", err)
	}
	if _, err := OpenSource(testenv.Compile(t, "user.c", linesSource, "-g"), true); err == nil {
		t.Error("a program was taken for a kernel")
	}
}

// Any answer will do, if it comes and is no panic.
func TestDamagedDWARF(t *testing.T) {
	s := openLines(t, "-g", "-O2")
	whole, err := os.ReadFile(s.DebugPath)
	if err != nil {
		t.Fatal(err)
	}
	path := t.TempDir() + "/damaged"
	opened := 0
	for _, name := range []string{"info", "line", "loclists", "abbrev"} {
		section := s.Image().DebugSection(name)
		for at := section.Offset; at < section.Offset+section.Size; at += 11 {
			data := slices.Clone(whole)
			data[at] ^= 0x95
			if err := os.WriteFile(path, data, 0o600); err != nil {
				t.Fatal(err)
			}
			if damaged, err := OpenSource(path, false); err == nil {
				opened++
				_, _ = damaged.Lines(Point{Name: "twice"})
				_, _ = damaged.Variables(Point{Name: "lines.c", Line: 12}, true)
				_, _, _ = damaged.Resolve(Point{Name: "work", Line: 7}, []string{"total"})
				_ = damaged.Close()
			}
		}
	}
	if opened == 0 {
		t.Error("no damaged file got as far as a search")
	}
}

// The program stands in for a vmlinux: it has a kernel's sections, and two functions of one name.
func TestPlacesInAKernel(t *testing.T) {
	other := t.TempDir() + "/other.c"
	const otherSource = `__attribute__((section("__param"))) int parameter = 1;
		__attribute__((used)) static long work(int m) { return m; }
		__attribute__((section(".init.text"))) int boot(void) {
			return 1;
		}`
	if err := os.WriteFile(other, []byte(otherSource), 0o600); err != nil {
		t.Fatal(err)
	}
	path := testenv.Compile(t, "lines.c", linesSource, "-g", "-no-pie", other)
	s, err := OpenSource(path, true)
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	addresses := map[string]uint64{}
	symbols, _ := s.Image().Symbols()
	for _, symbol := range symbols { // Global symbols come last.
		addresses[symbol.Name] = symbol.Value - s.Image().Section(".text").Addr
	}
	got, _, err := s.Resolve(Point{Name: "main"}, []string{"sink"})
	if want := fmt.Sprintf("sink=@_text+%#x:s64", addresses["sink"]); err != nil || got.Path+got.Symbol != "main" || got.Args != want {
		t.Errorf("got %+v, %v; want %s", got, err, want)
	}
	got, _, err = s.Resolve(Point{Name: "work", File: "lines.c"}, nil)
	if err != nil || got.Symbol != "_text" || got.Offset != addresses["work"] {
		t.Errorf("a function with a namesake: got %+v, %v", got, err)
	}
	if _, _, err := s.Resolve(Point{Name: "boot", Line: 1}, nil); err == nil {
		t.Error("a probe was put in code that the kernel frees")
	}
}
