// Package hotspot walks and names the frames of a running HotSpot JVM on amd64. It finds the JVM's
// structures through the tables that libjvm exports for debuggers, and only ever reads.
//
// A stack comes from a sample's dump, but the code that it refers to is read some time later. By
// then the JVM may have put other code at the same address, so each thing that is read has a
// [lifetime], and a frame is named only if that covers its sample.
//
// The JVM's memory may hold anything. Every length and every loop here has a limit.
package hotspot

import (
	"errors"
	"fmt"
	"runtime"
	"sync"
	"time"
)

// Cure says how to get Java's methods from a JVM that cannot be read.
const Cure = "Start the JVM with -XX:+PreserveFramePointer, and run jcmd PID Compiler.perfmap before it ends. " +
	"Before JDK 17 it takes an agent to write that map"

// CheckMachine returns an error if no JVM can be read on this kind of CPU.
func CheckMachine() error {
	if runtime.GOARCH != "amd64" {
		return &UnsupportedError{"a JVM's frames are read only on amd64"}
	}
	return nil
}

// CheckVersion returns an error for a release of the JDK that cannot be read.
func CheckVersion(version int) error {
	if version != 17 && version != 21 && version != 25 {
		return &UnsupportedError{fmt.Sprintf("this is HotSpot %d, and only 17, 21 and 25 are read", version)}
	}
	return nil
}

// Symbols has the addresses in the process of those of libjvm's symbols that begin with SymbolPrefix.
type Symbols map[string]uint64

// SymbolPrefix begins the names of the symbols that are needed.
const SymbolPrefix = "gHotSpotVM"

// ErrStarting is the error of [Open] for a JVM that cannot run Java code yet.
var ErrStarting = errors.New("the JVM is still starting")

// UnsupportedError is the error of [Open] for a JVM that it cannot read.
type UnsupportedError struct{ Reason string }

func (e *UnsupportedError) Error() string { return e.Reason }

// A Frame is a method or one of the JVM's own stubs, at a line.
type Frame struct {
	Function string // such as java.util.HashMap.get; empty if it is not known what code ran here
	File     string // such as java/util/HashMap.java; empty if unknown
	Line     int    // 0 if unknown
	Compiled bool
	Inlined  bool // into the next frame
	Stub     bool // code of the JVM's own, and no method
}

// VM is one JVM. It is safe for concurrent use.
type VM struct {
	// ExactLines is whether compiled code is described at every instruction. If not, a
	// sampled instruction has the line and the inlined methods of the next call or safepoint.
	ExactLines bool

	memory                   Memory
	layout                   *layout
	heaps                    []codeHeap
	interpreter, interpreted uint64 // its start and its size
	callStubReturn           uint64 // where a method returns to the C++ that called it

	mu      sync.Mutex // guards what follows
	code    history
	classes history
	blobs   map[uint64][]*blob // by each page that they touch, the newest last
	methods map[uint64]*method
	held    int // roughly the bytes that those take
}

// maxHeld is how much may be remembered of one JVM before it is all read anew.
const maxHeld = 128 << 20

// Open reads a JVM's description of itself.
func Open(memory Memory, symbols Symbols) (*VM, error) { return open(memory, symbols, time.Now) }

func open(memory Memory, symbols Symbols, now func() time.Time) (*VM, error) {
	t, err := readTables(memory, symbols)
	if err != nil {
		return nil, err
	}
	r := &reader{memory: memory}
	versionField := t.field("Abstract_VM_Version::_vm_major_version")
	if err := t.check(); err != nil {
		return nil, err
	}
	version := int(r.u32(versionField))
	switch {
	case r.err != nil:
		return nil, r.err
	case version == 0:
		return nil, ErrStarting
	}
	if err := CheckVersion(version); err != nil {
		return nil, err
	}
	vm := &VM{memory: memory, layout: newLayout(t, version)}
	if err := vm.findCode(t); err != nil {
		return nil, err
	}
	if vm.code, vm.classes, err = startHistories(memory, t, now); err != nil {
		return nil, err
	}
	vm.ExactLines = t.flag(memory, "DebugNonSafepoints")
	vm.forget()
	return vm, nil
}

func (vm *VM) findCode(t *tables) error {
	heaps, queue := t.field("CodeCache::_heaps"), t.field("AbstractInterpreter::_code")
	length, data := t.field("GrowableArrayBase::_len"), t.field("GrowableArray<int>::_data")
	buffer, limit := t.field("StubQueue::_stub_buffer"), t.field("StubQueue::_buffer_limit")
	callStub, threads := t.field("StubRoutines::_call_stub_return_address"), t.field("Threads::_number_of_threads")
	if err := t.check(); err != nil {
		return err
	}
	r := &reader{memory: vm.memory}
	// The first thread is counted once the interpreter is made, and just before Java code first runs.
	if r.u32(threads) == 0 && r.err == nil {
		return ErrStarting
	}
	heaps, queue = r.u64(heaps), r.u64(queue)
	vm.callStubReturn = r.u64(callStub)
	if r.err == nil && (heaps == 0 || queue == 0 || vm.callStubReturn == 0) {
		return ErrStarting
	}
	vm.interpreter, vm.interpreted = r.u64(queue+buffer), r.u32(queue+limit)
	const maxHeaps = 8
	l := &vm.layout.heap
	for i := range min(r.u32(heaps+length), maxHeaps) {
		heap := r.u64(r.u64(heaps+data) + 8*i)
		vm.heaps = append(vm.heaps, codeHeap{
			low: r.u64(heap + l.low), high: r.u64(heap + l.high),
			segmentMap: r.u64(heap + l.segmentMap), shift: r.u32(heap + l.segmentShift),
		})
	}
	return r.err
}

func (vm *VM) forget() {
	vm.blobs = map[uint64][]*blob{}
	vm.methods = map[uint64]*method{}
	vm.held = 0
}

// Holds reports whether an address is in the JVM's generated code.
func (vm *VM) Holds(pc uint64) bool { return vm.heapOf(pc) != nil }
