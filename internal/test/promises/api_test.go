//go:build releases

package promises

import (
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/test/testenv"
)

func checkAPI(t *testing.T, old, current version) {
	apidiff := testenv.Tool(t, "apidiff")
	for _, name := range publicPackages(t, old) {
		t.Run(path.Base(name), func(t *testing.T) {
			exported := filepath.Join(t.TempDir(), "api")
			runIn(t, old.source, apidiff, "-w", exported, name)
			// Apidiff succeeds whatever it finds.
			if changes := runIn(t, current.source, apidiff, "-incompatible", exported, name); changes != "" {
				t.Errorf("incompatible changes:\n%s", changes)
			}
		})
	}
}

func publicPackages(t *testing.T, v version) []string {
	const importable = `{{if and .GoFiles (ne .Name "main")}}{{.ImportPath}}{{end}}`
	var public []string
	for name := range strings.FieldsSeq(runIn(t, v.source, "go", "list", "-f", importable, "./...")) {
		if !strings.Contains(name, "/internal/") {
			public = append(public, name)
		}
	}
	if len(public) == 0 {
		t.Fatal("the release has no public package")
	}
	return public
}
