package perf

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/sideband-perf/sideband/internal/sorting"
	"github.com/sideband-perf/sideband/internal/sys"
)

// Any stands for every CPU or every thread, where one of them could be named.
const Any = -1

// maxCPU is far above what Linux can be built for, and bounds what a range may allocate.
const maxCPU = 1<<16 - 1

// CPUs is an immutable set of CPU numbers. The zero value is empty.
type CPUs struct{ sorted []int }

func sortedSet(lists ...[]int) []int {
	all := slices.Concat(lists...)
	slices.Sort(all)
	return slices.Compact(all)
}

func has(sorted []int, n int) bool {
	_, found := slices.BinarySearch(sorted, n)
	return found
}

// NewCPUs returns the set of the given CPUs.
func NewCPUs(cpus ...int) CPUs { return CPUs{sortedSet(cpus)} }

// ParseCPUs parses a list such as "0-3,8". An empty list is the empty set.
func ParseCPUs(list string) (CPUs, error) {
	var ranges [][2]int
	for part := range strings.SplitSeq(list, ",") {
		if strings.TrimSpace(part) == "" {
			continue
		}
		from, to, isRange := strings.Cut(part, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.Atoi(strings.TrimSpace(from))
		last, lastErr := strconv.Atoi(strings.TrimSpace(to))
		if firstErr != nil || lastErr != nil || first > last || last > maxCPU {
			return CPUs{}, fmt.Errorf("%q is not a CPU from 0 to %d or a rising range of them: write a list such as 0-3,8", part, maxCPU)
		}
		ranges = append(ranges, [2]int{first, last})
	}
	sorting.Stable(ranges, func(a, b [2]int) int { return a[0] - b[0] })
	var cpus []int
	next := 0
	for _, r := range ranges {
		for next = max(next, r[0]); next <= r[1]; next++ {
			cpus = append(cpus, next)
		}
	}
	return CPUs{cpus}, nil
}

// OnlineCPUs returns the CPUs that are online now.
func OnlineCPUs() (CPUs, error) { return onlineCPUs(sys.Machine) }

func onlineCPUs(calls sys.Calls) (CPUs, error) {
	list, err := calls.ReadFile(sys.Sysfs() + "/devices/system/cpu/online")
	if err != nil {
		return CPUs{}, fmt.Errorf("cannot list the online CPUs: %w", err)
	}
	return ParseCPUs(string(list))
}

// Len returns the number of CPUs.
func (c CPUs) Len() int { return len(c.sorted) }

// Slice returns the CPUs in rising order.
func (c CPUs) Slice() []int { return slices.Clone(c.sorted) }

// Has reports whether cpu is in the set.
func (c CPUs) Has(cpu int) bool { return has(c.sorted, cpu) }

// Equal reports whether the sets hold the same CPUs.
func (c CPUs) Equal(other CPUs) bool { return slices.Equal(c.sorted, other.sorted) }

// Union returns the CPUs that are in either set.
func (c CPUs) Union(other CPUs) CPUs { return CPUs{sortedSet(c.sorted, other.sorted)} }

// Intersect returns the CPUs that are in both sets.
func (c CPUs) Intersect(other CPUs) CPUs {
	return CPUs{slices.DeleteFunc(c.Slice(), func(cpu int) bool { return !other.Has(cpu) })}
}

// String returns the set as [ParseCPUs] takes it.
func (c CPUs) String() string {
	var parts []string
	for i := 0; i < len(c.sorted); i++ {
		part := strconv.Itoa(c.sorted[i])
		start := i
		for i+1 < len(c.sorted) && c.sorted[i+1] == c.sorted[i]+1 {
			i++
		}
		if i > start {
			part += "-" + strconv.Itoa(c.sorted[i])
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, ",")
}
