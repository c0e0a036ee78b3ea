package reading

import (
	"errors"
	"math"

	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/internal/command/input"
	"github.com/sideband-perf/sideband/internal/timerange"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

func (f *Flags) timeRanges(cmd *cobra.Command, r *perfdata.Reader) (timerange.Ranges, error) {
	if f.time != "" && !AnyHas(r, record.SampleTime) {
		return nil, errors.New("cannot keep only some times: the samples carry none.\nRecord with -T")
	}
	return timerange.Parse(f.time, func() (timerange.Range, error) {
		if t := r.Header().SampleTime; t != nil && t.First != 0 {
			return timerange.Range{First: t.First, Last: t.Last}, nil
		}
		return f.scanTimes(cmd, r)
	})
}

// scanTimes finds the first and last samples, in a pass of its own.
func (f *Flags) scanTimes(cmd *cobra.Command, first *perfdata.Reader) (_ timerange.Range, err error) {
	if _, size := first.Progress(); size == 0 || f.Input.Name(cmd) == input.Stdin {
		return timerange.Range{}, errors.New("--time cannot take shares of a stream, whose length is unknown. Give seconds, or save it to a file")
	}
	r, err := f.Input.Open(cmd)
	if err != nil {
		return timerange.Range{}, err
	}
	defer func() { err = errors.Join(err, r.Close()) }()
	span := timerange.Range{First: math.MaxUint64}
	for raw, err := range r.Records() {
		if err != nil {
			return span, err
		}
		if time, ok := r.Layout().Time(raw); ok && raw.Type == record.TypeSample {
			span = timerange.Range{First: min(span.First, time), Last: max(span.Last, time)}
		}
	}
	span.First = min(span.First, span.Last)
	return span, nil
}
