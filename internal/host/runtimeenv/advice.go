package runtimeenv

import (
	"os"
	"slices"
	"strings"

	"github.com/sideband-perf/sideband/internal/symbol/mapped"
	"github.com/sideband-perf/sideband/internal/text/safe"
	"github.com/sideband-perf/sideband/record"
)

// announce says once what was set for a runtime.
func (w *Watcher) announce(r Runtime) {
	s := w.sight(r)
	if s.announced || !w.plan.Sets(r) {
		return
	}
	s.announced = true
	switch r {
	case Node:
		w.plan.notice("added --perf-basic-prof to NODE_OPTIONS, so that Node.js names its functions (--no-runtime-env: don't).")
	case DotNet:
		w.plan.notice("set DOTNET_PerfMapEnabled, so that .NET names its methods (--no-runtime-env: don't).")
	case Python:
		w.plan.notice("set PYTHONPERFSUPPORT, so that Python names its functions. " +
			"That slows its calls and limits their depth (--no-runtime-env: don't).")
	}
}

const withBPF = "record as root with --call-graph unwind, which uses BPF (see: sideband doctor)"

// conclude tells of a runtime that the command ran, and that described nothing.
func (w *Watcher) conclude(r Runtime) {
	s := w.sightings[r]
	if r == DotNet && s != nil && s.described && w.plan.FramePointers {
		w.plan.notice("stacks show a .NET method that was optimized within a loop twice, and lack its caller. " +
			"For true ones, record with --call-graph unwind.")
	}
	switch {
	case s == nil:
	case s.described:
		w.announce(r)
	case r == Python:
		w.concludePython(s)
	case !s.generated:
	case r == Node && w.plan.nodeObstacle != "":
		w.explained = true
		w.plan.notice("the functions of Node.js have no names. It was not asked for them, since %s.", w.plan.nodeObstacle)
	case w.plan.Sets(r):
		w.explained = true
		w.plan.notice("%s described no code, so its functions have no names. The command must pass on %s.",
			r, r.Assignments(w.plan.Env))
	case !r.decidedBy(w.plan.Args, w.plan.Env):
		w.explained = true
		w.plan.notice("the functions of %s have no names. To have it describe them, add --runtime-env.", r)
	}
}

func (w *Watcher) concludePython(s *sighting) {
	const lacks = "the stacks show the interpreter, and not Python's functions"
	switch {
	case !w.plan.needs(Python), Python.decidedBy(w.plan.Args, w.plan.Env):
	case lacksTrampolines(s.program):
		w.plan.notice("%s. For those, %s, or use Python 3.12 or later.", lacks, withBPF)
	case w.plan.Sets(Python):
		w.plan.notice("%s: it ignored PYTHONPERFSUPPORT, as it does before 3.12, and with -E or -I. For those, %s.", lacks, withBPF)
	default:
		w.plan.notice("%s. For those, add --runtime-env (Python 3.12 or later), or %s.", lacks, withBPF)
	}
}

// adviseRestart says, for the first process of a runtime that describes no code, how to start it so that it does.
func (w *Watcher) adviseRestart(r Runtime, m *record.Mmap) {
	s := w.sight(r)
	if s.announced || w.processes[m.PID] != nil {
		return
	}
	w.processes[m.PID] = new(process)
	if !w.plan.needs(r) || describesCode(m.PID) {
		return
	}
	s.announced = true
	restart := r.Assignments(procWords(m.PID, "environ")) + " " + commandLine(procWords(m.PID, "cmdline"))
	switch {
	case r != Python:
		w.explained = true
		w.plan.notice("process %d runs %s, which names its functions only if it is started like this:\n  %s", m.PID, r, restart)
	case lacksTrampolines(m.Path):
		w.plan.notice("process %d runs Python. For its functions, %s.", m.PID, withBPF)
	default:
		w.plan.notice("process %d runs Python. For its functions, %s.\nOr, from Python 3.12, start it like this:\n  %s",
			m.PID, withBPF, restart)
	}
}

// describesCode reports whether a running process has a perf map or a jitdump.
func describesCode(pid int32) bool {
	var holder mapped.Holder
	defer holder.Close()
	if file := holder.Home(pid).OpenPerfMap(); file != nil {
		_ = file.Close() // It was not even read.
		return true
	}
	maps, _ := os.ReadFile(procPath(pid, "maps"))
	return strings.Contains(string(maps), "/jit-"+ownPID(pid)+".dump")
}

// Assignments returns what to type before a command with an environment, for the runtime to describe its code.
func (r Runtime) Assignments(env []string) string {
	settings := r.settings(env)
	words := make([]string, len(settings))
	for i, s := range settings {
		words[i] = s.name + "=" + safe.Word(s.value)
	}
	return strings.Join(words, " ")
}

// commandLine returns a process's arguments as a shell takes them.
func commandLine(args []string) string {
	const most = 1000
	words := make([]string, len(args))
	for i, arg := range args {
		words[i] = safe.Word(arg)
	}
	line := strings.Join(words, " ")
	// A process that sets its title writes over its arguments, and fills the rest with NULs.
	if len(args) == 0 || len(line) > most || slices.Contains(args, "") {
		return "COMMAND"
	}
	return line
}
