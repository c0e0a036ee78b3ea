// Package runtimeenv makes Node.js, .NET and CPython describe their own code, through the
// environment of a command that is about to start, and removes the files that they write
// for it. For a process that runs already, it says how to start that again.
package runtimeenv

import (
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sideband-perf/sideband/internal/replay/machine"
)

// Runtime is a language's runtime, by the name that its users know.
type Runtime string

// The runtimes.
const (
	Node   Runtime = "Node.js"
	DotNet Runtime = ".NET"
	Python Runtime = "Python"
)

func allRuntimes() []Runtime { return []Runtime{Node, DotNet, Python} }

// A setting is one variable of the environment.
type setting struct{ name, value string }

// dumpFolder names the folder in which .NET writes its jitdump.
const dumpFolder = "DOTNET_PerfMapJitDumpPath"

// settings returns what to add to an environment, or change in it, for the runtime to describe its code.
func (r Runtime) settings(env []string) []setting {
	switch r {
	case Node:
		// A jitdump would have lines, but Node.js loses its end at Ctrl-C. Of two options, the later counts.
		own, _ := lookup(env, "NODE_OPTIONS")
		return []setting{{"NODE_OPTIONS", strings.TrimSpace("--perf-basic-prof --interpreted-frames-native-stack " + own)}}
	case DotNet:
		// Only the jitdump has the methods that were compiled ahead of time. Unless .NET 10
		// describes its stubs one by one, it stops writing that file at the first block of them.
		settings := []setting{{"DOTNET_PerfMapEnabled", "2"}, {"DOTNET_PerfMapStubGranularity", "2"}}
		return slices.DeleteFunc(settings, func(s setting) bool {
			value, given := lookup(env, s.name)
			return given && value != "0"
		})
	}
	return []setting{{"PYTHONPERFSUPPORT", "1"}}
}

// decidedBy reports whether a command line or an environment says for itself how the runtime
// is to describe its code, or has a setting that ours would conflict with.
func (r Runtime) decidedBy(args, env []string) bool {
	words := strings.Join(args, " ")
	switch r {
	case Node:
		options, _ := lookup(env, "NODE_OPTIONS")
		words = strings.ReplaceAll(words+" "+options, "_", "-")
		return containsAny(words, "-perf-basic-prof", "-perf-prof", "--jitless")
	case DotNet:
		return hasAny(env, "DOTNET_PerfMapEnabled", "COMPlus_PerfMapEnabled") || strings.Contains(words, "_PerfMapEnabled=")
	}
	jit, _ := lookup(env, "PYTHON_JIT") // The trampolines would turn it off.
	return jit == "1" || hasAny(env, "PYTHONPERFSUPPORT", "PYTHON_PERF_JIT_SUPPORT") ||
		containsAny(words, "-X perf", "-Xperf", "PYTHONPERFSUPPORT=")
}

// lookup returns a variable's value. An empty one counts as none, as it does for the runtimes.
func lookup(env []string, name string) (value string, given bool) {
	for _, variable := range slices.Backward(env) {
		if value, ok := strings.CutPrefix(variable, name+"="); ok {
			return value, value != ""
		}
	}
	return "", false
}

func hasAny(env []string, names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		_, given := lookup(env, name)
		return given
	})
}

func containsAny(text string, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(text, part) })
}

// runtimeOf returns the runtime that a program or a mapped library is, or "".
func runtimeOf(file string) Runtime {
	name := path.Base(strings.TrimSuffix(file, " (deleted)"))
	switch {
	case strings.HasPrefix(name, "libnode.so"), strings.HasPrefix(name, "node") && isVersion(strings.TrimPrefix(name[4:], "js")):
		return Node
	case name == "dotnet", machine.IsDotNet(file):
		return DotNet
	case strings.HasPrefix(name, "python") && isVersion(strings.TrimRight(name[6:], "dt")):
		return Python
	}
	return ""
}

// isVersion reports whether the end of a program's name is empty, or such as 3.12 or -22.
func isVersion(text string) bool { return strings.Trim(text, "0123456789.-") == "" }

// lacksTrampolines reports whether the name of a Python's program shows it to be older than 3.12.
func lacksTrampolines(file string) bool {
	version := regexp.MustCompile(`^python(\d)\.(\d+)`).FindStringSubmatch(path.Base(file))
	if version == nil {
		return false
	}
	minor, _ := strconv.Atoi(version[2])
	return version[1] < "3" || version[1] == "3" && minor < 12
}

// writerOf returns the runtime whose perf map begins with some text, or "".
func writerOf(start string) Runtime {
	words := strings.Fields(start)
	if len(words) < 3 {
		return ""
	}
	switch kind, _, _ := strings.Cut(words[2], ":"); kind {
	case "py":
		return Python
	case "Builtin", "BytecodeHandler", "JS", "Eval", "LazyCompile", "Stub":
		return Node
	}
	return ""
}
