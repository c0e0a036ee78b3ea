//go:build releases

package promises

import (
	"io"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/sideband-perf/sideband/internal/test/testenv"
)

// The profile comes before the metrics, which then include its account.
var routes = []string{"/", "/debug/pprof/profile?seconds=1", "/debug/pprof/profile?seconds=9999", "/metrics"}

func checkRoutes(t *testing.T, old, current version) {
	testenv.Mounts(t)
	holder, _ := holdBPFProgram(t)
	cgroup := testenv.NewCgroup(t)
	line := "serve -e cpu-clock,page-faults,uprobe:" + holder.Path + ":main.main --for-each-cgroup " + cgroup.Name +
		" --profile --profile-pid " + strconv.Itoa(holder.Process.Pid)
	wantKept(t, served(t, old, line), served(t, current, line))
}

// served runs a server, and returns how it answers each route and which metrics it has.
func served(t *testing.T, v version, line string) surface {
	address := freeAddress(t)
	server := v.command(t, t.TempDir(), line+" --web.listen-address "+address)
	server.Stderr = t.Output()
	check(t, server.Start())
	defer func() {
		check(t, server.Process.Signal(syscall.SIGTERM))
		check(t, server.Wait())
	}()
	testenv.Eventually(t, "the server to listen", func() bool {
		connection, err := net.Dial("tcp", address)
		return err == nil && connection.Close() == nil
	})

	found := surface{}
	for _, route := range routes {
		response, err := http.Get("http://" + address + route)
		check(t, err)
		body, err := io.ReadAll(response.Body)
		check(t, err)
		check(t, response.Body.Close())
		found.add("GET "+route, response.Status+", "+response.Header.Get("Content-Type"))
		if route == "/metrics" {
			addMetrics(found, string(body))
		}
	}
	return found
}

func freeAddress(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer listener.Close()
	return listener.Addr().String()
}

var (
	metricType = regexp.MustCompile(`(?m)^# TYPE (\w+) (\w+)`)
	series     = regexp.MustCompile(`(?m)^(\w+)(.*)`)
	label      = regexp.MustCompile(`(\w+)="(?:[^"\\]|\\.)*"`)
)

// addMetrics adds each metric's type and labels. A new label counts as a change, since queries match series by all.
func addMetrics(found surface, page string) {
	for _, match := range metricType.FindAllStringSubmatch(page, -1) {
		found.add("metric "+match[1], match[2])
	}
	for _, match := range series.FindAllStringSubmatch(page, -1) {
		var names []string
		for _, pair := range label.FindAllStringSubmatch(match[2], -1) {
			names = append(names, pair[1])
		}
		slices.Sort(names)
		found.add("series "+match[1], "{"+strings.Join(names, ",")+"}")
	}
}
