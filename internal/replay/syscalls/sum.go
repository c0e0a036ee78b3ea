package syscalls

import (
	"math"
	"math/bits"
)

// Buckets has 8 for each power of 2, up to 2^41 ns. The last also takes all that are longer.
const Buckets = 312

// Sum is the finished calls of one kind that a thread has made. The BPF program has the same structure.
type Sum struct {
	Calls, Errors   uint64
	Total, Min, Max uint64 // in nanoseconds
	Counts          [Buckets]uint32
}

// Add counts a call.
func (s *Sum) Add(duration uint64, failed bool) {
	if s.Calls == 0 || duration < s.Min {
		s.Min = duration
	}
	s.Max = max(s.Max, duration)
	s.Total += duration
	s.Calls++
	if failed {
		s.Errors++
	}
	shift := max(0, bits.Len64(duration)-4)
	s.Counts[min(8*shift+int(duration>>shift), Buckets-1)]++
}

// Percentile returns the duration that a share of the calls did not exceed, within 1/16 of it.
func (s *Sum) Percentile(share float64) uint64 {
	rank := uint64(math.Ceil(share * float64(s.Calls)))
	var seen uint64
	for bucket, count := range s.Counts[:Buckets-1] {
		seen += uint64(count)
		if seen >= rank && rank < s.Calls {
			shift := max(0, bucket/8-1)
			middle := uint64(bucket-8*shift)<<shift + 1<<shift/2
			return min(max(middle, s.Min), s.Max)
		}
	}
	return s.Max
}

// Thread is the sums of one thread.
type Thread struct {
	TID  int32
	Comm string // the latest
	Sums map[*Spec]*Sum
}

// Summary is the sums of all threads, by their ids.
type Summary map[int32]*Thread

// Sum returns the sum of a thread's calls of one kind, and notes the thread's name.
func (s Summary) Sum(tid int32, comm string, call *Spec) *Sum {
	t := s[tid]
	if t == nil {
		t = &Thread{TID: tid, Sums: map[*Spec]*Sum{}}
		s[tid] = t
	}
	t.Comm = comm
	sum := t.Sums[call]
	if sum == nil {
		sum = new(Sum)
		t.Sums[call] = sum
	}
	return sum
}
