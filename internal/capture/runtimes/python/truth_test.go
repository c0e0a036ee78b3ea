package python_test

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/capture/runtimes/python"
	"github.com/sideband-perf/sideband/internal/test/testenv"
	"github.com/sideband-perf/sideband/profile"
)

// Each code object is freed before the next is made, which then has the same addresses.
func TestCodeInAnothersPlaceHasItsOwnFileAndLine(t *testing.T) {
	const program = `
loop = "for i in range(300000): pass\n"
for _ in range(8):
    for name, source in ("alpha", loop), ("bravo", "if 1:\n\n\n  " + loop):
        exec(compile(source, "/x/%s.py" % name, "exec"), {})`
	_, _, stacks := record(t, interpreter(t, "3.10"), "-IS", "-c", program)
	at := map[string]int{}
	for _, s := range stacks {
		if len(s.python) > 0 {
			at[s.python[0].File+":"+strconv.Itoa(s.python[0].Line)]++
		}
	}
	alpha, bravo := at["/x/alpha.py:1"], at["/x/bravo.py:4"]
	if min(alpha, bravo) <= max(alpha, bravo)/4 || at["/x/alpha.py:4"] > 0 {
		t.Errorf("the samples are at %v", at)
	}
}

func TestALibrarysThreadHasNoPythonFrames(t *testing.T) {
	testenv.NeedHost(t)
	const program = `
import ctypes, time
libc, thread = ctypes.CDLL(None), ctypes.c_ulong()
libc.pthread_create(ctypes.byref(thread), None, libc.pause, None)
print("ready", flush=True)
time.sleep(1000)`
	pid := start(t, interpreter(t, "debian"), "-IS", "-c", program)
	_, _, stacks := record(t, "--off-cpu", "-p", strconv.Itoa(pid), "sleep", "0.2")
	var paused, inPython int
	for _, s := range stacks {
		pauses := slices.ContainsFunc(s.frames, func(f profile.Frame) bool { return strings.HasSuffix(f.Function, "pause") })
		if pauses && len(s.python) > 0 {
			t.Errorf("the library's thread is in %s", s.path())
		}
		paused += int(oneIf(pauses))
		inPython += len(s.python)
	}
	if paused == 0 || inPython == 0 {
		t.Errorf("%d stacks are of the library's thread, and there are %d Python frames", paused, inPython)
	}
}

func TestDroppedSamplesAreAnnounced(t *testing.T) {
	interpreter(t, "debian")
	program := testenv.Compile(t, "maps.c", `
		#include <linux/bpf.h>
		#include <sys/syscall.h>
		#include <time.h>
		#include <unistd.h>
		static char value[1 << 16];
		static union bpf_attr create = {.map_type = BPF_MAP_TYPE_ARRAY, .key_size = 4, .value_size = sizeof value, .max_entries = 1}, put;
		int main(void) {
			put.map_fd = syscall(SYS_bpf, BPF_MAP_CREATE, &create, sizeof create);
			put.key = put.value = (long)value;
			while (clock() < CLOCKS_PER_SEC / 2)
				syscall(SYS_bpf, BPF_MAP_UPDATE_ELEM, &put, sizeof put);
		}`)
	const notice = "uses BPF maps"
	if _, said, _ := record(t, program); strings.Contains(said, notice) {
		t.Errorf("with no program on the event, it said: %s", said)
	}
	testenv.Eventually(t, "the notice comes while the program still runs", func() bool {
		_, said, _ := record(t, "env", program)
		return strings.Contains(said, notice) && strings.Contains(said, "are a lower bound")
	})
}

func TestAPythonThatNothingMentionsIsRead(t *testing.T) {
	testenv.NeedHost(t)
	t.Setenv("JOB", interpreter(t, "debian")+" -IS "+blocked+" 15")
	testenv.Eventually(t, "a sample is at the line that spins", func() bool {
		_, _, stacks := record(t, "sh", "-c", "$JOB; true")
		return weightAt(t, stacks, false, "for i in range") > 0
	})
}

func TestOnlyASignOfPythonLoadsThePrograms(t *testing.T) {
	folder := t.TempDir()
	for name, text := range map[string]string{
		"python3": "\x7fELF", "tool": "\x7fELF python", "env": "\x7fELF",
		"pytest": "#!/usr/bin/python3\n", "plain": "#!/bin/sh\nls\n", "wrapper": "#!/bin/sh\n./app.py\n",
	} {
		if err := os.WriteFile(filepath.Join(folder, name), []byte(text), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	for command, want := range map[string]python.Chance{
		"python3": python.Likely, "pytest": python.Likely, "wrapper": python.Likely, "env python3": python.Likely,
		"plain": python.Possible, "env tool": python.Possible, "tool app.py": python.Unlikely, "missing": python.Unlikely,
	} {
		words := strings.Fields(command)
		if got := python.ChanceOf([]string{filepath.Join(folder, words[0])}, words); got != want {
			t.Errorf("%s has the chance %d, want %d", command, got, want)
		}
	}
}

func TestTheProgramsLoadOnlyOnAMD64(t *testing.T) {
	testenv.NeedRoot(t)
	if err := python.Available(); err != nil && runtime.GOARCH == "amd64" {
		t.Skip(err)
	}
	err := python.Try()
	if runtime.GOARCH == "amd64" && err != nil {
		t.Error(err)
	}
	if runtime.GOARCH != "amd64" && (err == nil || !strings.Contains(err.Error(), "amd64")) {
		t.Errorf("got %v, want it said that only amd64 is supported", err)
	}
}
