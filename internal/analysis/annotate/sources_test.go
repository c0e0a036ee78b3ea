package annotate

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/sideband-perf/sideband/internal/symbol/object"
)

func TestSourceOfTheGoToolchain(t *testing.T) {
	root := t.TempDir()
	if err := os.MkdirAll(filepath.Join(root, "src/runtime"), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(root, "src/runtime/malloc.go"), []byte("package runtime\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	store := object.NewStore(object.Options{})
	defer store.Close()
	for binary, want := range map[string]string{"bin/go": "package runtime", "pkg/tool/linux_amd64/compile": "package runtime", "bin/other": ""} {
		path := filepath.Join(root, binary)
		l := Listing{
			Function:     &Function{Path: path, file: store.File(object.Key{Path: path})},
			Instructions: []Instruction{{Line: object.Line{File: "runtime/malloc.go", Line: 1}}},
		}
		l.interleave(&Sources{QuietMissing: true, Warn: func(text string) { t.Error(text) }})
		if got := l.Instructions[0].Source[0].Text; got != want {
			t.Errorf("%s has the line %q, want %q", binary, got, want)
		}
	}
}
