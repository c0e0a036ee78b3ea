package java

import (
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/capture/runtimes"
	"github.com/sideband-perf/sideband/internal/symbol/elffile"
	"github.com/sideband-perf/sideband/internal/symbol/hotspot"
	"github.com/sideband-perf/sideband/internal/symbol/mapped"
	"github.com/sideband-perf/sideband/internal/sys"
	"github.com/sideband-perf/sideband/record"
)

// A process has mapped libjvm.
type process struct {
	host         *runtimes.Host
	library      mapped.Mapping
	text, offset uint64 // the address of the library's code, and its place in the file
	time         uint64 // of the mapping; 0 if it came before the recording

	vm      atomic.Pointer[hotspot.VM]
	refused atomic.Bool // it will never be read

	mu      sync.Mutex // guards what follows
	memory  *os.File
	symbols map[string]uint64
	retry   time.Time // when to ask again whether the JVM has started
	err     error     // why it will never be read
}

func newProcess(host *runtimes.Host, m *record.Mmap) *process {
	return &process{host: host, library: mapped.MappingOf(m), text: m.Addr, offset: m.FileOffset, time: m.Time}
}

// maps reports whether a record tells of the library where it is known to be.
func (p *process) maps(m *record.Mmap) bool {
	return m.Addr == p.text && m.FileOffset == p.offset && (m.Time == 0 || m.Time == p.time)
}

// isOlder reports whether the library was mapped before a process with the same id that is
// forgotten at a time had ended. That is a second earlier at least.
func (p *process) isOlder(forgotten uint64) bool {
	return p.time == 0 || p.time+uint64(time.Second) <= forgotten
}

// open returns the JVM, or why that cannot be read now.
func (p *process) open() (*hotspot.VM, error) {
	if vm := p.vm.Load(); vm != nil {
		return vm, nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.vm.Load() != nil || p.err != nil {
		return p.vm.Load(), p.err
	}
	if time.Now().Before(p.retry) {
		return nil, hotspot.ErrStarting
	}
	began := time.Now()
	vm, err := p.read()
	if errors.Is(err, hotspot.ErrStarting) {
		p.retry = time.Now().Add(4 * time.Since(began))
		return nil, err
	}
	p.err = err
	if err != nil {
		p.refused.Store(true)
		p.explain(err)
	}
	p.vm.Store(vm)
	return vm, err
}

func (p *process) explain(err error) {
	const lead = "Java's methods are not shown for process %d: "
	pid := p.library.PID
	switch {
	case errors.Is(err, hotspot.ErrGone):
		p.host.Notice("a JVM ended before its methods could be read")
	case errors.Is(err, fs.ErrPermission):
		p.host.Notice(lead+"may not read its memory.\n"+
			"To allow it: let sideband start the JVM, or run sideband as root", pid)
	default:
		p.host.Notice(lead+"%v.\n%s", pid, err, strings.ReplaceAll(hotspot.Cure, "PID", fmt.Sprint(pid)))
	}
}

func (p *process) read() (vm *hotspot.VM, err error) {
	if err := errors.Join(hotspot.CheckMachine(), sys.CheckProc()); err != nil {
		return nil, err
	}
	if p.memory == nil {
		p.memory, err = runtimes.OpenMemory(p.library.PID)
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ESRCH) {
		return nil, hotspot.ErrGone
	}
	if err == nil && p.symbols == nil {
		p.symbols, err = elffile.Guarded(p.readSymbols)
	}
	if err != nil {
		return nil, err
	}
	return hotspot.Open(memory{p.memory}, p.symbols)
}

// readSymbols returns the addresses in the process of what the library exports.
func (p *process) readSymbols() (map[string]uint64, error) {
	file, err := p.host.Files.Open(p.library)
	if err != nil {
		return nil, err
	}
	binary, err := elffile.FromSource(file.Name(), file, file.Info())
	if err != nil {
		return nil, err
	}
	if binary.Machine != elf.EM_X86_64 || binary.Class != elf.ELFCLASS64 {
		return nil, errors.New("it is not a JVM for amd64")
	}
	var bias uint64
	for _, segment := range binary.Progs {
		if segment.Type == elf.PT_LOAD && segment.Flags&elf.PF_X != 0 {
			bias = p.text - p.offset + segment.Off - segment.Vaddr
		}
	}
	exported, err := binary.DynamicSymbols()
	if err != nil {
		return nil, err
	}
	symbols := map[string]uint64{}
	for _, symbol := range exported {
		if strings.HasPrefix(symbol.Name, hotspot.SymbolPrefix) {
			symbols[symbol.Name] = bias + symbol.Value
		}
	}
	return symbols, nil
}

func (p *process) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.err = os.ErrClosed
	if p.memory != nil {
		p.memory.Close()
	}
}

// memory is a [hotspot.Memory].
type memory struct{ file *os.File }

func (m memory) Read(addr uint64, p []byte) error {
	_, err := m.file.ReadAt(p, int64(min(addr, math.MaxInt64)))
	if errors.Is(err, io.EOF) || errors.Is(err, os.ErrClosed) {
		return hotspot.ErrGone
	}
	return err
}
