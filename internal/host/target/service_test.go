package target_test

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/sideband-perf/sideband/internal/host/target"
	"github.com/sideband-perf/sideband/internal/test/testenv"
)

// startService starts an orphan, so that it does not descend from the test, with a child and a grandchild.
func startService(t *testing.T, user *syscall.Credential) (pids []int) {
	t.Helper()
	cmd := exec.Command("sh", "-c", `sh -c 'echo $$; sh -c "echo \$\$; sleep 600 & echo \$!; wait"; true' &`)
	cmd.Dir = "/"
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Credential: user}
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	defer w.Close()
	cmd.Stdout = w
	if err := cmd.Run(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) })
	for lines := bufio.NewScanner(r); len(pids) < 3 && lines.Scan(); {
		pid, _ := strconv.Atoi(lines.Text())
		pids = append(pids, pid)
	}
	return pids
}

func checkThreads(t *testing.T, flags target.Flags, notice string, want ...int) {
	t.Helper()
	got, err := flags.Resolve(false)
	if err != nil {
		t.Fatal(err)
	}
	notices := strings.Join(got.Notices, "\n")
	if !slices.Equal(got.Threads.Slice(), slices.Sorted(slices.Values(want))) ||
		!strings.Contains(notices, notice) || notice == "" && notices != "" {
		t.Errorf("%+v gives %v and %q, want %v and %q", flags, got.Threads.Slice(), notices, want, notice)
	}
}

func TestDescendantsAreIncludedOrAnnounced(t *testing.T) {
	pids := startService(t, nil)
	first, last := strconv.Itoa(pids[0]), strconv.Itoa(pids[2])
	checkThreads(t, target.Flags{PIDs: []string{first}, Descendants: true}, "", pids...)
	checkThreads(t, target.Flags{PIDs: []string{first}},
		fmt.Sprintf("not measured: %d, %d.", pids[1], pids[2]), pids[0])
	checkThreads(t, target.Flags{PIDs: []string{last, "2147483647"}}, "process 2147483647 has exited", pids[2])
}

func TestAUsersProcessesAreFound(t *testing.T) {
	testenv.NeedRoot(t)
	uid := uint32(1_900_000_000 + os.Getpid())
	flags := target.Flags{User: fmt.Sprintf(" %d ", uid)}
	if _, err := flags.Resolve(false); err == nil || !strings.Contains(err.Error(), "has no processes") {
		t.Fatalf("a user without processes gives %v", err)
	}
	checkThreads(t, flags, "", startService(t, &syscall.Credential{Uid: uid, Gid: uid})...)
}

func TestAServiceMustBeNamed(t *testing.T) {
	for want, flags := range map[string]target.Flags{
		"has no user":    {User: "no such user"},
		"needs -p or -u": {Descendants: true},
	} {
		if _, err := flags.Resolve(true); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v gives %v, want %q", flags, err, want)
		}
	}
}
