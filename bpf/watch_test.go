//go:build linux

package bpf_test

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"
	"github.com/cilium/ebpf/link"
	"github.com/cilium/ebpf/rlimit"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/bpf"
	"github.com/sideband-perf/sideband/internal/test/testenv"
	"github.com/sideband-perf/sideband/record"
)

// On the host, other packages' tests load programs at the same time. So these tests
// look for the programs that they loaded, and ask for exact totals only in a guest.

// haul is all that a watcher delivered.
type haul struct {
	*bpf.Watcher
	pause    sync.Mutex // held to stall the handlers
	programs map[uint32]record.BPFProgram
	types    map[uint32][]byte
	symbols  []*record.Ksymbol
	events   []*record.BPFEvent
}

func startHaul(t *testing.T, options bpf.WatchOptions) *haul {
	t.Helper()
	testenv.NeedRoot(t)
	h := &haul{programs: map[uint32]record.BPFProgram{}, types: map[uint32][]byte{}}
	options.BTF = func(b record.BTF) {
		if h.types[b.ID] != nil {
			t.Errorf("BTF %d came twice", b.ID)
		}
		h.types[b.ID] = b.Data
	}
	options.Program = func(p record.BPFProgram) {
		h.pause.Lock()
		defer h.pause.Unlock()
		if _, again := h.programs[p.ID]; again || p.BTFID != 0 && h.types[p.BTFID] == nil {
			t.Errorf("program %d came twice, or before its BTF", p.ID)
		}
		h.programs[p.ID] = p
	}
	options.Record = func(r record.Record) {
		switch r := r.(type) {
		case *record.Ksymbol:
			h.symbols = append(h.symbols, r)
		case *record.BPFEvent:
			h.events = append(h.events, r)
		}
	}
	var err error
	if h.Watcher, err = bpf.Watch(options); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { h.Close() })
	return h
}

// finish closes the watcher and checks that its account adds up.
func (h *haul) finish(t *testing.T) bpf.Account {
	t.Helper()
	if err := h.Close(); err != nil {
		t.Fatal(err)
	}
	a := h.Account()
	if !a.Exact || a.Captured != len(h.programs) || a.Captured+len(a.Missed) != a.Loaded {
		t.Errorf("%d programs delivered; exact %v, %d loaded, %d captured, %d missed", len(h.programs), a.Exact, a.Loaded, a.Captured, len(a.Missed))
	}
	for _, m := range a.Missed {
		if _, captured := h.programs[m.ID]; captured || m.Reason == "" {
			t.Errorf("%+v was captured too, or has no reason", m)
		}
	}
	return a
}

func eachWatchMethod(t *testing.T, test func(*testing.T, bpf.WatchOptions)) {
	t.Run("fentry", func(t *testing.T) {
		testenv.NeedFentry(t)
		test(t, bpf.WatchOptions{})
	})
	t.Run("lookup", func(t *testing.T) {
		testenv.NeedRoot(t)
		test(t, bpf.WatchOptions{Lookup: true})
	})
}

func bpfload(t *testing.T) string { return testenv.Program(t, "internal/test/prog/bpfload") }

// kernelBytes is what bpfload -dump prints: the system call's arrays.
type kernelBytes struct {
	ID                                                                         uint32
	Info, Code, Addresses, Lengths, Functions, Lines, LineAddresses, Tags, BTF []byte
}

func loadAndDump(t *testing.T, args ...string) (dumps []kernelBytes) {
	out := testenv.Run(t, bpfload(t), append(args, "-dump")...).Stdout
	for decoder := json.NewDecoder(strings.NewReader(out)); decoder.More(); {
		var dump kernelBytes
		if err := decoder.Decode(&dump); err != nil {
			t.Fatal(err)
		}
		dumps = append(dumps, dump)
	}
	return dumps
}

