package report

import (
	"errors"
	"io"

	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/command/input"
	"github.com/sideband-perf/sideband/internal/view/text"
	"github.com/sideband-perf/sideband/perfdata"
	"github.com/sideband-perf/sideband/record"
)

func (s *settings) writeStats(cmd *cobra.Command, w io.Writer, r *perfdata.Reader) error {
	progress := cli.ShowProgress(cmd, "Reading "+s.reading.Input.Name(cmd), r.Progress)
	stats, err := countRecords(r)
	progress.Stop()
	input.Warn(cmd, r)
	if err != nil {
		return err
	}
	return errors.Join(s.writeHeader(w, r), stats.Write(w, s.skipEmpty))
}

func countRecords(r *perfdata.Reader) (text.Stats, error) {
	stats := text.Stats{Records: map[record.Type]uint64{}}
	samples := map[int]uint64{}
	var sample record.Sample
	for raw, err := range r.Records() {
		if err == nil && raw.Type == record.TypeSample {
			if err = r.Layout().Sample(raw, &sample); err == nil {
				samples[sample.Event]++
			}
		}
		if err != nil && !errors.Is(err, record.ErrUnknownEvent) {
			return stats, err
		}
		stats.Records[raw.Type]++
	}
	stats.Unknown = uint64(r.Info().UnknownRecords)
	stats.Records[record.TypeCompressed] += uint64(r.Info().Compressed)
	for i, e := range r.Events() {
		stats.Events = append(stats.Events, text.EventStats{Name: e.Name, Samples: samples[i]})
	}
	return stats, nil
}
