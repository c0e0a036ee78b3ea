package capture

import (
	"os"
	"path/filepath"
	"testing"
)

func names(t *testing.T, dir string) (found []string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	must(t, err)
	for _, entry := range entries {
		found = append(found, entry.Name())
	}
	return found
}

func TestOutputReplacesOnlyWhenKept(t *testing.T) {
	before := map[string]string{"out": "previous", "out.old": "oldest"}
	for kept, want := range map[bool]map[string]string{false: before, true: {"out": "new", "out.old": "previous"}} {
		dir := t.TempDir()
		for name, content := range before {
			must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
		}
		out, err := createOutput(Output{Path: filepath.Join(dir, "out")})
		must(t, err)
		_, err = out.WriteString("new")
		must(t, err)
		must(t, out.install())
		if kept {
			out.keep()
		}
		out.discard()
		got := map[string]string{}
		for _, name := range names(t, dir) {
			content, err := os.ReadFile(filepath.Join(dir, name))
			must(t, err)
			got[name] = string(content)
		}
		check(t, "files", want, got)
	}
}
