// Package timerange parses perf's --time: ranges in seconds, or shares of a recording.
package timerange

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
)

// Range holds the times from First to Last, both included, in nanoseconds.
type Range struct {
	First, Last uint64
}

// Ranges is a union of ranges. If it is empty, it holds all times.
type Ranges []Range

// Contains reports whether time lies in one of the ranges.
func (rs Ranges) Contains(time uint64) bool {
	for _, r := range rs {
		if r.First <= time && time <= r.Last {
			return true
		}
	}
	return len(rs) == 0
}

// Overlap returns how much of an interval lies in the ranges, and where that part ends.
func (rs Ranges) Overlap(from, until uint64) (length, end uint64) {
	if len(rs) == 0 {
		return until - from, until
	}
	for from < until { // The ranges may overlap, and be in any order.
		next := Range{First: until}
		for _, r := range rs {
			if first := max(r.First, from); first < next.First && r.Last > first {
				next = Range{first, min(r.Last, until)}
			}
		}
		if next.First == until {
			break
		}
		length += next.Last - next.First
		from, end = next.Last, next.Last
	}
	return length, end
}

// Parse parses "START,STOP" in seconds, either of which may be empty, with spaces
// between ranges; or "10%/2" (the second tenth) and "0%-10%", with commas between.
// It calls span for the times of the first and last samples only if it needs them.
func Parse(text string, span func() (Range, error)) (Ranges, error) {
	if !strings.Contains(text, "%") {
		return parseEach(strings.Fields(strings.ReplaceAll(text, ", ", ",")), text, parseSeconds)
	}
	whole, err := span()
	if err != nil {
		return nil, err
	}
	return parseEach(strings.Split(strings.ReplaceAll(text, " ", ""), ","), text, whole.parseShare)
}

func parseEach(words []string, text string, parse func(string) (Range, error)) (Ranges, error) {
	var ranges Ranges
	for _, word := range words {
		r, err := parse(word)
		if err != nil {
			return nil, fmt.Errorf("bad time range %q: %w. Give START,STOP in seconds, or shares such as 10%%/2 or 0%%-10%%", text, err)
		}
		ranges = append(ranges, r)
	}
	return ranges, nil
}

var errBackwards = errors.New("it ends before it starts")

func parseSeconds(word string) (Range, error) {
	start, stop, _ := strings.Cut(word, ",")
	first, err := nanoseconds(start, 0)
	if err != nil {
		return Range{}, err
	}
	last, err := nanoseconds(stop, math.MaxUint64)
	if err == nil && last < first {
		err = errBackwards
	}
	return Range{first, last}, err
}

// nanoseconds parses seconds exactly, which a float could not.
func nanoseconds(seconds string, ifEmpty uint64) (uint64, error) {
	if seconds == "" {
		return ifEmpty, nil
	}
	whole, fraction, _ := strings.Cut(seconds, ".")
	n, err := strconv.ParseUint(whole+fraction+strings.Repeat("0", max(0, 9-len(fraction))), 10, 64)
	if err != nil || len(fraction) > 9 {
		return 0, fmt.Errorf("%q is not seconds with at most 9 decimals", seconds)
	}
	return n, nil
}

func (whole Range) parseShare(word string) (Range, error) {
	from, to, err := percents(word)
	if err != nil {
		return Range{}, err
	}
	at := func(percent float64) uint64 {
		return whole.First + uint64(math.Round(percent/100*float64(whole.Last-whole.First)))
	}
	if to >= 100 {
		return Range{at(from), whole.Last}, nil
	}
	return Range{at(from), max(at(to), 1) - 1}, nil // so that neighbours share no sample
}

func percents(word string) (from, to float64, err error) {
	if start, stop, ok := strings.Cut(word, "-"); ok {
		if from, err = percent(start); err != nil {
			return 0, 0, err
		}
		if to, err = percent(stop); err == nil && to < from {
			err = errBackwards
		}
		return from, to, err
	}
	size, number, numbered := strings.Cut(word, "/")
	step, err := percent(size)
	if err != nil || !numbered {
		return 0, step, err
	}
	n, err := strconv.Atoi(number)
	if err != nil || n < 1 || float64(n)*step > 100+1e-9 {
		return 0, 0, fmt.Errorf("there is no slice %q of %s", number, size)
	}
	return float64(n-1) * step, float64(n) * step, nil
}

func percent(word string) (float64, error) {
	number, ok := strings.CutSuffix(word, "%")
	p, err := strconv.ParseFloat(number, 64)
	if !ok || err != nil || !(p >= 0 && p <= 100) {
		return 0, fmt.Errorf("%q is not a share from 0%% to 100%%", word)
	}
	return p, nil
}
