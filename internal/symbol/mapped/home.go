package mapped

import (
	"io/fs"
	"os"
	"path"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/sys"
)

// Home is where a process would write its perf map. The folder is held, and not the
// file, which a JVM writes only as it exits.
type Home struct {
	PerfMap string    // the map's path, as the process knows it
	Started time.Time // just before the process did

	tmp   *File // nil if it is out of reach
	owner int
	pid   int32 // 0 if the process was gone
}

// PerfMapPath returns where a process that knows itself as pid describes its code.
func PerfMapPath(pid int32) string { return "/tmp/perf-" + strconv.Itoa(int(pid)) + ".map" }

func findHome(p *pool, pid int32) *Home {
	// These are all that is left to try for a process that has gone.
	home := &Home{PerfMap: PerfMapPath(pid), owner: os.Geteuid()}
	tmp := "/tmp"
	born := "/proc/self"

	var status []byte
	if sys.CheckProc() == nil {
		status, _ = os.ReadFile(procOf(pid) + "/status")
	}
	for line := range strings.Lines(string(status)) {
		words := strings.Fields(line)
		switch {
		case len(words) > 2 && words[0] == "Uid:":
			home.owner, _ = strconv.Atoi(words[2])
			tmp = RootOf(pid) + "/tmp"
			born = procOf(pid)
			home.pid = pid
		case len(words) > 1 && words[0] == "NSpid:":
			home.PerfMap = "/tmp/perf-" + words[len(words)-1] + ".map"
		}
	}
	home.Started, _ = startOf(born)
	open := func() (*os.File, error) {
		if folder, err := openFolder(tmp); err == nil {
			return folder, nil
		}
		return openFolder("/tmp") // A file checks that this is the folder that it had.
	}
	if folder, err := openFolder(tmp); err == nil { // without it, report looks for the map
		home.tmp, _ = p.adopt(folder, &File{name: tmp, grows: true, reopen: open})
	}
	return home
}

func openFolder(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_RDONLY|syscall.O_DIRECTORY, 0)
}

// Vacated reports whether the process's id now belongs to another.
func (home *Home) Vacated() bool { return home.pid != 0 && StartedAfter(home.pid, home.Started) }

// StartedAfter reports whether a process runs that is younger than one with a [Home.Started].
func StartedAfter(pid int32, started time.Time) bool {
	const drift = 250 * time.Millisecond // between two readings of one start, on a busy machine
	start, runs := startOf(procOf(pid))
	return runs && start.Sub(started) > drift && sys.CheckProc() == nil
}

// startOf returns a time just before the process with a folder in /proc started, or now if it has gone.
func startOf(folder string) (start time.Time, runs bool) {
	const (
		startField = 19
		tick       = 10 * time.Millisecond
		slack      = 50 * time.Millisecond // Files' times are coarse too.
	)
	stat, _ := os.ReadFile(folder + "/stat")
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	var up unix.Timespec
	now := time.Now()
	if len(fields) <= startField || unix.ClockGettime(unix.CLOCK_BOOTTIME, &up) != nil {
		return now, false
	}
	ticks, _ := strconv.ParseInt(fields[startField], 10, 64)
	return now.Add(time.Duration(ticks)*tick - time.Duration(up.Nano()) - slack), true
}

// OpenPerfMap returns the map, or nil if there is none that this process can have written.
// The caller closes the file soon.
func (home *Home) OpenPerfMap() *os.File {
	if home.tmp == nil {
		return nil
	}
	var file *os.File
	err := home.tmp.control(func(folder int) error {
		name := path.Base(home.PerfMap)
		var stat unix.Stat_t
		if err := unix.Fstatat(folder, name, &stat, unix.AT_SYMLINK_NOFOLLOW); err != nil {
			return err
		}
		if stat.Mode&unix.S_IFMT != unix.S_IFREG {
			return fs.ErrInvalid // Opening a FIFO or a device may block or have effects.
		}
		const flags = unix.O_RDONLY | unix.O_NOFOLLOW | unix.O_NONBLOCK | unix.O_NOCTTY | unix.O_CLOEXEC
		fd, err := unix.Openat(folder, name, flags, 0)
		if err == nil {
			file = os.NewFile(uintptr(fd), path.Join(home.tmp.name, name))
		}
		return err
	})
	if err != nil {
		return nil
	}
	if info, err := file.Stat(); err != nil || !home.mayHaveWritten(info) {
		_ = file.Close() // it was not even read
		return nil
	}
	return file
}

func (home *Home) mayHaveWritten(info fs.FileInfo) bool {
	owner := Owner(info)
	return info.Mode().IsRegular() && !info.ModTime().Before(home.Started) && (owner == home.owner || owner == 0)
}

func (home *Home) close() {
	if home != nil && home.tmp != nil {
		_ = home.tmp.Close() // it was only read
	}
}

// Owner returns the user that a file belongs to.
func Owner(info fs.FileInfo) int {
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		return int(stat.Uid)
	}
	return -1
}
