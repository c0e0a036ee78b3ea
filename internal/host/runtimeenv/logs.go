package runtimeenv

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sideband-perf/sideband/internal/symbol/mapped"
	"github.com/sideband-perf/sideband/record"
)

// Whenever V8 describes its code, it also begins isolate-ADDRESS-PID-v8.log in the current folder, and
// NODE_OPTIONS cannot move that. A command such as npm pack would take it for one of the project's
// files, so it is removed as soon as it appears. V8 keeps it open, and does not notice.

// The pause between two looks for new logs doubles from the first of these to the second.
const (
	firstPause = 2 * time.Millisecond
	lastPause  = 2 * time.Second
)

// expectLog looks out for the log of a thread that has not been seen before, since each worker has its own.
func (w *Watcher) expectLog(p *process, m *record.Mmap) {
	isProgram := runtimeOf(m.Path) == Node
	if p.threads == nil || isProgram {
		p.threads = map[int32]bool{}
	}
	if p.threads[m.TID] || w.closed {
		return
	}
	p.threads[m.TID] = !isProgram
	p.identify(m.PID)
	if folder, err := os.Readlink(procPath(m.PID, "cwd")); err == nil && !slices.Contains(p.folders, folder) {
		p.folders = append(p.folders, folder)
	}
	if p.runtime != Node {
		return
	}
	w.starting[m.PID] = time.Now()
	switch {
	case w.sweep == nil:
		w.sweep = time.AfterFunc(firstPause, w.removeNewLogs)
	case w.pause > firstPause:
		w.sweep.Reset(firstPause)
	}
	w.pause = firstPause
}

func (w *Watcher) removeNewLogs() {
	w.mu.Lock()
	logs := newLogs()
	for pid, since := range w.starting {
		// Unless its arguments are known, the log may be one that the user has asked for.
		if p := w.processes[pid]; p != nil && p.args != nil && !w.asksForLog(p) {
			logs.add(p)
		}
		if time.Since(since) > lastPause {
			delete(w.starting, pid)
		}
	}
	w.pause = min(2*w.pause, lastPause)
	if len(w.starting) > 0 && !w.closed {
		w.sweep.Reset(w.pause)
	}
	w.mu.Unlock()
	logs.remove(w.started) // A large folder must not hold up the recorder.
}

// logFlag matches the flags that put something in the log that the user wants.
var logFlag = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(^|\s)--?(prof([-_][a-z_-]+)?|log([-_](all|code|deopt|feedback|function|ic|internal|maps|source|timer)[a-z_-]*)?)([\s=]|$)`)
})

// asksForLog goes by the recorded command too, since a process's arguments are gone once it ends or sets its title.
func (w *Watcher) asksForLog(p *process) bool {
	return slices.ContainsFunc(p.args, logFlag().MatchString) || slices.ContainsFunc(w.plan.Args, logFlag().MatchString)
}

// logs says whose logs to remove, and where they may be.
type logs struct{ pids, folders map[string]bool }

func newLogs() logs { return logs{pids: map[string]bool{}, folders: map[string]bool{}} }

func (l logs) add(p *process) {
	l.pids[p.ownPID] = true
	l.folders["."] = true // It may have ended, or moved on, before it was seen.
	for _, folder := range p.folders {
		l.folders[folder] = true
	}
}

func (l logs) remove(since time.Time) {
	for folder := range l.folders {
		entries, _ := os.ReadDir(folder)
		for _, entry := range entries {
			parts := strings.Split(entry.Name(), "-")
			if len(parts) != 4 || parts[0] != "isolate" || !l.pids[parts[2]] || parts[3] != "v8.log" {
				continue
			}
			if path := filepath.Join(folder, entry.Name()); writtenSince(path, since) && !hasProfile(path) {
				_ = os.Remove(path)
			}
		}
	}
}

// hasProfile reports whether a log begins as that of node --prof does.
func hasProfile(path string) bool {
	file, err := mapped.OpenRegular(path)
	if err != nil {
		return false
	}
	defer file.Close()
	return strings.Contains(startOf(file), "\nshared-library,")
}
