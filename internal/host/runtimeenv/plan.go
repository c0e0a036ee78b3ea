package runtimeenv

import (
	"fmt"
	"os"
	"slices"
	"sync"
	"time"
)

// Mode says for which runtimes to set a command's environment.
type Mode uint8

// The modes.
const (
	Off    Mode = iota // set nothing, and say nothing
	Advise             // set nothing, but say what a runtime would need
	Detect             // set it if the command is the runtime, or starts other programs
	Always             // set it for every runtime
)

// Options describe a recording of a command, or of running processes.
type Options struct {
	Mode Mode
	Args []string // of the command that is recorded; empty if the processes run already
	Env  []string // of that command; nil for this process's

	Stacks bool // are recorded, without which Python's trampolines name nothing
	// FramePointers says that the kernel walks those stacks.
	FramePointers bool
	// ReadsPython, if set, reports whether Python's frames are read from its memory.
	ReadsPython func() bool

	Notice func(string)
}

// Plan says which runtimes will be made to describe their code.
type Plan struct {
	Options
	runtimes    []Runtime
	ownSettings bool // the user has set a runtime up

	nodeObstacle string // why Node.js would fail to start with our options, if it would
}

// NewPlan looks at the command. It changes nothing, and returns nil if the mode is Off.
func NewPlan(options Options) *Plan {
	if options.Mode == Off {
		return nil
	}
	p := &Plan{Options: options}
	if p.Env == nil {
		p.Env = os.Environ()
	}
	if p.ReadsPython != nil {
		p.ReadsPython = sync.OnceValue(p.ReadsPython)
	}
	switch {
	case len(p.Args) == 0:
	case p.Mode == Detect:
		p.runtimes = detect(p.Args[0])
	case p.Mode == Always:
		p.runtimes = allRuntimes()
	}
	decided := func(r Runtime) bool { return r.decidedBy(p.Args, p.Env) }
	p.ownSettings = slices.ContainsFunc(p.runtimes, decided)
	p.runtimes = slices.DeleteFunc(p.runtimes, func(r Runtime) bool { return decided(r) || !p.needs(r) })
	if p.Sets(Node) {
		p.nodeObstacle = nodeObstacle(p.Args[0])
	}
	if p.nodeObstacle != "" {
		p.runtimes = slices.DeleteFunc(p.runtimes, func(r Runtime) bool { return r == Node })
	}
	return p
}

// needs reports whether the recording depends on a runtime to describe its code.
func (p *Plan) needs(r Runtime) bool {
	return r != Python || p.Stacks && (p.ReadsPython == nil || !p.ReadsPython())
}

// Sets reports whether the plan sets the environment for a runtime.
func (p *Plan) Sets(r Runtime) bool { return p != nil && slices.Contains(p.runtimes, r) }

// NeedsClock reports whether samples should be timed by CLOCK_MONOTONIC, which tells apart the
// functions that a JIT puts at one address in turn. A running process may describe its code already.
func (p *Plan) NeedsClock() bool {
	return p.Sets(Node) || p.Sets(DotNet) || p != nil && p.Mode == Detect && (len(p.Args) == 0 || p.ownSettings)
}

// Start returns the command's environment, and a watcher that must be told of each mapping and then closed.
func (p *Plan) Start() (env []string, w *Watcher) {
	w = &Watcher{
		plan: p, started: time.Now(),
		processes: map[int32]*process{}, sightings: map[Runtime]*sighting{}, starting: map[int32]time.Time{},
	}
	env = slices.Clone(p.Env)
	for _, r := range p.runtimes {
		for _, s := range r.settings(p.Env) {
			env = append(env, s.name+"="+s.value) // The last counts.
		}
	}
	if p.Sets(DotNet) && !hasAny(p.Env, dumpFolder, "COMPlus_PerfMapJitDumpPath") {
		// Without a folder of ours the dumps go to /tmp, and those that are seen are removed from there.
		if folder, err := os.MkdirTemp("", "sideband-dotnet"); err == nil {
			w.folder = folder
			env = append(env, dumpFolder+"="+folder)
		}
	}
	return env, w
}

func (p *Plan) notice(format string, args ...any) {
	if p.Notice != nil {
		p.Notice(fmt.Sprintf(format, args...))
	}
}
