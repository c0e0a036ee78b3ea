package flame

import (
	"bufio"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/internal/capture"
	"github.com/sideband-perf/sideband/internal/test/testenv"
	"github.com/sideband-perf/sideband/internal/test/testprofile"
)

// The page itself is tested in the module browsertest.

// command runs flame in a new folder, which is also its TMPDIR.
func command(t *testing.T, args ...string) *exec.Cmd {
	testenv.NeedHost(t)
	cmd := exec.Command(testenv.Sideband(t), append([]string{"flame"}, args...)...)
	cmd.Dir = t.TempDir()
	cmd.Env = append(os.Environ(), "TMPDIR="+cmd.Dir)
	return cmd
}

func leaves(t *testing.T, cmd *exec.Cmd, want string) {
	t.Helper()
	files, _ := os.ReadDir(cmd.Dir)
	var names []string
	for _, file := range files {
		names = append(names, file.Name())
	}
	if got := strings.Join(names, " "); got != want {
		t.Errorf("%v left %q, not %q", cmd.Args, got, want)
	}
}

func TestMistakesWriteNothing(t *testing.T) {
	path := testprofile.Write(t, []testprofile.Hit{{Comm: "app", Stack: []string{"main"}, Samples: 1}})
	for want, args := range map[string][]string{
		"not both":                {"-i", path, "touch", "ran"},
		"--freq is for recording": {"-i", path, "-F", "99"},
		"which is a recording":    {"-i", path, "-o", path},
		"put -i before it":        {path},
		"the filters keep none":   {"-i", path, "-p", "2"},
		"cannot write":            {"-o", "missing/flame.html", "touch", "ran"},
		"no such file":            {"--diff", "missing", "touch", "ran"},
		"a file of its own":       {"--save", "./flame.html", "touch", "ran"},
		"no-such-event":           {"-e", "no-such-event", "touch", "ran"},
		"no-such-program":         {"./no-such-program"},
	} {
		cmd := command(t, args...)
		if got := testenv.Try(t, cmd); got.Status == 0 || !strings.Contains(got.Stderr, want) {
			t.Errorf("%v: %+v", args, got)
		}
		leaves(t, cmd, "")
	}
}

func TestANameThatEndsInSVGGivesAPicture(t *testing.T) {
	path := testprofile.Write(t, []testprofile.Hit{{Comm: "app", Stack: []string{"main"}, Samples: 1}})
	cmd := command(t, "-i", path, "-o", "app.SVG")
	got := testenv.Try(t, cmd)
	if picture, _ := os.ReadFile(filepath.Join(cmd.Dir, "app.SVG")); !strings.HasPrefix(string(picture), "<svg ") {
		t.Errorf("the file begins with %.40q: %+v", picture, got)
	}
}

func TestFallsBackToFramePointers(t *testing.T) {
	recording := testprofile.Write(t, []testprofile.Hit{{Comm: "app", Stack: []string{"main"}, Samples: 1}})
	cmd := newCommand(func(_ *cobra.Command, job capture.Job) (capture.Result, error) {
		if !job.Sampling.CallGraph || job.Sampling.StackMethod != "fp" {
			return capture.Result{}, errors.New("no stack dumps here")
		}
		return capture.Result{Started: true}, os.Rename(recording, job.Output.Path)
	})
	var stderr strings.Builder
	cmd.SetErr(&stderr)
	cmd.SetArgs([]string{"-o", os.DevNull, "app"})
	if err := cmd.Execute(); err != nil || !strings.Contains(stderr.String(), "unwind failed: no stack dumps here") {
		t.Errorf("%v\n%s", err, &stderr)
	}
}

func TestComparisonLeavesOutInlinedFrames(t *testing.T) {
	testenv.NeedRoot(t)
	first := command(t, "-e", "cpu-clock", "--save", "old.data", testenv.Compile(t, "work.c", testprofile.Workload, "-O2", "-g"))
	if got := testenv.Try(t, first); got.Status != 0 {
		t.Fatalf("%+v", got)
	}
	path := filepath.Join(first.Dir, "old.data")
	for flag, want := range map[string]bool{"--demangle": false, "--inline": true} {
		page := testenv.Try(t, command(t, "--diff", path, "-i", path, "-o", "-", flag)).Stdout
		_, frames, _ := strings.Cut(page, `"names":[`) // The code of heavy names stir either way.
		frames, _, _ = strings.Cut(frames, `],"objects":`)
		if !strings.Contains(frames, `"heavy"`) || strings.Contains(frames, `"stir"`) != want {
			t.Errorf("with %s, the page should have heavy, and stir: %v", flag, want)
		}
	}
}

// The recorder's notice to an ordinary user names this flag.
func TestNoBPFEventReachesTheRecorder(t *testing.T) {
	var got capture.Job
	cmd := newCommand(func(_ *cobra.Command, job capture.Job) (capture.Result, error) {
		got = job
		return capture.Result{}, errors.New("enough")
	})
	cmd.SilenceErrors, cmd.SilenceUsage = true, true
	cmd.SetArgs([]string{"-o", os.DevNull, "--no-bpf-event", "app"})
	err := cmd.Execute()
	if !got.NoBPF {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestKeepsTheCommandsStatus(t *testing.T) {
	testenv.NeedRoot(t)
	cmd := command(t, "-e", "page-faults", "-c", "1", "--save", "kept.data", "sh", "-c", "exit 3")
	if got := testenv.Try(t, cmd); got.Status != 3 {
		t.Errorf("%+v", got)
	}
	leaves(t, cmd, "flame.html kept.data")
}

func TestSignalEndsOnlyTheRecording(t *testing.T) {
	testenv.NeedRoot(t)
	busy := exec.Command("sh", "-c", "while :; do :; done")
	// The command starts once sampling has, and tells when the process has run for five more ticks.
	const timer = `ticks() { cut -d' ' -f14 /proc/$0/stat; }; end=$(($(ticks)+5)); until [ $(ticks) -ge $end ]; do sleep 0.02; done; echo; exec sleep 600`
	cmd := command(t, "-e", "cpu-clock")
	if err := busy.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { _, _ = busy.Process.Kill(), busy.Wait() }()
	pid := strconv.Itoa(busy.Process.Pid)
	cmd.Args = append(cmd.Args, "-p", pid, "sh", "-c", timer, pid)
	out, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	_, _ = bufio.NewReader(out).ReadString('\n')
	_, _ = cmd.Process.Signal(syscall.SIGTERM), cmd.Wait()
	leaves(t, cmd, "flame.html")
	if page, _ := os.ReadFile(filepath.Join(cmd.Dir, "flame.html")); !strings.Contains(string(page), `"threads":["sh `+pid+`"]`) {
		t.Error("the page does not have the process")
	}
}
