// Package testenv gives tests the programs and files that they need, and skips a
// test, with the reason, where one is not to be had.
package testenv

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"testing"
)

const (
	// guestVariable names the guest kernel that the tests run in.
	guestVariable = "SIDEBAND_TEST_GUEST"
	// binVariable names a folder of programs built beforehand, for a guest has no compiler.
	binVariable = "SIDEBAND_TEST_BIN"
	// programCache is the folder, in the user's cache, of the programs that are built on demand.
	programCache = "sideband-test"
)

// Guest returns the name of the guest that the tests run in, such as "6.12" or "arm64"; on the host, "".
func Guest() string { return os.Getenv(guestVariable) }

// InGuest reports whether the tests run in a throwaway virtual machine.
func InGuest() bool { return Guest() != "" }

// NeedGuest skips a test that samples the whole system or changes its settings.
func NeedGuest(t testing.TB) {
	t.Helper()
	if !InGuest() {
		t.Skip("needs a guest: make test-kernels")
	}
}

// NeedHost skips a test that emulation would make too slow.
func NeedHost(t testing.TB) {
	t.Helper()
	if InGuest() {
		t.Skip("runs on the host only")
	}
}

// NeedRoot skips a test unless it runs as root.
func NeedRoot(t testing.TB) {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Skip("needs root")
	}
}

// Tool returns the path of an installed program, such as perf, gcc or objdump.
func Tool(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		t.Skipf("needs %s", name)
	}
	return path
}

func moduleRoot(t testing.TB) string {
	t.Helper()
	dir, err := os.Getwd()
	for ; err == nil && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
	}
	t.Skip("needs the source tree")
	return ""
}

// NoCorpus is the one reason for which CI lets a test be skipped everywhere.
const NoCorpus = "needs the corpus"

// Corpus returns the folder of public perf.data files, which lies outside the repository.
func Corpus(t testing.TB) string {
	t.Helper()
	dir := filepath.Join(moduleRoot(t), "..", "shared", "corpus")
	if _, err := os.Stat(dir); err != nil {
		t.Skip(NoCorpus)
	}
	return dir
}

// Sideband returns the path of the sideband binary.
func Sideband(t testing.TB) string { return Program(t, "cmd/sideband") }

// Program returns the path of a Go main package, built from its folder in the
// module. Guests get cmd/sideband and every folder of internal/test/prog.
func Program(t testing.TB, dir string) string {
	t.Helper()
	name := filepath.Base(dir)
	if bin := os.Getenv(binVariable); bin != "" {
		return filepath.Join(bin, name)
	}
	root := moduleRoot(t)
	// One place for each user and tree lets go build skip the link when nothing changed.
	cache, err := os.UserCacheDir()
	if err != nil {
		cache = t.TempDir()
	}
	path := filepath.Join(cache, programCache, root, runtime.GOARCH, name)
	if _, ok := built.Load(path); ok {
		return path
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	// Packages are tested side by side, and each may ask for the same program.
	build := exec.Command(Tool(t, "flock"), path+".lock", Tool(t, "go"), "build", "-o", path, "./"+dir)
	build.Dir, build.Env = root, append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("building %s: %v\n%s", dir, err, out)
	}
	built.Store(path, true)
	return path
}

// built has the paths of the programs that this process has built. Even a build with nothing to do takes a second.
var built sync.Map

// Result is what a program did.
type Result struct {
	Stdout, Stderr string
	Status         int // -1 if a signal ended it
}

// Try runs cmd to its end.
func Try(t testing.TB, cmd *exec.Cmd) Result {
	t.Helper()
	var stdout, stderr bytes.Buffer
	if cmd.Stdout == nil {
		cmd.Stdout = &stdout
	}
	cmd.Stderr = &stderr
	var exit *exec.ExitError
	if err := cmd.Run(); err != nil && !errors.As(err, &exit) {
		t.Fatalf("%v: %v", cmd, err)
	}
	return Result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// Run runs a program that must succeed.
func Run(t testing.TB, program string, args ...string) Result {
	t.Helper()
	cmd := exec.Command(program, args...)
	r := Try(t, cmd)
	if r.Status != 0 {
		t.Fatalf("%v: exit status %d\n%s", cmd, r.Status, r.Stderr)
	}
	return r
}

// Compile builds source, saved under name, with gcc or g++, and returns the output's path.
func Compile(t testing.TB, name, source string, flags ...string) string {
	t.Helper()
	compiler := "gcc"
	if filepath.Ext(name) == ".cc" {
		compiler = "g++"
	}
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(source), 0o600); err != nil {
		t.Fatal(err)
	}
	out := path[:len(path)-len(filepath.Ext(path))]
	Run(t, Tool(t, compiler), append([]string{"-o", out, path}, flags...)...)
	return out
}
