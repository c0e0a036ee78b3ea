package runtimeenv

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/internal/symbol/mapped"
	"github.com/sideband-perf/sideband/record"
)

// Watcher learns from a recording's mappings which runtimes are in play, and which files they
// write. It is safe for concurrent use, and a nil one does nothing.
type Watcher struct {
	plan    *Plan
	started time.Time
	folder  string // that was made for .NET, if any

	mu        sync.Mutex
	processes map[int32]*process // that run a runtime, or have generated code
	sightings map[Runtime]*sighting
	explained bool // the user has been told why some generated code has no names
	closed    bool

	starting map[int32]time.Time // the processes of Node.js that may be about to begin a log
	sweep    *time.Timer         // that looks for those logs
	pause    time.Duration       // until it does so again
}

// A sighting is what is known of all processes of one runtime.
type sighting struct {
	program   string // the latest file that showed it
	announced bool   // the user has been told of the environment, or how to restart a process
	generated bool   // a process has made code
	described bool   // a process has written a perf map or a jitdump
}

type process struct {
	runtime Runtime // "" if no file has shown it, as in a forked worker
	seen    time.Time

	generated bool // it has made room for code

	// These are set once it may have written files.
	ownPID  string   // as the process knows itself
	args    []string // its command line, if that could still be read
	folders []string
	threads map[int32]bool // that have made room for code
	dump    string
}

// Note takes in a mapping, as soon as possible after it was made.
func (w *Watcher) Note(m *record.Mmap) {
	if m.Data || m.Mode != record.ModeUser {
		return
	}
	r, generated, isDump := runtimeOf(m.Path), machine.IsJITMemory(m), machine.IsJITDump(m.Path)
	if r == "" && !generated && !isDump {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.plan.Args) == 0 {
		if r != "" && m.Time == 0 { // A later one has not had the time to describe anything.
			w.adviseRestart(r, m)
		}
		return
	}
	p := w.processes[m.PID]
	if p == nil {
		p = new(process)
		w.processes[m.PID] = p
	}
	p.seen = time.Now()
	if r != "" {
		p.runtime = r
		p.args = nil // They may be those of the program before.
		w.sight(r).program = m.Path
	}
	// Not every Python heeds its setting. One that does makes room for trampolines at once.
	if r != "" && r != Python || generated && p.runtime == Python && !lacksTrampolines(w.sight(Python).program) {
		w.announce(p.runtime)
	}
	if isDump {
		p.dump = m.Path
	}
	if generated {
		p.generated = true
		p.identify(m.PID)
	}
	// A Node.js without a compiler makes no room for code, and writes its files all the same.
	if w.plan.Sets(Node) && (r == Node || generated && p.runtime != DotNet && p.runtime != Python) {
		w.expectLog(p, m)
	}
}

func (w *Watcher) sight(r Runtime) *sighting {
	if w.sightings[r] == nil {
		w.sightings[r] = new(sighting)
	}
	return w.sightings[r]
}

// identify learns how a process will name its files.
func (p *process) identify(pid int32) {
	if p.ownPID == "" {
		p.ownPID = ownPID(pid)
	}
	if p.args == nil {
		p.args = procWords(pid, "cmdline")
	}
}

func procPath(pid int32, name string) string { return "/proc/" + strconv.Itoa(int(pid)) + "/" + name }

// procWords returns a process's arguments or environment, or nil if they cannot be read.
func procWords(pid int32, name string) []string {
	text, _ := os.ReadFile(procPath(pid, name))
	if len(text) == 0 {
		return nil
	}
	return strings.Split(strings.TrimSuffix(string(text), "\x00"), "\x00")
}

// ownPID returns the id that a process has in its own namespace.
func ownPID(pid int32) string {
	status, _ := os.ReadFile(procPath(pid, "status"))
	for line := range strings.Lines(string(status)) {
		if words := strings.Fields(line); len(words) > 1 && words[0] == "NSpid:" {
			return words[len(words)-1]
		}
	}
	return strconv.Itoa(int(pid))
}

// Close removes the files that our settings made the runtimes write, and says which runtimes
// described nothing. It reports whether the user has been told why generated code has no names.
func (w *Watcher) Close() (explained bool) {
	if w == nil {
		return false
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.closed {
		w.closed = true
		w.removeFiles()
		for _, r := range allRuntimes() {
			w.conclude(r)
		}
	}
	return w.explained
}

// Abandon only removes the files, for a process that is about to exit.
func (w *Watcher) Abandon() {
	if w == nil {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.removeFiles()
}

// removeFiles ignores failures: a file that is not there was not written, or is another user's.
func (w *Watcher) removeFiles() {
	logs := newLogs()
	for pid, p := range w.processes {
		if p.runtime != "" {
			w.sight(p.runtime).generated = w.sight(p.runtime).generated || p.generated
			w.sight(p.runtime).described = w.sight(p.runtime).described || p.dump != ""
		}
		if p.ownPID == "" || mapped.StartedAfter(pid, p.seen) { // Its id has gone to a stranger.
			continue
		}
		if p.runtime == DotNet && p.dump != "" && w.plan.Sets(DotNet) {
			_ = os.Remove(p.dump)
		}
		if w.removeMap(p) == Node && !w.asksForLog(p) {
			logs.add(p)
		}
	}
	clear(w.processes)
	logs.remove(w.started)
	if w.folder != "" {
		_ = os.RemoveAll(w.folder)
	}
}

// removeMap removes a process's perf map, unless the user asked for that. It returns the runtime whose map it removed.
func (w *Watcher) removeMap(p *process) Runtime {
	path := "/tmp/perf-" + p.ownPID + ".map"
	if !writtenSince(path, w.started) {
		return ""
	}
	file, err := mapped.OpenRegular(path)
	if err != nil {
		return ""
	}
	start := startOf(file)
	_ = file.Close() // It was only read.
	r := writerOf(start)
	if r == "" && (start == "" || p.runtime == DotNet) {
		r = p.runtime
	}
	if r == "" {
		return ""
	}
	w.sight(r).described = true
	args := slices.DeleteFunc(slices.Clone(p.args), func(arg string) bool { return arg == "--jitless" }) // It asks for no map.
	if r == DotNet || !w.plan.Sets(r) || r.decidedBy(args, nil) {
		return ""
	}
	_ = os.Remove(path)
	return r
}

func writtenSince(path string, start time.Time) bool {
	const slack = 50 * time.Millisecond // Files' times are coarse.
	info, err := os.Lstat(path)
	return err == nil && info.Mode().IsRegular() && info.ModTime().After(start.Add(-slack))
}
