package recordcmd

import (
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/sideband-perf/sideband/internal/capture"
	"github.com/sideband-perf/sideband/internal/command/cli"
)

// seriesFlags are those for long runs, as they were typed.
type seriesFlags struct {
	maxSize, switchOutput string
	events                []capture.EventList
	maxFiles              uint
	overwrite, stamped    bool
}

func (f *seriesFlags) register(set *pflag.FlagSet) {
	set.StringVar(&f.maxSize, "max-size", "", "stop once the output has this `size`, such as 500M")
	set.StringVar(&f.switchOutput, "switch-output", "",
		"start a new file `when`: signal (SIGUSR2), a size such as 100M, a time such as 30s, or several")
	set.Lookup("switch-output").NoOptDefVal = "signal"
	set.Func("switch-output-event", "start a new file at each hit of these `events`, and on SIGUSR2", func(text string) error {
		f.events = append(f.events, capture.EventList{Text: text})
		return nil
	})
	set.UintVar(&f.maxFiles, "switch-max-files", 0, "keep only the latest `n` files")
	set.BoolVar(&f.overwrite, "overwrite", false,
		"keep only the latest samples, in memory; write them on SIGUSR2 and at the end")
	set.BoolVar(&f.stamped, "timestamp-filename", false, "add the time to the name of the finished file")
}

func (f *Flags) parseSeries() (capture.Series, error) {
	s := capture.Series{
		MaxFiles:  f.series.maxFiles,
		Overwrite: f.series.overwrite,
		OnEvents:  f.series.events,
		OnRequest: f.series.overwrite || len(f.series.events) > 0,
		StampLast: f.series.stamped || f.given("switch-output") || len(f.series.events) > 0,
	}
	if f.given("max-size") {
		size, ok := parseSize(f.series.maxSize)
		if !ok {
			return s, cli.Usagef("--max-size %s: expected a size with B, K, M or G, such as 500M", f.series.maxSize)
		}
		s.MaxSize = size
	}
	if f.given("switch-output") {
		if err := parseSwitch(&s, f.series.switchOutput); err != nil {
			return s, err
		}
	}
	if f.given("switch-max-files") && !s.Switches() {
		return s, cli.Usagef("--switch-max-files needs --switch-output or --overwrite")
	}
	return s, nil
}

// parseSwitch applies the value of --switch-output.
func parseSwitch(s *capture.Series, text string) error {
	timeUnits := map[string]int64{"s": 1, "m": 60, "h": 3600, "d": 86400}
	for when := range strings.SplitSeq(text, ",") {
		when = strings.TrimSpace(when)
		seconds, isTime := scaled(word(when), timeUnits)
		size, isSize := parseSize(when)
		switch {
		case isTime && !strings.HasSuffix(when, "M"): // As in perf, m is minutes and M is megabytes.
			s.EveryTime = time.Duration(min(seconds, math.MaxInt32)) * time.Second
		case isSize:
			s.EverySize = size
		case word(when) == "signal":
			s.OnRequest = true
		default:
			const expected = "signal, a size with B, K, M or G, or a time with s, m, h or d"
			return cli.Usagef("--switch-output=%s: expected %s", text, expected)
		}
	}
	return nil
}

func parseSize(text string) (int64, bool) {
	units := map[string]int64{"b": 1}
	for i, prefix := range []string{"k", "m", "g"} {
		for _, suffix := range []string{"", "b", "ib"} {
			units[prefix+suffix] = 1 << (10 * (i + 1))
		}
	}
	return scaled(word(text), units)
}

// scaled reads a positive number that is followed by one of the units.
func scaled(text string, units map[string]int64) (int64, bool) {
	suffix := strings.TrimLeft(text, "0123456789")
	n, err := strconv.ParseInt(strings.TrimSuffix(text, suffix), 10, 64)
	unit, ok := units[strings.TrimSpace(suffix)]
	if err != nil || !ok || n == 0 || n > math.MaxInt64/unit {
		return 0, false
	}
	return n * unit, true
}