// compare turns a captured program back into the system call's bytes.
func (h *haul) compare(t *testing.T, want kernelBytes) {
	t.Helper()
	p, order := h.programs[want.ID], binary.NativeEndian
	got := kernelBytes{ID: p.ID, Info: slices.Clone(want.Info), BTF: h.types[p.BTFID]}
	order.PutUint32(got.Info, p.Type)
	copy(got.Info[8:], p.Tag[:])
	order.PutUint64(got.Info[40:], p.LoadTime)
	order.PutUint32(got.Info[48:], p.UID)
	copy(got.Info[64:80], p.Name+strings.Repeat("\x00", 16))
	order.PutUint32(got.Info[128:], p.BTFID)
	for _, f := range p.Functions {
		got.Code, got.Tags = append(got.Code, f.Code...), append(got.Tags, f.Tag[:]...)
		got.Addresses, got.Lengths = order.AppendUint64(got.Addresses, f.Addr), order.AppendUint32(got.Lengths, uint32(len(f.Code)))
		if f.TypeID != 0 {
			got.Functions, _ = binary.Append(got.Functions, order, []uint32{f.Instruction, f.TypeID})
		}
	}
	for _, l := range p.Lines {
		got.Lines, _ = binary.Append(got.Lines, order, []uint32{l.Instruction, l.File, l.Source, l.Line<<10 | l.Column})
		got.LineAddresses = order.AppendUint64(got.LineAddresses, l.Addr)
	}
	if len(want.Code) == 0 || fmt.Sprintf("%x", got) != fmt.Sprintf("%x", want) {
		t.Fatalf("program %d differs from the system call's:\n%s", want.ID, cmp.Diff(want, got, cmpopts.EquateEmpty()))
	}
}

func TestWatcherFentryCapturesEveryByte(t *testing.T) {
	testenv.NeedFentry(t)
	h := startHaul(t, bpf.WatchOptions{})
	if h.Method() != bpf.MethodFentry || h.Fallback() != nil {
		t.Fatalf("method %v: %v", h.Method(), h.Fallback())
	}
	dumps := slices.Concat(loadAndDump(t, "-n", "1000"), loadAndDump(t, "-plain"), loadAndDump(t, "-burn", "1ms"))
	a := h.finish(t)
	for _, dump := range dumps {
		h.compare(t, dump)
	}
	if len(dumps) != 1002 || len(a.Missed) > 0 {
		t.Errorf("%d loaded, and missed %+v", len(dumps), a.Missed)
	}
}

// lookUp loads programs and closes each at once, and returns how many of them a lookup captured.
func lookUp(t *testing.T, loads int, name string, args ...string) (captured int, fallback error) {
	loader := exec.Command(bpfload(t), append(args, "-n", strconv.Itoa(loads))...)
	h := startHaul(t, bpf.WatchOptions{Lookup: true})
	before := h.Account().Loaded
	if r := testenv.Try(t, loader); r.Status != 0 {
		t.Fatal(r.Stderr)
	}
	a := h.finish(t)
	missed := 0
	for _, e := range h.events {
		if e.Kind != record.BPFLoad || int(e.PID) != loader.Process.Pid {
			continue
		}
		if h.programs[e.ProgramID].Name == name {
			captured++
		} else if slices.ContainsFunc(a.Missed, func(m bpf.Missed) bool { return m.ID == e.ProgramID && m.Name == name }) {
			missed++
		}
	}
	t.Logf("%s: captured %d of %d, and named %d as missed; %d records lost", name, captured, loads, missed, a.LostRecords)
	// A name is unknown if the loader changed CPU between two records, or on 5.10 if the program has subprograms.
	if a.Loaded-before < loads || a.LostKnown && a.LostRecords == 0 && testenv.Guest() != "5.10" && captured+missed < loads*9/10 {
		t.Errorf("%s: the account has %d programs", name, a.Loaded-before)
	}
	return captured, h.Fallback()
}

func TestWatcherLookupWinsTheRace(t *testing.T) {
	// Lookups wait while Go's collector runs, and on a crowded machine that can take any time.
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	for name, args := range map[string][]string{"brief_outer": nil, "plain": {"-plain"}} {
		if testenv.InGuest() {
			_, _ = lookUp(t, 100, name, args...)
			continue
		}
		// The median of three rounds decides: other tests' bursts of loads can spoil one.
		var won, lost int
		for won < 2 && lost < 2 {
			if captured, noPriority := lookUp(t, 1000, name, args...); captured >= 900 || noPriority != nil {
				won++
			} else {
				lost++
			}
		}
		if lost > won {
			t.Errorf("%s: fewer than 90%% were captured", name)
		}
	}
}

