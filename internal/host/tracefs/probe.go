package tracefs

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/text/spelling"
	"github.com/sideband-perf/sideband/record"
)

// A probe of ours is called sideband/pTOKEN, and its owner locks the byte with that
// number in the file that lists it. All mounts of tracefs share that file, and a lock
// ends with its process: so an unlocked probe is a dead run's, whatever namespaces it had.
const (
	probeSystem = "sideband"
	tokenBits   = 48

	uprobeList = "uprobe_events"
	kprobeList = "kprobe_events"
)

func probeName(token int64) string { return fmt.Sprintf("p%012x", token) }

func tokenLock(token int64) *unix.Flock_t {
	return &unix.Flock_t{Type: unix.F_WRLCK, Start: token, Len: 1}
}

// Probe is a tracepoint that this process has defined. Probes made through the kprobe
// and uprobe units would need no removal, but they have no format for perf to read, no
// maxactive and no count of misses, and children cannot inherit them.
type Probe struct {
	ID    uint64 // for an attr's config
	point Tracepoint
	list  *os.File
}

// Define makes a probe, which fires only while an event is open on it.
func (t *FS) Define(p record.Probe) (_ *Probe, err error) {
	list, err := t.openList(p)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_ = list.Close() // nothing is buffered
		}
	}()
	token := rand.Int64N(1 << tokenBits)
	if err := unix.FcntlFlock(list.Fd(), unix.F_OFD_SETLK, tokenLock(token)); err != nil {
		return nil, fmt.Errorf("cannot lock %s: %w", list.Name(), err)
	}
	probe := &Probe{point: Tracepoint{probeSystem, probeName(token)}, list: list}
	if err := t.defineSites(probe, p); err != nil {
		return nil, err
	}
	if probe.ID, err = probe.point.ID(t); err != nil {
		return nil, errors.Join(err, remove(list, probe.point))
	}
	return probe, nil
}

// defineSites defines a probe at each of its places, or at none.
func (t *FS) defineSites(probe *Probe, first record.Probe) error {
	for p := &first; p != nil; p = p.Next {
		define := probe.defineKernel
		if p.Path != "" {
			define = probe.defineUser
		}
		var err error
		if strings.ContainsFunc(p.Args, func(r rune) bool { return r < ' ' || r > '~' || r == '#' }) {
			err = fmt.Errorf("%q are not arguments of a probe", p.Args)
		} else if err = define(*p); err != nil && p.Args != "" {
			err = cmp.Or(t.argumentError(probe.point, p.Args), err)
		}
		if err != nil && p != &first {
			return errors.Join(err, remove(probe.list, probe.point))
		} else if err != nil {
			return err
		}
	}
	return nil
}

// argumentError returns what the kernel has logged against one of a probe's arguments, or nil.
// An entry is three lines: the reason, the command, and a caret under the fault.
func (t *FS) argumentError(point Tracepoint, args string) error {
	log, _ := t.ReadFile("error_log") // Without it the errno has to do.
	lines := strings.Split(string(log), "\n")
	for i := len(lines) - 2; i > 0; i-- {
		if strings.Contains(lines[i], ":"+point.System+"/"+point.Name+" ") {
			_, reason, _ := strings.Cut(lines[i-1], "error: ")
			command, ok := strings.CutSuffix(strings.TrimRight(lines[i], " "), args)
			if caret := len(lines[i+1]) - 1 - len(command); ok && caret >= 0 {
				start := strings.LastIndexByte(args[:min(caret, len(args))], ' ') + 1
				argument, _, _ := strings.Cut(args[start:], " ")
				return fmt.Errorf("the kernel refuses the argument %s: %s", argument, reason)
			}
			break
		}
	}
	return nil
}

// openToAppend never truncates, which would remove everybody's probes.
func (t *FS) openToAppend(name string) (*os.File, error) {
	fd, err := unix.Openat(int(t.root.Fd()), name, unix.O_WRONLY|unix.O_APPEND|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), nil
}

// An unsupportedError matches [errors.ErrUnsupported].
type unsupportedError string

func (e unsupportedError) Error() string { return string(e) }
func (e unsupportedError) Unwrap() error { return errors.ErrUnsupported }

