//go:build linux

package meter

import (
	"fmt"
	"os"
	"runtime"
	"slices"

	"github.com/cilium/ebpf"

	"github.com/sideband-perf/sideband/internal/sys"
)

// The scopes and kinds of hits.c.
const (
	scopeTasks  = 1
	scopeCgroup = 2

	kindCallEntry = 1
	kindCallExit  = 2
)

// RawTracepoint says which hits to count.
type RawTracepoint struct {
	Name string
	// OneCall narrows sys_enter or sys_exit to the native system call that has the number Call.
	OneCall bool
	Call    int32
}

// Hits counts the hits of a raw tracepoint, which other BPF programs cannot hide. It starts switched off.
// In its totals, Value is the hits, and Stopped those of tasks that had begun to exit.
type Hits struct{ follower *Follower }

// CountHits counts for the tasks if there are any, or else for the cgroup at a path, or else for all, in account 0.
func CountHits(point RawTracepoint, tasks Tasks, cgroup string) (*Hits, error) {
	o, hooks, err := planHits(point, tasks, cgroup)
	if err != nil {
		return nil, err
	}
	defer sys.LiftMemoryLock()()
	collection, err := o.load()
	if err != nil {
		return nil, err
	}
	h := &Hits{&Follower{loaded: loaded{collection: collection}}}
	for _, hook := range hooks {
		if hook.program != "claim" && hook.program != "forget" {
			h.follower.vital = append(h.follower.vital, hook.program)
		}
	}
	if err := h.start(hooks, tasks, cgroup); err != nil {
		_ = h.Close()
		return nil, err
	}
	return h, nil
}

// planHits returns the hooks in the order in which they must run where they share a tracepoint.
func planHits(point RawTracepoint, tasks Tasks, cgroup string) (o object, hooks []hook, err error) {
	counter := hook{"hit", point.Name}
	if point.OneCall {
		counter.program = "call"
	}
	o = object{name: "hits", constants: map[string]uint64{}}
	hooks = []hook{counter}
	if len(tasks.Threads) > 0 {
		if o, err = tasks.object("hits"); err != nil {
			return object{}, nil, err
		}
		o.constants["scope"] = scopeTasks
		first := hook{"claim", "sched_switch"}
		if tasks.OnExec {
			first = hook{"begin", "task_rename"}
		}
		hooks = []hook{first, counter, {"end", "sched_process_exit"}, {"birth", "task_newtask"}}
		if !point.OneCall {
			hooks = append(hooks, hook{"forget", "sched_process_free"})
		}
	} else if cgroup != "" {
		o.constants["scope"] = scopeCgroup
	}
	if point.OneCall {
		o.constants["number"] = uint64(point.Call)
		o.constants["kind"] = kindCallEntry
		if point.Name == "sys_exit" {
			o.constants["kind"] = kindCallExit
		}
	}
	if runtime.GOARCH == "arm64" {
		o.constants["arm"] = 1
	}
	o.unused = slices.DeleteFunc([]string{"hit", "call", "claim", "begin", "end", "birth", "forget"},
		func(name string) bool {
			return slices.ContainsFunc(hooks, func(h hook) bool { return h.program == name })
		})
	return o, hooks, nil
}

func (h *Hits) start(hooks []hook, tasks Tasks, cgroup string) error {
	if err := h.follower.attach(hooks...); err != nil {
		return err
	}
	if len(tasks.Threads) > 0 {
		return h.follower.addSeeds(tasks)
	}
	if cgroup == "" {
		return nil
	}
	dir, err := os.Open(cgroup)
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := h.follower.collection.Maps["cgroup"].Put(uint32(0), uint32(dir.Fd())); err != nil {
		return Explain("follow a cgroup, which must be of version 2", err)
	}
	return nil
}

// Switch starts or stops counting.
func (h *Hits) Switch(on bool) error {
	var value uint32
	if on {
		value = 1
	}
	if err := h.follower.collection.Maps["counting"].Put(uint32(0), value); err != nil {
		return Explain("switch a BPF counter", err)
	}
	return nil
}

// Totals returns an account, indexed by CPU.
func (h *Hits) Totals(account int) ([]Total, error) { return h.follower.Totals(account) }

// Missed says why the totals may be too low, or returns "" if they are exact.
func (h *Hits) Missed() (string, error) {
	faults, err := h.follower.collection.Programs["flush"].Run(&ebpf.RunOptions{})
	if err != nil {
		return "", Explain("run a BPF program", err)
	}
	if faults&faultFull != 0 {
		return "BPF had no room for some of the tasks", nil
	}
	for _, program := range h.follower.vital {
		if n, err := h.follower.skipped(program); err != nil {
			return "", err
		} else if n > 0 {
			return fmt.Sprintf("the kernel skipped the counting BPF program %d times", n), nil
		}
	}
	return "", nil
}

// Close detaches and unloads the programs.
func (h *Hits) Close() error { return h.follower.Close() }
