package rolling

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/sideband-perf/sideband/internal/capture/recorder"
	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/internal/test/testenv"
	"github.com/sideband-perf/sideband/record"
)

// file is a recording in memory.
type file struct {
	records  []record.Raw
	programs map[uint32]bool
	types    map[uint32]bool
}

func newFile() *file { return &file{programs: map[uint32]bool{}, types: map[uint32]bool{}} }

func (f *file) Write(batch []byte) (int, error) {
	for raw := range record.Split(batch) {
		f.records = append(f.records, raw.Clone())
	}
	return len(batch), nil
}

func (f *file) WriteRaw(raw record.Raw) error {
	f.records = append(f.records, raw.Clone())
	return nil
}

func (f *file) AddBPFProgram(p record.BPFProgram) error {
	f.programs[p.ID] = f.types[p.BTFID]
	return nil
}

func (f *file) AddBTF(b record.BTF) error {
	f.types[b.ID] = true
	return nil
}

func (f *file) EndRound() error { return f.WriteRaw(record.Raw{Type: record.TypeFinishedRound}) }

// names says of each sample, by its time, what a reader of the file makes of it.
func (f *file) names(t *testing.T, layout *record.Layout) map[uint64]string {
	m, names := machine.New(), map[uint64]string{}
	all := func(yield func(record.Raw, error) bool) {
		_ = slices.ContainsFunc(f.records, func(raw record.Raw) bool { return !yield(raw, nil) })
	}
	for raw, unread := range record.Order(all, layout) {
		r, err := layout.Decode(raw)
		if err := errors.Join(unread, err); err != nil {
			t.Fatal(err)
		}
		m.Apply(r)
		s, ok := r.(*record.Sample)
		if !ok {
			continue
		}
		thread := m.Thread(s.PID, s.TID)
		name := thread.Comm
		if o, position := thread.Space.Find(s.IP); o != nil {
			name += fmt.Sprint(" ", o.Path, position)
		}
		if o, _ := m.Kernel.Find(s.IP); o != nil {
			name += fmt.Sprint(" ", o.Name, f.programs[m.Programs(o)[0]])
		}
		names[s.Time] += name
	}
	return names
}

// system makes up what a recorder would see. A tick is 10 ms.
type system struct {
	*rand.Rand
	layout   *record.Layout
	sinks    []recorder.Sink
	tick     uint64
	pids     []int32
	programs [4]uint32 // by address
	samples  []byte
	metadata []record.Raw
}

func (s *system) encode(r record.Record) record.Raw {
	raw, _ := s.layout.Encode(r, nil) // the reader would fail
	return raw
}

func (s *system) each(use func(recorder.Sink) error) {
	for _, sink := range s.sinks {
		_ = use(sink) // a file in memory takes all
	}
}

func (s *system) step() {
	s.tick++
	i, id := s.IntN(len(s.pids)), int32(s.tick)
	pid, name := s.pids[i], fmt.Sprint("/", id)
	stamp := record.Stamp{ID: 1, PID: pid, TID: pid, Time: s.tick}
	note := func(r record.Record) { s.metadata = append(s.metadata, s.encode(r)) }
	switch s.IntN(12) {
	case 0:
		s.pids = append(s.pids, id)
		note(&record.Fork{Stamp: stamp, PID: id, TID: id, ParentPID: pid, ParentTID: pid})
	case 1, 2:
		if i > 0 {
			s.pids = slices.Delete(s.pids, i, i+1)
			note(&record.Exit{Stamp: stamp, PID: pid, TID: pid})
		}
	case 3:
		note(&record.Comm{Stamp: stamp, PID: pid, TID: pid, Name: name, Exec: true})
		note(&record.Mmap{Stamp: stamp, Mode: record.ModeUser, PID: pid, TID: pid, Len: 16, Path: name})
	case 4:
		note(&record.Mmap{Stamp: stamp, Mode: record.ModeUser, PID: pid, TID: pid, Addr: s.Uint64N(8), Len: 1 + s.Uint64N(8), Path: name})
	case 5:
		slot := s.Uint64N(4)
		note(&record.Ksymbol{Stamp: stamp, Addr: slot, Len: 1, Removed: true})
		note(&record.BPFEvent{Stamp: stamp, Kind: record.BPFUnload, ProgramID: s.programs[slot]})
		s.programs[slot] = uint32(id)
		note(&record.Ksymbol{Stamp: stamp, Addr: slot, Len: 1, Name: name})
		note(&record.BPFEvent{Stamp: stamp, Kind: record.BPFLoad, ProgramID: uint32(id)})
		s.each(func(to recorder.Sink) error { return to.AddBTF(record.BTF{ID: uint32(id)}) })
		// Half of the programs share the BTF that the kernel has had from the start.
		s.each(func(to recorder.Sink) error {
			return to.AddBPFProgram(record.BPFProgram{ID: uint32(id), BTFID: max(1, uint32(id%2*id))})
		})
	default:
		s.samples = s.encode(&record.Sample{Stamp: stamp, IP: s.Uint64N(8)}).Append(s.samples)
	}
}

