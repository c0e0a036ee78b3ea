// Package pinned holds what the reading commands print for the recordings that each release left in testdata.
// A recording is never changed or removed. Its transcript changes only when the output is meant to.
package pinned

import (
	"flag"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/sideband-perf/sideband/internal/test/testenv"
)

var (
	update = flag.Bool("update", false, "rewrite the transcripts with what their commands print")
	chosen = flag.String("binary", "", "run this sideband, in place of the checkout's")
)

const prompt = "$ sideband "

func sideband(t *testing.T) string {
	if *chosen != "" {
		return *chosen
	}
	return testenv.Sideband(t)
}

// A transcript is a series of commands, each followed by its output. To add one, write its line and use -update.
func TestTranscripts(t *testing.T) {
	testenv.NeedHost(t)
	program := sideband(t)
	for _, path := range glob(t, "testdata/*/*.txt") {
		t.Run(strings.TrimPrefix(path, "testdata/"), func(t *testing.T) {
			t.Parallel()
			dir := copyAtFixedTime(t, filepath.Dir(path))
			var transcript strings.Builder
			for _, entry := range entries(t, path) {
				command, want, _ := strings.Cut(entry, "\n")
				got := run(t, program, dir, command, 1)
				if diff := cmp.Diff(want, got); diff != "" && !*update {
					t.Errorf("%s (-pinned +got):\n%s", command, diff)
				}
				if diff := cmp.Diff(got, run(t, program, dir, command, 8)); diff != "" {
					t.Errorf("%s depends on GOMAXPROCS (-1 +8):\n%s", command, diff)
				}
				transcript.WriteString(prompt + command + "\n" + got)
			}
			if *update {
				check(t, os.WriteFile(path, []byte(transcript.String()), 0o644))
			}
		})
	}
}

// entries cuts a transcript at its prompts.
func entries(t *testing.T, path string) []string {
	text, err := os.ReadFile(path)
	check(t, err)
	parts := strings.Split(string(text), prompt)
	if len(parts) < 2 || parts[0] != "" {
		t.Fatalf("%s does not begin with a command", path)
	}
	return parts[1:]
}

// copyAtFixedTime copies a folder. Some output shows the time of a file, which git does not keep.
func copyAtFixedTime(t *testing.T, source string) string {
	dir := t.TempDir()
	check(t, os.CopyFS(dir, os.DirFS(source)))
	fixed := time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC)
	check(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return os.Chtimes(path, fixed, fixed)
	}))
	return dir
}

func glob(t *testing.T, pattern string) []string {
	t.Helper()
	paths, err := filepath.Glob(pattern)
	if err != nil || len(paths) == 0 {
		t.Fatalf("nothing matches %s: %v", pattern, err)
	}
	return paths
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
