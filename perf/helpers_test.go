package perf

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/sys"
	"github.com/sideband-perf/sideband/internal/test/testenv"
	"github.com/sideband-perf/sideband/record"
)

// must is for calls whose failure leaves a test nothing to check.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func ok(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func between(t testing.TB, what string, got, least, most uint64) {
	t.Helper()
	if got < least || got > most {
		t.Errorf("%s = %d, want %d to %d", what, got, least, most)
	}
}

func wantError(t testing.TB, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("error %v, want it to say %q", err, part)
		}
	}
}

func wantFallbacks(t testing.TB, l *List, want ...FallbackKind) {
	t.Helper()
	var got []FallbackKind
	for _, f := range l.Fallbacks() {
		got = append(got, f.Kind)
	}
	if !slices.Equal(got, want) {
		t.Errorf("fallbacks %v: %q, want %v", got, l.Fallbacks(), want)
	}
}

// software returns an event that any user may open.
func software(name string, config uint64) record.Spec {
	return record.Spec{Name: name, Attr: record.Attr{Type: record.PMUSoftware, Config: config, Flags: record.FlagExcludeKernel}}
}

func hardware(name string, config uint64) record.Spec {
	spec := software(name, config)
	spec.Attr.Type = record.PMUHardware
	return spec
}

func faults() record.Spec       { return software("page-faults", record.SoftwarePageFaults) }
func minorFaults() record.Spec  { return software("minor-faults", record.SoftwareMinorFaults) }
func taskClock() record.Spec    { return software("task-clock", record.SoftwareTaskClock) }
func cycles() record.Spec       { return hardware("cycles", record.HardwareCycles) }
func instructions() record.Spec { return hardware("instructions", record.HardwareInstructions) }

func specs(list ...record.Spec) []record.Spec { return list }

func member(spec record.Spec) record.Spec {
	spec.Member = true
	return spec
}

func withKernel(spec record.Spec) record.Spec {
	spec.Attr.Flags &^= record.FlagExcludeKernel
	return spec
}

func withFlags(spec record.Spec, flags record.Flags) record.Spec {
	spec.Attr.Flags |= flags
	return spec
}

// sampled makes an event write a sample each time it happens.
func sampled(spec record.Spec) record.Spec {
	spec.Attr.SamplePeriod = 1
	spec.Attr.SampleType = record.SampleIdentifier | record.SampleTID | record.SampleTime | record.SampleAddr
	return withFlags(spec, record.FlagSampleIDAll)
}

func systemCall(t *testing.T, name string) record.Spec {
	testenv.Mounts(t)
	id := must(os.ReadFile("/sys/kernel/tracing/events/syscalls/sys_enter_" + name + "/id"))
	return record.Spec{Name: "syscalls:sys_enter_" + name,
		Attr: record.Attr{Type: record.PMUTracepoint, Config: must(strconv.ParseUint(strings.TrimSpace(string(id)), 10, 64))}}
}

// self keeps the test on one thread, and returns that as a target.
func self(t testing.TB) Target {
	runtime.LockOSThread()
	t.Cleanup(runtime.UnlockOSThread)
	return Target{Threads: NewThreads(unix.Gettid())}
}

func open(t testing.TB, target Target, options Options, specs ...record.Spec) *List {
	t.Helper()
	l, err := Open(target, specs, options)
	ok(t, err)
	t.Cleanup(func() { ok(t, l.Close()) })
	return l
}

// touch makes one page fault for each page, at rising addresses, and returns the memory.
func touch(t testing.TB, pages int) []byte {
	mem := must(unix.Mmap(-1, 0, pages*os.Getpagesize(), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS))
	t.Cleanup(func() { ok(t, unix.Munmap(mem)) })
	_ = unix.Madvise(mem, unix.MADV_NOHUGEPAGE) // fails where there are no huge pages
	fill(mem)
	return mem
}

//go:norace
func fill(mem []byte) {
	for i, step := 0, os.Getpagesize(); i < len(mem); i += step {
		mem[i] = 1
	}
}

func work(t testing.TB, steps ...string) *exec.Cmd {
	cmd := exec.Command(testenv.Program(t, "internal/test/prog/perfwork"), steps...)
	cmd.Stderr = os.Stderr
	return cmd
}

// A server is a perfwork process that does one step at a time.
type server struct {
	*exec.Cmd
	in  io.WriteCloser
	out *bufio.Reader
}

// serve runs a server, by way of start if that is not nil.
func serve(t testing.TB, start func(*exec.Cmd) error) *server {
	cmd := work(t, "serve")
	s := &server{cmd, must(cmd.StdinPipe()), bufio.NewReader(must(cmd.StdoutPipe()))}
	if start == nil {
		start = (*exec.Cmd).Start
	}
	ok(t, start(cmd))
	t.Cleanup(s.stop)
	must(s.out.ReadString('\n'))
	return s
}

func (s *server) do(steps ...string) {
	for _, step := range steps {
		must(fmt.Fprintln(s.in, step))
		must(s.out.ReadString('\n'))
	}
}

func (s *server) stop() {
	s.in.Close()
	_ = s.Wait() // fails the second time
}

func (s *server) process() Target { return Target{Threads: must(ProcessThreads(s.Process.Pid))} }
func (s *server) thread() Target  { return Target{Threads: NewThreads(s.Process.Pid)} }

