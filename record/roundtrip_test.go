package record_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"math/rand/v2"
	"reflect"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/sideband-perf/sideband/internal/test/testfill"
	"github.com/sideband-perf/sideband/record"
)

func everyRecord() []record.Record {
	return []record.Record{
		new(record.Mmap), new(record.Lost), new(record.Comm), new(record.Exit), new(record.Throttle), new(record.Fork),
		new(record.Read), new(record.Sample), new(record.Aux), new(record.ItraceStart), new(record.LostSamples),
		new(record.Switch), new(record.Namespaces), new(record.Ksymbol), new(record.BPFEvent), new(record.Cgroup),
		new(record.TextPoke), new(record.AuxOutputHardwareID), new(record.DeferredCallchain),
		new(record.EventAttr), new(record.EventType), new(record.TracingData), new(record.BuildID),
		new(record.FinishedRound), new(record.IDIndex), new(record.AuxtraceInfo), new(record.Auxtrace),
		new(record.AuxtraceError), new(record.ThreadMap), new(record.CPUMap), new(record.StatConfig), new(record.Stat),
		new(record.StatRound), new(record.EventUpdate), new(record.TimeConv), new(record.Feature),
		new(record.Compressed), new(record.FinishedInit), new(record.BPFMetadata),
	}
}

func bothOrders(t *testing.T, test func(*testing.T, binary.ByteOrder, *rand.Rand)) {
	for _, order := range []binary.ByteOrder{binary.LittleEndian, binary.BigEndian} {
		t.Run(order.String(), func(t *testing.T) { test(t, order, rand.New(rand.NewPCG(1, 2))) })
	}
}

func same[T any](t *testing.T, want, got T) {
	t.Helper()
	if reflect.DeepEqual(want, got) {
		return
	}
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Fatalf("%T (-want +got):\n%s", want, diff)
	}
}

func randomAttr(rng *rand.Rand) (a record.Attr) {
	testfill.Fill(rng, &a)
	a.Flags &^= 3 << 15
	a.Precise &= 3
	a.SampleType &= record.SampleWeightStruct<<1 - 1
	if rng.IntN(2) == 0 { // the layouts that have a decoder of their own
		a.SampleType &= (record.SampleRaw - 1 | record.SampleIdentifier) &^ record.SampleRead
	}
	return a
}

// keepIf clears fields that the bytes have no room for.
func keepIf(present bool, fields ...any) {
	for _, field := range fields {
		if !present {
			reflect.ValueOf(field).Elem().SetZero()
		}
	}
}

func fitStamp(s *record.Stamp, t record.SampleType) {
	s.Event = 0
	if t&record.SampleTID == 0 {
		s.PID, s.TID = -1, -1
	}
	if t&record.SampleCPU == 0 {
		s.CPU = -1
	}
	keepIf(t&record.SampleTime != 0, &s.Time)
	keepIf(t&(record.SampleID|record.SampleIdentifier) != 0, &s.ID)
	keepIf(t&record.SampleStreamID != 0, &s.StreamID)
}

func fitReadout(r *record.Readout, f record.ReadFormat) {
	if f&record.FormatGroup == 0 {
		r.Values = append(r.Values, record.Value{Count: 1})[:1]
	}
	keepIf(f&record.FormatEnabled != 0, &r.Enabled)
	keepIf(f&record.FormatRunning != 0, &r.Running)
	for i := range r.Values {
		keepIf(f&record.FormatID != 0, &r.Values[i].ID)
		keepIf(f&record.FormatLost != 0, &r.Values[i].Lost)
	}
}

func words(b []byte) []byte { return b[:len(b)&^7] }