// loadSharingBTF loads programs that refer to one BTF, as libbpf's do and cilium/ebpf's do not.
func loadSharingBTF(t *testing.T, count int) {
	_ = rlimit.RemoveMemlock()
	var builder btf.Builder
	function, _ := builder.Add(&btf.Func{Name: "sharing", Type: &btf.FuncProto{Return: &btf.Int{Name: "int", Size: 4}}})
	types, err := btf.NewHandle(&builder)
	if err != nil {
		t.Fatal(err)
	}
	defer types.Close()
	attr := struct {
		kind, length        uint32
		code                *[2]uint64
		license             *byte
		_                   [24]byte
		name                [24]byte
		types, funcInfoSize uint32
		funcInfo            *[2]uint32
		funcInfoCount, _    uint32
	}{
		kind: unix.BPF_PROG_TYPE_SOCKET_FILTER, length: 2, code: &[2]uint64{unix.BPF_ALU64 | unix.BPF_MOV, unix.BPF_JMP | unix.BPF_EXIT},
		license: new(byte), types: uint32(types.FD()), funcInfoSize: 8, funcInfo: &[2]uint32{0, uint32(function)}, funcInfoCount: 1,
	}
	copy(attr.name[:], "sharing")
	for count > 0 {
		switch fd, _, errno := unix.Syscall(unix.SYS_BPF, unix.BPF_PROG_LOAD, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr)); errno {
		case 0:
			t.Cleanup(func() { unix.Close(int(fd)) })
			count--
		case unix.EAGAIN:
		default:
			t.Fatal(errno)
		}
	}
}

// Old kernels pad the records of every listener but the first, hence the two watchers.
func TestWatchersSideBySide(t *testing.T) {
	eachWatchMethod(t, func(t *testing.T, options bpf.WatchOptions) {
		hauls := []*haul{startHaul(t, options), startHaul(t, options)}
		loadSharingBTF(t, 3)
		for _, h := range hauls {
			h.finish(t)
			var typeIDs []uint32
			for _, e := range h.events {
				if p := h.programs[e.ProgramID]; p.Name == "sharing" && e.Time != 0 && int(e.PID) == os.Getpid() && e.Kind == record.BPFLoad {
					typeIDs = append(typeIDs, p.BTFID)
				}
			}
			if len(typeIDs) != 3 || len(slices.Compact(typeIDs)) != 1 || !bytes.Contains(h.types[typeIDs[0]], []byte("sharing")) {
				t.Errorf("got our three loads as programs with the BTF ids %v", typeIDs)
			}
		}
	})
}

func TestWatcherLookupCapturesEveryByte(t *testing.T) {
	h := startHaul(t, bpf.WatchOptions{Lookup: true})
	dumps := slices.Concat(loadAndDump(t, "-burn", "1ms", "-n", "10"), loadAndDump(t, "-plain", "-n", "10"))
	h.finish(t)
	dumps = slices.DeleteFunc(dumps, func(d kernelBytes) bool { return h.programs[d.ID].ID == 0 })
	if len(dumps) == 0 {
		t.Fatal("nothing was captured")
	}
	for _, dump := range dumps {
		h.compare(t, dump)
	}
}

// holdProgram keeps a two-function program loaded, in another process, until release.
func holdProgram(t *testing.T) (id uint32, release func()) {
	cmd := exec.Command(bpfload(t), "-hold")
	in, _ := cmd.StdinPipe()
	out, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	release = sync.OnceFunc(func() { in.Close(); _ = cmd.Wait() })
	t.Cleanup(release)
	if _, err := fmt.Fscan(out, &id); err != nil {
		t.Fatal(err)
	}
	return id, release
}

// The kernel's records of the unload are the truth about what the watcher made up at the start.
func TestWatcherNamesWhatWasThere(t *testing.T) {
	eachWatchMethod(t, func(t *testing.T, options bpf.WatchOptions) {
		id, release := holdProgram(t)
		options.Clock = new(int32(unix.CLOCK_MONOTONIC_RAW))
		now := func() uint64 {
			var ts unix.Timespec
			_ = unix.ClockGettime(*options.Clock, &ts)
			return uint64(ts.Nano())
		}
		h := startHaul(t, options)
		if h.Account().Captured == 0 {
			t.Error("Watch returned before it had captured what was there")
		}
		released := now()
		release()
		testenv.Eventually(t, "the watcher lets the program go", func() bool {
			next, err := ebpf.ProgramGetNextID(ebpf.ProgramID(id - 1))
			return err != nil || uint32(next) != id
		})
		h.finish(t)

		functions := h.programs[id].Functions
		if len(functions) != 2 {
			t.Fatalf("got %+v", h.programs[id])
		}
		for i, suffix := range []string{"_brief_outer", "_brief_inner"} {
			at := slices.DeleteFunc(slices.Clone(h.symbols), func(s *record.Ksymbol) bool { return s.Addr != functions[i].Addr })
			slices.SortStableFunc(at, func(a, b *record.Ksymbol) int { return int(int64(a.Time - b.Time)) })
			if len(at) < 2 || at[0].Time != 0 || !at[1].Removed {
				t.Fatalf("%s has %d records", suffix, len(at))
			}
			// Linux 5.10 has two names for the main function, and its records carry the other.
			if at[0].Name != at[1].Name && (i > 0 || testenv.Guest() != "5.10") || at[0].Len != at[1].Len || !strings.HasSuffix(at[0].Name, suffix) {
				t.Errorf("got %+v, but the kernel says %+v", at[0], at[1])
			}
			if at[1].Time < released || at[1].Time > now() {
				t.Errorf("unloaded at %d, which is not after %d on the chosen clock", at[1].Time, released)
			}
		}
		if !slices.ContainsFunc(h.events, func(e *record.BPFEvent) bool { return e.ProgramID == id && e.Time == 0 && e.Kind == record.BPFLoad }) {
			t.Error("no load record for it")
		}
	})
}

