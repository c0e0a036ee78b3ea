// Package simulated stands in for machines with hardware counters: a sysfs, and a perf_event_open that answers by the
// rules of Linux 6.12's drivers, with counts that a test chooses. It takes no samples.
package simulated

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// Driver says by which rules a unit answers.
type Driver uint8

// The drivers.
const (
	IntelCore   Driver = iota // with fixed counters for cycles and instructions, and top-down events if it names slots
	AMDCore                   // a precise event is sampled by IBS, which cannot filter
	ArmCore                   // with a counter of its own for cycles
	Uncore                    // counts whole packages, and cannot filter or sample
	IBS                       // samples, and cannot filter
	FreeRunning               // follows a task, and cannot filter or sample, as msr
	Trace                     // writes a hardware trace
)

// Unit is a performance monitoring unit.
type Unit struct {
	Name     string
	Type     uint32
	Driver   Driver
	CPUs     []int  // the cores that have it, or an uncore unit's cpumask; nil for all
	Counters int    // general ones
	Files    string // lines of "path contents", below the unit's folder
	MIDR     string // of an Arm core
}

func (u *Unit) isCore() bool { return u.Driver <= ArmCore }

// Machine is a computer. Its CPUs are numbered socket by socket, with a core's two threads side by side. Each half of
// a socket has an L3 cache, and each core is a cluster with an L2.
type Machine struct {
	CPUID           string // as PERF_CPUID; empty on Arm
	CPUs, Sockets   int
	Units           []Unit
	Watchdog        bool // the NMI watchdog holds a counter of cycles on each CPU
	NoExtendedTypes bool // a generic event cannot name a kind of core, as on Arm before Linux 6.6
	Roaming         bool // a task spends half of its time on another kind of core than an event's

	// Counts are what each descriptor reads. A key is "unit/0xconfig", or "unit/0xconfig/0xconfig1". Generic events
	// are looked up by the unit's own code for them. Any other event counts DefaultCount.
	Counts map[string]uint64
	// Log, if set, is a file that gets an [Opened] for each descriptor, as a line of JSON.
	Log string
}

// DefaultCount is the count of an event that a test has not chosen one for.
const DefaultCount = 1000

func cpuList(cpus []int) string {
	words := make([]string, len(cpus))
	for i, cpu := range cpus {
		words[i] = strconv.Itoa(cpu)
	}
	return strings.Join(words, ",")
}

// WriteSysfs writes the machine's sysfs into a folder, for SYSFS_PATH.
func (m *Machine) WriteSysfs(root string) error {
	files := map[string]string{
		"devices/system/cpu/online":     fmt.Sprintf("0-%d", m.CPUs-1),
		"devices/system/cpu/possible":   fmt.Sprintf("0-%d", m.CPUs-1),
		"devices/system/cpu/present":    fmt.Sprintf("0-%d", m.CPUs-1),
		"devices/system/cpu/smt/active": "1",
	}
	for cpu := range m.CPUs {
		m.describeCPU(files, cpu)
	}
	for _, u := range m.Units {
		u.describe(files)
	}
	for name, text := range files {
		path := filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(path, []byte(text+"\n"), 0o644); err != nil {
			return err
		}
	}
	return nil
}

func (m *Machine) describeCPU(files map[string]string, cpu int) {
	perSocket := m.CPUs / m.Sockets
	neighbours := func(size int) string { return fmt.Sprintf("%d-%d", cpu/size*size, cpu/size*size+size-1) }
	for name, text := range map[string]string{
		"topology/physical_package_id": strconv.Itoa(cpu / perSocket),
		"topology/core_id":             strconv.Itoa(cpu % perSocket / 2),
		"topology/cluster_id":          strconv.Itoa(cpu / 2),
		"topology/package_cpus_list":   neighbours(perSocket),
		"topology/core_cpus_list":      neighbours(2),
		"cache/index2/level":           "2",
		"cache/index2/shared_cpu_list": neighbours(2),
		"cache/index3/level":           "3",
		"cache/index3/shared_cpu_list": neighbours(perSocket / 2),
	} {
		files[fmt.Sprintf("devices/system/cpu/cpu%d/%s", cpu, name)] = text
	}
}

func (u *Unit) describe(files map[string]string) {
	dir := "bus/event_source/devices/" + u.Name + "/"
	files[dir+"type"] = strconv.Itoa(int(u.Type))
	switch {
	case u.CPUs == nil:
	case u.isCore():
		files[dir+"cpus"] = cpuList(u.CPUs)
	default:
		files[dir+"cpumask"] = cpuList(u.CPUs)
	}
	for line := range strings.Lines(u.Files) {
		if name, text, found := strings.Cut(strings.TrimSpace(line), " "); found {
			files[dir+name] = text
		}
	}
	for _, cpu := range u.CPUs {
		if u.MIDR != "" {
			files[fmt.Sprintf("devices/system/cpu/cpu%d/regs/identification/midr_el1", cpu)] = u.MIDR
		}
	}
}
