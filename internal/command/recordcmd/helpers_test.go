package recordcmd

import (
	"bufio"
	"bytes"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sideband-perf/sideband/internal/test/testenv"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

// calls is the tracepoint that recordload -calls hits.
const calls = "syscalls:sys_enter_getpriority"

var programs sync.Map // by folder: asking go build each time would be most of the tests' time

func program(t *testing.T, dir string) string {
	t.Helper()
	path, ok := programs.Load(dir)
	if !ok {
		path = testenv.Program(t, dir)
		programs.Store(dir, path)
	}
	return path.(string)
}

func load(t *testing.T) string    { return program(t, "internal/test/prog/recordload") }
func bpfload(t *testing.T) string { return program(t, "internal/test/prog/bpfload") }

func check[T any](t *testing.T, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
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

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// isolated returns a command that has a folder and a home of its own.
func isolated(t *testing.T, program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir = t.TempDir()
	cmd.Env = append(os.Environ(), "HOME="+cmd.Dir, "PERF_CONFIG=/dev/null")
	return cmd
}

// command returns a record command that writes perf.data in its own folder.
func command(t *testing.T, args ...string) *exec.Cmd {
	common := []string{"record", "-o", "perf.data"}
	if testenv.InGuest() { // attaching the watcher and reading kallsyms are most of a short run under emulation
		common = append(common, "--no-bpf-event", "--no-symbols")
	}
	return isolated(t, program(t, "cmd/sideband"), append(common, args...)...)
}

func outputOf(cmd *exec.Cmd) string { return filepath.Join(cmd.Dir, "perf.data") }

// recording is a file, decoded, and what its recorder printed.
type recording struct {
	path, stderr string
	header       *perfdata.Header
	events       []perfdata.Event
	records      []record.Record // in time order
}

func run(t *testing.T, args ...string) *recording {
	t.Helper()
	return finish(t, command(t, args...))
}

func finish(t *testing.T, cmd *exec.Cmd) *recording {
	t.Helper()
	result := testenv.Try(t, cmd)
	if result.Status != 0 {
		t.Fatalf("%v: exit status %d\n%s", cmd, result.Status, result.Stderr)
	}
	return read(t, outputOf(cmd), result.Stderr)
}

// runToPipe records to standard output, and saves that.
func runToPipe(t *testing.T, args ...string) *recording {
	t.Helper()
	cmd := command(t, append([]string{"-o", "-"}, args...)...)
	result := testenv.Try(t, cmd)
	check(t, "status after "+result.Stderr, 0, result.Status)
	must(t, os.WriteFile(outputOf(cmd), []byte(result.Stdout), 0o600))
	return read(t, outputOf(cmd), result.Stderr)
}

// read decodes a recording that must be complete, and whose rounds must order it.
func read(t *testing.T, path, stderr string) *recording {
	t.Helper()
	file, err := perfdata.Open(path)
	must(t, err)
	defer file.Close()
	r := &recording{path: path, stderr: stderr}
	var latest uint64
	for raw, err := range record.Order(file.Records(), file.Layout()) {
		must(t, err)
		if at, _ := file.Layout().Time(raw); at != 0 && at < latest {
			t.Errorf("a %v record came %d ns late", raw.Type, latest-at)
		} else {
			latest = max(latest, at)
		}
		rec, err := file.Layout().Decode(raw)
		must(t, err)
		r.records = append(r.records, rec)
	}
	check(t, "warnings", 0, len(file.Warnings()))
	r.header, r.events = file.Header(), file.Events()
	return r
}

func all[T record.Record](r *recording) (found []T) {
	for _, rec := range r.records {
		if rec, ok := rec.(T); ok {
			found = append(found, rec)
		}
	}
	return found
}

func (r *recording) samples() []*record.Sample { return all[*record.Sample](r) }

// top returns the words of the first row of a report.
func top(t *testing.T, report string) []string {
	t.Helper()
	for line := range strings.Lines(report) {
		if words := strings.Fields(line); len(words) > 1 && strings.HasSuffix(words[0], "%") {
			return words[1:]
		}
	}
	t.Fatalf("no rows in:\n%s", report)
	return nil
}

// namesSpin checks that a report finds the worker in main.spin.
func (r *recording) namesSpin(t *testing.T) {
	t.Helper()
	report := testenv.Run(t, program(t, "cmd/sideband"), "report", "-f", "-i", r.path, "--no-children", "-g", "none", "--symbols", "main.spin", "--sort", "comm,dso,sym")
	check(t, "the first row", []string{"worker", "recordload"}, top(t, report.Stdout)[:2])
}

// process is a program that runs beside the test.
type process struct {
	*exec.Cmd
	in     io.WriteCloser
	pipe   io.Closer
	out    *bufio.Reader
	stderr bytes.Buffer
}

func start(t *testing.T, cmd *exec.Cmd) *process {
	t.Helper()
	p := &process{Cmd: cmd}
	in, err := cmd.StdinPipe()
	must(t, err)
	out, err := cmd.StdoutPipe()
	must(t, err)
	p.in, p.pipe, p.out, cmd.Stderr = in, out, bufio.NewReader(out), &p.stderr
	must(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		p.wait()
	})
	return p
}

// startRecording returns once a record command samples.
func startRecording(t *testing.T, args ...string) *process {
	t.Helper()
	p := start(t, command(t, args...))
	testenv.Eventually(t, "the recording to start", func() bool {
		_, err := os.Stat(outputOf(p.Cmd))
		return err == nil
	})
	return p
}

func (p *process) line(t *testing.T) string {
	t.Helper()
	line, err := p.out.ReadString('\n')
	if err != nil {
		p.wait()
		t.Fatalf("%v: %v\n%s", p.Cmd, err, &p.stderr)
	}
	return strings.TrimSpace(line)
}

func (p *process) pid() string { return strconv.Itoa(p.Process.Pid) }

// work lets a waiting recordload do its work.
func (p *process) work(t *testing.T) {
	t.Helper()
	_, err := io.WriteString(p.in, "\n")
	must(t, err)
	check(t, "the answer", "done", p.line(t))
}

// wait ends the process's input, and waits for it.
func (p *process) wait() {
	_ = p.in.Close()
	_ = p.Wait() // callers look at the state
}

func (p *process) recording(t *testing.T) *recording {
	t.Helper()
	p.wait()
	return read(t, outputOf(p.Cmd), p.stderr.String())
}
