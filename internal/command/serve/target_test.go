package serve

import (
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/test/testenv"
)

func TestARequestNarrowsTheTargetAndNeverWidensIt(t *testing.T) {
	group, spinner := testenv.NewCgroup(t), startSpinner(t)
	pid := spinner.Process.Pid
	group.Add(t, pid)
	for flag, statuses := range map[string]map[string]int{
		"--profile-cgroup=" + group.Name: {
			"kind=CPU&cgroup=/" + group.Name:   http.StatusOK,
			"cgroup=" + group.Name + "/absent": http.StatusBadRequest,
			"cgroup=":                          http.StatusBadRequest,
			"kind=heap":                        http.StatusBadRequest,
			"descendants=1":                    http.StatusBadRequest,
			"cgroup=" + group.Name + "-other":  http.StatusForbidden,
			"cgroup=" + group.Name + "/../x":   http.StatusForbidden,
			fmt.Sprint("pid=", pid):            http.StatusForbidden,
		},
		fmt.Sprint("--profile-pid=", pid): {
			fmt.Sprint("pid=", pid): http.StatusOK,
			"pid=2147483647":        http.StatusForbidden,
			"descendants=1":         http.StatusForbidden,
			"cgroup=" + group.Name:  http.StatusForbidden,
		},
	} {
		d := startServe(t, plainCounters, "-e", "cs", "--profile", flag)
		for query, want := range statuses {
			status, body := d.get(t, profilePath+"?seconds=1&"+query)
			if status != want {
				t.Errorf("with %s, %s gets %d, want %d: %.200q", flag, query, status, want, body)
			} else if status == http.StatusOK && !strings.Contains(unzip(t, body), "/"+group.Name) {
				t.Errorf("with %s, no sample has the label of its cgroup", flag)
			}
		}
	}
}

func unzip(t *testing.T, body string) string {
	t.Helper()
	r, err := gzip.NewReader(strings.NewReader(body))
	must(t, err)
	plain, err := io.ReadAll(r)
	must(t, err)
	return string(plain)
}
