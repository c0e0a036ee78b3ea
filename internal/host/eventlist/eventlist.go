// Package eventlist finds the events that this machine can count, by category or pattern.
package eventlist

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/sideband-perf/sideband/internal/sys"
	"github.com/sideband-perf/sideband/pmu"
	"github.com/sideband-perf/sideband/record"
)

// Opener reports why the kernel refuses an event, if it does.
type Opener func(record.Attr) error

// TryOpen is the Opener of the real kernel. It asks for the least that it can, so that any user gets the same answer.
func TryOpen(attr record.Attr) error {
	var err error
	// Old Arm cores cannot leave the kernel out, and Apple's must leave guests out.
	const userOnly = record.FlagExcludeKernel | record.FlagExcludeHypervisor | record.FlagExcludeGuest
	for _, flags := range []record.Flags{userOnly, 0} {
		probe := record.Attr{Type: attr.Type, Config: attr.Config, Flags: record.FlagDisabled | flags}
		fd, openErr := sys.Machine.OpenEvent(probe, 0, -1, -1, 0)
		if openErr == nil {
			return sys.Machine.Close(fd)
		}
		err = cmp.Or(err, openErr)
	}
	return err
}

// Finder picks the events that are asked for and that the machine has.
type Finder struct {
	Catalog *pmu.Catalog
	Try     Opener
	Unit    string // if set, only this PMU's events are found

	// Notices tell what Find could not find, or could not check. Show them to the user.
	Notices []string
}

// KindName returns perf's name for a kind of event.
func KindName(kind pmu.Kind) string {
	return [...]string{
		pmu.Hardware:   "Hardware event",
		pmu.Software:   "Software event",
		pmu.Tool:       "Tool event",
		pmu.Cache:      "Hardware cache event",
		pmu.Sysfs:      "Kernel PMU event",
		pmu.Tracepoint: "Tracepoint event",
		pmu.Vendor:     "Vendor event",
	}[kind]
}

// queryError reports an argument that is neither a category nor a pattern.
type queryError struct{ error }

// IsUsage tells a command that the fault lies in its command line.
func (queryError) IsUsage() bool { return true }

// query is one argument.
type query struct {
	kinds []pmu.Kind
	glob  string
}

func parseQuery(arg string) (query, error) {
	arg = strings.ToLower(strings.TrimSpace(arg))
	switch arg {
	case "hw", "hardware":
		return query{[]pmu.Kind{pmu.Hardware}, "*"}, nil
	case "sw", "software":
		return query{[]pmu.Kind{pmu.Software, pmu.Tool}, "*"}, nil
	case "tool":
		return query{[]pmu.Kind{pmu.Tool}, "*"}, nil
	case "cache", "hwcache":
		return query{[]pmu.Kind{pmu.Cache}, "*"}, nil
	case "pmu":
		return query{[]pmu.Kind{pmu.Sysfs, pmu.Vendor}, "*"}, nil
	case "tracepoint":
		return query{[]pmu.Kind{pmu.Tracepoint}, "*"}, nil
	case "sdt", "pfm":
		err := fmt.Errorf("perf's category %q is not supported: use hw, sw, tool, cache, pmu, tracepoint, metric or usdt:PATH", arg)
		return query{}, queryError{err}
	}
	if _, err := path.Match(arg, ""); err != nil {
		err := fmt.Errorf("%q is not a pattern: close each [ with a ]", arg)
		return query{}, queryError{err}
	}
	arg = strings.ReplaceAll(arg, "[!", "[^")
	if strings.HasSuffix(arg, ":") {
		arg += "*"
	}
	if strings.Contains(arg, ":") {
		return query{[]pmu.Kind{pmu.Tracepoint}, arg}, nil
	}
	all := []pmu.Kind{pmu.Hardware, pmu.Software, pmu.Tool, pmu.Cache, pmu.Sysfs, pmu.Vendor, pmu.Tracepoint}
	return query{all, "*" + arg + "*"}, nil
}

func (q query) matches(name string) bool {
	// A star must cross the slashes of msr/tsc/.
	glob := strings.ReplaceAll(q.glob, "/", " ")
	name = strings.ReplaceAll(strings.ToLower(name), "/", " ")
	ok, _ := path.Match(glob, name) // parseQuery has checked the pattern.
	return ok && name != ""
}

// Find returns each event that any argument asks for, once. An argument is a category, such as "hw", or a pattern.
// With none, it returns all events.
func (f *Finder) Find(args []string) ([]pmu.Entry, error) {
	if len(args) == 0 {
		args = []string{"*"}
	}
	var found []pmu.Entry
	seen := map[pmu.Entry]bool{}
	for _, arg := range args {
		q, err := parseQuery(arg)
		if err != nil {
			return nil, err
		}
		entries, err := f.answer(q)
		if err != nil {
			return nil, err
		}
		if len(entries) == 0 {
			f.noticef("this machine has no events for %q%s", arg, f.whyNone(q))
		}
		for _, e := range entries {
			if !seen[e] {
				seen[e] = true
				found = append(found, e)
			}
		}
	}
	return found, nil
}

func (f *Finder) whyNone(q query) string {
	if f.Unit != "" {
		return " on PMU " + f.Unit
	}
	if len(q.kinds) == 1 && q.kinds[0] == pmu.Hardware {
		return ": a virtual machine often has no hardware counters"
	}
	return ""
}

func (f *Finder) answer(q query) ([]pmu.Entry, error) {
	var found []pmu.Entry
	for _, kind := range q.kinds {
		if f.Unit != "" && kind != pmu.Sysfs && kind != pmu.Vendor {
			continue
		}
		entries, err := f.Catalog.List(kind)
		if err != nil && (len(q.kinds) == 1 || q.kinds[0] == pmu.Sysfs) {
			return nil, err
		} else if err != nil {
			f.noticef("left out every %s: %v", KindName(kind), err)
		}
		for _, e := range entries {
			named := q.matches(e.Name) || q.matches(e.Alias)
			onUnit := f.Unit == "" || strings.EqualFold(f.Unit, e.PMU)
			if named && onUnit && f.supported(e) {
				found = append(found, e)
			}
		}
	}
	return found, nil
}

// supported reports whether any core opens a generic event. The other kinds are
// listed only where they exist.
func (f *Finder) supported(e pmu.Entry) bool {
	if e.Kind != pmu.Hardware && e.Kind != pmu.Software && e.Kind != pmu.Cache {
		return true
	}
	specs, err := f.Catalog.Parse(e.Name)
	if err != nil {
		f.noticef("left out hardware events: %v", errors.Unwrap(err))
	}
	return slices.ContainsFunc(specs, func(spec record.Spec) bool {
		err := f.Try(spec.Attr)
		if errors.Is(err, fs.ErrPermission) {
			f.noticef("cannot tell which generic events this machine counts, so all are listed: perf_event_open: %v.\n"+
				"To check them, run as root or with CAP_PERFMON.", err)
			return true
		}
		return err == nil
	})
}

func (f *Finder) noticef(format string, args ...any) {
	if notice := fmt.Sprintf(format, args...); !slices.Contains(f.Notices, notice) {
		f.Notices = append(f.Notices, notice)
	}
}
