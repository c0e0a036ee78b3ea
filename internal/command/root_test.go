package command

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/test/testenv"
)

func TestEventNamesComplete(t *testing.T) {
	testenv.NeedHost(t)
	for _, name := range []string{"stat", "record"} {
		if got := testenv.Run(t, testenv.Sideband(t), "__complete", name, "-e", "{cs,page-f").Stdout; got != "{cs,page-faults\n:4\n" {
			t.Errorf("%s: got %q", name, got)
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
