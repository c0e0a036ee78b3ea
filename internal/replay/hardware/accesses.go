package hardware

import (
	"math"
	"strconv"
	"sync/atomic"

	"github.com/sideband-perf/sideband/internal/replay"
	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/internal/replay/stack"
	"github.com/sideband-perf/sideband/internal/replay/unit"
	"github.com/sideband-perf/sideband/internal/symbol/object"
	"github.com/sideband-perf/sideband/record"
)

// WeighAccesses is a parallel stage that makes each sample weigh its latency. As in perf, one
// without a latency weighs 1. Those are counted in unweighed.
func WeighAccesses(unweighed *atomic.Int64) func() replay.Stage {
	process := func(b *replay.Batch) {
		var without int64
		for i := range b.Events {
			e := &b.Events[i]
			if e.Other != nil {
				continue
			}
			cycles := latency(e.Fields, b.Attrs[e.Index].SampleType)
			if cycles == 0 {
				without++
			}
			e.Weight = max(cycles, 1)
			e.Unit = unit.Events
		}
		unweighed.Add(without)
	}
	return func() replay.Stage { return process }
}

func latency(s *record.Sample, fields record.SampleType) uint64 {
	if fields&record.SampleWeightStruct != 0 {
		return s.Weight & math.MaxUint32
	}
	return s.Weight
}

// LabelAccesses is a parallel stage that gives samples those of the labels that describe a memory access.
// A sample that lacks the field behind a label does not get it.
func LabelAccesses(labels []string, name NameFunc) func() replay.Stage {
	process := func(b *replay.Batch) {
		for i := range b.Events {
			e := &b.Events[i]
			if e.Other != nil {
				continue
			}
			for _, label := range labels {
				if value := accessLabel(label, e, b.Attrs[e.Index].SampleType, name); value != "" {
					e.Labels = e.Labels.With(label, value)
				}
			}
		}
	}
	return func() replay.Stage { return process }
}

func accessLabel(label string, e *replay.Event, fields record.SampleType, name NameFunc) string {
	switch label {
	case Latency, TotalLatency:
		if fields&(record.SampleWeight|record.SampleWeightStruct) != 0 {
			return measured(latency(e.Fields, fields))
		}
	case InstructionLatency:
		if fields&record.SampleWeightStruct != 0 {
			return measured(e.Fields.Weight >> 32 & math.MaxUint16)
		}
	case DataSymbol, DataObject:
		if fields&record.SampleAddr != 0 {
			return dataLabel(label, e, name)
		}
	case Level, TLB, Snoop, Locked, Blocked:
		if fields&record.SampleDataSource != 0 {
			return Source(e.Fields.DataSource).label(label)
		}
	}
	return ""
}

func (s Source) label(label string) string {
	switch {
	case s == 0: // Nothing was filled in, so clear bits do not mean no.
		return notAvailable
	case label == Level:
		return s.level()
	case label == TLB:
		return s.tlb()
	case label == Snoop:
		return s.snoop()
	case label == Locked:
		return s.locked()
	}
	return s.blocked()
}

func dataLabel(label string, e *replay.Event, name NameFunc) string {
	addr := e.Fields.Addr
	if addr == 0 {
		return notAvailable
	}
	l := locate(e, addr)
	if label == DataObject {
		switch {
		case l.Object == nil:
			return stack.Unknown
		case l.Object.Kind == machine.Anonymous:
			return "anon"
		}
		return l.Object.Name
	}
	// Only a user's file is asked: the other tables hold just code, and would name data after a function near it.
	if l.Object != nil && l.Object.Kind == machine.File {
		if f := name(l); f.Symbol != "" && !object.IsPlaceholder(f.Symbol) {
			return f.Marked() + "+0x" + strconv.FormatUint(f.Address-f.Start, 16)
		}
	}
	unnamed := stack.Frame{Mode: l.Mode, Address: addr}
	return unnamed.Marked()
}
