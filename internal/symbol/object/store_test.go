package object

import (
	"strings"
	"testing"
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
