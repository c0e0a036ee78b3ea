package simulated

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/sys"
	"github.com/sideband-perf/sideband/record"
)

// Kernel answers for a machine. Each read of a descriptor finds that its count has been added once more, in one
// more second. Calls that are not about events go to the real kernel.
type Kernel struct {
	sys.Kernel
	machine *Machine

	mu     sync.Mutex
	events map[int]*event
	lastID uint64
}

// NewKernel boots a machine.
func NewKernel(m *Machine) *Kernel { return &Kernel{machine: m, events: map[int]*event{}} }

// Opened is a line of a machine's log.
type Opened struct {
	Attr   record.Attr
	CPU    int
	Member bool
}

// OpenEvent gives an eventfd, which can be polled and closed as an event can.
func (k *Kernel) OpenEvent(attr record.Attr, pid, cpu, leader, _ int) (int, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	e := &event{attr: attr, pid: pid, cpu: cpu}
	e.leader = e
	if leader >= 0 {
		if e.leader = k.events[leader]; e.leader == nil {
			return -1, unix.EBADF
		}
	}
	if cpu >= k.machine.CPUs || e.leader.cpu != cpu || leader >= 0 && attr.Flags&record.FlagPinned != 0 {
		return -1, unix.EINVAL
	}
	if attr.Type != record.PMUSoftware {
		if err := k.machine.resolve(e); err != nil {
			return -1, err
		}
		if err := e.admit(); err != nil {
			return -1, err
		}
	}
	if err := k.log(Opened{attr, cpu, leader >= 0}); err != nil {
		return -1, err
	}
	fd, err := k.OpenWaker()
	if err != nil {
		return -1, err
	}
	k.lastID++
	e.id = k.lastID
	e.leader.group = append(e.leader.group, e)
	k.events[fd] = e
	return fd, nil
}

func (k *Kernel) log(opened Opened) error {
	if k.machine.Log == "" {
		return nil
	}
	file, err := os.OpenFile(k.machine.Log, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(json.NewEncoder(file).Encode(opened), file.Close())
}

// Close takes an event out of its group.
func (k *Kernel) Close(fd int) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if e := k.events[fd]; e != nil {
		e.leader.group = slices.DeleteFunc(e.leader.group, func(other *event) bool { return other == e })
		delete(k.events, fd)
	}
	return k.Kernel.Close(fd)
}

// Read writes counts in the event's read format.
func (k *Kernel) Read(fd int, buf []byte) (int, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	e := k.events[fd]
	if e == nil {
		return k.Kernel.Read(fd, buf)
	}
	e.reads++
	enabled := e.reads * uint64(time.Second)
	if k.machine.Roaming && e.cpu == -1 && e.unit != nil {
		enabled *= 2
	}
	turns := e.reads
	if !k.machine.runs(e.leader) {
		turns = 0
	}
	times := []uint64{enabled, turns * uint64(time.Second)}
	identity := func(e *event) []uint64 {
		if e.attr.ReadFormat&record.FormatLost != 0 {
			return []uint64{e.id, 0}
		}
		return []uint64{e.id}
	}
	words := slices.Concat([]uint64{turns * k.count(e)}, times, identity(e))
	if e.attr.ReadFormat&record.FormatGroup != 0 {
		words = slices.Concat([]uint64{uint64(len(e.leader.group))}, times)
		for _, member := range e.leader.group {
			words = slices.Concat(words, []uint64{turns * k.count(member)}, identity(member))
		}
	}
	return binary.Encode(buf, binary.NativeEndian, words)
}

func (k *Kernel) count(e *event) uint64 {
	if e.unit == nil {
		return DefaultCount
	}
	key := fmt.Sprintf("%s/%#x", e.unit.Name, e.code)
	if e.attr.Config1 != 0 {
		key += fmt.Sprintf("/%#x", e.attr.Config1)
	}
	if count, chosen := k.machine.Counts[key]; chosen {
		return count
	}
	return DefaultCount
}

// Ioctl accepts every request, since the counts do not depend on time.
func (*Kernel) Ioctl(int, uint, int) error { return nil }

// EventID returns an event's id.
func (k *Kernel) EventID(fd int) (uint64, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.events[fd].id, nil
}

// Map returns an empty ring, whose first page offers the counter to user space.
func (*Kernel) Map(_, size int, _ bool) ([]byte, error) {
	mem, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return nil, err
	}
	const counterAndTime = 1<<2 | 1<<3
	sys.PageOf(mem).Capabilities = counterAndTime
	return mem, nil
}

// ReadFile answers for the watchdog's setting.
func (k *Kernel) ReadFile(path string) ([]byte, error) {
	switch {
	case path != "/proc/sys/kernel/nmi_watchdog":
		return k.Kernel.ReadFile(path)
	case k.machine.Watchdog:
		return []byte("1\n"), nil
	}
	return []byte("0\n"), nil
}
