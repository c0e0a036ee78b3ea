package list

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/pmu"
	"github.com/sideband-perf/sideband/record"
)

// opener reports why the kernel refuses an event, if it does.
type opener func(record.Attr) error

// tryOpen asks for the least that it can, so that any user gets the same answer.
func tryOpen(attr record.Attr) error {
	var err error
	// Old Arm cores cannot leave the kernel out, and Apple's must leave guests out.
	for _, bits := range []uint64{unix.PerfBitExcludeKernel | unix.PerfBitExcludeHv | unix.PerfBitExcludeGuest, 0} {
		probe := unix.PerfEventAttr{Type: uint32(attr.Type), Config: attr.Config, Bits: unix.PerfBitDisabled | bits}
		fd, openErr := unix.PerfEventOpen(&probe, 0, -1, -1, unix.PERF_FLAG_FD_CLOEXEC)
		if openErr == nil {
			return unix.Close(fd)
		}
		err = cmp.Or(err, openErr)
	}
	return err
}

// finder picks the events that the arguments ask for and the machine has.
type finder struct {
	catalog *pmu.Catalog
	try     opener
	unit    string
	notices []string
}

// query is one argument.
type query struct {
	kinds []pmu.Kind
	glob  string
}

func parseQuery(arg string) (query, error) {
	switch arg = strings.ToLower(strings.TrimSpace(arg)); arg {
	case "hw", "hardware":
		return query{[]pmu.Kind{pmu.Hardware}, "*"}, nil
	case "sw", "software":
		return query{[]pmu.Kind{pmu.Software, pmu.Tool}, "*"}, nil
	case "tool":
		return query{[]pmu.Kind{pmu.Tool}, "*"}, nil
	case "cache", "hwcache":
		return query{[]pmu.Kind{pmu.Cache}, "*"}, nil
	case "pmu":
		return query{[]pmu.Kind{pmu.Sysfs}, "*"}, nil
	case "tracepoint":
		return query{[]pmu.Kind{pmu.Tracepoint}, "*"}, nil
	case "sdt", "metric", "metrics", "metricgroup", "metricgroups", "pfm":
		return query{}, cli.Usagef("perf's category %q is not supported: use hw, sw, tool, cache, pmu or tracepoint", arg)
	}
	if _, err := path.Match(arg, ""); err != nil {
		return query{}, cli.Usagef("%q is not a pattern: close each [ with a ]", arg)
	}
	arg = strings.ReplaceAll(arg, "[!", "[^")
	if strings.HasSuffix(arg, ":") {
		arg += "*"
	}
	if strings.Contains(arg, ":") {
		return query{[]pmu.Kind{pmu.Tracepoint}, arg}, nil
	}
	return query{[]pmu.Kind{pmu.Hardware, pmu.Software, pmu.Tool, pmu.Cache, pmu.Sysfs, pmu.Tracepoint}, "*" + arg + "*"}, nil
}

func (q query) matches(name string) bool {
	// A star must cross the slashes of msr/tsc/.
	ok, _ := path.Match(strings.ReplaceAll(q.glob, "/", " "), strings.ReplaceAll(strings.ToLower(name), "/", " ")) // parseQuery checked it
	return ok && name != ""
}

func (f *finder) find(args []string) ([]pmu.Entry, error) {
	if len(args) == 0 {
		args = []string{"*"}
	}
	var found []pmu.Entry
	seen := map[string]bool{}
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
			if !seen[e.Name] {
				seen[e.Name], found = true, append(found, e)
			}
		}
	}
	return found, nil
}

func (f *finder) whyNone(q query) string {
	if f.unit != "" {
		return " on PMU " + f.unit
	}
	if len(q.kinds) == 1 && q.kinds[0] == pmu.Hardware {
		return ": a virtual machine often has no hardware counters"
	}
	return ""
}

func (f *finder) answer(q query) ([]pmu.Entry, error) {
	var found []pmu.Entry
	for _, kind := range q.kinds {
		if f.unit != "" && kind != pmu.Sysfs {
			continue
		}
		entries, err := f.catalog.List(kind)
		if err != nil && len(q.kinds) == 1 {
			return nil, err
		} else if err != nil {
			f.noticef("left out every %s: %v", kindName(kind), err)
		}
		for _, e := range entries {
			if (q.matches(e.Name) || q.matches(e.Alias)) && (f.unit == "" || strings.EqualFold(f.unit, e.PMU)) && f.supported(e) {
				found = append(found, e)
			}
		}
	}
	return found, nil
}

// supported reports whether any core opens a generic event. The other kinds are
// listed only where they exist.
func (f *finder) supported(e pmu.Entry) bool {
	if e.Kind != pmu.Hardware && e.Kind != pmu.Software && e.Kind != pmu.Cache {
		return true
	}
	specs, err := f.catalog.Parse(e.Name)
	if err != nil {
		f.noticef("left out hardware events: %v", errors.Unwrap(err))
	}
	return slices.ContainsFunc(specs, func(spec record.Spec) bool {
		err := f.try(spec.Attr)
		if errors.Is(err, fs.ErrPermission) {
			f.noticef("cannot tell which generic events this machine counts, so all are listed: perf_event_open: %v.\n"+
				"To check them, run as root or with CAP_PERFMON.", err)
			return true
		}
		return err == nil
	})
}

func (f *finder) noticef(format string, args ...any) {
	if notice := fmt.Sprintf(format, args...); !slices.Contains(f.notices, notice) {
		f.notices = append(f.notices, notice)
	}
}
