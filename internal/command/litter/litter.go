// Package litter removes a command's unfinished files when a signal ends the process.
package litter

import (
	"os"
	"os/signal"
	"sync"
	"syscall"

	"github.com/sideband-perf/sideband/internal/host/workload"
)

// Signals belong to the process, and so does the list of what to remove.
var state struct {
	sync.Mutex
	paths   map[string]bool
	signals chan os.Signal // nil while there are no paths
	paused  int
	onExit  func()
}

// Create makes a file that does not exist. An interrupt removes it, until forget is called.
func Create(path string, perm os.FileMode) (file *os.File, forget func(), err error) {
	forget, err = track(func() (string, error) {
		file, err = os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, perm)
		return path, err
	})
	return file, forget, err
}

// TempDir makes a folder in $TMPDIR. An interrupt removes it with all that it holds, and so does remove.
func TempDir(prefix string) (dir string, remove func(), err error) {
	forget, err := track(func() (string, error) {
		dir, err = os.MkdirTemp("", prefix)
		return dir, err
	})
	return dir, func() {
		_ = os.RemoveAll(dir) // Nothing depends on it.
		forget()
	}, err
}

// track listens before it creates, so that no signal finds a path that is not on the list.
func track(create func() (string, error)) (forget func(), err error) {
	state.Lock()
	defer state.Unlock()
	if state.signals == nil {
		state.paths = map[string]bool{}
		state.signals = listen()
	}
	path, err := create()
	if err != nil {
		stopIfIdle()
		return func() {}, err
	}
	state.paths[path] = true
	return func() {
		state.Lock()
		defer state.Unlock()
		delete(state.paths, path)
		stopIfIdle()
	}, nil
}

func listen() chan os.Signal {
	signals := make(chan os.Signal, 1)
	for _, interrupt := range []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP} {
		if !signal.Ignored(interrupt) {
			signal.Notify(signals, interrupt)
		}
	}
	go func() {
		for received := range signals {
			state.Lock()
			paused := state.paused > 0
			state.Unlock()
			if !paused {
				Exit(received)
			}
		}
	}()
	return signals
}

func stopIfIdle() {
	if len(state.paths) == 0 && state.signals != nil {
		signal.Stop(state.signals)
		close(state.signals)
		state.signals = nil
	}
}

// Pause leaves interrupts to the caller, who goes on after them, until resume is called.
func Pause() (resume func()) {
	add := func(n int) {
		state.Lock()
		defer state.Unlock()
		state.paused += n
	}
	add(1)
	return func() { add(-1) }
}

// OnExit has [Exit] call remove too, until forget is called. It replaces any earlier function.
func OnExit(remove func()) (forget func()) {
	set := func(f func()) {
		state.Lock()
		defer state.Unlock()
		state.onExit = f
	}
	set(remove)
	return func() { set(nil) }
}

// Exit removes the unfinished files, and ends the process by a signal that it has caught.
func Exit(received os.Signal) {
	state.Lock() // It is never unlocked, so nothing more is created.
	if state.onExit != nil {
		state.onExit()
	}
	for path := range state.paths {
		_ = os.RemoveAll(path) // There is no time left to do better.
	}
	os.Exit(workload.Raise(received))
}
