package loss_test

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/sideband-perf/sideband/internal/test/testenv"
)

var programs sync.Map // by folder

func program(t *testing.T, dir string) string {
	path, ok := programs.Load(dir)
	if !ok {
		path = testenv.Program(t, dir)
		programs.Store(dir, path)
	}
	return path.(string)
}

func sideband(t *testing.T) string { return program(t, "cmd/sideband") }
func probed(t *testing.T) string   { return program(t, "internal/test/prog/probed") }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("missing %q in:\n%s", part, text)
		}
	}
}

// account is report --loss --json. A figure that is null is nil.
type account struct {
	Events []struct {
		Name            string
		Samples         int
		Lost, Dropped   *int
		ProbeMissed     *int     `json:"probe_missed"`
		RecursionMissed *int     `json:"recursion_missed"`
		Throttled       *int     `json:"throttled_ns"`
		AtLeast         []string `json:"at_least"`
		AtMost          []string `json:"at_most"`
		Uncounted       string
	}
	MetadataLost *int     `json:"metadata_lost"`
	Unattributed int      `json:"unattributed_lost"`
	AtLeast      []string `json:"at_least"`
	BPF          struct{ Loaded, Captured, Missed json.RawMessage }
	text         string
}

func is(figure *int, want int) bool { return figure != nil && *figure == want }

// accountOf reads a recording through a pipe if it is in that format.
func accountOf(t *testing.T, path string) account {
	t.Helper()
	cmd := exec.Command(sideband(t), "report", "-f", "--loss", "--json", "-i", path)
	if data, err := os.ReadFile(path); err == nil && len(data) > 8 && data[8] == 16 {
		cmd.Args[len(cmd.Args)-1], cmd.Stdin = "-", bytes.NewReader(data)
	}
	result := testenv.Try(t, cmd)
	a := account{text: result.Stdout + result.Stderr}
	decoder := json.NewDecoder(strings.NewReader(result.Stdout))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&a); err != nil {
		t.Fatalf("%v in %s", err, a.text)
	}
	return a
}

// A run is a tool whose command is probed -serve, and so works only when it is told to.
type run struct {
	*exec.Cmd
	in     io.WriteCloser
	out    *bufio.Reader
	stderr bytes.Buffer
	path   string // of the recording
}

func start(t *testing.T, cmd *exec.Cmd) *run {
	t.Helper()
	r := &run{Cmd: cmd, path: filepath.Join(cmd.Dir, "perf.data")}
	out, err := cmd.StdoutPipe()
	must(t, err)
	r.in, err = cmd.StdinPipe()
	must(t, err)
	r.out, cmd.Stderr = bufio.NewReader(out), &r.stderr
	must(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGCONT)
		r.wait()
	})
	r.expect(t, "ready")
	return r
}

func isolated(t *testing.T, tool string, args ...string) *exec.Cmd {
	cmd := exec.Command(tool, args...)
	cmd.Dir = t.TempDir()
	cmd.Env = append(os.Environ(), "HOME="+cmd.Dir, "PERF_CONFIG=/dev/null")
	return cmd
}

// recording starts a recorder, whose flags come before the workload's. For -o -, its
// output is a pipe, and the workload's is moved to descriptor 3.
func recording(t *testing.T, tool, flags string, work ...string) *run {
	t.Helper()
	args := append([]string{tool, "record", "--no-bpf-event", "-o", "perf.data"}, strings.Fields(flags)...)
	if !strings.Contains(flags, "-o -") {
		return start(t, isolated(t, tool, append(append(args[1:], "--", probed(t), "-serve"), work...)...))
	}
	args = append(append(args, "--", "sh", "-c", `exec "$@" >&3`, "sh", probed(t), "-serve"), work...)
	return start(t, isolated(t, "sh", append([]string{"-c", `mkfifo pipe; cat pipe >perf.data & exec "$@" 3>&1 >pipe`, "sh"}, args...)...))
}

func (r *run) expect(t *testing.T, want string) {
	t.Helper()
	if line, err := r.out.ReadString('\n'); line != want+"\n" {
		r.wait()
		t.Fatalf("%v: got %q, %v\n%s", r.Cmd, line, err, &r.stderr)
	}
}

func (r *run) work(t *testing.T) {
	t.Helper()
	_, err := io.WriteString(r.in, "\n")
	must(t, err)
	r.expect(t, "done")
}

// workUnseen has the work done while every thread of the tool is stopped.
func (r *run) workUnseen(t *testing.T) {
	t.Helper()
	must(t, r.Process.Signal(syscall.SIGSTOP))
	testenv.Eventually(t, "the recorder to stop", func() bool {
		threads, _ := filepath.Glob("/proc/" + strconv.Itoa(r.Process.Pid) + "/task/*/stat")
		for _, path := range threads {
			if stat, _ := os.ReadFile(path); !bytes.Contains(stat, []byte(") T ")) {
				return false
			}
		}
		return true
	})
	r.work(t)
	must(t, r.Process.Signal(syscall.SIGCONT))
}

// wait ends the workload, and returns what the tool printed.
func (r *run) wait() string {
	_ = r.in.Close()
	_ = r.Wait() // what it wrote is checked
	return r.stderr.String()
}
