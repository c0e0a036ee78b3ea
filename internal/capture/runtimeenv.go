package capture

import (
	"github.com/sideband-perf/sideband/internal/capture/recorder"
	"github.com/sideband-perf/sideband/internal/capture/runtimes/python"
	"github.com/sideband-perf/sideband/internal/host/runtimeenv"
	"github.com/sideband-perf/sideband/internal/host/target"
)

// chooseRuntimes decides which runtimes are made to describe their code.
func (p *Plan) chooseRuntimes() error {
	j := &p.job
	options := runtimeenv.Options{Mode: j.RuntimeEnv, Env: j.Command.Env, Stacks: j.Sampling.CallGraph, Notice: j.Notice}
	options.FramePointers = options.Stacks && j.Sampling.StackMethod == recorder.FramePointers
	ownCommand := p.target.Kind == target.Command
	switch {
	case j.RuntimeEnv == runtimeenv.Always && !ownCommand:
		return usagef("--runtime-env is for a command that sideband starts and records, without -p, -t, -u, -a or -C")
	case j.RuntimeEnv == runtimeenv.Always && (j.NoSymbols || j.NoInherit || j.PerThread):
		return usagef("--runtime-env saves the runtimes' names and removes their files, " +
			"which --no-symbols, -i and --per-thread prevent")
	case p.target.WholeCPUs(), j.NoSymbols:
		return nil
	case ownCommand:
		options.Args = j.Command.Args
	}
	if j.Sampling.StackMethod == recorder.Unwound {
		options.ReadsPython = func() bool { return python.Available() == nil }
	}
	p.runtimes = runtimeenv.NewPlan(options)
	return nil
}

// startRuntimes gives the command its environment, and has the recorder report what is mapped.
func (r *Recording) startRuntimes() {
	if r.runtimes != nil {
		r.job.Command.Env, r.watcher = r.runtimes.Start()
		r.options.Mapped = r.watcher.Note
	}
}

// Abandon removes the files that runtimes have written for the recording, in a process that is
// about to exit before Run has returned. Any goroutine may call it.
func (r *Recording) Abandon() { r.watcher.Abandon() }
