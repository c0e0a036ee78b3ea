package offcpu

import (
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/sideband-perf/sideband/internal/replay"
	"github.com/sideband-perf/sideband/internal/replay/waits"
	"github.com/sideband-perf/sideband/perf"
	"github.com/sideband-perf/sideband/record"
)

const mainIndex, notesIndex = 1, 3

// A script gives a joiner the records of one thread. Its stacks are one address each.
type script struct {
	*Joiner
	written []string
}

func newScript(setup Setup) *script {
	t := &Tracer{Setup: setup, method: bySamples, first: notesIndex}
	t.symbols = func() *kernelSymbols { return new(kernelSymbols) }
	s := &script{Joiner: newJoiner(t, mainIndex)}
	s.Write = func(rec record.Record) {
		w := rec.(*record.Sample)
		end := w.Time - w.Weight
		s.written = append(s.written, fmt.Sprintf("%d-%d %v %#x", end-w.Period, end, waits.State(w.Transaction), w.IP))
	}
	return s.note(noteStart, 100, record.Sample{})
}

func (s *script) sample(index int32, time uint64, fields record.Sample) *script {
	fields.PID, fields.TID = 7, 7
	s.Add(&replay.Event{Index: index, Time: time, Fields: &fields, Callchain: fields.Callchain})
	return s
}

func (s *script) note(kind noteKind, time uint64, fields record.Sample) *script {
	fields.Transaction = uint64(kind)
	return s.sample(notesIndex, time, fields)
}

func (s *script) switched(time uint64, r record.Switch) *script {
	r.PID, r.TID = 7, 7
	s.Add(&replay.Event{Index: mainIndex, Time: time, Other: &replay.Other{Record: &r}})
	return s
}

func (s *script) out(time, addr uint64) *script {
	if addr != 0 {
		s.sample(notesIndex+switchEvent, time, record.Sample{Callchain: []uint64{record.ContextUser, addr}})
	}
	return s.switched(time, record.Switch{Out: true})
}

func (s *script) in(time uint64) *script { return s.switched(time, record.Switch{}) }

func (s *script) look(from, until, addr uint64) *script {
	chain := []uint64{record.ContextUser, addr}
	return s.note(noteLook, until, record.Sample{Addr: from, Weight: uint64(waits.Sleeping), Callchain: chain})
}

func (s *script) gap(from, until uint64) *script {
	return s.note(noteGap, from, record.Sample{Addr: until})
}

func TestJoin(t *testing.T) {
	plain := func() *script { return newScript(Setup{}) }
	present := func() *script { return plain().note(notePresent, 100, record.Sample{}) }
	for name, c := range map[string]struct {
		script *script
		want   []string
	}{
		"under way at the start and at the end": {
			present().look(110, 120, 0xa00).in(300).out(400, 0xb00),
			[]string{"100-300 sleeping 0xa00", "400-1000 blocked 0xb00"},
		},
		"never running":  {present().look(110, 120, 0xa00), []string{"100-1000 sleeping 0xa00"}},
		"always running": {present(), nil},
		"preempted": {
			plain().switched(200, record.Switch{Out: true, Preempted: true}).in(250),
			[]string{"200-250 preempted 0x10"},
		},
		"a look within a wait gives its stack": {
			plain().out(200, 0).look(210, 220, 0xa00).in(300), []string{"200-300 sleeping 0xa00"},
		},
		"a look across two waits gives none": {
			plain().out(200, 0).in(212).out(215, 0).look(210, 220, 0xa00).in(300),
			[]string{"200-212 blocked 0x10", "215-300 blocked 0x10"},
		},
		"a gap goes to no stack": {
			plain().out(200, 0xa00).gap(300, 500).in(600).out(700, 0xb00).in(800),
			[]string{"200-300 blocked 0xa00", "300-600 unknown 0x30", "700-800 blocked 0xb00"},
		},
		"a look ends a gap": {
			plain().out(200, 0xa00).gap(300, 500).look(590, 600, 0xb00),
			[]string{"200-300 blocked 0xa00", "300-600 unknown 0x30", "600-1000 sleeping 0xb00"},
		},
		"a switch is missing": {
			plain().out(200, 0xa00).out(400, 0xb00).in(500), []string{"200-400 unknown 0x30", "400-500 blocked 0xb00"},
		},
		"short waits are summed": {
			newScript(Setup{Options: Options{Threshold: 50}}).out(200, 0xa00).in(210).out(220, 0xa00).in(240).
				out(300, 0xb00).in(350),
			[]string{"300-350 blocked 0xb00", "320-350 blocked 0x20"},
		},
		"on another CPU": {
			newScript(Setup{Target: perf.Target{CPUs: perf.NewCPUs(1)}}).out(200, 0xa00).in(300), nil,
		},
	} {
		if got := c.script.note(noteEnd, 1000, record.Sample{}).written; !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

// The name in /proc may be one that the waker took later.
func TestOnlyAWakerWithoutANameIsNamed(t *testing.T) {
	id := int32(os.Getpid())
	byKernel := record.Stamp{Time: 110}
	exec := &record.Comm{Stamp: byKernel, PID: id, TID: id, Exec: true}
	fork := &record.Fork{Stamp: byKernel, PID: id, TID: id, Time: 110}
	for name, c := range map[string]struct {
		before    []record.Record
		noInherit bool
		want      int
	}{
		"a stranger":                   {want: 1},
		"named by the kernel":          {before: []record.Record{exec}},
		"a child":                      {before: []record.Record{fork}},
		"a child that is not followed": {before: []record.Record{fork}, noInherit: true, want: 1},
		"described at the start":       {before: []record.Record{&record.Comm{PID: id, TID: id}}, want: 1},
		"with an ended one's id":       {before: []record.Record{exec, &record.Exit{PID: id, TID: id}}, want: 1},
	} {
		s := newScript(Setup{Open: perf.Options{NoInherit: c.noInherit}})
		s.method = byBPF // Under it a new thread has no timeline yet.
		names := 0
		s.Write = func(record.Record) { names++ }
		for _, rec := range c.before {
			s.Add(&replay.Event{Time: 110, Other: &replay.Other{Record: rec}})
		}
		s.nameWaker(threadID{id, id})
		s.nameWaker(threadID{id, id})
		if names != c.want {
			t.Errorf("%s: named %d times, want %d", name, names, c.want)
		}
	}
}

func TestTrimScheduler(t *testing.T) {
	k := parseKernelSymbols("1000 t tracer\n2000 T __schedule\n3000 T schedule\n4000 t ep_poll\n5000 t caller\n")
	chain := []uint64{record.ContextKernel, 0x1010, 0x2010, 0x3010, 0x4010, 0x5010, record.ContextUser, 0x2010}
	want := []uint64{record.ContextKernel, 0x400f, 0x5010, record.ContextUser, 0x2010}
	if got := k.appendTrimmed(nil, chain); !slices.Equal(got, want) {
		t.Errorf("trimmed to %x", got)
	}
	if got := k.chain([]byte("[<0>] ep_poll+0x10/0x90\n[<0>] caller+0x10/0x20\n")); !slices.Equal(got, want[:3]) {
		t.Errorf("the stack of /proc is %x", got)
	}
}
