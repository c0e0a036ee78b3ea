// Package layers checks what each public package links. The linter sees only direct imports,
// and a program pays for the indirect ones too.
package layers

import (
	"slices"
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/test/testenv"

	// Linking these keeps go test from reusing an old result after their imports have changed.
	_ "github.com/sideband-perf/sideband/bpf"
	_ "github.com/sideband-perf/sideband/perf"
	_ "github.com/sideband-perf/sideband/perfdata"
	_ "github.com/sideband-perf/sideband/pmu"
	_ "github.com/sideband-perf/sideband/profile"
	_ "github.com/sideband-perf/sideband/record"
)

const module = "github.com/sideband-perf/sideband"

// The groups of packages that the rules name. A name is one or more whole elements of an import path,
// and stands for the packages below it too. See [matches].
var (
	commands  = []string{"command", "view", "spf13/cobra", "net/http"}
	profiling = []string{"object", "debuginfo", "debuginfod", "unwind", "machine", "stack"}
	binaries  = []string{"elffile", "disasm", "ianlancetaylor/demangle", "ulikunitz/xz"}
	zstd      = []string{"klauspost/compress"}
	bpf       = []string{"bpf", "cilium/ebpf"}
)

// rules says what each public package must never link.
var rules = []struct {
	public string
	never  []string
}{
	{"record", slices.Concat(commands, profiling, zstd, binaries, bpf, []string{"pmu", "perf", "perfdata", "sys"})},
	{"pmu", slices.Concat(commands, profiling, zstd, bpf, []string{"perf", "perfdata"})},
	{"perf", slices.Concat(commands, profiling, zstd, binaries, bpf, []string{"pmu", "perfdata"})},
	{"perfdata", slices.Concat(commands, profiling, binaries, bpf, []string{"pmu", "perf", "sys"})},
	{"bpf", slices.Concat(commands, profiling, zstd, binaries, []string{"pmu", "perfdata"})},
	{"profile", commands},
}

// matches reports whether a name covers an import path. A name of one element means a folder of
// this module, wherever it lies. A longer one may also mean a package from elsewhere.
func matches(name, importPath string) bool {
	if !strings.Contains(name, "/") && !strings.HasPrefix(importPath, module+"/") {
		return false
	}
	return strings.Contains("/"+strings.TrimPrefix(importPath, module)+"/", "/"+name+"/")
}

func dependencies(t *testing.T, importPath string) []string {
	t.Helper()
	testenv.NeedHost(t)
	return strings.Fields(testenv.Run(t, testenv.Tool(t, "go"), "list", "-deps", importPath).Stdout)
}

func TestPublicPackagesLinkOnlyWhatTheyNeed(t *testing.T) {
	for _, rule := range rules {
		for _, linked := range dependencies(t, module+"/"+rule.public) {
			if slices.ContainsFunc(rule.never, func(name string) bool { return matches(name, linked) }) {
				t.Errorf("%s links %s", rule.public, linked)
			}
		}
	}
}

// A rule that names a package which has been renamed would forbid nothing.
func TestRulesNamePackagesThatExist(t *testing.T) {
	all := dependencies(t, module+"/cmd/sideband")
	for _, rule := range rules {
		for _, name := range rule.never {
			if !slices.ContainsFunc(all, func(linked string) bool { return matches(name, linked) }) {
				t.Errorf("the rule for %s names %s, which sideband does not link", rule.public, name)
			}
		}
	}
}