func loadReturnZero(t *testing.T, spec ebpf.ProgramSpec) *ebpf.Program {
	t.Helper()
	_ = rlimit.RemoveMemlock()
	spec.Instructions, spec.License = append(spec.Instructions, asm.Mov.Imm(asm.R0, 0), asm.Return()), "GPL"
	program, err := ebpf.NewProgram(&spec)
	if err != nil {
		t.Fatal(err)
	}
	return program
}

func TestWatcherNamesTrampolines(t *testing.T) {
	testenv.NeedGuest(t)
	program := loadReturnZero(t, ebpf.ProgramSpec{Type: ebpf.Tracing, AttachType: ebpf.AttachTraceFEntry, AttachTo: "vfs_rmdir"})
	defer program.Close()
	attached, err := link.AttachTracing(link.TracingOptions{Program: program})
	if err != nil {
		t.Fatal(err)
	}
	defer attached.Close()
	h := startHaul(t, bpf.WatchOptions{Lookup: true})
	h.finish(t)
	if !slices.ContainsFunc(h.symbols, func(s *record.Ksymbol) bool {
		return s.Time == 0 && strings.HasPrefix(s.Name, "bpf_trampoline_") && s.Addr != 0 && s.Len > 0
	}) {
		t.Errorf("no trampoline among %d symbols", len(h.symbols))
	}
}

func TestWatcherCapturesLargePrograms(t *testing.T) {
	testenv.NeedFentry(t)
	h := startHaul(t, bpf.WatchOptions{})
	program := loadReturnZero(t, ebpf.ProgramSpec{Type: ebpf.SocketFilter, Instructions: slices.Repeat(asm.Instructions{asm.Mov.Imm(asm.R0, 1234)}, 5000)})
	info, err := program.Info()
	if err != nil {
		t.Fatal(err)
	}
	program.Close()
	h.finish(t)
	id, _ := info.ID()
	want, _ := info.JitedInsns()
	if got := h.programs[uint32(id)].Functions; len(want) < 3*4096 || len(got) != 1 || !bytes.Equal(got[0].Code, want) {
		t.Errorf("the %d bytes of code were not captured", len(want))
	}
}

func TestWatcherCountsMoreThanItLists(t *testing.T) {
	testenv.NeedHost(t) // slow under emulation
	program := bpfload(t)
	h := startHaul(t, bpf.WatchOptions{Lookup: true, MaxMissed: 3})
	h.pause.Lock()
	r := testenv.Try(t, exec.Command(program, "-plain", "-n", "6000"))
	h.pause.Unlock()
	if err := h.Close(); err != nil || r.Status != 0 {
		t.Fatal(err, r.Stderr)
	}
	if a := h.Account(); len(a.Missed) != 3 || a.Loaded < 6000 || a.Loaded-a.Captured <= 3 {
		t.Errorf("%d loaded, %d captured and %d listed as missed", a.Loaded, a.Captured, len(a.Missed))
	}
}

