package workload

import (
	"bytes"
	"cmp"
	"debug/elf"
	"encoding/binary"
	"os"
	"reflect"
	"runtime"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/gate"
)

// Go's runtime replaces the signal state that the process inherited before any of our code runs. It keeps
// the original in two variables, which only the program's own symbol table leads to.
const (
	handlersSymbol = "runtime.fwdSig"
	maskSymbol     = "runtime.initSigmask"
	signalCount    = 65 // with the unused 0
	symbolSize     = 24
)

var inherited struct {
	once    sync.Once
	signals gate.Signals
	known   bool
}

// inheritedSignals returns the signals that were ignored and blocked when this process began.
// They are unknown if its file has no symbol table.
func inheritedSignals() (gate.Signals, bool) {
	inherited.once.Do(func() { inherited.signals, inherited.known = readInherited() })
	return inherited.signals, inherited.known
}

func readInherited() (signals gate.Signals, ok bool) {
	file, err := os.Open("/proc/self/exe")
	if err != nil {
		return signals, false
	}
	defer file.Close()
	table, ok := mapSymbols(file)
	if !ok {
		return signals, false
	}
	defer unix.Munmap(table.mapping) //nolint:errcheck // It fails only for a wrong range.
	var handlers [signalCount]uint64
	if !table.read(handlersSymbol, handlers[:]) || !table.read(maskSymbol, unsafe.Slice(&signals.Blocked, 1)) {
		return signals, false
	}
	// The runtime neither replaces nor notes those of job control, until they are asked for.
	for _, signal := range [...]unix.Signal{unix.SIGCONT, unix.SIGTSTP, unix.SIGTTIN, unix.SIGTTOU} {
		handlers[signal] = cmp.Or(handlers[signal], currentHandler(signal))
	}
	const ignore = 1
	for bit, handler := range handlers[1:] {
		if handler == ignore {
			signals.Ignored |= 1 << bit
		}
	}
	return signals, true
}

func currentHandler(signal unix.Signal) uint64 {
	var action [4]uint64 // The handler comes first in a struct sigaction. It stays SIG_DFL if the call fails.
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(signal), 0, uintptr(unsafe.Pointer(&action)), signalSetBytes, 0, 0)
	return action[0]
}

// ownSymbols is searched in place, since decoding every symbol would add milliseconds to each command's start.
type ownSymbols struct {
	mapping        []byte
	entries, names []byte
	bias           uint64 // what the loader added to each address
}

func mapSymbols(file *os.File) (table ownSymbols, ok bool) {
	program, err := elf.NewFile(file)
	if err != nil || program.Class != elf.ELFCLASS64 {
		return table, false
	}
	entries := program.SectionByType(elf.SHT_SYMTAB)
	if entries == nil || int(entries.Link) >= len(program.Sections) {
		return table, false
	}
	names := program.Sections[entries.Link]
	size := max(entries.Offset+entries.FileSize, names.Offset+names.FileSize)
	if table.mapping, err = unix.Mmap(int(file.Fd()), 0, int(size), unix.PROT_READ, unix.MAP_PRIVATE); err != nil {
		return table, false
	}
	table.entries = table.mapping[entries.Offset:][:entries.FileSize]
	table.names = table.mapping[names.Offset:][:names.FileSize]
	if program.Type == elf.ET_DYN {
		linked, _ := table.find("runtime.Gosched", 0)
		table.bias = uint64(reflect.ValueOf(runtime.Gosched).Pointer()) - linked
	}
	return table, true
}

// find returns the address of a symbol that has a size, or any size for 0. Variables come last in the table.
func (t ownSymbols) find(name string, size uint64) (uint64, bool) {
	want := append([]byte(name), 0)
	for at := len(t.entries) - symbolSize; at >= 0; at -= symbolSize {
		entry := t.entries[at:]
		if size != 0 && binary.NativeEndian.Uint64(entry[16:]) != size {
			continue
		}
		if bytes.HasPrefix(t.names[min(int(binary.NativeEndian.Uint32(entry)), len(t.names)):], want) {
			return binary.NativeEndian.Uint64(entry[8:]), true
		}
	}
	return 0, false
}

// read copies a variable, if it has the size of words. The kernel does the copying, so a wrong address cannot fault.
func (t ownSymbols) read(name string, words []uint64) bool {
	size := 8 * len(words)
	addr, ok := t.find(name, uint64(size))
	var pipe [2]int
	if !ok || unix.Pipe2(pipe[:], unix.O_CLOEXEC|unix.O_NONBLOCK) != nil {
		return false
	}
	defer unix.Close(pipe[0])
	defer unix.Close(pipe[1])
	_, _, _ = unix.RawSyscall(unix.SYS_WRITE, uintptr(pipe[1]), uintptr(addr+t.bias), uintptr(size))
	n, _ := unix.Read(pipe[0], unsafe.Slice((*byte)(unsafe.Pointer(&words[0])), size))
	return n == size
}