// round drains the samples, and a little later the metadata.
func (s *system) round() {
	for range s.IntN(20) {
		s.step()
	}
	s.each(func(to recorder.Sink) error { _, err := to.Write(s.samples); return err })
	s.samples = nil
	for range 3 {
		s.step()
	}
	for _, raw := range s.metadata {
		s.each(func(to recorder.Sink) error { return to.WriteRaw(raw) })
	}
	s.metadata = nil
	s.each(recorder.Sink.EndRound)
}

func TestEachFileNamesItsSamplesAsTheWholeDoes(t *testing.T) {
	testenv.NeedHost(t) // slow under emulation, and the kernel has no part in it
	for _, window := range []int{0, 1000} {
		s := &system{Rand: rand.New(rand.NewPCG(1, 2)), layout: record.NewLayout(binary.NativeEndian), tick: 1, pids: []int32{1}}
		fields := record.SampleIdentifier | record.SampleIP | record.SampleTID | record.SampleTime
		if err := s.layout.Add(record.Attr{SampleType: fields, Flags: record.FlagSampleIDAll}, []uint64{1}); err != nil {
			t.Fatal(err)
		}
		whole, files := newFile(), []*file{newFile()}
		sink := New(files[0], s.layout, Options{
			Window: window,
			Probes: machine.Probes{
				Now:          func() time.Time { return time.UnixMilli(int64(10 * s.tick)) },
				ThreadExists: func(pid, _ int32) bool { return slices.Contains(s.pids, pid) },
			},
			HasBTF: func(id uint32) bool { return id == 1 },
		})
		s.sinks = []recorder.Sink{whole, sink}
		s.each(func(to recorder.Sink) error { return to.AddBTF(record.BTF{ID: 1}) })
		s.each(func(to recorder.Sink) error {
			return to.WriteRaw(s.encode(&record.Comm{PID: 1, TID: 1, Name: "first"}))
		})
		s.each(func(to recorder.Sink) error { return to.WriteRaw(s.encode(new(record.FinishedInit))) })
		var shares []Share
		for range 200 {
			for range 1 + s.IntN(20) {
				s.round()
			}
			err := sink.Dump()
			files, shares = append(files, newFile()), append(shares, sink.Share())
			if err != nil || sink.Switch(files[len(files)-1]) != nil {
				t.Fatal(err)
			}
		}
		want, overwritten := whole.names(t, s.layout), 0
		for i, share := range shares {
			names := files[i].names(t, s.layout)
			for at, got := range names {
				if got != want[at] {
					t.Fatalf("window %d, file %d: the sample at %d is %q, want %q", window, i, at, got, want[at])
				}
				delete(want, at) // so that a second copy differs
			}
			overwritten += int(share.Overwritten[0])
			if len(names) != int(share.Kept[0]) {
				t.Fatalf("file %d has %d samples: %+v", i, len(names), share)
			}
		}
		if len(want) != overwritten || (overwritten > 0) != (window > 0) {
			t.Errorf("window %d: %d samples are in no file, and %d were overwritten", window, len(want), overwritten)
		}
		threads := 0
		for _, r := range sink.past.follower.Machine.Describe() {
			if r.Type() == record.TypeComm {
				threads++
			}
		}
		if programs := sink.past.programs.size(); threads+programs > 200 {
			t.Errorf("%d threads, and %d programs and BTFs, are remembered", threads, programs)
		}
	}
}
