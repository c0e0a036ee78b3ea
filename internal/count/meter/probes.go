//go:build linux

package meter

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"time"
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/record"
)

// The accounts of probes.c, and its limit. The runs' account holds the runs that
// could not be measured as Stopped.
const (
	AccountRuns = iota
	AccountTime
	AccountEvents

	MaxEvents = 32
)

// Events is a table of per-CPU events for probes to read.
type Events struct {
	table  *ebpf.Map
	stride int
	count  int
}

// NewEvents returns an empty table.
func NewEvents() (*Events, error) {
	stride, err := ebpf.PossibleCPU()
	if err != nil {
		return nil, err
	}
	// ebpf.NewMap would cut the map down to one event for each CPU.
	request := [...]uint32{unix.BPF_MAP_TYPE_PERF_EVENT_ARRAY, 4, 4, uint32(stride * MaxEvents)}
	fd, _, errno := unix.Syscall(unix.SYS_BPF, unix.BPF_MAP_CREATE,
		uintptr(unsafe.Pointer(&request)), unsafe.Sizeof(request))
	if errno != 0 {
		return nil, Explain("create a BPF map", errno)
	}
	table, err := ebpf.NewMapFromFD(int(fd))
	if err != nil {
		return nil, err
	}
	return &Events{table: table, stride: stride}, nil
}

// Add opens an event on cpus and returns the account that probes credit it to.
func (e *Events) Add(attr record.Attr, cpus []int) (int, error) {
	if e.count == MaxEvents {
		return 0, fmt.Errorf("at most %d events can be counted for a program", MaxEvents)
	}
	if err := install(e.table, e.count*e.stride, Counting(attr), cpus); err != nil {
		return 0, err
	}
	e.count++
	return AccountEvents + e.count - 1, nil
}

// Close closes the events.
func (e *Events) Close() error { return e.table.Close() }

// Probes measure each run of a program.
type Probes struct{ loaded }

// Probe attaches to the entry and the exit of target.
func (e *Events) Probe(target *ebpf.Program) (*Probes, error) {
	function, err := mainFunction(target)
	if err != nil {
		return nil, err
	}
	collection, err := object{
		name:      "probes",
		constants: map[string]uint64{"event_count": uint64(e.count), "cpu_count": uint64(e.stride)},
		sizes:     map[string]int{"accounts": AccountEvents + e.count},
		borrowed:  map[string]*ebpf.Map{"events": e.table},
		target:    target,
		function:  function,
	}.load()
	if errors.Is(err, unix.EPERM) {
		return nil, Explain("load fentry programs", err)
	} else if err != nil {
		return nil, explainProbe(target, err)
	}
	p := &Probes{loaded{collection: collection}}
	// The exit first, or a run could take a frame and never give it back.
	for _, name := range []string{"after", "before"} {
		l, err := link.AttachTracing(link.TracingOptions{Program: collection.Programs[name]})
		if err != nil {
			_ = p.Close()
			return nil, explainProbe(target, Explain("attach fentry and fexit to the program", err))
		}
		p.links = append(p.links, l)
	}
	return p, nil
}

// explainProbe puts a loader's error in plain words, unless it is so already.
func explainProbe(target *ebpf.Program, err error) error {
	if _, plain := errors.AsType[*reason](err); plain {
		return err
	}
	if target.Type() == ebpf.Tracing {
		return &reason{"this kernel attaches no fentry and fexit to a tracing program such as this", err}
	}
	text := "the kernel refuses to attach fentry and fexit to this program"
	if errno, ok := errors.AsType[unix.Errno](err); ok && unix.ErrnoName(errno) != "" {
		text += " (" + unix.ErrnoName(errno) + ")"
	}
	return &reason{text, err}
}

func mainFunction(program *ebpf.Program) (string, error) {
	info, err := program.Info()
	if err != nil {
		return "", err
	}
	if _, ok := info.BTFID(); !ok {
		return "", errors.New("the program has no BTF, which fentry needs")
	}
	functions, err := info.FuncInfos()
	if err != nil || len(functions) == 0 {
		return "", &reason{"the program's BTF names no function for fentry to attach to", err}
	}
	return functions[0].Func.Name, nil
}

// Unseen returns the number of runs that are in no account, because they interrupted the exit probe.
func (p *Probes) Unseen() (uint64, error) { return p.skipped("after") }

// EnableStatistics makes the kernel count and time all programs' runs until the result is closed.
func EnableStatistics() (io.Closer, error) {
	statistics, err := ebpf.EnableStats(unix.BPF_STATS_RUN_TIME)
	if err != nil {
		return nil, Explain("enable BPF run-time statistics", err)
	}
	return statistics, nil
}

// KernelCountsMisses reports whether a program's statistics include recursion misses.
func KernelCountsMisses(program *ebpf.Program) bool {
	info, err := os.ReadFile(fmt.Sprintf("/proc/self/fdinfo/%d", program.FD()))
	return err == nil && bytes.Contains(info, []byte("recursion_misses:"))
}

// Empty loads a program that does nothing, to measure the measuring.
func Empty() (*ebpf.Program, error) {
	const name = "sideband_empty"
	integer := &btf.Int{Name: "int", Size: 4, Encoding: btf.Signed}
	function := &btf.Func{Name: name, Linkage: btf.GlobalFunc, Type: &btf.FuncProto{
		Return: integer,
		Params: []btf.FuncParam{{Name: "context", Type: &btf.Pointer{Target: &btf.Struct{Name: "__sk_buff"}}}},
	}}
	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{
		Name:    name,
		Type:    ebpf.SocketFilter,
		License: "Dual MIT/GPL",
		Instructions: asm.Instructions{
			btf.WithFuncMetadata(asm.Mov.Imm(asm.R0, 0), function).WithSymbol(name),
			asm.Return(),
		},
	})
	if err != nil {
		return nil, explainLoad(err)
	}
	return program, nil
}

// Exercise runs the empty program many times, and returns how long a run took.
func Exercise(empty *ebpf.Program) (time.Duration, error) {
	const runs = 500
	const packetSize = 64
	_, each, err := empty.Benchmark(make([]byte, packetSize), runs, nil)
	return each, err
}
