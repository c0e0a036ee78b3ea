package command

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/test/testenv"
)

// printed returns the standard output of a command line that succeeds.
func printed(t *testing.T, args ...string) string {
	t.Helper()
	var out, errs strings.Builder
	root := New("sideband")
	root.SetOut(&out)
	root.SetErr(&errs)
	if status := cli.Run(root, args); status != 0 {
		t.Fatalf("%q: exit status %d\n%s", args, status, &errs)
	}
	return out.String()
}

func TestValuesComplete(t *testing.T) {
	for typed, want := range map[string]string{
		"stat -e {cs,page-f":           "{cs,page-faults",
		"record -e {cs,page-f":         "{cs,page-faults",
		"flame -e page-f":              "page-faults",
		"sched record -e page-f":       "page-faults",
		"trace -e read,!nanos":         "read,!nanosleep",
		"record --call-graph ":         "fp dwarf unwind",
		"flame --call-graph u":         "unwind",
		"top --call-graph d":           "dwarf",
		"trace --call-graph d":         "dwarf",
		"serve --profile-call-graph f": "fp",
		"report --call-graph=flat,cal": "flat,caller flat,callee",
		"report --sort comm,srcl":      "comm,srcline",
		"diff -s +cgr":                 "+cgroup",
		"sched latency --sort avg,m":   "avg,max",
		"bpf top --sort m":             "misses",
		"convert --to f":               "folded firefox",
	} {
		out := printed(t, strings.Split("__complete "+typed, " ")...)
		if got := strings.Join(strings.Fields(out), " "); got != want+" :4" {
			t.Errorf("%s: got %q, want %q and no files", typed, got, want)
		}
	}
}

func TestHelpPutsEachCommandUnderATask(t *testing.T) {
	help := printed(t, "--help")
	if _, rest, found := strings.Cut(help, "Additional Commands:"); found {
		t.Errorf("add these to a task in groups.go:%s", rest)
	}
	if _, rest, _ := strings.Cut(help, "Tell what a change did:\n"); !strings.HasPrefix(rest, "  compare ") {
		t.Errorf("compare is not under its task:\n%s", help)
	}
}

func TestOrdinaryUserGetsOneNotice(t *testing.T) {
	if level, _ := os.ReadFile("/proc/sys/kernel/perf_event_paranoid"); string(level) != "2\n" {
		t.Skip("needs kernel.perf_event_paranoid 2")
	}
	busy := "awk BEGIN{for(;i++<3000000;);}" // A page needs samples in user space.
	if testenv.InGuest() {
		busy = "awk BEGIN{for(;i++<50000;);}"
	}
	for _, line := range []string{"stat true", "record -o perf.data true", "flame " + busy} {
		result := testenv.Try(t, testenv.AsUser(t, exec.Command(testenv.Sideband(t), strings.Fields(line)...)))
		said := result.Stderr
		if strings.HasPrefix(said, "sideband: cannot put build ids") { // Before Linux 5.12 there is this fallback too.
			_, said, _ = strings.Cut(said, "\n")
		}
		first, rest, _ := strings.Cut(said, "\n")
		if result.Status != 0 || !strings.Contains(first, "user space only") {
			t.Errorf("%s: status %d, and no word of user space in:\n%s", line, result.Status, result.Stderr)
		}
		if strings.Contains(rest, "sudo") || strings.Contains(rest, "sideband: cannot") {
			t.Errorf("%s: more notices follow the first:\n%s", line, result.Stderr)
		}
	}
}

func TestLinkedAsPerf(t *testing.T) {
	testenv.NeedHost(t)
	dir := t.TempDir()
	if err := os.Symlink(testenv.Sideband(t), filepath.Join(dir, "perf")); err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command("sh", "-ec", `
		perf --version | cut -d' ' -f1-3
		perf stat -x, -e page-faults:u -o counts true
		awk -F, '$1 > 0 { print $3 }' counts
		perf record -q -e page-faults:u -c 1 -g -o perf.data -- true
		perf script -i perf.data -F comm | sort -u | grep true
		perf --no-pager report -i perf.data --stdio -q -s comm --no-children -g none`)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "PATH="+dir+":"+os.Getenv("PATH"))
	result := testenv.Try(t, cmd)
	if got, want := strings.Join(strings.Fields(result.Stdout), " "), "perf version 6.1 page-faults:u true 100.00% true"; got != want {
		t.Errorf("got %q, want %q\n%s", got, want, result.Stderr)
	}
}

func TestAloneInAnEmptyRoot(t *testing.T) {
	testenv.NeedHost(t)
	testenv.NeedRoot(t)
	out := testenv.Run(t, testenv.Tool(t, "unshare"), "-m", "sh", "-ec", `
		mount -t tmpfs root "$0"
		cd "$0"
		mkdir proc sys dev tmp
		mount -t proc proc proc
		mount -t sysfs sysfs sys
		mount --bind /dev dev
		cp "$1" sideband
		alone() { env -i "$(command -v chroot)" . /sideband "$@"; }
		alone stat -e page-faults -x, --log-fd 1 /sideband version
		alone record -e page-faults -c 1 -g -o /tmp/perf.data /sideband version
		alone report --stdio -i /tmp/perf.data`, t.TempDir(), testenv.Sideband(t)).Stdout
	for _, want := range []string{",,page-faults,", "[.] runtime.", "[k] "} {
		if !strings.Contains(out, want) {
			t.Errorf("no %q in:\n%s", want, out)
		}
	}
}
