package serve

import (
	"bufio"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/sideband-perf/sideband/internal/test/testenv"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// A daemon is a server that lasts as long as a test, and must then end cleanly.
type daemon struct {
	*exec.Cmd
	address, logPath string
}

// launch waits until the log has the address, as the first group of listening.
func launch(t *testing.T, listening, program string, args ...string) *daemon {
	t.Helper()
	d := &daemon{Cmd: exec.Command(program, args...), logPath: filepath.Join(t.TempDir(), "log")}
	log, err := os.Create(d.logPath)
	must(t, err)
	defer log.Close()
	d.Stderr = log
	must(t, d.Start())
	t.Cleanup(func() {
		d.stop(t)
		if t.Failed() {
			t.Logf("%s said:\n%s", program, d.log(t))
		}
	})
	testenv.Eventually(t, program+" listens", func() bool {
		if match := regexp.MustCompile(listening).FindStringSubmatch(d.log(t)); match != nil {
			d.address = match[1]
		}
		return d.address != ""
	})
	return d
}

func (d *daemon) stop(t *testing.T) {
	if d.ProcessState == nil {
		must(t, d.Process.Signal(syscall.SIGTERM))
		if err := d.Wait(); err != nil {
			t.Errorf("%s after SIGTERM: %v", d.Path, err)
		}
	}
}

func (d *daemon) log(t *testing.T) string {
	text, err := os.ReadFile(d.logPath)
	must(t, err)
	return string(text)
}

// startServe leaves BPF programs alone unless asked: holding them would disturb other packages' tests.
func startServe(t *testing.T, args ...string) *daemon {
	t.Helper()
	testenv.NeedHost(t)
	testenv.NeedRoot(t)
	args = append([]string{"serve", "--web.listen-address", "127.0.0.1:0", "--max-programs", "0"}, args...)
	return launch(t, `serving /metrics on (\S+)\n`, testenv.Sideband(t), args...)
}

// plainCounters names a registry that cannot be made.
const plainCounters = "--bpf-attr-map=/proc/no-registry"

func get(t *testing.T, client *http.Client, url string) (int, string) {
	t.Helper()
	response, err := client.Get(url)
	must(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	must(t, err)
	return response.StatusCode, string(body)
}

func (d *daemon) get(t *testing.T, path string) (int, string) {
	t.Helper()
	return get(t, http.DefaultClient, "http://"+d.address+path)
}

// metrics are values, by a series as it is written.
type metrics map[string]float64

func (d *daemon) scrape(t *testing.T) metrics {
	t.Helper()
	_, page := d.get(t, "/metrics")
	all := metrics{}
	for line := range strings.Lines(page) {
		if !strings.HasPrefix(line, "#") {
			space := strings.LastIndex(line, " ")
			value, err := strconv.ParseFloat(strings.TrimSpace(line[space:]), 64)
			must(t, err)
			all[line[:space]] = value
		}
	}
	return all
}

func (m metrics) want(t *testing.T, series string, least, most float64) {
	t.Helper()
	if value, found := m[series]; !found || value < least || value > most {
		t.Errorf("%s is %v (present: %t), want %v to %v", series, value, found, least, most)
	}
}

func (m metrics) lack(t *testing.T, part string) {
	t.Helper()
	for series := range m {
		if strings.Contains(series, part) {
			t.Errorf("unwanted series %s", series)
		}
	}
}

// converse starts a program that answers each line, and returns its first.
func converse(t *testing.T, cmd *exec.Cmd) (greeting string, tell func(string)) {
	t.Helper()
	in, err := cmd.StdinPipe()
	must(t, err)
	out, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	t.Cleanup(func() { _, _ = in.Close(), cmd.Wait() })
	lines := bufio.NewReader(out)
	greeting, err = lines.ReadString('\n')
	must(t, err)
	return strings.TrimSpace(greeting), func(line string) {
		_, err := io.WriteString(in, line+"\n")
		must(t, err)
		_, err = lines.ReadString('\n')
		must(t, err)
	}
}
