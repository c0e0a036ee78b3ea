package pmu

import (
	"slices"
	"strconv"
	"strings"

	"github.com/sideband-perf/sideband/record"
)

// builtin is an event that has the same number on every machine.
type builtin struct {
	name, alias string
	kind        record.PMUType
	config      uint64
	tool        record.Tool
}

var builtins = [...]builtin{
	{name: "cpu-cycles", alias: "cycles", config: record.HardwareCycles},
	{name: "instructions", config: record.HardwareInstructions},
	{name: "cache-references", config: record.HardwareCacheReferences},
	{name: "cache-misses", config: record.HardwareCacheMisses},
	{name: "branch-instructions", alias: "branches", config: record.HardwareBranches},
	{name: "branch-misses", config: record.HardwareBranchMisses},
	{name: "bus-cycles", config: record.HardwareBusCycles},
	{name: "stalled-cycles-frontend", alias: "idle-cycles-frontend", config: record.HardwareStalledFrontend},
	{name: "stalled-cycles-backend", alias: "idle-cycles-backend", config: record.HardwareStalledBackend},
	{name: "ref-cycles", config: record.HardwareRefCycles},

	{name: "cpu-clock", kind: record.PMUSoftware, config: record.SoftwareCPUClock},
	{name: "task-clock", kind: record.PMUSoftware, config: record.SoftwareTaskClock},
	{name: "page-faults", alias: "faults", kind: record.PMUSoftware, config: record.SoftwarePageFaults},
	{name: "context-switches", alias: "cs", kind: record.PMUSoftware, config: record.SoftwareContextSwitches},
	{name: "cpu-migrations", alias: "migrations", kind: record.PMUSoftware, config: record.SoftwareCPUMigrations},
	{name: "minor-faults", kind: record.PMUSoftware, config: record.SoftwareMinorFaults},
	{name: "major-faults", kind: record.PMUSoftware, config: record.SoftwareMajorFaults},
	{name: "alignment-faults", kind: record.PMUSoftware, config: record.SoftwareAlignmentFaults},
	{name: "emulation-faults", kind: record.PMUSoftware, config: record.SoftwareEmulationFaults},
	{name: "dummy", kind: record.PMUSoftware, config: record.SoftwareDummy},
	{name: "bpf-output", kind: record.PMUSoftware, config: record.SoftwareBPFOutput},
	{name: "cgroup-switches", kind: record.PMUSoftware, config: record.SoftwareCgroupSwitches},

	// A dummy counts nothing, should a caller open one of these anyway.
	{name: "duration_time", kind: record.PMUSoftware, config: record.SoftwareDummy, tool: record.ToolDuration},
	{name: "user_time", kind: record.PMUSoftware, config: record.SoftwareDummy, tool: record.ToolUserTime},
	{name: "system_time", kind: record.PMUSoftware, config: record.SoftwareDummy, tool: record.ToolSystemTime},
}

// findBuiltin looks up a name, a cache event or a raw event. The result's name is
// the spelling that was used, in its proper case.
func findBuiltin(name token) (builtin, bool, error) {
	for _, b := range builtins {
		if spelling, ok := findFold([]string{b.name, b.alias}, name.text); ok {
			b.name = spelling
			return b, true, nil
		}
	}
	lower := strings.ToLower(name.text)
	if digits, ok := strings.CutPrefix(lower, "r"); ok {
		if config, err := strconv.ParseUint(strings.TrimPrefix(digits, "0x"), 16, 64); err == nil {
			return builtin{name: "r" + name.text[1:], kind: record.PMURaw, config: config}, true, nil
		}
	}
	return findCache(name)
}

func (b builtin) event() event {
	e := newEvent(b.name, b.kind, b.config)
	switch {
	case b.tool != record.ToolNone:
		e.Tool = b.tool
		e.Unit = "ns"
	case b.kind == record.PMUSoftware && b.config <= record.SoftwareTaskClock:
		e.Scale = 1e-6
		e.Unit = "msec"
	}
	return e
}

// The parts of a cache event, in the kernel's order. Each lists its spellings, the
// usual one first; an operation's second is its plural.
const (
	cacheNames = "L1-dcache l1-d l1d L1-data,L1-icache l1-i l1i L1-instruction,LLC L2," +
		"dTLB d-tlb Data-TLB,iTLB i-tlb Instruction-TLB,branch branches bpu btb bpc,node"
	cacheOperations = "load loads read,store stores write,prefetch prefetches speculative-read speculative-load"
	cacheResults    = "refs Reference ops access,misses miss"
)

// cacheHas reports whether a cache has an operation: code is never stored, and only
// fetched ahead into L1.
func cacheHas(cache, operation int) bool {
	const instructions, instructionTLB, branches, load, store = 1, 4, 5, 0, 1
	switch cache {
	case instructions:
		return operation != store
	case instructionTLB, branches:
		return operation == load
	}
	return true
}

// findCache reads cache[-operation][-result], where the last two may change places.
func findCache(name token) (builtin, bool, error) {
	rest := "-" + name.text
	spelled := ""
	take := func(part string) int {
		index := -1
		longest := ""
		for i, spellings := range strings.Split(part, ",") {
			for word := range strings.FieldsSeq(spellings) {
				word = "-" + word
				if len(word) > len(longest) && len(word) <= len(rest) && strings.EqualFold(rest[:len(word)], word) &&
					(len(word) == len(rest) || rest[len(word)] == '-') {
					index = i
					longest = word
				}
			}
		}
		rest = rest[len(longest):]
		spelled = spelled + longest
		return index
	}
	cache := take(cacheNames)
	if cache < 0 {
		return builtin{}, false, nil
	}
	operation, result := take(cacheOperations), take(cacheResults)
	if operation < 0 {
		operation = take(cacheOperations)
	}
	if rest != "" {
		return builtin{}, false, nil
	}
	operation, result = max(operation, 0), max(result, 0)
	if !cacheHas(cache, operation) {
		return builtin{}, false, name.errorf("%s is not an event: that cache has no such operation\n"+
			"To see the cache events: sideband list cache", spelled[1:])
	}
	config := uint64(cache | operation<<8 | result<<16)
	return builtin{name: spelled[1:], kind: record.PMUCache, config: config}, true, nil
}

// cacheEvents returns the usual name of every cache event.
func cacheEvents() []string {
	var names []string
	for cache, spellings := range strings.Split(cacheNames, ",") {
		prefix := strings.Fields(spellings)[0] + "-"
		for operation, spellings := range strings.Split(cacheOperations, ",") {
			words := strings.Fields(spellings)
			if cacheHas(cache, operation) {
				names = append(names, prefix+words[1], prefix+words[0]+"-misses")
			}
		}
	}
	return names
}

// findFold finds name among names: as it is or, if only one matches, in another case.
func findFold(names []string, name string) (string, bool) {
	if name == "" || slices.Contains(names, name) {
		return name, name != ""
	}
	found := ""
	for _, candidate := range names {
		if strings.EqualFold(candidate, name) {
			if found != "" && found != candidate {
				return "", false
			}
			found = candidate
		}
	}
	return found, found != ""
}
