package recorder

import (
	"math/bits"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/perf"
)

// LargestRing returns the bytes of the largest rings that this user could ask for with the
// same events, or 0 if locked memory sets no limit that is known.
func (r *Recorder) LargestRing() uint64 {
	allowed, limited := lockablePages()
	if !limited {
		return 0
	}
	for _, list := range r.lists()[1:] {
		allowed -= len(list.Rings()) * (metadataPages() + 1)
	}
	rings := len(r.samples.Rings())
	if r.waits != nil {
		rings += len(r.waits.tracer.List().Rings())
	}
	return uint64(largestWithin(allowed, rings) * os.Getpagesize())
}

// RingSize returns the bytes of each ring of samples. It does not change once the recorder is open.
func (r *Recorder) RingSize() uint64 { return uint64(r.account.RingPages * os.Getpagesize()) }

// largestWithin returns the most pages that each of some rings can have. A ring
// is a power of two, and takes one page more for its header.
func largestWithin(allowed, rings int) int {
	each := max(1, allowed/max(1, rings)-1)
	return 1 << (bits.Len(uint(each)) - 1)
}

// lockablePages returns how many pages of rings the kernel lets this process map, if it has a limit.
func lockablePages() (pages int, limited bool) {
	const boundless = 1 << 40
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit) != nil || limit.Cur >= boundless || mayLockAnything() {
		return 0, false
	}
	paranoid, paranoidErr := kernelSetting("perf_event_paranoid")
	kibEach, sizeErr := kernelSetting("perf_event_mlock_kb")
	cpus, cpusErr := perf.OnlineCPUs()
	if paranoidErr != nil || sizeErr != nil || cpusErr != nil || paranoid < 0 {
		return 0, false
	}
	page := os.Getpagesize()
	return kibEach*1024/page*cpus.Len() + int(limit.Cur)/page, true
}

func mayLockAnything() bool {
	var sets [2]unix.CapUserData
	err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0])
	return err == nil && sets[0].Effective&(1<<unix.CAP_IPC_LOCK) != 0
}

func kernelSetting(name string) (int, error) {
	text, err := os.ReadFile("/proc/sys/kernel/" + name)
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(strings.TrimSpace(string(text)))
}