func fitSample(s *record.Sample, a record.Attr) {
	s.Mode &= 7
	fitReadout(&s.Readout, a.ReadFormat)
	s.Raw, s.Aux = append(words(s.Raw), 1, 2, 3, 4), words(s.Aux)
	s.UserStackSize = uint64(len(s.UserStack)+7)&^7 + s.UserStackSize&8
	for regs, mask := range map[*record.Registers]uint64{&s.UserRegs: a.SampleRegsUser, &s.IntrRegs: a.SampleRegsIntr} {
		regs.ABI %= 3
		regs.Values = append(regs.Values, make([]uint64, 64)...)[:bits.OnesCount64(mask)]
		keepIf(regs.ABI != 0, &regs.Values)
	}
	keepIf(a.BranchSampleType&record.BranchHardwareIndex != 0, &s.BranchIndex)
	for i := range s.Branches {
		keepIf(a.BranchSampleType&record.BranchCounters != 0, &s.Branches[i].Counters)
	}
	for field, values := range map[record.SampleType][]any{
		record.SampleIP: {&s.IP}, record.SampleAddr: {&s.Addr}, record.SampleRead: {&s.Readout},
		record.SampleCallchain: {&s.Callchain}, record.SampleRaw: {&s.Raw},
		record.SampleBranchStack: {&s.Branches, &s.BranchIndex}, record.SampleRegsUser: {&s.UserRegs},
		record.SampleRegsIntr: {&s.IntrRegs}, record.SampleStackUser: {&s.UserStack, &s.UserStackSize},
		record.SampleWeight | record.SampleWeightStruct: {&s.Weight}, record.SampleDataSource: {&s.DataSource},
		record.SampleTransaction: {&s.Transaction}, record.SamplePhysAddr: {&s.PhysAddr}, record.SampleCgroup: {&s.Cgroup},
		record.SampleDataPageSize: {&s.DataPageSize}, record.SampleCodePageSize: {&s.CodePageSize}, record.SampleAux: {&s.Aux},
	} {
		keepIf(a.SampleType&field != 0, values...)
	}
	if a.SampleType&record.SamplePeriod == 0 {
		s.Period = a.SamplePeriod
	}
}

func fitCPUs(cpus []int) {
	for i, cpu := range cpus {
		cpus[i] = cpu&0xff - 1
	}
}

// randomRecord fills r with values that an event with attr a could have written.
func randomRecord(rng *rand.Rand, r record.Record, a record.Attr) {
	testfill.Fill(rng, r)
	if stamp := reflect.ValueOf(r).Elem().FieldByName("Stamp"); stamp.IsValid() {
		fields := a.SampleType
		keepIf(r.Type() == record.TypeSample || a.Flags&record.FlagSampleIDAll != 0, &fields)
		fitStamp(stamp.Addr().Interface().(*record.Stamp), fields)
	}
	switch r := r.(type) {
	case *record.Sample:
		fitSample(r, a)
	case *record.Read:
		fitReadout(&r.Readout, a.ReadFormat)
	case *record.Mmap:
		r.Mode &= 7
		keepIf(!r.Short, &r.BuildID, &r.Prot, &r.Flags)
		keepIf(!r.Short && len(r.BuildID) == 0, &r.Major, &r.Minor, &r.Inode, &r.InodeGeneration)
	case *record.Switch:
		keepIf(r.CPUWide, &r.OtherPID, &r.OtherTID)
	default:
		fitToolRecord(rng, r)
	}
}

func fitToolRecord(rng *rand.Rand, r record.Record) {
	switch r := r.(type) {
	case *record.EventAttr:
		r.Attr = randomAttr(rng)
		r.Size = r.Attr.Size() + r.Size&24
	case *record.BuildID:
		r.Mode &= 7
	case *record.IDIndex:
		keepIf(len(r.Entries) > 0, &r.Guests)
		for i := range r.Entries {
			keepIf(r.Guests, &r.Entries[i].MachinePID, &r.Entries[i].VCPU)
		}
	case *record.AuxtraceError:
		r.Format %= 3
		keepIf(r.Format >= 1, &r.Time)
		keepIf(r.Format >= 2, &r.MachinePID, &r.VCPU)
	case *record.CPUMap:
		fitCPUs(r.CPUs)
	case *record.EventUpdate:
		r.Kind %= 4
		fitCPUs(r.CPUs)
		keepIf(r.Kind == record.UpdateUnit || r.Kind == record.UpdateName, &r.Text)
		keepIf(r.Kind == record.UpdateScale, &r.Scale)
		keepIf(r.Kind == record.UpdateCPUs, &r.CPUs)
	case *record.TimeConv:
		keepIf(r.Extended, &r.Cycles, &r.Mask, &r.HasZero, &r.Short)
	case *record.Feature:
		r.Data = words(r.Data)
	}
}

func TestEveryRecordRoundTrips(t *testing.T) {
	bothOrders(t, func(t *testing.T, order binary.ByteOrder, rng *rand.Rand) {
		seen := make(map[record.Type]bool)
		for range 100 {
			attr, layout := randomAttr(rng), record.NewLayout(order)
			check(t, layout.Add(attr, nil))
			for _, want := range everyRecord() {
				randomRecord(rng, want, attr)
				raw, err := layout.Encode(want, nil)
				check(t, err)
				got, err := layout.Decode(raw)
				check(t, err)
				clear(raw.Body) // the result must not share it
				same(t, want, got)
				seen[raw.Type] = true
				if len(raw.Body)%8 != 0 && raw.Type != record.TypeCompressed {
					t.Fatalf("a %v record has a body of %d bytes", raw.Type, len(raw.Body))
				}
			}
		}
		for kind := range record.TypeSchedstatCPU {
			if kind.Known() && !seen[kind] {
				t.Errorf("no %v record was tried", kind)
			}
		}
	})
}