// With the handlers stalled, the queue fills and then the rings. Even the programs of which no record came are counted.
func TestWatcherAccountsForOverflow(t *testing.T) {
	eachWatchMethod(t, func(t *testing.T, options bpf.WatchOptions) {
		if testenv.InGuest() && (options.Lookup || testenv.Guest() != "6.12") {
			t.Skip("slow under emulation, so one guest will do")
		}
		const loads = 6000
		program := bpfload(t)
		h := startHaul(t, options)
		before := h.Account().Loaded
		h.pause.Lock()
		r := testenv.Try(t, exec.Command(program, "-plain", "-n", strconv.Itoa(loads)))
		h.pause.Unlock()
		a := h.finish(t)
		// The loader probes the kernel with a few programs of its own.
		if n := a.Loaded - before; r.Status != 0 || n < loads || testenv.InGuest() && n > loads+10 {
			t.Errorf("the account has %d programs, of %d: %s", n, loads, r.Stderr)
		}
		if a.LostKnown && a.LostRecords == 0 {
			t.Error("no ring overflowed")
		}
		if options.Lookup == (len(a.Missed) == 0) {
			t.Errorf("%v missed %d", h.Method(), len(a.Missed))
		}
	})
}

func TestWatcherHoldsNothing(t *testing.T) {
	testenv.NeedHost(t)
	testenv.NeedRoot(t)
	program := bpfload(t)
	usage := func() (heap int64, descriptors int) {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		open, _ := os.ReadDir("/proc/self/fd")
		return int64(stats.HeapAlloc), len(open)
	}
	heapBefore, descriptorsBefore := usage()
	w, err := bpf.Watch(bpf.WatchOptions{Program: func(record.BPFProgram) {}, BTF: func(record.BTF) {}, Record: func(record.Record) {}})
	if err != nil {
		t.Fatal(err)
	}
	testenv.Run(t, program, "-n", "10000")
	if err := errors.Join(w.Close(), w.Close()); err != nil {
		t.Fatal(err)
	}
	// The programs themselves come to 10 MB.
	if heap, descriptors := usage(); heap-heapBefore > 2<<20 || descriptors > descriptorsBefore {
		t.Errorf("%d more bytes and %d more descriptors", heap-heapBefore, descriptors-descriptorsBefore)
	}
	if a := w.Account(); a.Loaded < 10000 {
		t.Errorf("%d loaded", a.Loaded)
	}
}

func TestWatcherLeavesOutItsOwn(t *testing.T) {
	testenv.NeedGuest(t)
	for _, lookup := range []bool{false, true} {
		testenv.Eventually(t, "no program is loaded", func() bool {
			runtime.GC()
			_, err := ebpf.ProgramGetNextID(0)
			return err != nil
		})
		if a := startHaul(t, bpf.WatchOptions{Lookup: lookup}).finish(t); a.Loaded != 0 {
			t.Errorf("got %+v", a)
		}
	}
}

func TestWatcherSaysWhichMethod(t *testing.T) {
	h := startHaul(t, bpf.WatchOptions{})
	if why := h.Fallback(); (h.Method() == bpf.MethodLookup) != (why != nil) || strings.Contains(fmt.Sprint(why), "\n") {
		t.Errorf("method %v because %q", h.Method(), why)
	}
}

func TestWatchWithoutPrivilege(t *testing.T) {
	if os.Geteuid() == 0 {
		self, _ := os.Executable()
		if r := testenv.Try(t, testenv.AsUser(t, exec.Command(self, "-test.run=^TestWatchWithoutPrivilege$"))); r.Status != 0 {
			t.Error(r.Stdout, r.Stderr)
		}
		return
	}
	_, err := bpf.Watch(bpf.WatchOptions{})
	if !errors.Is(err, os.ErrPermission) || !strings.Contains(err.Error(), "CAP_SYS_ADMIN") {
		t.Errorf("got %v", err)
	}
}

func TestWatchWithHiddenAddresses(t *testing.T) {
	testenv.NeedGuest(t)
	const setting = "/proc/sys/kernel/kptr_restrict"
	old, _ := os.ReadFile(setting)
	if err := os.WriteFile(setting, []byte("2"), 0); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.WriteFile(setting, old, 0) })
	if _, err := bpf.Watch(bpf.WatchOptions{Lookup: true}); !errors.Is(err, os.ErrPermission) || !strings.Contains(err.Error(), "kptr_restrict") {
		t.Errorf("got %v", err)
	}
}

func BenchmarkWatchAndClose(b *testing.B) {
	testenv.NeedRoot(b)
	for b.Loop() {
		w, err := bpf.Watch(bpf.WatchOptions{Record: func(record.Record) {}})
		if err != nil || w.Close() != nil {
			b.Fatal(err)
		}
	}
}
