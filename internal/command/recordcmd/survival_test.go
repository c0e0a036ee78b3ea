package recordcmd

import (
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/sideband-perf/sideband/internal/test/testenv"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

// readable returns how many samples a file has by now. It must have no damage.
func readable(t *testing.T, path string) (samples int, r *perfdata.Reader) {
	t.Helper()
	r, err := perfdata.Open(path)
	if err != nil {
		t.Error(err)
		return 0, nil
	}
	defer r.Close()
	for raw, err := range r.Records() {
		if err == nil {
			_, err = r.Layout().Decode(raw)
		}
		if err != nil {
			t.Error(err)
		} else if raw.Type == record.TypeSample {
			samples++
		}
	}
	return samples, r
}

// kill ends a process and what it started.
func kill(cmd *exec.Cmd) {
	_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
	_ = cmd.Wait()
}

func TestKillsAtRandomMoments(t *testing.T) {
	testenv.NeedHost(t)
	rng, turns := rand.New(rand.NewPCG(5, 5)), make(chan struct{}, 2)
	var running sync.WaitGroup
	for i := range 100 {
		// Small rings keep the recorder writing, and some runs are short enough to be killed as they finish.
		args := []string{"-g", "-m", "1", "--no-bpf-event", "-z" + []string{"0", "1"}[i%2], load(t), "-spin", []string{"1s", "1s", "5ms"}[i%3]}
		cmd, delay := command(t, args...), time.Duration(rng.IntN(60_000))*time.Microsecond
		cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		must(t, os.WriteFile(outputOf(cmd), []byte("previous"), 0o600))
		turns <- struct{}{}
		must(t, cmd.Start())
		running.Go(func() {
			defer func() { <-turns }()
			// Most delays count from the start of the recording, however long that takes.
			for until := time.Now().Add(10 * time.Second); i%5 != 0 && time.Now().Before(until); time.Sleep(time.Millisecond) {
				if _, err := os.Stat(outputOf(cmd) + ".old"); err == nil {
					break
				}
			}
			time.Sleep(delay)
			kill(cmd)
			checkKilled(t, outputOf(cmd))
		})
	}
	running.Wait()
}

func checkKilled(t *testing.T, path string) {
	now, missing := os.ReadFile(path)
	if string(now) == "previous" {
		return
	}
	if old, _ := os.ReadFile(path + ".old"); string(old) != "previous" {
		t.Errorf("the previous recording is gone")
	}
	if missing != nil {
		return // killed between two renames
	}
	if _, r := readable(t, path); r != nil && (len(r.Warnings()) > 1 || r.Header().Hostname == "" || r.Events()[1].Name != "dummy:u") {
		t.Errorf("warnings %q, events %+v", r.Warnings(), r.Events())
	}
}

// killed records until the file has a number of samples, and then kills the recorder.
func killed(t *testing.T, cmd *exec.Cmd, samples int) string {
	t.Helper()
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	must(t, cmd.Start())
	defer kill(cmd)
	testenv.Eventually(t, "samples in the file", func() bool {
		r, err := perfdata.Open(outputOf(cmd))
		if err != nil {
			return false
		}
		defer r.Close()
		n := 0
		for raw, err := range r.Records() {
			must(t, err)
			if raw.Type == record.TypeSample {
				n++
			}
		}
		return n >= samples
	})
	return outputOf(cmd)
}

func TestKilledRecordingKeepsItsNames(t *testing.T) {
	testenv.NeedHost(t)
	testenv.NeedRoot(t)
	testenv.Mounts(t)
	sideband := program(t, "cmd/sideband")
	script := load(t) + " -calls 3 && exec " + bpfload(t) + " -burn 1h"
	path := killed(t, command(t, "-z", "-e", calls, "-e", "cpu-clock/freq=999/", "sh", "-c", script), 300)
	report := testenv.Run(t, sideband, "report", "-i", path, "-s", "sym")
	contains(t, report.Stdout, calls, "_burn_inner", "Syscall6")
	check(t, "warnings in "+report.Stderr, 1, strings.Count(report.Stderr, "not finished"))
	contains(t, testenv.Run(t, sideband, "annotate", "-i", path).Stdout, "48271")
	contains(t, testenv.Run(t, sideband, "script", "-i", path).Stdout, "who: 0x00000002")

	contains(t, testenv.Run(t, sideband, "repair", path).Stdout, "how many samples were lost")
	contains(t, testenv.Run(t, sideband, "report", "-i", path+".repaired", "--loss", "--json").Stdout, `"lost":null`)
	check(t, "the repaired file's profile", report.Stdout, testenv.Run(t, sideband, "report", "-i", path+".repaired", "-s", "sym").Stdout)
	perf := testenv.Try(t, isolated(t, testenv.Tool(t, "perf"), "script", "-i", path+".repaired"))
	contains(t, perf.Stdout, "who: 0x00000002", "_burn_inner")
}

func TestRepairPerfsFile(t *testing.T) {
	testenv.NeedHost(t)
	testenv.NeedRoot(t)
	testenv.Mounts(t)
	sideband, perf := program(t, "cmd/sideband"), testenv.Tool(t, "perf")
	for sameBoot, want := range map[bool]string{true: calls, false: "unknown:id_"} {
		cmd := isolated(t, perf, "record", "-o", "perf.data", "-m", "1", "--no-bpf-event", "-e", calls, "sh", "-c", load(t)+" -calls 200; sleep 1000")
		path := killed(t, cmd, 10)
		if !sameBoot {
			data, err := os.ReadFile(path)
			must(t, err)
			must(t, os.WriteFile(path, []byte(strings.ReplaceAll(string(data), "kallsyms]_text", "kallsyms]_else")), 0o600))
		}
		samples, _ := readable(t, path)
		contains(t, testenv.Run(t, sideband, "repair", "-i", path).Stdout, "the machine, its kernel")
		got := testenv.Try(t, isolated(t, perf, "script", "-i", path+".repaired"))
		check(t, "perf's samples after "+got.Stderr, samples, strings.Count(got.Stdout, want))
	}
}

func TestRepairSparesItsInput(t *testing.T) {
	testenv.NeedHost(t)
	path := run(t, "true").path
	before, err := os.ReadFile(path)
	must(t, err)
	must(t, os.Symlink(path, path+".soft"))
	must(t, os.Link(path, path+".hard"))
	for _, output := range []string{path, path + ".soft", path + ".hard"} {
		got := testenv.Try(t, isolated(t, program(t, "cmd/sideband"), "repair", path, "-o", output))
		check(t, "status", 1, got.Status)
		contains(t, got.Stderr, "replaces no file")
	}
	after, err := os.ReadFile(path)
	must(t, err)
	check(t, "the input is the same", true, string(before) == string(after))
}

func TestFullDisk(t *testing.T) {
	testenv.NeedHost(t)
	testenv.NeedRoot(t)
	testenv.Mounts(t)
	sideband := program(t, "cmd/sideband")
	for _, flag := range []string{"-g", "--switch-output=16K"} {
		cmd := command(t, flag, "-m", "2", "--no-bpf-event", "sh", "-c", "trap 'echo terminated; exit' TERM; while :; do :; done")
		must(t, syscall.Mount("tmpfs", cmd.Dir, "tmpfs", 0, "size=96k"))
		defer syscall.Unmount(cmd.Dir, syscall.MNT_DETACH) //nolint:errcheck // the folder's removal would fail
		got := testenv.Try(t, cmd)
		check(t, "result", testenv.Result{Status: 1, Stdout: "terminated\n", Stderr: got.Stderr}, got)
		contains(t, got.Stderr, "cannot write to perf.data: no space left on device", "sh was sent SIGTERM")
		names, err := filepath.Glob(outputOf(cmd) + "*")
		must(t, err)
		for _, name := range names {
			testenv.Run(t, sideband, "report", "-i", name)
		}
		got = testenv.Try(t, exec.Command(sideband, "repair", names[0]))
		contains(t, got.Stderr, "no space left", "The input is unchanged")
		check(t, "files", len(names), len(files(t, cmd.Dir)))
	}
}