func TestEverySampleLayoutRoundTrips(t *testing.T) {
	bothOrders(t, func(t *testing.T, order binary.ByteOrder, rng *rand.Rand) {
		var got record.Sample // reused, so that what a decode leaves behind shows
		for range 1000 {
			attr, layout := randomAttr(rng), record.NewLayout(order)
			check(t, layout.Add(attr, nil))
			var want record.Sample
			randomRecord(rng, &want, attr)
			raw, err := layout.Encode(&want, nil)
			check(t, err)
			check(t, layout.Sample(raw, &got))
			same(t, want, got)
			if time, ok := layout.Time(raw); time != want.Time || ok != (attr.SampleType&record.SampleTime != 0) {
				t.Fatalf("Time gives %d, %v for %+v", time, ok, want.Stamp)
			}
			if len(raw.Body) > 0 {
				raw.Body = raw.Body[:rng.IntN(len(raw.Body))]
				if layout.Sample(raw, &got) == nil {
					t.Fatalf("a sample of type %#x decodes when cut to %d bytes", attr.SampleType, len(raw.Body))
				}
			}
		}
	})
}

func TestEveryAttrSizeRoundTrips(t *testing.T) {
	bothOrders(t, func(t *testing.T, order binary.ByteOrder, rng *rand.Rand) {
		for _, size := range []int{64, 72, 80, 96, 104, 112, 120, 128, 136, 144, 176} {
			full, err := randomAttr(rng).Append(nil, order, 176)
			check(t, err)
			order.PutUint32(full[4:], uint32(size))
			attr, gotSize, err := record.ParseAttr(full, order)
			check(t, err)
			same(t, size, gotSize)
			same(t, min(size, 144), attr.Size())
			again, err := attr.Append(nil, order, size)
			check(t, err)
			same(t, full[:size], again)
			if _, err := attr.Append(nil, order, attr.Size()-8); err == nil {
				t.Errorf("an attr of %d bytes fits in fewer", attr.Size())
			}
		}
	})
}

// A round trip cannot tell whether bit fields are where a big-endian kernel has them.
func TestBigEndianAttrFlags(t *testing.T) {
	data, err := record.Attr{Flags: record.FlagDisabled | record.FlagMmap, Precise: 2}.Append(nil, binary.BigEndian, 64)
	check(t, err)
	same(t, []byte{0x80, 0x81, 0}, data[40:43])
}

func TestCPUMapForms(t *testing.T) {
	for body, want := range map[string][]int{
		"\x01\x00\x02\x00\x04\x00\x05\x00\x00\x00\x01\x00\x00\x00":                 {0, 2, 32},
		"\x01\x00\x01\x00\x08\x00\x00\x00\x00\x00\x02\x00\x00\x00\x01\x00\x00\x00": {1, 32},
		"\x02\x00\x01\x00\x03\x00\x05\x00":                                         {-1, 3, 4, 5},
	} {
		got, err := new(record.Layout).Decode(record.Raw{Type: record.TypeCPUMap, Body: []byte(body)})
		check(t, err)
		same(t, want, got.(*record.CPUMap).CPUs)
	}
}

func TestRecordsFindTheirEvent(t *testing.T) {
	layout, ids := record.NewLayout(nil), []uint64{100, 101, 3, 1 << 40}
	for _, id := range ids {
		check(t, layout.Add(record.Attr{SampleType: profileFields, Flags: record.FlagSampleIDAll}, []uint64{id}))
	}
	for event := range ids {
		raw, err := layout.Encode(&record.Comm{Stamp: record.Stamp{Event: event}}, nil)
		check(t, err)
		got, err := layout.Decode(raw)
		check(t, err)
		same(t, event, got.(*record.Comm).Event)
	}
	raw, err := layout.Encode(&record.Sample{Stamp: record.Stamp{ID: 102}}, nil)
	check(t, err)
	if _, err := layout.Decode(raw); !errors.Is(err, record.ErrUnknownEvent) {
		t.Errorf("an unknown id gives %v", err)
	}
	if layout.Add(record.Attr{SampleType: record.SampleIP, Flags: record.FlagSampleIDAll}, nil) == nil {
		t.Error("an event whose records have no id was added")
	}
}