// twoCPUs returns two CPUs that the test may run on.
func twoCPUs(t testing.TB) (int, int) {
	var allowed unix.CPUSet
	ok(t, unix.SchedGetaffinity(0, &allowed))
	cpus := slices.DeleteFunc(must(OnlineCPUs()).Slice(), func(cpu int) bool { return !allowed.IsSet(cpu) })
	if len(cpus) < 2 {
		t.Skip("needs two CPUs")
	}
	return cpus[0], cpus[1]
}

// A fake is the real kernel behind a layer that keeps account of what is open, and can refuse calls.
type fake struct {
	sys.Kernel
	// open sees each event first. It may refuse it, or change it to one that this machine has.
	open  func(attr *record.Attr, pid, cpu *int, leader int) error
	files map[string]string
	// failAt is the number of the one call that fails with EIO, counting from 1.
	failAt int

	mu       sync.Mutex
	calls    map[string]int
	total    int
	failed   string // the call that failAt hit
	fds      map[int]bool
	mappings int
	misuse   []string
}

func newFake(t testing.TB) *fake {
	f := &fake{calls: map[string]int{}, fds: map[int]bool{}}
	t.Cleanup(func() { f.checkClean(t) })
	return f
}

func (f *fake) checkClean(t testing.TB) {
	t.Helper()
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.fds) != 0 || f.mappings != 0 || f.misuse != nil {
		t.Errorf("with call %d (%s) failing: leaked descriptors %v and %d mappings; misused %v", f.failAt, f.failed, f.fds, f.mappings, f.misuse)
	}
}

func (f *fake) count(name string) int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.calls[name]
}

// call accounts for one call on the given descriptors, and makes it unless it is to fail.
func (f *fake) call(name string, do func() error, fds ...int) error {
	f.mu.Lock()
	f.calls[name]++
	f.total++
	for _, fd := range fds {
		if fd >= 0 && !f.fds[fd] {
			f.misuse = append(f.misuse, name+" on a closed descriptor")
		}
	}
	fail := f.total == f.failAt
	if fail {
		f.failed = name
	}
	f.mu.Unlock()
	if fail {
		return unix.EIO
	}
	return do()
}

func result[T any](f *fake, name string, do func() (T, error), fds ...int) (value T, err error) {
	err = f.call(name, func() (err error) { value, err = do(); return err }, fds...)
	return value, err
}

func (f *fake) opened(fd int, err error) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err == nil {
		f.fds[fd] = true
	}
	return fd, err
}

func (f *fake) OpenEvent(attr record.Attr, pid, cpu, leader, flags int) (int, error) {
	return f.opened(result(f, "OpenEvent", func() (int, error) {
		if f.open != nil {
			if err := f.open(&attr, &pid, &cpu, leader); err != nil {
				return -1, err
			}
		}
		return f.Kernel.OpenEvent(attr, pid, cpu, leader, flags)
	}, leader))
}

func (f *fake) OpenDirectory(path string) (int, error) {
	return f.opened(result(f, "OpenDirectory", func() (int, error) { return f.Kernel.OpenDirectory(path) }))
}

func (f *fake) OpenWaker() (int, error) { return f.opened(result(f, "OpenWaker", f.Kernel.OpenWaker)) }

// Close, like Linux's, releases the descriptor even when it fails.
func (f *fake) Close(fd int) error {
	err := f.call("Close", func() error { return nil }, fd)
	f.mu.Lock()
	delete(f.fds, fd)
	f.mu.Unlock()
	return also(err, f.Kernel.Close(fd))
}

func (f *fake) Read(fd int, buf []byte) (int, error) {
	return result(f, "Read", func() (int, error) { return f.Kernel.Read(fd, buf) }, fd)
}

func (f *fake) Wake(fd int) error {
	return f.call("Wake", func() error { return f.Kernel.Wake(fd) }, fd)
}

func (f *fake) Ioctl(fd int, request uint, arg int) error {
	return f.call("Ioctl", func() error { return f.Kernel.Ioctl(fd, request, arg) }, fd)
}

func (f *fake) EventID(fd int) (uint64, error) {
	return result(f, "EventID", func() (uint64, error) { return f.Kernel.EventID(fd) }, fd)
}

func (f *fake) SetFilter(fd int, filter string) error {
	return f.call("SetFilter", func() error { return f.Kernel.SetFilter(fd, filter) }, fd)
}

func (f *fake) Map(fd, size int, writable bool) ([]byte, error) {
	mem, err := result(f, "Map", func() ([]byte, error) { return f.Kernel.Map(fd, size, writable) }, fd)
	f.mu.Lock()
	defer f.mu.Unlock()
	if err == nil {
		f.mappings++
	}
	return mem, err
}

func (f *fake) Unmap(mem []byte) error {
	err := f.call("Unmap", func() error { return nil })
	f.mu.Lock()
	defer f.mu.Unlock()
	f.mappings--
	return also(err, f.Kernel.Unmap(mem))
}

func (f *fake) Poll(polled []unix.PollFd, deadline time.Time, urgent bool) error {
	var fds []int
	for _, p := range polled {
		fds = append(fds, int(p.Fd))
	}
	return f.call("Poll", func() error { return f.Kernel.Poll(polled, deadline, urgent) }, fds...)
}

func (f *fake) ReadFile(path string) ([]byte, error) {
	if text, ok := f.files[path]; ok {
		return []byte(text), nil
	}
	return result(f, "ReadFile", func() ([]byte, error) { return f.Kernel.ReadFile(path) })
}

func (f *fake) ReadNames(dir string) ([]string, error) {
	return result(f, "ReadNames", func() ([]string, error) { return f.Kernel.ReadNames(dir) })
}
