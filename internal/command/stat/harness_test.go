package stat

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"math"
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

var built sync.Map

// program builds a program once for all the tests.
func program(t *testing.T, dir string) string {
	t.Helper()
	path, ok := built.Load(dir)
	if !ok {
		path = testenv.Program(t, dir)
		built.Store(dir, path)
	}
	return path.(string)
}

func faulter(t *testing.T) string { return program(t, "internal/test/prog/faulter") }

// command returns a stat command that no configuration, locale or terminal affects.
func command(t *testing.T, tool string, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.Command(tool, append([]string{"stat"}, args...)...)
	cmd.Env = append(os.Environ(), "PERF_CONFIG=/dev/null", "LC_ALL=C", "HOME="+t.TempDir())
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return cmd
}

func stat(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	return command(t, program(t, "cmd/sideband"), args...)
}

// stderrOf runs a command that must succeed, and returns its standard error.
func stderrOf(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	result := testenv.Try(t, cmd)
	if result.Status != 0 {
		t.Fatalf("%v: status %d\n%s", cmd.Args, result.Status, result.Stderr)
	}
	return result.Stderr
}

// A row is a line of -j.
type row struct {
	Text                          string `json:"counter-value"`
	Event, Source, Cgroup, Reason string
	Thread, CPU                   string
	Core, Die, Socket, Node       string
	CPUs                          int     `json:"aggregate-number"`
	Runtime                       float64 `json:"event-runtime"`
	Percent                       float64 `json:"pcnt-running"`
	Metric                        float64 `json:"-"`
	MetricUnit                    string  `json:"metric-unit"`
	Program                       int     `json:"bpf-prog-id"`
	Interval                      float64
}

// value is NaN for a row without one, which fails every comparison.
func (r row) value() float64 {
	value, err := strconv.ParseFloat(r.Text, 64)
	if err != nil {
		return math.NaN()
	}
	return value
}

type report struct {
	rows     []row
	comments string
}

func parse(t *testing.T, text string) (r report) {
	t.Helper()
	for line := range strings.Lines(text) {
		if strings.HasPrefix(line, "#") || line == "\n" {
			r.comments += line
			continue
		}
		var fields struct {
			row
			Metric float64 `json:"metric-value"`
		}
		if err := json.Unmarshal([]byte(line), &fields); err != nil {
			t.Fatalf("%v in %q of\n%s", err, line, text)
		}
		fields.row.Metric = fields.Metric
		r.rows = append(r.rows, fields.row)
	}
	return r
}

// count runs stat -j.
func count(t *testing.T, args ...string) report {
	t.Helper()
	return parse(t, stderrOf(t, stat(t, append([]string{"-j"}, args...)...)))
}

func (r report) find(t *testing.T, event string) row {
	t.Helper()
	for _, row := range r.rows {
		if row.Event == event {
			return row
		}
	}
	t.Fatalf("no %s in %+v", event, r)
	return row{}
}

func within(t *testing.T, what string, got, least, most float64) {
	t.Helper()
	if !(got >= least && got <= most) {
		t.Errorf("%s: got %v, want %v to %v", what, got, least, most)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A server is a test program that answers each line of its input with a line.
type server struct {
	*exec.Cmd
	in       io.WriteCloser
	out      *bufio.Scanner
	greeting string
}

func serve(t *testing.T, cmd *exec.Cmd) *server {
	t.Helper()
	in, err := cmd.StdinPipe()
	must(t, err)
	out, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	s := &server{Cmd: cmd, in: in, out: bufio.NewScanner(out)}
	t.Cleanup(s.stop)
	s.greeting = s.line(t)
	return s
}

func (s *server) line(t *testing.T) string {
	t.Helper()
	if !s.out.Scan() {
		t.Fatalf("%v has ended", s.Args)
	}
	return s.out.Text()
}

func (s *server) ask(t *testing.T, words ...any) {
	t.Helper()
	_, err := fmt.Fprintln(s.in, words...)
	must(t, err)
	s.line(t)
}

func (s *server) pid() string { return strconv.Itoa(s.Process.Pid) }

func (s *server) stop() {
	_ = s.in.Close()
	_ = s.Wait()
}

// A steered is stat -j, running in the background under --control.
type steered struct {
	*exec.Cmd
	orders, acks *os.File
	stderr       strings.Builder
}

// steer starts stat, and returns once its counters are open.
func steer(t *testing.T, args ...string) *steered {
	t.Helper()
	s := &steered{Cmd: stat(t, append([]string{"-j", "--control", "fd:3,4"}, args...)...)}
	theirOrders, orders, err := os.Pipe()
	must(t, err)
	acks, theirAcks, err := os.Pipe()
	must(t, err)
	s.orders, s.acks, s.Stderr, s.ExtraFiles = orders, acks, &s.stderr, []*os.File{theirOrders, theirAcks}
	must(t, s.Start())
	_, _ = theirOrders.Close(), theirAcks.Close()
	t.Cleanup(func() { _, _, _, _ = s.Process.Kill(), s.Wait(), orders.Close(), acks.Close() })
	s.order(t, "ping\n")
	return s
}

func (s *steered) order(t *testing.T, order string) {
	t.Helper()
	_, _ = s.orders.WriteString(order)
	answer := make([]byte, 5)
	if _, err := io.ReadFull(s.acks, answer); err != nil || string(answer) != "ack\n\x00" {
		_, _ = s.Process.Kill(), s.Wait()
		t.Fatalf("%v answered %q with %q, %v\n%s", s.Args, order, answer, err, &s.stderr)
	}
}

func (s *steered) stop(t *testing.T) report {
	t.Helper()
	s.order(t, "stop\n")
	if err := s.Wait(); err != nil {
		t.Fatalf("%v: %v\n%s", s.Args, err, &s.stderr)
	}
	return parse(t, s.stderr.String())
}

func tempFile(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func contents(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	return string(text)
}