func TestInflatedRecordsKeepTheirStamp(t *testing.T) {
	layout := record.NewLayout(nil)
	for i, fields := range []record.SampleType{profileFields &^ record.SampleCPU, profileFields} {
		check(t, layout.Add(record.Attr{SampleType: fields, Flags: record.FlagSampleIDAll}, []uint64{uint64(7 + i)}))
	}
	for _, stamp := range []record.Stamp{{Event: 0, ID: 7, Time: 99, CPU: -1}, {Event: 1, ID: 8, Time: 99, CPU: 7}} {
		for _, want := range []record.Record{
			&record.Ksymbol{Stamp: stamp, Name: "bpf_prog"}, &record.BPFEvent{Stamp: stamp}, &record.TextPoke{Stamp: stamp, New: []byte("12345")},
		} {
			raw, err := layout.Encode(want, nil)
			check(t, err)
			raw.Body = append(raw.Body, "what the ring held a lap earlier"...)
			got, err := layout.Decode(raw)
			check(t, err)
			same(t, want, got)
			time, _ := layout.Time(raw)
			same(t, 99, time)
		}
	}
}

func TestSampleAllocatesNothing(t *testing.T) {
	bothOrders(t, func(t *testing.T, order binary.ByteOrder, rng *rand.Rand) {
		for range 20 {
			attr, layout := randomAttr(rng), record.NewLayout(order)
			check(t, layout.Add(attr, nil))
			var s record.Sample
			randomRecord(rng, &s, attr)
			raw, err := layout.Encode(&s, nil)
			check(t, err)
			same(t, 0, testing.AllocsPerRun(10, func() { err = layout.Sample(raw, &s) }))
			check(t, err)
		}
	})
}

func TestNilAndZeroValues(t *testing.T) {
	for _, layout := range []*record.Layout{nil, {}, profile(t)} {
		for _, r := range everyRecord() {
			typedNil := reflect.Zero(reflect.TypeOf(r)).Interface().(record.Record)
			if _, err := layout.Encode(typedNil, nil); err == nil || typedNil.Type() != r.Type() {
				t.Errorf("a nil %T has type %v and encodes with error %v", r, typedNil.Type(), err)
			}
			if raw, err := layout.Encode(r, nil); err == nil {
				_, err = layout.Decode(raw)
				check(t, err)
			}
			_, _ = layout.Decode(record.Raw{Type: r.Type()})
		}
		_, found := layout.Event(0)
		_, timed := layout.Time(record.Raw{Type: record.TypeSample})
		if found || timed || layout.Sample(record.Raw{Type: record.TypeSample}, nil) == nil || len(layout.Attrs()) > 2 {
			t.Errorf("layout %v finds something in nothing", layout)
		}
		same(t, "LittleEndian", fmt.Sprint(layout.ByteOrder()))
	}
	if (*record.Layout)(nil).Add(record.Attr{}, nil) == nil || (*record.Readout)(nil).Parse(nil, 0) == nil {
		t.Error("a nil receiver gives no error")
	}
}

// No bytes make decoding panic, nor encoding what was decoded.
func FuzzDecode(f *testing.F) {
	rng := rand.New(rand.NewPCG(3, 4))
	for _, r := range everyRecord() {
		attr, layout := randomAttr(rng), record.NewLayout(nil)
		check(f, layout.Add(attr, nil))
		randomRecord(rng, r, attr)
		raw, err := layout.Encode(r, nil)
		check(f, err)
		attrBytes, err := attr.Append(nil, nil, 144)
		check(f, err)
		f.Add(attrBytes, uint8(raw.Type), uint16(raw.Misc), raw.Body, false)
	}
	f.Fuzz(func(t *testing.T, attrBytes []byte, kind uint8, misc uint16, body []byte, big bool) {
		attr, _, _ := record.ParseAttr(attrBytes, nil)
		layout := record.NewLayout(nil)
		if big {
			layout = record.NewLayout(binary.BigEndian)
		}
		check(t, layout.Add(attr, nil))
		raw := record.Raw{Type: record.Type(kind), Misc: record.Misc(misc), Body: body}
		layout.Time(raw)
		decoded, err := layout.Decode(raw)
		if err != nil {
			return
		}
		if raw, err = layout.Encode(decoded, nil); err != nil {
			return // a list of CPUs can outgrow a record
		}
		if again, err := layout.Decode(raw); err == nil && again.Type() != decoded.Type() {
			t.Fatalf("a %v record came back as %v", decoded.Type(), again.Type())
		}
	})
}
