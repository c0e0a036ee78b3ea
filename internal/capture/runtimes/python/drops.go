package python

import (
	"fmt"
	"math/bits"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/cilium/ebpf"

	"github.com/sideband-perf/sideband/internal/replay"
	"github.com/sideband-perf/sideband/record"
)

// drops tells the user when samples go missing. The kernel lets no tracing program interrupt another,
// or a call on a BPF map. An event that has a program then drops its sample, and nothing counts that.
type drops struct {
	cause   atomic.Pointer[string] // nil until the user has been told
	tracers sync.Once
}

const dropsNotice = "some samples in the kernel may be missing, since %s.\n" +
	"The kernel drops those in such code for an event that can read Python's frames. To keep them: --call-graph fp"

// noteKernelTime looks into a process whenever its samples in the kernel have doubled.
func (m *merger) noteKernelTime(e *replay.Event) {
	const forMaps, forTracers, maxProcesses = 4, 64, 4096
	r := m.reader
	if e.Mode != record.ModeKernel || r.gate.Load() == nil || r.drops.cause.Load() != nil || r.Source(int(e.Index)) != Sampled {
		return
	}
	if m.inKernel == nil || len(m.inKernel) >= maxProcesses {
		m.inKernel = map[int32]uint{}
	}
	m.inKernel[e.PID]++
	count := m.inKernel[e.PID]
	if count < forMaps || bits.OnesCount(count) != 1 {
		return
	}
	tell := func(cause string) {
		if r.drops.cause.CompareAndSwap(nil, &cause) {
			r.Host.Notice(dropsNotice, cause)
		}
	}
	if int(e.PID) != os.Getpid() && holdsMap(e.PID) {
		tell(fmt.Sprintf("process %d uses BPF maps", e.PID))
	} else if count >= forTracers {
		r.drops.tracers.Do(func() {
			if id, ok := otherTracer(); ok {
				tell(fmt.Sprintf("BPF program %d traces it", id))
			}
		})
	}
}

// Uncounted says why an event may lack samples that nothing has counted, or is empty. The reader may be nil.
func (r *Reader) Uncounted(event int) string {
	if r == nil || r.Source(event) != Sampled {
		return ""
	}
	if cause := r.drops.cause.Load(); cause != nil {
		return "some in the kernel may have been dropped while Python's frames were read, since " + *cause
	}
	return ""
}

// maxLooks bounds the descriptors and the programs that are looked at.
const maxLooks = 1024

func holdsMap(pid int32) bool {
	folder, err := os.Open(fmt.Sprintf("/proc/%d/fd", pid))
	if err != nil {
		return false
	}
	defer folder.Close()
	names, _ := folder.Readdirnames(maxLooks)
	return slices.ContainsFunc(names, func(name string) bool {
		target, _ := os.Readlink(folder.Name() + "/" + name)
		return target == "anon_inode:bpf-map"
	})
}

// otherTracer returns a kprobe or tracepoint program that is not sideband's. Only root can list them.
func otherTracer() (id ebpf.ProgramID, found bool) {
	for range maxLooks {
		next, err := ebpf.ProgramGetNextID(id)
		if err != nil {
			break
		}
		id = next
		if isOtherTracer(id) {
			return id, true
		}
	}
	return 0, false
}

func isOtherTracer(id ebpf.ProgramID) bool {
	program, err := ebpf.NewProgramFromID(id)
	if err != nil {
		return false
	}
	defer program.Close()
	if program.Type() != ebpf.Kprobe && program.Type() != ebpf.TracePoint {
		return false
	}
	info, err := program.Info()
	return err == nil && !strings.HasPrefix(info.Name, "sideband")
}
