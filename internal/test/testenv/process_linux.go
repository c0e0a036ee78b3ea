package testenv

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// Nobody is the user and group of the commands that [AsUser] prepares.
const Nobody = 65534

// AsUser makes cmd run as an ordinary user with the given capabilities, such as
// unix.CAP_PERFMON, and returns it. Its home, and its working folder unless it has
// one, is a new folder that it can write. Programs from [Program] and the test binary,
// as the command or among its arguments, are copied there, where it can reach them.
func AsUser(t testing.TB, cmd *exec.Cmd, capabilities ...uintptr) *exec.Cmd {
	t.Helper()
	NeedRoot(t)
	home, err := os.MkdirTemp("", "sideband-user") // t.TempDir lies in a folder that only we can enter
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(home)) })
	must(t, os.Chmod(home, 0o777))
	self, _ := os.Executable()
	reachable := func(path string) string {
		if InGuest() || path != self && !strings.Contains(path, "/"+programCache+"/") {
			return path
		}
		// cp, since a child forked while we held the copy open would make it busy.
		Run(t, Tool(t, "cp"), path, home)
		return filepath.Join(home, filepath.Base(path))
	}
	cmd.Path = reachable(cmd.Path)
	for i, arg := range cmd.Args[1:] {
		cmd.Args[i+1] = reachable(arg)
	}
	if cmd.Dir == "" {
		cmd.Dir = home
	}
	cmd.Env = append(cmd.Environ(), "HOME="+home)
	attributes(cmd).Credential = &syscall.Credential{Uid: Nobody, Gid: Nobody}
	attributes(cmd).AmbientCaps = capabilities
	return cmd
}

// A Cgroup is a version 2 control group that lasts as long as a test.
type Cgroup struct {
	Name string // below the hierarchy's root, as perf's -G takes it
	Path string
}

// NewCgroup makes an empty cgroup. The test must end the processes that it puts there.
func NewCgroup(t testing.TB) Cgroup {
	t.Helper()
	NeedRoot(t)
	for _, root := range []string{"/sys/fs/cgroup", "/sys/fs/cgroup/unified"} {
		var fs unix.Statfs_t
		if unix.Statfs(root, &fs) != nil || fs.Type != unix.CGROUP2_SUPER_MAGIC {
			continue
		}
		path, err := os.MkdirTemp(root, "sideband-test")
		if err != nil {
			t.Skipf("needs a cgroup: %v", err)
		}
		t.Cleanup(func() {
			// A process stays in its cgroup for a moment after it has been waited for.
			Eventually(t, "the cgroup is empty", func() bool { return !errors.Is(os.Remove(path), unix.EBUSY) })
		})
		return Cgroup{Name: filepath.Base(path), Path: path}
	}
	t.Skip("needs cgroup v2")
	return Cgroup{}
}

// Enter makes cmd start in the cgroup, and returns it.
func (c Cgroup) Enter(t testing.TB, cmd *exec.Cmd) *exec.Cmd {
	t.Helper()
	dir, err := os.Open(c.Path)
	must(t, err)
	t.Cleanup(func() { must(t, dir.Close()) })
	attributes(cmd).UseCgroupFD, attributes(cmd).CgroupFD = true, int(dir.Fd())
	return cmd
}

// Add moves a running process into the cgroup.
func (c Cgroup) Add(t testing.TB, pid int) {
	t.Helper()
	must(t, os.WriteFile(filepath.Join(c.Path, "cgroup.procs"), []byte(strconv.Itoa(pid)), 0))
}

// Eventually waits until condition holds, and fails the test if a minute is not enough.
func Eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !condition(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func attributes(cmd *exec.Cmd) *syscall.SysProcAttr {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	return cmd.SysProcAttr
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
