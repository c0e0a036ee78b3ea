package trace_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sideband-perf/sideband/internal/test/testenv"
)

// summarize describes a call by what does not change from run to run.
func summarize(name string, paths []string, result string) string {
	if slices.Contains([]string{"mmap", "mremap", "brk", "set_tid_address", "getpid", "gettid"}, name) {
		result = ""
	}
	slices.Sort(paths)
	return fmt.Sprintf("%s %q %s", name, paths, result)
}

func straceCalls(t *testing.T, command []string) (calls []string) {
	path := filepath.Join(t.TempDir(), "calls")
	// With -s0 it prints paths and no other strings.
	testenv.Run(t, testenv.Tool(t, "strace"), append([]string{"-qq", "-s0", "-o", path}, command...)...)
	text, err := os.ReadFile(path)
	check(t, err)
	call := regexp.MustCompile(`(?m)^(\w+)\((.*)\) += (-1 (\w+)|\S+)`)
	quoted := regexp.MustCompile(`"([^"]*)"`)
	for _, m := range call.FindAllStringSubmatch(string(text), -1) {
		var paths []string
		for _, path := range quoted.FindAllStringSubmatch(m[2], -1) {
			if path[1] != "" && m[1] != "getcwd" && m[1] != "uname" {
				paths = append(paths, path[1])
			}
		}
		result := m[4]
		if n, err := strconv.ParseInt(m[3], 0, 64); err == nil {
			result = fmt.Sprint(n)
		}
		calls = append(calls, summarize(m[1], paths, result))
	}
	return calls
}

func ourCalls(t *testing.T, command []string) (calls []string) {
	for _, l := range traceJSON(t, command...) {
		var paths []string
		for _, arg := range []string{"filename", "pathname", "path", "oldname", "newname"} {
			var path string
			if json.Unmarshal(l.Args[arg], &path) == nil && path != "" {
				paths = append(paths, path)
			}
		}
		result := l.Error
		if result == "" && l.Result != nil {
			result = fmt.Sprint(*l.Result)
		}
		calls = append(calls, summarize(l.Name, paths, result))
	}
	return calls
}

func TestCallsPathsAndResultsEqualStraces(t *testing.T) {
	testenv.NeedHost(t)
	testenv.NeedRoot(t)
	dir := t.TempDir()
	for _, command := range []string{
		"find /usr/include/linux -name none",
		"tar -C /usr/include --numeric-owner -cf DIR/out/all.tar linux",
		"cp -r /usr/include/asm-generic DIR/out/copy",
		"ln -s nowhere DIR/out/link",
	} {
		argv := strings.Fields(strings.ReplaceAll(command, "DIR", dir))
		var calls [2][]string
		for i, run := range []func(*testing.T, []string) []string{straceCalls, ourCalls} {
			check(t, os.RemoveAll(dir+"/out"))
			check(t, os.Mkdir(dir+"/out", 0o700))
			calls[i] = run(t, argv)
		}
		if diff := cmp.Diff(calls[0], calls[1]); diff != "" || len(calls[0]) < 20 {
			t.Errorf("%s (-strace +sideband):\n%.3000s", command, diff)
		}
		t.Logf("%s: %d calls", command, len(calls[0]))
	}
}
