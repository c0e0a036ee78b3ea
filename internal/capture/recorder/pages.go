package recorder

import (
	"bufio"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/symbol/object"
	"github.com/sideband-perf/sideband/internal/symbol/unwind"
	"github.com/sideband-perf/sideband/internal/sys"
	"github.com/sideband-perf/sideband/record"
)

// stackPages cures stack dumps that stop at a page which the thread has never used, as in a
// large buffer. The kernel cannot take a fault while it samples, but we can read a byte of the
// page, which maps the shared page of zeros there. The thread is not stopped, and takes no more memory.
type stackPages struct {
	off   bool
	asked map[int32]stackRequest // the latest of each thread
	queue chan stackRequest      // nil until the first
}

type stackRequest struct {
	tid  int32
	sp   uint64
	when time.Time
}

const (
	// stackReach is how far to either side of the stack pointer pages are read.
	stackReach = 128 << 10
	// stackRetry is how long a thread's stack is left alone after it was read.
	stackRetry = time.Second
	// maxStackRequests bounds those that wait, and those that are remembered.
	maxStackRequests = 1024
)

// newStackPages leaves pages alone if their faults are what is being measured.
func newStackPages(attrs []record.Attr) *stackPages {
	countsFaults := slices.ContainsFunc(attrs, func(a record.Attr) bool {
		faults := []uint64{
			unix.PERF_COUNT_SW_PAGE_FAULTS, unix.PERF_COUNT_SW_PAGE_FAULTS_MIN, unix.PERF_COUNT_SW_PAGE_FAULTS_MAJ,
		}
		return a.Type == record.PMUSoftware && slices.Contains(faults, a.Config)
	})
	return &stackPages{off: countsFaults, asked: map[int32]stackRequest{}}
}

// request has the pages around a sample's stack pointer read soon. It never waits.
func (p *stackPages) request(s *record.Sample, attr *record.Attr) {
	sp, ok := unwind.StackPointer(object.MachineOf(runtime.GOARCH), s, attr.SampleRegsUser)
	if p.off || !ok || s.TID <= 0 {
		return
	}
	last := p.asked[s.TID]
	if sp-last.sp+stackReach/2 < stackReach && time.Since(last.when) < stackRetry {
		return
	}
	if len(p.asked) >= maxStackRequests {
		clear(p.asked)
	}
	if p.queue == nil {
		p.queue = make(chan stackRequest, maxStackRequests)
		go readStacks(p.queue) // Nothing waits for it, since a read can block for as long as the target likes.
	}
	r := stackRequest{s.TID, sp, time.Now()}
	select {
	case p.queue <- r:
		p.asked[s.TID] = r
	default:
	}
}

func (p *stackPages) close() {
	if p.queue != nil {
		close(p.queue)
	}
}

// readStacks ignores failures: those stacks stay cut, and readers say so.
func readStacks(queue <-chan stackRequest) {
	if sys.CheckProc() != nil {
		return
	}
	page := uint64(os.Getpagesize())
	for r := range queue {
		if time.Since(r.when) > stackRetry {
			continue // The thread may be long gone.
		}
		began := time.Now()
		start, end := stackAround(r.tid, r.sp)
		var remote []unix.RemoteIovec
		for addr := start &^ (page - 1); addr < end; addr += page {
			remote = append(remote, unix.RemoteIovec{Base: uintptr(addr), Len: 1})
		}
		if len(remote) > 0 {
			bytes := make([]byte, len(remote))
			_, _ = unix.ProcessVMReadv(int(r.tid), []unix.Iovec{{Base: &bytes[0], Len: uint64(len(bytes))}}, remote, 0)
		}
		// Reading a large map of memory holds up the target's own changes to it.
		time.Sleep(min(4*time.Since(began), 100*time.Millisecond))
	}
}

// stackAround returns the addresses near sp that lie in its own mapping. It returns none unless
// that is private memory with no file behind it, which can be read without any effect.
func stackAround(tid int32, sp uint64) (start, end uint64) {
	file, err := os.Open(fmt.Sprintf("/proc/%d/maps", tid))
	if err != nil {
		return 0, 0
	}
	defer file.Close()
	for lines := bufio.NewScanner(file); lines.Scan(); {
		words := strings.Fields(lines.Text()) // the range, access, offset, device and inode
		if _, err := fmt.Sscanf(lines.Text(), "%x-%x", &start, &end); err != nil || len(words) < 5 || start > sp {
			break
		}
		if sp < end && words[1][0] == 'r' && strings.HasSuffix(words[1], "p") && words[4] == "0" {
			return max(start, sp-min(sp, stackReach)), min(end, sp+stackReach)
		}
	}
	return 0, 0
}
