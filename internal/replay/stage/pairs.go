package stage

import (
	"slices"
	"strings"

	"github.com/sideband-perf/sideband/internal/replay"
	"github.com/sideband-perf/sideband/internal/replay/machine"
	"github.com/sideband-perf/sideband/internal/replay/tracefmt"
	"github.com/sideband-perf/sideband/internal/replay/unit"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

// Latency is the name of the weight that [Pairs] gives.
const Latency = "latency"

// Pair is an event that starts something, and the one that ends it, as indexes of a recording's events.
type Pair struct {
	Start, End int
	nests      bool // as calls of a function do
	request    bool // of a block device, which ends on any thread
}

// FindPairs returns the pairs among events, by their names.
func FindPairs(events []perfdata.Event) (pairs []Pair) {
	for end := range events {
		name := withoutTerms(events[end].Name)
		for _, rule := range [...]struct {
			end, start string
			pair       Pair
		}{
			{"%return", "", Pair{nests: true}},
			{"__return", "", Pair{nests: true}},
			{"retprobe:", "probe:", Pair{nests: true}},
			{"__return", "__entry", Pair{nests: true}},
			{":sys_exit", ":sys_enter", Pair{}},
			{":block_rq_complete", ":block_rq_issue", Pair{request: true}},
		} {
			wanted := strings.Replace(name, rule.end, rule.start, 1)
			start := slices.IndexFunc(events, func(e perfdata.Event) bool { return withoutTerms(e.Name) == wanted })
			if start >= 0 && wanted != name {
				rule.pair.Start, rule.pair.End = start, end
				pairs = append(pairs, rule.pair)
				break
			}
		}
	}
	return pairs
}

// withoutTerms drops terms such as /call-graph=fp/, which the two halves of a pair need not share.
func withoutTerms(name string) string {
	rest, closed := strings.CutSuffix(name, "/")
	if open := strings.LastIndexByte(rest, '/'); closed && open >= 0 {
		return name[:open]
	}
	return name
}

// Pairs is an ordered stage that makes one sample of each start and its end. That is the start,
// with its stack and fields, at the time of the end and weighing the time between them.
// The engine must make events of [record.TypeLost], which this stage uses up.
type Pairs struct {
	// Unpaired counts the starts and ends that were dropped. Read it once the batches have ended.
	Unpaired int

	roles   map[int32]pairRole
	formats tracefmt.Formats
	events  int // of the recording, when roles was made
	open    map[pairKey][]replay.Event
	spare   []replay.Event
}

type pairRole struct {
	Pair
	device, sector tracefmt.Field
}

type pairKey struct {
	start          int
	thread         *machine.Thread
	device, sector uint64
}

// maxNesting bounds the starts that wait on one thread. The kernel follows fewer returns than this.
const maxNesting = 256

// Process is the stage.
func (p *Pairs) Process(b *replay.Batch) {
	if p.events != len(b.Recording.Events) {
		p.findRoles(&b.Recording)
	}
	out := p.spare[:0]
	for i := range b.Events {
		e := &b.Events[i]
		role, paired := p.roles[e.Index]
		switch {
		case isLoss(e): // A start may have lost its end, and would be taken for a later one.
			p.abandon()
		case e.Other != nil || !paired:
			out = append(out, *e)
		case int(e.Index) == role.Start:
			p.start(role, e)
		default:
			out = p.end(out, role, e)
		}
	}
	if b.Last {
		p.abandon()
	}
	b.Events, p.spare = out, b.Events
}

func isLoss(e *replay.Event) bool {
	if e.Other == nil {
		return false
	}
	_, lost := e.Other.Record.(*record.Lost)
	return lost
}

func (p *Pairs) findRoles(r *replay.Recording) {
	p.events = len(r.Events)
	p.roles = map[int32]pairRole{}
	if p.open == nil {
		p.open = map[pairKey][]replay.Event{}
	}
	for _, pair := range FindPairs(r.Events) {
		for _, index := range []int{pair.Start, pair.End} {
			role := pairRole{Pair: pair}
			if pair.request {
				format := formatOf(&p.formats, r.Events[index], r.Header.TracingData)
				role.device, _ = fieldOf(format, "", "dev")
				role.sector, _ = fieldOf(format, "", "sector")
			}
			p.roles[int32(index)] = role
		}
	}
}

func (r pairRole) key(e *replay.Event) (pairKey, bool) {
	if !r.request {
		return pairKey{start: r.Start, thread: e.Task.Thread}, true
	}
	device, hasDevice := r.device.Uint(e.Fields.Raw)
	sector, hasSector := r.sector.Uint(e.Fields.Raw)
	return pairKey{start: r.Start, device: device, sector: sector}, hasDevice && hasSector
}

func (p *Pairs) start(role pairRole, e *replay.Event) {
	key, ok := role.key(e)
	if !ok {
		p.Unpaired++
		return
	}
	waiting := p.open[key]
	if len(waiting) == maxNesting || len(waiting) > 0 && !role.nests {
		waiting = waiting[1:]
		p.Unpaired++
	}
	p.open[key] = append(waiting, clone(e))
}

func (p *Pairs) end(out []replay.Event, role pairRole, e *replay.Event) []replay.Event {
	key, _ := role.key(e)
	waiting := p.open[key]
	if len(waiting) == 0 {
		p.Unpaired++
		return out
	}
	whole := waiting[len(waiting)-1]
	if len(waiting) == 1 {
		delete(p.open, key)
	} else {
		p.open[key] = waiting[:len(waiting)-1]
	}
	whole.Weight = e.Time - min(whole.Time, e.Time)
	whole.Unit = unit.Nanoseconds
	whole.Time = e.Time
	return append(out, whole)
}

func (p *Pairs) abandon() {
	for _, waiting := range p.open {
		p.Unpaired += len(waiting)
	}
	clear(p.open)
}
