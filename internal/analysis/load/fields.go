package load

import (
	"fmt"
	"slices"

	"github.com/sideband-perf/sideband/internal/analysis/aggregate"
	"github.com/sideband-perf/sideband/internal/replay/stage"
	"github.com/sideband-perf/sideband/internal/replay/tracefmt"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

// CheckKeys refuses a key that is meant as a field, if no event has it.
func CheckKeys(events []perfdata.Event, tracingData []byte, keys []aggregate.Key) error {
	for _, key := range keys {
		if !key.IsField() {
			continue
		}
		if _, err := stage.FindField(events, tracingData, key.String()); err != nil {
			return fmt.Errorf("cannot sort by %q: the keys are %s, and %w", key, aggregate.KeyNames(), err)
		}
	}
	return nil
}

// checkWeight refuses a weight that no event has. It returns the events that have it.
func (r *Request) checkWeight(source Source) (weighed []int, err error) {
	events := source.Events()
	switch r.Weight {
	case "":
		return nil, nil
	case stage.Latency:
		return pairStarts(events)
	}
	fields, err := stage.FindField(events, source.Header().TracingData, r.Weight)
	if err != nil {
		return nil, fmt.Errorf("cannot weigh by %q: %w", r.Weight, err)
	}
	for i, field := range fields {
		switch {
		case field.Kind() == tracefmt.Text || field.IsArray():
			return nil, stage.FieldError(fmt.Sprintf("cannot weigh by %q: in %s it is no number", r.Weight, events[i].Name))
		case field.Kind() != tracefmt.Missing:
			weighed = append(weighed, i)
		}
	}
	if weighed == nil {
		return nil, stage.FieldError(fmt.Sprintf("cannot weigh by %q: it is no number", r.Weight))
	}
	return weighed, nil
}

func pairStarts(events []perfdata.Event) (starts []int, err error) {
	for _, pair := range stage.FindPairs(events) {
		for _, e := range []perfdata.Event{events[pair.Start], events[pair.End]} {
			everyHit := e.Attr.SamplePeriod == 1 && e.Attr.Flags&record.FlagFreq == 0
			if !everyHit || e.Attr.SampleType&record.SampleTime == 0 {
				return nil, fmt.Errorf("cannot weigh by latency: that takes the time of every hit of %s. "+
					"Record without -c and -F", e.Name)
			}
		}
		starts = append(starts, pair.Start)
	}
	if starts == nil {
		return nil, stage.FieldError("cannot weigh by latency: the recording has no pair of events.\n" +
			"Record a function's entry and return, a system call's sys_enter and sys_exit, " +
			"or block:block_rq_issue and block:block_rq_complete")
	}
	return starts, nil
}

// warnOfWeights says which samples do not have the weight that was asked for.
func (r *Request) warnOfWeights(p *Profile, unpaired int) {
	if r.Weight == "" {
		return
	}
	for _, event := range p.Sampled() {
		if !slices.Contains(p.weighed, event) {
			r.notice(fmt.Sprintf("%s has no %s, so its samples weigh their periods", p.Event(event).Name, r.Weight))
		}
	}
	if unpaired > 0 {
		r.notice(fmt.Sprintf("left out the starts and ends that lack their other half: %d", unpaired))
	}
}

// WeightOf returns the field, or the latency, that an event's periods are. It is empty if they are the event's own.
func (p *Profile) WeightOf(event int) string {
	if slices.Contains(p.weighed, event) {
		return p.weight
	}
	return ""
}

// Title returns an event's name, and what it is weighed by.
func (p *Profile) Title(event int) string {
	if weight := p.WeightOf(event); weight != "" {
		return p.Event(event).Name + " by " + weight
	}
	return p.Event(event).Name
}
