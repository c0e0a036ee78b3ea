package recordcmd

import (
	"math/bits"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/capture"
	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/record"
)

// word is a value as it is compared: without case or surrounding space.
func word(s string) string { return strings.ToLower(strings.TrimSpace(s)) }

// parsePages reads -m: pages, or bytes with a unit. It also says whether the
// number had to be raised to a power of two.
func parsePages(text string) (pages int, rounded bool, err error) {
	const maxBytes = 1 << 32
	page := uint64(os.Getpagesize())
	digits := word(text)
	unit := page
	if i := strings.IndexAny(digits, "bkmg"); i >= 0 && slices.Contains([]string{"", "b", "ib"}, digits[i+1:]) {
		unit = 1 << (10 * strings.IndexByte("bkmg", digits[i]))
		digits = strings.TrimSpace(digits[:i])
	}
	n, err := strconv.ParseUint(digits, 10, 64)
	if err != nil || n == 0 || n > maxBytes/unit {
		return 0, false, cli.Usagef("-m %s: expected a number of pages, or a size up to 4G such as 512K or 8M", text)
	}
	pages = 1 << bits.Len64((n*unit+page-1)/page-1)
	return pages, uint64(pages)*page != n*unit, nil
}

func parseClock(text string) (int32, error) {
	switch strings.TrimPrefix(word(text), "clock_") {
	case "monotonic", "mono":
		return unix.CLOCK_MONOTONIC, nil
	case "monotonic_raw", "raw":
		return unix.CLOCK_MONOTONIC_RAW, nil
	case "realtime", "real":
		return unix.CLOCK_REALTIME, nil
	case "boottime", "boot":
		return unix.CLOCK_BOOTTIME, nil
	case "tai":
		return unix.CLOCK_TAI, nil
	}
	id, err := strconv.ParseInt(word(text), 10, 32)
	known := []int64{
		unix.CLOCK_MONOTONIC, unix.CLOCK_MONOTONIC_RAW, unix.CLOCK_REALTIME, unix.CLOCK_BOOTTIME, unix.CLOCK_TAI,
	}
	if err != nil || !slices.Contains(known, id) {
		return 0, cli.Usagef("-k %s: the clocks are monotonic, monotonic_raw, realtime, boottime and tai", text)
	}
	return int32(id), nil
}

// parseBranches reads -j. With only privilege levels, it means any branch.
func parseBranches(text string) (record.BranchSampleType, error) {
	// In the order of the bits.
	const known = "u k hv any any_call any_ret ind_call abort_tx in_tx no_tx cond stack " +
		"ind_jmp call no_flags no_cycles save_type hw_index priv counter"
	var filter record.BranchSampleType
	for name := range strings.SplitSeq(text, ",") {
		bit := slices.Index(strings.Fields(known), word(name))
		if bit < 0 {
			return 0, cli.Usagef("-j: unknown branch filter %q. The filters are: %s", name, known)
		}
		filter |= 1 << bit
	}
	if filter&^(record.BranchUser|record.BranchKernel|record.BranchHypervisor) == 0 {
		filter |= record.BranchAny
	}
	return filter, nil
}

func parseMilliseconds(text string) (time.Duration, error) {
	ms, err := strconv.ParseUint(word(text), 10, 31)
	return time.Duration(ms) * time.Millisecond, err
}

// parseRanges reads ranges of milliseconds, such as 10-20,30-40.
func parseRanges(text string) (ranges []capture.Range, err error) {
	for part := range strings.SplitSeq(text, ",") {
		var r capture.Range
		from, to, _ := strings.Cut(part, "-")
		if r.From, err = parseMilliseconds(from); err != nil {
			return nil, err
		}
		if r.To, err = parseMilliseconds(to); err != nil {
			return nil, err
		}
		ranges = append(ranges, r)
	}
	return ranges, nil
}

// parseNumber reads a number that the kernel takes as a period: decimal, or hexadecimal after 0x.
func parseNumber(text string) (uint64, error) {
	if digits, hex := strings.CutPrefix(word(text), "0x"); hex {
		return strconv.ParseUint(digits, 16, 63)
	}
	return strconv.ParseUint(word(text), 10, 63)
}
