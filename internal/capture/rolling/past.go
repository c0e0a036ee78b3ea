package rolling

import (
	"slices"
	"time"

	"github.com/sideband-perf/sideband/internal/capture/recorder"
	"github.com/sideband-perf/sideband/internal/replay"
	"github.com/sideband-perf/sideband/record"
)

// past is what a new file must be told of the records that went before it.
type past struct {
	layout   *record.Layout
	follower *replay.Follower
	programs *programs
	index    []record.Raw
	drained  time.Time // when the latest of its rounds was, which a window may have held for long
}

// newPast returns an empty past. The function waiting returns how many rounds a window holds.
func newPast(layout *record.Layout, options Options, waiting func() int) *past {
	p := &past{layout: layout, programs: newPrograms(options)}
	probes := options.Probes
	probes.Now = func() time.Time { return p.drained }
	probes.Waiting = waiting
	p.follower = replay.NewFollower(layout, probes)
	return p
}

func (p *past) add(raw record.Raw) {
	if raw.Type == record.TypeIDIndex {
		p.index = append(p.index, raw.Clone())
	}
	p.follower.Add(raw)
}

// endRound follows the records of a round that was drained at a time.
func (p *past) endRound(drained time.Time) {
	p.drained = drained
	p.follower.EndRound()
	if p.programs.hasGrown() {
		p.sweepPrograms()
	}
}

func (p *past) sweepPrograms() {
	announced := map[uint32]bool{}
	for raw := range record.Split(p.follower.Waiting()) {
		if raw.Type != record.TypeBPFEvent {
			continue
		}
		r, _ := p.layout.Decode(raw) // A file's reader reports one that is damaged.
		if event, ok := r.(*record.BPFEvent); ok {
			announced[event.ProgramID] = true
		}
	}
	p.programs.sweep(p.drained, func(id uint32) bool { return announced[id] || p.follower.Machine.HasProgram(id) })
}

// describe begins a file.
func (p *past) describe(file recorder.Sink) error {
	p.sweepPrograms()
	if err := p.programs.writeAll(file); err != nil {
		return err
	}
	raws := slices.Clone(p.index)
	for _, r := range append(p.follower.Machine.Describe(), new(record.FinishedInit)) {
		raw, err := p.layout.Encode(r, nil)
		if err != nil {
			return err
		}
		raws = append(raws, raw)
	}
	for raw, err := range record.Split(p.follower.Waiting()) {
		if err != nil {
			return err
		}
		raws = append(raws, raw)
	}
	for _, raw := range raws {
		if err := file.WriteRaw(raw); err != nil {
			return err
		}
	}
	return nil
}
