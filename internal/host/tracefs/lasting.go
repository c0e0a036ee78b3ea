package tracefs

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/record"
)

// Lasting is a probe that stays until somebody removes it.
type Lasting struct {
	Tracepoint
	record.Probe // its first site
}

// Add defines a lasting probe. The error for a name that is taken is [fs.ErrExist].
func (t *FS) Add(l Lasting) error {
	if l.System == probeSystem {
		return fmt.Errorf("the group %s is kept for the probes of -e", probeSystem)
	}
	// The kernel would add the site to the probe that has the name.
	if _, err := l.ID(t); err == nil {
		return fs.ErrExist
	}
	list, err := t.openList(l.Probe)
	if err != nil {
		return err
	}
	defer list.Close()
	return t.defineSites(&Probe{point: l.Tracepoint, list: list}, l.Probe)
}

// Remove removes a lasting probe.
func (t *FS) Remove(l Lasting) error {
	list, err := t.openList(l.Probe)
	if err != nil {
		return err
	}
	defer list.Close()
	if err := remove(list, l.Tracepoint); errors.Is(err, unix.EBUSY) {
		return fmt.Errorf("cannot remove %v, which is in use", l.Tracepoint)
	} else if err != nil {
		return fmt.Errorf("cannot remove %v: %w", l.Tracepoint, err)
	}
	return nil
}

// LastingProbes returns the kernel's probes and then those of programs, without the ones that [FS.Define] made.
func (t *FS) LastingProbes() ([]Lasting, error) {
	var all []Lasting
	seen := map[Tracepoint]bool{}
	for _, list := range []string{kprobeList, uprobeList} {
		text, err := t.ReadFile(list)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		for line := range strings.Lines(string(text)) {
			if l, ok := parseLasting(line, list == uprobeList); ok && l.System != probeSystem && !seen[l.Tracepoint] {
				seen[l.Tracepoint] = true
				all = append(all, l)
			}
		}
	}
	return all, nil
}

// parseLasting reads a line such as "r:group/name /bin/sh:0x10(0x20) a=%ax" or "p:group/name vfs_read+4".
func parseLasting(line string, user bool) (l Lasting, ok bool) {
	head, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
	_, name, _ := strings.Cut(head, ":")
	l.System, l.Name, ok = strings.Cut(name, "/")
	l.Return = strings.HasPrefix(head, "r")
	if user {
		l.Path, rest, _ = strings.Cut(rest, ":0x")
	}
	place, args, _ := strings.Cut(rest, " ")
	l.Args = args
	if user {
		offset, _, _ := strings.Cut(place, "(")
		l.Offset, _ = strconv.ParseUint(offset, 16, 64) // The kernel wrote it.
	} else {
		symbol, offset, _ := strings.Cut(place, "+")
		l.Symbol = symbol
		l.Offset, _ = strconv.ParseUint(offset, 10, 64) // There may be none.
	}
	return l, ok
}

// KernelFunctions returns the names of the kernel's functions, in the order of /proc/kallsyms.
func KernelFunctions(module string) (names []string, err error) {
	text, err := os.ReadFile("/proc/kallsyms")
	for line := range strings.Lines(string(text)) {
		fields := strings.Fields(line)
		if len(fields) > 2 && strings.ContainsAny(fields[1], "tTwW") && (module == "" || fields[len(fields)-1] == "["+module+"]") {
			names = append(names, fields[2])
		}
	}
	return names, err
}
