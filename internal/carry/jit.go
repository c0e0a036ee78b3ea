package carry

import (
	"fmt"
	"os"
	"path"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/machine"
	"github.com/sideband-perf/sideband/internal/object"
	"github.com/sideband-perf/sideband/internal/session"
	"github.com/sideband-perf/sideband/perfdata"
)

// jitHome is where a process would write its perf map. The folder is held, and not the
// file, which a JVM writes only as it exits.
type jitHome struct {
	tmp     *os.Root // nil if it is out of reach
	path    string
	owner   int
	started time.Time
}

// home returns the home of a process. The caller holds h.mu.
func (h *holder) home(pid int32) *jitHome {
	p := h.process(pid)
	if p.jit != nil {
		return p.jit
	}
	home, tmp := findHome(pid)
	if p.jit = home; h.descriptors < h.limit {
		if home.tmp, _ = os.OpenRoot(tmp); home.tmp != nil { // without it, report looks for the map
			h.descriptors++
		}
	}
	return home
}

// findHome returns a process's home, yet to be opened, and the path of its folder.
func findHome(pid int32) (*jitHome, string) {
	home := &jitHome{path: object.PerfMapPath(pid), owner: os.Geteuid(), started: startOf(int32(os.Getpid()))}
	tmp := "/tmp" // all that is left to try for a process that has gone
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	for line := range strings.Lines(string(status)) {
		switch words := strings.Fields(line); {
		case len(words) > 2 && words[0] == "Uid:":
			home.owner, _ = strconv.Atoi(words[2])
			home.started, tmp = startOf(pid), rootOf(pid)+"/tmp"
		case len(words) > 1 && words[0] == "NSpid:":
			home.path = "/tmp/perf-" + words[len(words)-1] + ".map"
		}
	}
	return home, tmp
}

// startOf returns a time just before a process started, or now if it has gone.
func startOf(pid int32) time.Time {
	const startField, tick, slack = 19, 10 * time.Millisecond, 50 * time.Millisecond // files' times are coarse too
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	var up unix.Timespec
	now := time.Now()
	if len(fields) <= startField || unix.ClockGettime(unix.CLOCK_BOOTTIME, &up) != nil {
		return now
	}
	ticks, _ := strconv.ParseInt(fields[startField], 10, 64)
	return now.Add(time.Duration(ticks)*tick - time.Duration(up.Nano()) - slack)
}

// open returns the map, or nil if there is none that this process can have written.
func (home *jitHome) open() *os.File {
	if home.tmp == nil {
		return nil
	}
	name := path.Base(home.path)
	if info, err := home.tmp.Lstat(name); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	file, err := home.tmp.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return nil
	}
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() || info.ModTime().Before(home.started) || object.Owner(info) != home.owner && object.Owner(info) != 0 {
		_ = file.Close()
		return nil
	}
	return file
}

// jit follows the files of a process whose generated code was hit.
type jit struct {
	code          *machine.Object
	home          *jitHome
	perfMap, dump *object.JITPicker
	dumpFile      *os.File
	announced     bool
}

func (n *namer) hitJIT(code *machine.Object, addr uint64) {
	j := n.jits[code.PID]
	if j == nil {
		n.holder.mu.Lock()
		home := n.holder.home(code.PID)
		n.holder.mu.Unlock()
		j = &jit{code: code, home: home, perfMap: object.NewJITPicker(perfdata.FromPerfMap)}
		n.jits[code.PID] = j
	}
	if j.dump == nil && code.Dump() != nil {
		j.dump = object.NewJITPicker(perfdata.FromJITDump)
		var err error
		if j.dumpFile, err = n.holder.take(session.Key(code.Dump()), code.PID, code.PID, 0, 0); err != nil {
			n.gaps.add(code.Dump().Path, err)
		}
	}
	if j.perfMap.Hit(addr); j.dump != nil {
		j.dump.Hit(addr)
	}
}

// pickJIT adds notes for what a JIT's files now say of the addresses that were hit.
func (n *namer) pickJIT(j *jit, final bool) {
	pick := func(picker *object.JITPicker, file *os.File, note perfdata.Symbols, always bool) {
		var err error
		if note.List, err = picker.Take(file, final); err != nil {
			n.gaps.add(note.Path, err)
		}
		if note.PID = j.code.PID; len(note.List) > 0 || always {
			n.notes = append(n.notes, note)
		}
	}
	file := j.home.open()
	if file != nil {
		defer file.Close()
	}
	// Even an empty note tells report which file it may use.
	pick(j.perfMap, file, perfdata.Symbols{Source: perfdata.FromPerfMap, Path: j.home.path, Modified: uint64(j.home.started.UnixNano())}, !j.announced)
	if j.announced = true; j.dumpFile != nil {
		pick(j.dump, j.dumpFile, perfdata.Symbols{Source: perfdata.FromJITDump, Path: j.code.Dump().Path}, false)
		if final {
			_ = j.dumpFile.Close() // it was only read
		}
	}
}
