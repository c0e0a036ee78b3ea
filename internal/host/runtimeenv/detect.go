package runtimeenv

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/symbol/mapped"
)

// IsLauncher reports whether a program's job is to start others, of which we can know nothing beforehand.
func IsLauncher(name string) bool {
	return slices.Contains([]string{
		"sh", "bash", "dash", "zsh", "ksh", "fish", "busybox", "make", "gmake", "ninja", "just", "xargs",
		"env", "nice", "nohup", "setsid", "stdbuf", "time", "timeout", "taskset", "numactl", "chrt", "ionice",
		"chroot", "unshare", "nsenter", "setpriv", "runuser", "bwrap", "tini", "dumb-init", "mpirun", "mpiexec",
		"uv", "uvx", "pixi", "rye", "mamba", "micromamba", "uwsgi", "pnpm", "volta-shim", "mise", "asdf",
	}, name)
}

// changesRoot reports whether a launcher gives its command other files than ours. Node.js aborts if those
// have no /tmp to write to, and what it writes there would stay.
func changesRoot(name string) bool {
	return slices.Contains([]string{"chroot", "nsenter", "bwrap"}, name)
}

// nodeObstacle says why the Node.js of a command would fail to start with our options, or returns "".
func nodeObstacle(program string) string {
	if unix.Access("/tmp", unix.W_OK) != nil {
		return "it aborts if it cannot write to /tmp"
	}
	if runtimeOf(program) != Node {
		program = "node"
	}
	file, _ := exec.LookPath(program)
	file, err := filepath.EvalSymlinks(file)
	if err != nil {
		return ""
	}
	if major := nodeVersion(file); major > 0 && major < 14 {
		return "versions before 14 may refuse the options"
	}
	return ""
}

// nodeVersion returns the major version in the header that Node.js installs with its program, or 0.
func nodeVersion(program string) int {
	file, err := mapped.OpenRegular(filepath.Join(program, "../../include/node/node_version.h"))
	if err != nil {
		return 0
	}
	defer file.Close()
	header, _ := io.ReadAll(io.LimitReader(file, 4096))
	_, rest, _ := strings.Cut(string(header), "#define NODE_MAJOR_VERSION ")
	number, _, _ := strings.Cut(rest, "\n")
	major, _ := strconv.Atoi(strings.TrimSpace(number))
	return major
}

// detect returns the runtimes that a command may come to run.
func detect(program string) []Runtime {
	file, err := exec.LookPath(program)
	if file == "" && err != nil {
		return nil // Starting it will say why.
	}
	if interpreter, isScript := interpreterOf(file); isScript {
		if file, _ = exec.LookPath(interpreter); file == "" {
			return nil
		}
		if _, isScript := interpreterOf(file); isScript { // such as the shim of a version manager
			return allRuntimes()
		}
	}
	resolved, err := filepath.EvalSymlinks(file)
	if err != nil {
		return nil
	}
	switch r := runtimeOf(resolved); {
	case r == Python && lacksTrampolines(resolved):
		return nil
	case r != "":
		return []Runtime{r}
	case changesRoot(filepath.Base(file)):
		return nil
	case IsLauncher(filepath.Base(file)), IsLauncher(filepath.Base(resolved)):
		return allRuntimes()
	}
	// A .NET application starts through a native program of its own name.
	if _, err := os.Stat(resolved + ".runtimeconfig.json"); err == nil {
		return []Runtime{DotNet}
	}
	return nil
}

// interpreterOf returns the program that runs a script. It looks through env.
func interpreterOf(path string) (program string, isScript bool) {
	file, err := mapped.OpenRegular(path)
	if err != nil {
		return "", false
	}
	defer file.Close()
	start := startOf(file)
	line, _, _ := strings.Cut(start, "\n")
	line, named := strings.CutPrefix(line, "#!")
	if !named {
		return "sh", start != "" && !strings.Contains(start, "\x00")
	}
	for _, word := range strings.Fields(line) {
		if filepath.Base(word) != "env" && !strings.HasPrefix(word, "-") && !strings.Contains(word, "=") {
			return word, true
		}
	}
	return "sh", true
}

// startOf returns the first bytes of a file, or as many as can be read.
func startOf(file io.Reader) string {
	start, _ := io.ReadAll(io.LimitReader(file, 256))
	return string(start)
}
