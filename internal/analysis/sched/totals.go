package sched

import (
	"math"
	"math/bits"
)

// Sum describes the spans that are known.
type Sum struct {
	Count           int
	Total, Min, Max Span
	MaxEnd          uint64 // when the longest ended

	squares float64
}

func (s *Sum) add(span Span, end uint64) {
	if span != Unknown {
		s.merge(Sum{Count: 1, Total: span, Min: span, Max: span, MaxEnd: end, squares: float64(span) * float64(span)})
	}
}

func (s *Sum) merge(other Sum) {
	if other.Count == 0 {
		return
	}
	if s.Count == 0 || other.Min < s.Min {
		s.Min = other.Min
	}
	if s.Count == 0 || other.Max > s.Max {
		s.Max, s.MaxEnd = other.Max, other.MaxEnd
	}
	s.Count += other.Count
	s.Total += other.Total
	s.squares += other.squares
}

// Known returns a figure of the sum, or Unknown if it has no spans.
func (s *Sum) Known(figure Span) Span {
	if s.Count == 0 {
		return Unknown
	}
	return figure
}

// Mean returns the mean, or Unknown.
func (s *Sum) Mean() Span { return s.Known(s.Total / Span(max(s.Count, 1))) }

// Error returns the standard error of the mean, as a percentage of the mean. It takes two spans.
func (s *Sum) Error() (percent float64, known bool) {
	if s.Count < 2 || s.Total == 0 {
		return 0, false
	}
	n := float64(s.Count)
	mean := float64(s.Total) / n
	variance := max(0, s.squares-n*mean*mean) / (n - 1)
	return 100 * math.Sqrt(variance/n) / mean, true
}

// Totals sums the slices of a thread, or of several.
type Totals struct {
	Slices     int
	Run, Delay Sum
	Moves      int // the slices that ran on another CPU than the one before
	// Runtime is the CPU time that the scheduler charged. Where it did not say, that is the sum of Run.
	Runtime Span

	cpu int32
}

func (t *Totals) add(s *Slice) {
	if t.Slices > 0 && t.cpu != s.CPU {
		t.Moves++
	}
	t.cpu = s.CPU
	t.Slices++
	t.Run.add(s.Run, s.End)
	t.Delay.add(s.Delay, s.Start)
}

// Merge adds another's totals.
func (t *Totals) Merge(other *Totals) {
	t.Slices += other.Slices
	t.Moves += other.Moves
	t.Run.merge(other.Run)
	t.Delay.merge(other.Delay)
	if other.Runtime != Unknown {
		t.Runtime = max(t.Runtime, 0) + other.Runtime
	}
}

// Histogram counts spans. Bucket 0 is those under a microsecond, and bucket n those under 2^n microseconds.
type Histogram [64]int

func (h *Histogram) add(span Span) {
	if span != Unknown {
		h[bits.Len64(uint64(span/1000))]++
	}
}

// Result is the sums of a recording.
type Result struct {
	Threads []*Thread // in the order of their first mention
	Delays  Histogram
	// Switches counts the slices, with those of idle CPUs.
	Switches int

	// These are set only for a recording of whole CPUs, read without filters.
	Length Span
	Idle   map[int32]Span // by CPU, for those that switched at all
}
