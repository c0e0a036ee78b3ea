//go:build releases

package promises

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/test/testenv"
)

// The ways in which a release is asked to record.
var recordOptions = map[string]string{
	"flat":       "",
	"chains":     "-g --sample-cpu -d --all-cgroups --namespaces --switch-events",
	"dwarf":      "--call-graph dwarf",
	"unwind":     "--call-graph unwind",
	"compressed": "-g -z",
	"group":      "-g -e {cpu-clock,page-faults}:S",
	"tracepoint": "-g -e sched:sched_process_exec,syscalls:sys_enter_mmap",
	"overwrite":  "-g --overwrite",
	"rotated":    "-g --switch-output=16K",
}

// workload returns a program that computes for a moment.
func workload(t *testing.T) string {
	return testenv.Compile(t, "work.cc", `
#include <ctime>
#include <map>
#include <string>
int main() {
	std::map<std::string, int> counts;
	while (clock() < CLOCKS_PER_SEC / 8)
		for (int i = 0; i < 5000; i++) counts[std::to_string(i)]++;
}`, "-O2", "-g")
}

// recordEveryWay returns the recordings that a version makes in dir.
func recordEveryWay(t *testing.T, v version, dir string) []string {
	program := workload(t)
	for name, options := range recordOptions {
		v.run(t, dir, "record -o "+name+".data "+options+" "+program)
	}
	piped := []byte(v.run(t, dir, "record -g -o - "+program).Stdout)
	check(t, os.WriteFile(filepath.Join(dir, "pipe.data"), piped, 0o644))
	check(t, os.WriteFile(filepath.Join(dir, "cut.data"), piped[:len(piped)*3/4], 0o644))
	v.run(t, dir, "repair -i cut.data -o repaired.data")

	paths, err := filepath.Glob(filepath.Join(dir, "*.data*"))
	check(t, err)
	return paths
}

// checkFiles reads what the release stores on this machine. Package pinned has recordings that it stored on another.
func checkFiles(t *testing.T, old, current version) {
	testenv.Mounts(t)
	dir := t.TempDir()
	paths := recordEveryWay(t, old, dir)
	old.run(t, dir, "config report.children=false call-graph.record-mode=fp")

	// Under an empty --symfs, a program's names can come only from the recording.
	carriedNames := "script -G -F ip,sym --no-inline --symfs " + t.TempDir()
	contents := func(v version) surface {
		found := surface{}
		addLines := func(line string) {
			result := v.run(t, dir, line)
			for text := range strings.Lines(result.Stdout) {
				found.add(line+": "+strings.Join(strings.Fields(text), " "), "printed")
			}
			found.add(line+": is silent on standard error", fmt.Sprint(result.Stderr == ""))
		}
		addLines("config")
		for _, path := range paths {
			for _, command := range []string{"report --stats", "evlist", "buildid-list", carriedNames} {
				addLines(command + " -i " + filepath.Base(path))
			}
		}
		return found
	}
	wantKept(t, contents(old), contents(current))
}
