package runtimeenv

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/record"
)

func TestOnlyRuntimesInPlayAreSet(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	const binary = "\x7fELF\x00"
	for name, text := range map[string]string{
		"node": binary, "python3.11": binary, "python3.13t": binary, "sh": binary, "sort": binary, "nodemon": binary,
		"chroot": binary,
		"shop":   binary, "shop.runtimeconfig.json": "{}",
		"npm": "#!/usr/bin/env -S A=b node --x\r\n", "tool": "#! python3.13t\n", "run": "#!sh\n", "bare": "node a.js\n",
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	if err := os.Symlink("python3.11", filepath.Join(dir, "python3")); err != nil {
		t.Fatal(err)
	}
	for command, want := range map[string][]Runtime{
		"node a.js": {Node}, "npm test": {Node}, "shop": {DotNet}, "tool": {Python},
		"run": allRuntimes(), "bare": allRuntimes(), "sh -c x": allRuntimes(),
		"sort": nil, "chroot /a node": nil, "nodemon": nil, "missing": nil, "python3": nil,
		"node --perf_prof a.js": nil, "node --jitless a.js": nil, "python3.13t -X perf_jit a.py": nil,
	} {
		plan := NewPlan(Options{Mode: Detect, Args: strings.Fields(command), Env: []string{}, Stacks: true})
		if !slices.Equal(plan.runtimes, want) {
			t.Errorf("%s: set for %v, want %v", command, plan.runtimes, want)
		}
	}
	withBPF := NewPlan(Options{Mode: Detect, Args: []string{"tool"}, Stacks: true, ReadsPython: func() bool { return true }})
	if withBPF.Sets(Python) {
		t.Error("Python gets trampolines although its frames are read")
	}
}

func TestOldNodeIsLeftAlone(t *testing.T) {
	for major, want := range map[string]bool{"10": false, "20": true, "x": true} {
		dir := t.TempDir()
		for name, text := range map[string]string{
			"bin/node":                    "\x7fELF\x00",
			"include/node/node_version.h": "#define NODE_MAJOR_VERSION " + major + "\n",
		} {
			path := filepath.Join(dir, name)
			if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o755)); err != nil {
				t.Fatal(err)
			}
		}
		plan := NewPlan(Options{Mode: Detect, Args: []string{filepath.Join(dir, "bin/node")}, Env: []string{}})
		if plan.Sets(Node) != want {
			t.Errorf("version %s is set: %v", major, !want)
		}
	}
}

func TestDotNetDumpsAreRemoved(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	own := t.TempDir()
	for _, userEnv := range [][]string{{}, {dumpFolder + "=" + own}} {
		var notices []string
		notice := func(text string) { notices = append(notices, text) }
		env, w := NewPlan(Options{Mode: Always, Args: []string{"x"}, Env: userEnv, Notice: notice}).Start()
		folder, _ := lookup(env, dumpFolder)
		dump := filepath.Join(folder, "jit-1.dump")
		if err := os.WriteFile(dump, nil, 0o600); err != nil || len(userEnv) > 0 && folder != own {
			t.Fatalf("dumps go to %s: %v", folder, err)
		}
		for _, path := range []string{"/a/libcoreclr.so", "//anon", dump} {
			m := &record.Mmap{Mode: record.ModeUser, Path: path}
			m.PID = int32(os.Getpid())
			w.Note(m)
		}
		w.Close()
		left, _ := os.ReadDir(os.TempDir())
		if _, err := os.Stat(dump); err == nil || len(left) > 0 {
			t.Errorf("%s or %v is left", dump, left)
		}
		if len(notices) != 1 || !strings.Contains(notices[0], "set DOTNET_PerfMapEnabled") {
			t.Errorf("notices: %q", notices)
		}
	}
}

func TestCommandLineStaysText(t *testing.T) {
	if got, want := commandLine([]string{"node", "it's $(x)", "a\nb"}), `node 'it'\''s $(x)' 'a\nb'`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if got := commandLine([]string{"npm start", "", ""}); got != "COMMAND" {
		t.Errorf("a title gives %s", got)
	}
}