// CanDefine returns why this user could not define a kprobe, or else a uprobe.
func (t *FS) CanDefine(kernel bool) error {
	probe := record.Probe{Path: "/"}
	if kernel {
		probe.Path = ""
	}
	list, err := t.openList(probe)
	if err != nil {
		return err
	}
	return list.Close()
}

func (t *FS) openList(p record.Probe) (*os.File, error) {
	name := uprobeList
	kind := "uprobes (CONFIG_UPROBE_EVENTS)"
	instead := ""
	if p.Path == "" {
		name = kprobeList
		kind = "kprobes (CONFIG_KPROBE_EVENTS)"
		instead = ".\nA tracepoint may serve instead: sideband list tracepoint"
	}
	list, err := t.openToAppend(name)
	switch {
	case err == nil:
		return list, nil
	case errors.Is(err, fs.ErrNotExist):
		return nil, unsupportedError("this kernel was built without " + kind + instead)
	case errors.Is(err, unix.EPERM):
		return nil, fmt.Errorf("the kernel does not allow probes, as happens under lockdown or a security module: %w",
			err)
	case errors.Is(err, unix.EACCES):
		return nil, fmt.Errorf("a probe is defined by writing to tracefs's %s: %w.\nRun as root", name, err)
	}
	return nil, fmt.Errorf("cannot write to tracefs's %s: %w", name, err)
}

func (probe *Probe) write(p record.Probe, place string) error {
	kind := "p"
	if p.Return {
		kind = "r"
	}
	if p.MaxActive != 0 {
		kind += strconv.Itoa(p.MaxActive)
	}
	return command(probe.list, fmt.Sprintf("%s:%s/%s %s %s", kind, probe.point.System, probe.point.Name, place, p.Args))
}

func command(list *os.File, line string) error {
	_, err := list.WriteString(line + "\n")
	return cmp.Or(errors.Unwrap(err), err) // the bare errno
}

// isWord reports whether the kernel reads text as one word, and not as a comment or another command.
func isWord(text string) bool {
	isSpecial := func(r rune) bool { return r <= ' ' || r > '~' || r == '#' || r == '%' }
	return text != "" && !strings.ContainsFunc(text, isSpecial)
}

func (probe *Probe) defineUser(p record.Probe) error {
	path := p.Path
	if !isWord(path) || !strings.HasPrefix(path, "/") {
		fd, err := unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0)
		if err != nil {
			return &fs.PathError{Op: "open", Path: path, Err: err}
		}
		defer unix.Close(fd)
		path = "/proc/self/fd/" + strconv.Itoa(fd)
	}
	place := fmt.Sprintf("%s:%#x", path, p.Offset)
	if p.Semaphore != 0 {
		place += fmt.Sprintf("(%#x)", p.Semaphore)
	}
	if err := probe.write(p, place); err != nil {
		return fmt.Errorf("the kernel refuses a probe at offset %#x of %s: %w", p.Offset, p.Path, err)
	}
	return nil
}

func (probe *Probe) defineKernel(p record.Probe) error {
	if !isWord(p.Symbol) {
		return fmt.Errorf("%q is not the name of a kernel function", p.Symbol)
	}
	err := probe.write(p, fmt.Sprintf("%s+%d", p.Symbol, p.Offset))
	switch {
	case err == nil:
		return nil
	case errors.Is(err, unix.EADDRNOTAVAIL):
		return fmt.Errorf("the kernel has several functions called %s.\n"+
			"Probe one of their callers, or write a module's as MODULE:%[1]s", p.Symbol)
	case errors.Is(err, unix.EILSEQ):
		return fmt.Errorf("no instruction starts at %s+%d", p.Symbol, p.Offset)
	}
	// A return probe gets EINVAL for a name that does not exist.
	if near, known := nearestKernelFunction(p.Symbol); !known {
		advice := "It may have been inlined, or its module may not be loaded"
		if near != "" {
			advice = "Did you mean " + near + "?"
		}
		return fmt.Errorf("the kernel has no function called %s.\n%s", p.Symbol, advice)
	}
	return fmt.Errorf("the kernel refuses a probe at %s+%d: %w.\n"+
		"It forbids them in the code that handles probes and traps", p.Symbol, p.Offset, err)
}

