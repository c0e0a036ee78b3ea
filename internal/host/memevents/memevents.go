// Package memevents finds the events with which this machine's CPU samples memory accesses.
package memevents

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/sideband-perf/sideband/internal/sys"
)

// Choice says which accesses to sample.
type Choice struct {
	Loads, Stores bool
	Latency       uint // in cycles: faster loads are not sampled
	Narrowed      bool // the user asked for less than the default, so a CPU that cannot choose will not do
}

// Find returns the events as a list for -e.
func Find(c Choice) (string, error) {
	var events []string
	for _, unit := range []string{"cpu", "cpu_core", "cpu_atom"} {
		events = append(events, intel(unit, c)...)
	}
	switch {
	case len(events) > 0:
		return strings.Join(events, ","), nil
	case has("ibs_op") && c.Narrowed:
		return "", errors.New("AMD's IBS samples operations of every kind: leave out --type and --ldlat")
	case has("ibs_op"):
		return "ibs_op//", nil
	case has("arm_spe_0"):
		return "", errors.New("this CPU reports memory accesses in Arm's SPE trace, which sideband does not decode")
	}
	return "", errors.New("this machine has no events for these memory accesses: Intel's mem-loads and mem-stores, " +
		"or AMD's ibs_op. Most virtual machines hide them.\n" +
		"For the addresses of page faults: sideband mem record -e page-faults -c 1")
}

func intel(unit string, c Choice) (events []string) {
	if c.Loads && has(unit+"/events/mem-loads") {
		loads := fmt.Sprintf("%s/mem-loads,ldlat=%d/", unit, c.Latency)
		if has(unit + "/events/mem-loads-aux") { // Such a core tells a load's source only in a group that this leads.
			events = append(events, fmt.Sprintf("{%s/mem-loads-aux/,%s}:P", unit, loads))
		} else {
			events = append(events, loads+"P")
		}
	}
	if c.Stores && has(unit+"/events/mem-stores") {
		events = append(events, unit+"/mem-stores/P")
	}
	return events
}

func has(path string) bool {
	_, err := os.Stat(filepath.Join(sys.Sysfs(), "bus/event_source/devices", path))
	return err == nil
}
