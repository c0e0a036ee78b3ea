//go:build releases

// Package promises builds each release from git's history, and checks that what worked with it works with the checkout.
package promises

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/test/testenv"
)

// releases holds the commit of each release.
var releases = []string{
	"1cd8ffb",
}

// A version is a source tree and the binary built from it.
type version struct {
	source string
	binary string
}

func TestReleases(t *testing.T) {
	current := checkout(t)
	for _, commit := range releases {
		t.Run(commit, func(t *testing.T) {
			old := build(t, current.source, commit)
			t.Run("API", func(t *testing.T) { checkAPI(t, old, current) })
			t.Run("commands", func(t *testing.T) { checkCommands(t, old, current) })
			t.Run("fields", func(t *testing.T) { checkFields(t, old, current) })
			t.Run("routes", func(t *testing.T) { checkRoutes(t, old, current) })
			t.Run("files", func(t *testing.T) { checkFiles(t, old, current) })
		})
	}
}

func checkout(t *testing.T) version {
	module := strings.TrimSpace(runIn(t, ".", "go", "env", "GOMOD"))
	return version{source: filepath.Dir(module), binary: testenv.Sideband(t)}
}

// build unpacks and compiles a commit of the repository.
func build(t *testing.T, repository, commit string) version {
	dir := t.TempDir()
	archive := filepath.Join(t.TempDir(), "source.tar")
	runIn(t, repository, "git", "archive", "-o", archive, commit)
	runIn(t, dir, "tar", "-xf", archive)
	runIn(t, dir, "go", "build", "-trimpath", "-buildvcs=false", "./cmd/sideband")
	return version{source: dir, binary: filepath.Join(dir, "sideband")}
}

// command prepares to run the binary in dir, out of reach of the user's settings. The line is split at spaces.
func (v version) command(t *testing.T, dir, line string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), v.binary, strings.Fields(line)...)
	cmd.Dir = dir
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir}
	return cmd
}

// run runs a command of the binary, which must succeed.
func (v version) run(t *testing.T, dir, line string) testenv.Result {
	t.Helper()
	return succeed(t, v.command(t, dir, line))
}

// runIn returns the output of a program, which must succeed.
func runIn(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir = dir
	return succeed(t, cmd).Stdout
}

func succeed(t *testing.T, cmd *exec.Cmd) testenv.Result {
	t.Helper()
	result := testenv.Try(t, cmd)
	if result.Status != 0 {
		t.Fatalf("%v ended with status %d:\n%s", cmd, result.Status, result.Stderr)
	}
	return result
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
