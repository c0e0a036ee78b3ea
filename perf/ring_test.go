package perf

import (
	"bytes"
	"errors"
	"io"
	"os"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/sideband-perf/sideband/internal/test/testenv"
	"github.com/sideband-perf/sideband/record"
)

// pagesOf returns the numbers of the pages of mem that a ring's samples faulted on.
func pagesOf(l *List, ring *Ring, mem []byte) (pages []int) {
	layout, start := must(l.Layout()), uint64(reflect.ValueOf(mem).Pointer())
	for raw, err := range ring.Records() {
		if s, ok := must(layout.Decode(must(raw, err))).(*record.Sample); ok && s.Addr-start < uint64(len(mem)) {
			pages = append(pages, int(s.Addr-start)/os.Getpagesize())
		}
	}
	return pages
}

func sequence(from, to int) (numbers []int) {
	for n := from; n < to; n++ {
		numbers = append(numbers, n)
	}
	return numbers
}

// faultInto samples the faults of some pages, and returns their memory.
func faultInto(t *testing.T, l *List, pages int) []byte {
	ok(t, l.Enable())
	mem := touch(t, pages)
	ok(t, l.Disable())
	return mem
}

func TestRingWrapsAround(t *testing.T) {
	l := open(t, self(t), Options{NoInherit: true, RingPages: 1}, sampled(faults()))
	ring := l.Rings()[0]
	for range 20 {
		if got := pagesOf(l, ring, faultInto(t, l, 37)); !slices.Equal(got, sequence(0, 37)) {
			t.Fatalf("pages %v", got)
		}
	}
	if ring.CPU() != Any || !l.Target().Threads.Has(ring.Thread()) || ring.Overwrites() {
		t.Errorf("a ring for CPU %d and thread %d", ring.CPU(), ring.Thread())
	}
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(data []byte) (int, error) { return f(data) }

func TestDrainWritesWholeRecords(t *testing.T) {
	l := open(t, self(t), Options{NoInherit: true, RingPages: 1}, sampled(faults()))
	ring := l.Rings()[0]
	var out bytes.Buffer
	writes, yielded := 0, 0
	whole := writerFunc(func(data []byte) (int, error) {
		writes++
		if len(wholeRecords(data)) != len(data) {
			t.Errorf("a write of %d bytes ends inside a record", len(data))
		}
		return out.Write(data)
	})
	const rounds, sampleSize = 20, 40
	for round := range rounds {
		faultInto(t, l, 37)
		if _, err := ring.WriteTo(writerFunc(func([]byte) (int, error) { return 0, nil })); !errors.Is(err, io.ErrShortWrite) {
			t.Fatalf("a short write gives %v", err)
		}
		if round == 0 { // what an abandoned loop leaves is not lost
			for _, err := range ring.Records() {
				ok(t, err)
				yielded++
				break
			}
		}
		before := out.Len()
		if n := must(ring.WriteTo(whole)); int(n) != out.Len()-before {
			t.Errorf("WriteTo returned %d, and wrote %d", n, out.Len()-before)
		}
	}
	want := must(l.Read())[0].Value
	between(t, "samples", uint64(yielded+out.Len()/sampleSize), want, want)
	if writes == rounds {
		t.Error("the ring never wrapped")
	}
}

func TestOverwritingRingKeepsTheNewest(t *testing.T) {
	l := open(t, self(t), Options{NoInherit: true, RingPages: 1},
		withFlags(sampled(faults()), record.FlagWriteBackward), sampled(minorFaults()))
	backward, forward := l.Rings()[0], l.Rings()[1]
	mem := faultInto(t, l, 3000)
	if got := pagesOf(l, backward, mem); !backward.Overwrites() || len(got) < 50 || !slices.Equal(got, sequence(3000-len(got), 3000)) {
		t.Errorf("the overwriting ring has pages %v", got)
	}
	if got := pagesOf(l, forward, mem); len(got) < 50 || !slices.Equal(got, sequence(0, len(got))) {
		t.Errorf("the forward ring has pages %v", got)
	}
	if got := pagesOf(l, backward, mem); got != nil {
		t.Errorf("a second read repeats pages %v", got)
	}
	if got := pagesOf(l, backward, faultInto(t, l, 10)); !slices.Equal(got, sequence(0, 10)) {
		t.Errorf("after a read, pages %v", got)
	}
	faultInto(t, l, 10)
	between(t, "bytes drained", uint64(must(backward.WriteTo(io.Discard))), 400, uint64(os.Getpagesize()))
}

// samples drains the rings, and adds to the number of samples that each event wrote.
func samples(l *List, counts []uint64) {
	layout := must(l.Layout())
	var sample record.Sample
	for _, ring := range l.Rings() {
		for raw, err := range ring.Records() {
			if must(raw, err).Type == record.TypeSample && layout.Sample(raw, &sample) == nil {
				counts[sample.Event]++
			}
		}
	}
}

func TestSamplingACommandUntilItHangsUp(t *testing.T) {
	cmd := work(t, "faults=1000", "child=faults=1000")
	l := must(Start(cmd, specs(sampled(faults()), sampled(minorFaults())), Options{}))
	defer l.Close()
	if got, want := len(l.Rings()), must(OnlineCPUs()).Len(); got != want {
		t.Errorf("%d rings on %d CPUs", got, want)
	}
	got := make([]uint64, 2)
	for result := (PollResult{}); !result.HungUp; samples(l, got) {
		result = must(l.Poll(-1))
	}
	ok(t, cmd.Wait())
	for i, count := range must(l.Read()) {
		between(t, "samples", got[i], max(2000, count.Value), count.Value)
	}
	if !must(l.Poll(-1)).HungUp {
		t.Error("the hang-up is reported only once")
	}
}

func TestHangUpWaitsForTheLastThread(t *testing.T) {
	one, other := serve(t, nil), serve(t, nil)
	l := open(t, Target{Threads: one.process().Threads.Union(other.process().Threads)}, Options{RingPages: 1}, sampled(faults()))
	ok(t, l.Enable())
	one.stop()
	if must(l.Poll(0)).HungUp {
		t.Fatal("hung up while a process runs")
	}
	other.do("faults=1000")
	if result := must(l.Poll(-1)); !result.Ready || result.HungUp {
		t.Errorf("with a full ring: %+v", result)
	}
	other.stop()
	testenv.Eventually(t, "the hang-up", func() bool { return must(l.Poll(-1)).HungUp })
}

// Every fault is sampled or counted as lost, also in a group that a living child has inherited.
func TestLostRecordsOfAnInheritedGroup(t *testing.T) {
	s := serve(t, nil)
	l := open(t, s.process(), Options{RingPages: 1}, sampled(faults()), member(sampled(minorFaults())))
	if !l.events[0].readsLost() {
		t.Skip("needs PERF_FORMAT_LOST")
	}
	ok(t, l.Enable())
	s.do("park=8", "faults=2000")
	ok(t, l.Disable())
	got := make([]uint64, 2)
	samples(l, got)
	for i, count := range must(l.Read()) {
		if !count.LostKnown || count.Lost < 1000 || got[i]+count.Lost != count.Value {
			t.Errorf("%d samples, and %+v", got[i], count)
		}
	}

	asGroup := sampled(faults())
	asGroup.Attr.ReadFormat = record.FormatGroup
	if count := must(open(t, s.process(), Options{}, asGroup).Read())[0]; count.LostKnown {
		t.Errorf("a group read of an inherited event claims to know its losses: %+v", count)
	}
}

func TestPollEnds(t *testing.T) {
	f := newFake(t)
	l := open(t, self(t), Options{calls: f}, sampled(faults()))
	_, err := l.Poll(0)
	wantError(t, err, "call Map first")
	ok(t, l.Map(3))
	between(t, "ring size", uint64(len(l.rings[0].data)/os.Getpagesize()), 4, 4)
	wantError(t, l.Map(1), "already mapped")
	if result := must(l.Poll(time.Millisecond)); result != (PollResult{}) {
		t.Errorf("a timeout gives %+v", result)
	}
	ok(t, l.Wake())
	if !must(l.Poll(-1)).Woken || must(l.Poll(0)).Woken {
		t.Error("an early wake-up is not reported exactly once")
	}

	waiting := func() <-chan error {
		polls, done := f.count("Poll"), make(chan error)
		go func() {
			_, err := l.Poll(-1)
			done <- err
		}()
		testenv.Eventually(t, "the poll", func() bool { return f.count("Poll") > polls })
		return done
	}
	done := waiting()
	ok(t, l.Wake())
	ok(t, <-done)
	done = waiting()
	ok(t, l.Close())
	if err := <-done; !errors.Is(err, ErrClosed) {
		t.Errorf("closing ends a poll with %v", err)
	}
}

func TestCloseDuringADrain(t *testing.T) {
	l := open(t, self(t), Options{NoInherit: true, RingPages: 1, calls: newFake(t)}, sampled(faults()))
	ring := l.Rings()[0]
	faultInto(t, l, 10)
	written := must(ring.WriteTo(writerFunc(func(data []byte) (int, error) {
		_, err := ring.WriteTo(io.Discard)
		wantError(t, err, "already being read")
		ok(t, l.Close())
		return len(bytes.Clone(data)), nil
	})))
	if _, err := ring.WriteTo(io.Discard); written < 400 || !errors.Is(err, ErrClosed) {
		t.Errorf("drained %d bytes, and then: %v", written, err)
	}
}

func FuzzRing(f *testing.F) {
	f.Add([]byte{9, 0, 0, 0, 0, 0, 16, 0, 1, 2, 3, 4, 5, 6, 7, 8}, uint8(56), uint8(16))
	f.Add([]byte{9, 0, 0, 0, 0, 0, 0, 0}, uint8(60), uint8(200))
	f.Fuzz(func(t *testing.T, data []byte, tail, size uint8) {
		newRing := func() *Ring {
			r := &Ring{list: &List{}, mem: make([]byte, 4096), data: make([]byte, 64), position: uint64(tail)}
			for i, b := range data {
				r.data[(int(tail)+i)%64] = b
			}
			const head = 1024
			r.mem[head], r.mem[head+1] = tail+size, byte((int(tail)+int(size))>>8)
			return r
		}
		yielded, damaged := 0, false
		for raw, err := range newRing().Records() {
			yielded, damaged = yielded+record.HeaderSize+len(raw.Body), err != nil
		}
		if written, err := newRing().WriteTo(io.Discard); !damaged && (err != nil || int(written) != yielded) {
			t.Errorf("Records gave %d bytes, and WriteTo %d: %v", yielded, written, err)
		}
	})
}
