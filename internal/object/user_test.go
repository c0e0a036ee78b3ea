package object

import (
	"os"
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/testenv"
)

// testStore is a store that keeps its warnings and ignores the user's cache.
type testStore struct {
	*Store
	warnings []string
}

func newTestStore(t testing.TB, options Options) *testStore {
	s := &testStore{}
	options.Warn = func(text string) { s.warnings = append(s.warnings, text) }
	if options.Cache == "" {
		options.Cache = t.TempDir()
	}
	s.Store = NewStore(options)
	t.Cleanup(func() {
		if err := s.Close(); err != nil {
			t.Error(err)
		}
	})
	return s
}

func (s *testStore) wantWarning(t *testing.T, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if len(s.warnings) != 1 || !strings.Contains(s.warnings[0], part) {
			t.Errorf("warnings are %q, want one with %q", s.warnings, part)
		}
	}
}

func keyOf(t testing.TB, path string) Key {
	t.Helper()
	id, err := BuildID(path)
	if err != nil {
		t.Fatal(err)
	}
	return Key{Path: path, BuildID: string(id)}
}

func open(t testing.TB, path string) *File { return newTestStore(t, Options{}).File(Key{Path: path}) }

func lookup(f *File, name string) (Symbol, bool) {
	for _, s := range f.Symbols() {
		if s.Name == name {
			return s, true
		}
	}
	return Symbol{}, false
}

func named(t testing.TB, f *File, name string) Symbol {
	t.Helper()
	s, ok := lookup(f, name)
	if !ok {
		t.Fatalf("%s has no symbol %s (%v)", f.path, name, f.err)
	}
	return s
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestOwnBinary(t *testing.T) {
	_ = testenv.InGuest
	f := open(t, must(os.Executable()))
	s := named(t, f, "github.com/sideband-perf/sideband/internal/object.TestOwnBinary")
	if lines := f.Lines(s.Start); len(lines) != 1 || !strings.HasSuffix(lines[0].File, "user_test.go") {
		t.Errorf("lines are %v", lines)
	}
}

func TestVDSO(t *testing.T) {
	id := must(VDSOBuildID())
	s := newTestStore(t, Options{})
	symbols := s.File(Key{Path: "[vdso]", BuildID: string(id)}).Symbols()
	found := false
	for _, symbol := range symbols {
		found = found || strings.HasSuffix(symbol.Name, "clock_gettime")
	}
	if !found {
		t.Errorf("no clock_gettime in %v", symbols)
	}
	if symbols := s.File(Key{Path: "[vdso]", BuildID: "another"}).Symbols(); len(symbols) > 0 {
		t.Errorf("another kernel's vDSO has the symbols %v", symbols)
	}
	s.wantWarning(t, "[vdso]")
}

func BenchmarkKallsyms(b *testing.B) {
	for b.Loop() {
		must(readKallsyms(procKallsyms))
	}
}

func BenchmarkLibc(b *testing.B) {
	for b.Loop() {
		named(b, open(b, "/lib/x86_64-linux-gnu/libc.so.6"), "malloc")
	}
}
