package stat

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sideband-perf/sideband/internal/test/testenv"
)

func TestReportRepeatsWhatRecordPrinted(t *testing.T) {
	target := exec.Command("sleep", "600")
	must(t, target.Start())
	t.Cleanup(func() {
		_ = target.Process.Kill()
		_ = target.Wait()
	})
	lines := []string{
		"-e task-clock:u,faults:u,LLC-prefetch-misses,duration_time,user_time true",
		"-e {faults:u,cs:u} -I 20 sleep 0.07",
		"-e faults:u,cs:u --per-thread -p " + fmt.Sprint(os.Getpid(), ",", target.Process.Pid) + " true",
	}
	if os.Geteuid() == 0 {
		lines = append(lines, "-a -e cpu-clock,cs --per-core true", "-A -a -I 20 -e cs sleep 0.05", "-e cs -G / true")
	}
	for _, line := range lines {
		path := filepath.Join(t.TempDir(), "counts")
		printed := parse(t, stderrOf(t, stat(t, append([]string{"-j", "record", "-o", path}, strings.Fields(line)...)...)))
		reported := parse(t, stderrOf(t, stat(t, "report", "-j", "-i", path)))
		if diff := cmp.Diff(printed.rows, reported.rows); diff != "" || len(printed.rows) == 0 {
			t.Errorf("%s (-printed +reported):\n%s", line, diff)
		}
	}
}

// Each tool reads the other's files and pipes as that one does itself.
func TestRecordingsAgreeWithPerfs(t *testing.T) {
	testenv.NeedRoot(t)
	ours, perf := program(t, "cmd/sideband"), testenv.Tool(t, "perf")
	// The tools round ratios differently, and perf has none for a clock.
	ratios := regexp.MustCompile(`(?m),[^,\n]*,[^,\n]*$`)
	for _, c := range []struct{ record, report string }{
		{"-e task-clock,faults true", ""},
		{"-o - -e task-clock,faults echo", ""},
		{"-a -e cpu-clock,cs true", "--per-core"},
		{"-a -I 20 -e cs sleep 0.05", "-A"},
		{"-C 0 -A -I 20 -e cs sleep 0.05", ""},
	} {
		for _, recorder := range []string{ours, perf} {
			path := filepath.Join(t.TempDir(), "counts")
			cmd := command(t, recorder, append([]string{"record", "-o", path}, strings.Fields(c.record)...)...)
			if recorder == perf && strings.HasSuffix(c.record, "echo") { // Its command writes into the pipe.
				cmd.Args[len(cmd.Args)-1] = "true"
			}
			if stream := testenv.Try(t, cmd).Stdout; stream != "" {
				must(t, os.WriteFile(path, []byte(stream), 0o600))
			}
			read := func(tool string) string {
				input := "-i" + path
				if strings.HasPrefix(c.record, "-o -") {
					input = "-i-"
				}
				const both = `cat "$1" | "$0" stat -x, report "$2" $3 2>&1 && cat "$1" | "$0" script "$2"`
				return ratios.ReplaceAllString(testenv.Run(t, "sh", "-c", both, tool, path, input, c.report).Stdout, "")
			}
			if diff := cmp.Diff(read(perf), read(ours)); diff != "" {
				t.Errorf("%s stat record %s (-perf +ours):\n%s", recorder, c.record, diff)
			}
		}
	}
}

func TestAFailedRecordingKeepsTheLastOne(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "counts")
	must(t, os.WriteFile(path, []byte("earlier"), 0o600))
	for _, args := range [][]string{{"/no/such/program"}, {"-e", "moon", "true"}, {"-r", "2", "true"}} {
		result := testenv.Try(t, stat(t, append([]string{"record", "-o", path}, args...)...))
		files, _ := os.ReadDir(dir)
		if result.Status == 0 || contents(t, path) != "earlier" || len(files) != 1 {
			t.Errorf("%v: status %d, files %v", args, result.Status, files)
		}
	}
}

// A flag's value is never taken for a subcommand.
func TestAFileMayBeNamedReport(t *testing.T) {
	cmd := stat(t, "-e", "faults:u", "-o", "report", "true")
	cmd.Dir = t.TempDir()
	stderrOf(t, cmd)
	if text := contents(t, filepath.Join(cmd.Dir, "report")); !strings.Contains(text, "faults:u") {
		t.Errorf("the file holds %q", text)
	}
}
