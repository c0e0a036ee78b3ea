package perfdata

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"

	"github.com/sideband-perf/sideband/internal/wire"
	"github.com/sideband-perf/sideband/record"
)

// attrName makes the name that perf shows for an event that a recording does not name.
func attrName(a record.Attr) string {
	var name string
	switch a.Type {
	case record.PMUHardware:
		name = nth(`cycles instructions cache-references cache-misses branches branch-misses bus-cycles
			stalled-cycles-frontend stalled-cycles-backend ref-cycles`, a.Config&0xffffffff, "unknown-hardware")
	case record.PMUSoftware:
		name = nth(`cpu-clock task-clock page-faults context-switches cpu-migrations minor-faults major-faults
			alignment-faults emulation-faults dummy bpf-output cgroup-switches`, a.Config, "unknown-software")
	case record.PMUTracepoint:
		return fmt.Sprintf("unknown tracepoint %d", a.Config)
	case record.PMUCache:
		name = cacheName(a.Config)
	case record.PMURaw:
		name = fmt.Sprintf("raw %#x", a.Config)
	case record.PMUBreakpoint:
		name = fmt.Sprintf("mem:%#x:%s", a.Config1, nth("- r w rw x rx wx rwx", uint64(a.BreakpointType), "-"))
	default:
		return fmt.Sprintf("unknown attr type: %d", a.Type)
	}
	return strings.TrimSuffix(name+":"+modifiers(a), ":")
}

func nth(words string, n uint64, otherwise string) string {
	if all := strings.Fields(words); n < uint64(len(all)) {
		return all[n]
	}
	return otherwise
}

func cacheName(config uint64) string {
	operations := "loads stores prefetches"
	if config>>16&0xff != 0 {
		operations = "load-misses store-misses prefetch-misses"
	}
	return nth("L1-dcache L1-icache LLC dTLB iTLB branch node", config&0xff, "unknown-cache") +
		"-" + nth(operations, config>>8&0xff, "unknown")
}

func modifiers(a record.Attr) string {
	var letters string
	add := func(letter string, excluded record.Flags) {
		if a.Flags&excluded == 0 {
			letters += letter
		}
	}
	restricted := a.Flags&(record.FlagExcludeKernel|record.FlagExcludeUser|record.FlagExcludeHypervisor) != 0
	if restricted {
		add("k", record.FlagExcludeKernel)
		add("u", record.FlagExcludeUser)
		add("h", record.FlagExcludeHypervisor)
	}
	letters += strings.Repeat("p", int(a.Precise))
	// perf's parser excludes guests exactly when there is no other modifier.
	if a.Flags&record.FlagExcludeHost != 0 || (a.Flags&record.FlagExcludeGuest != 0) == (restricted || a.Precise > 0) {
		add("H", record.FlagExcludeHost)
		add("G", record.FlagExcludeGuest)
	}
	return letters
}

// tracepointNames maps ids to names, for as much of the tracing data as is intact.
func tracepointNames(data []byte) map[uint64]string {
	names := make(map[uint64]string)
	data, ok := bytes.CutPrefix(data, []byte("\x17\x08\x44tracing"))
	_, data, _ = bytes.Cut(data, []byte{0}) // the version
	if !ok || len(data) == 0 {
		return names
	}
	in := wire.New(data, data[0] != 0)
	text := func() string { return in.Text(uint64(bytes.IndexByte(data[in.Pos():], 0) + 1)) }
	formats := func(system string) {
		for range in.Count(uint64(in.U32()), 8) {
			if id, name, ok := formatName(in.Bytes(in.U64())); ok {
				names[id] = system + ":" + name
			}
		}
	}
	in.Bytes(6)   // the byte order, and the sizes of a long and a page
	for range 2 { // header_page and header_event
		text()
		in.Bytes(in.U64())
	}
	formats("ftrace")
	for range in.Count(uint64(in.U32()), 5) {
		system := text()
		formats(system[:min(len(system), 255)])
	}
	return names
}

func formatName(format []byte) (id uint64, name string, ok bool) {
	nameLine, rest, _ := bytes.Cut(format, []byte("\n"))
	idLine, _, _ := bytes.Cut(rest, []byte("\n"))
	name, ok = strings.CutPrefix(string(nameLine), "name: ")
	id, err := strconv.ParseUint(strings.TrimPrefix(string(idLine), "ID: "), 10, 64)
	return id, name, ok && err == nil
}
