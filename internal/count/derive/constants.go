package derive

import (
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"

	"github.com/sideband-perf/sideband/internal/count/formula"
	"github.com/sideband-perf/sideband/internal/host/eventtable"
	"github.com/sideband-perf/sideband/internal/host/topology"
	"github.com/sideband-perf/sideband/internal/sys"
	"github.com/sideband-perf/sideband/perf"
)

// constant returns a fact about the machine that a formula names after a #.
func (p *planner) constant(name string, k core) (float64, error) {
	key := [2]string{name, k.name}
	if value, known := p.constants[key]; known {
		return value, nil
	}
	value, err := p.readConstant(name, k)
	if err != nil {
		return 0, missing{fmt.Errorf("#%s is unknown: %w", name, err)}
	}
	p.constants[key] = value
	return value, nil
}

func (p *planner) readConstant(name string, k core) (float64, error) {
	switch name {
	case "smt_on":
		return formula.Truth(p.read("devices/system/cpu/smt/active") == "1"), nil
	case "core_wide":
		return formula.Truth(p.request.WholeCores), nil
	case "has_pmem":
		_, err := fs.Stat(p.sysfs, "firmware/acpi/tables/NFIT")
		return formula.Truth(err == nil), nil
	case "slots":
		return p.armSlots(k)
	case "system_tsc_freq":
		if eventtable.IsIntel(k.cpuid) {
			return sys.ClockRate(), nil
		}
	case "num_cpus":
		present, err := perf.ParseCPUs(p.read("devices/system/cpu/present"))
		return float64(present.Len()), err
	case "num_cpus_online", "num_cores", "num_dies", "num_packages":
		return p.countPlaces(name)
	}
	return 0, errors.New("this machine has no such constant")
}

// read returns a file of sysfs, or "" if there is none.
func (c *Catalog) read(path string) string {
	text, _ := fs.ReadFile(c.sysfs, path)
	return strings.TrimSpace(string(text))
}

// armSlots returns how many operations an Arm core can issue in a cycle.
func (c *Catalog) armSlots(k core) (float64, error) {
	unit := k.name
	if unit == "" {
		unit = "*"
	}
	paths, _ := fs.Glob(c.sysfs, "bus/event_source/devices/"+unit+"/caps/slots")
	for _, path := range paths {
		if slots, _ := strconv.ParseUint(c.read(path), 0, 32); slots > 0 {
			return float64(slots), nil
		}
	}
	return 0, errors.New("the CPU does not tell its width")
}

func (c *Catalog) countPlaces(name string) (float64, error) {
	online, err := perf.OnlineCPUs()
	if err != nil || name == "num_cpus_online" {
		return float64(online.Len()), err
	}
	places := map[topology.Location]bool{}
	for _, cpu := range online.Slice() {
		at, err := topology.Locate(c.sysfs, cpu)
		if err != nil {
			return 0, err
		}
		place := topology.Location{Socket: at.Socket}
		if name != "num_packages" {
			place.Die = at.Die
		}
		if name == "num_cores" {
			place.Core = at.Core
		}
		places[place] = true
	}
	return float64(len(places)), nil
}