// nearestKernelFunction reports known unless kallsyms shows that there is no such name.
func nearestKernelFunction(symbol string) (near string, known bool) {
	names, err := KernelFunctions("")
	symbol = symbol[strings.IndexByte(symbol, ':')+1:]
	if slices.Contains(names, symbol) {
		return "", true
	}
	return spelling.Nearest(symbol, names), err != nil
}

func remove(list *os.File, point Tracepoint) error {
	return command(list, "-:"+point.System+"/"+point.Name)
}

// Close removes the probe. Its events must have been closed.
func (probe *Probe) Close() error {
	err := remove(probe.list, probe.point)
	// A child that is between fork and exec has copies of the events' descriptors.
	for pause := time.Millisecond; errors.Is(err, unix.EBUSY) && pause < time.Second; pause *= 2 {
		time.Sleep(pause)
		err = remove(probe.list, probe.point)
	}
	if err != nil && !errors.Is(err, unix.ENOENT) {
		err = fmt.Errorf("cannot remove %s/%s from tracefs's %s, so the next run with a probe will: %w",
			probeSystem, probe.point.Name, probe.list.Name(), err)
		return errors.Join(err, probe.list.Close())
	}
	return probe.list.Close()
}

// listed returns the tracepoints that one of the lists of probes defines.
func (t *FS) listed(list string) ([]Tracepoint, error) {
	text, err := t.ReadFile(list)
	var points []Tracepoint
	for line := range strings.Lines(string(text)) {
		head, _, _ := strings.Cut(line, " ")
		_, full, _ := strings.Cut(head, ":")
		if system, name, ok := strings.Cut(full, "/"); ok {
			points = append(points, Tracepoint{system, name})
		}
	}
	return points, err
}

// Sweep removes the probes that killed runs left behind. What it cannot remove waits for the next sweep.
func (t *FS) Sweep() {
	for _, name := range []string{uprobeList, kprobeList} {
		points, _ := t.listed(name)
		for _, point := range points {
			token, err := strconv.ParseInt(strings.TrimPrefix(point.Name, "p"), 16, 64)
			if err == nil && point == (Tracepoint{probeSystem, probeName(token)}) {
				t.removeIfOrphaned(name, token)
			}
		}
	}
}

func (t *FS) removeIfOrphaned(name string, token int64) {
	list, err := t.openToAppend(name)
	if err != nil {
		return
	}
	defer list.Close()
	lock := tokenLock(token)
	if unix.FcntlFlock(list.Fd(), unix.F_OFD_GETLK, lock) == nil && lock.Type == unix.F_UNLCK {
		_ = remove(list, Tracepoint{probeSystem, probeName(token)})
	}
}

// DefinedProbe is a tracepoint that somebody made as a probe.
type DefinedProbe struct {
	Name   string
	Kernel bool
}

// Probes returns the probes that are defined, ours and others', by their ids.
func (t *FS) Probes() (map[uint64]DefinedProbe, error) {
	probes := map[uint64]DefinedProbe{}
	for _, list := range []string{uprobeList, kprobeList} {
		points, err := t.listed(list)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		for _, point := range points {
			if id, err := point.ID(t); err == nil { // or it has just been removed
				probes[id] = DefinedProbe{point.Name, list == kprobeList}
			}
		}
	}
	return probes, nil
}

// Missed returns the hits that a kprobe has missed since it was defined. The kernel
// lists them without the probe's system, so they are unknown for a name that two have.
func (t *FS) Missed(name string) record.Figure {
	text, _ := t.ReadFile("kprobe_profile")
	var found []record.Figure
	for line := range strings.Lines(string(text)) {
		if fields := strings.Fields(line); len(fields) == 3 && fields[0] == name {
			n, err := strconv.ParseUint(fields[2], 10, 64)
			found = append(found, record.Figure{N: n, Exact: err == nil})
		}
	}
	if len(found) != 1 {
		return record.Figure{}
	}
	return found[0]
}
