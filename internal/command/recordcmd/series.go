package recordcmd

import (
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/internal/command/cli"
)

// seriesFlags are those for long runs, as they were typed.
type seriesFlags struct {
	maxSize, switchOutput string
	maxFiles              uint
	overwrite, stamped    bool
}

func (f *seriesFlags) register(cmd *cobra.Command) {
	set := cmd.Flags()
	set.StringVar(&f.maxSize, "max-size", "", "stop once the output has this `size`, such as 500M")
	set.StringVar(&f.switchOutput, "switch-output", "", "start a new file `when`: signal (SIGUSR2), a size such as 100M, a time such as 30s, or several")
	cli.OptionalValue(cmd, "switch-output", "signal")
	set.UintVar(&f.maxFiles, "switch-max-files", 0, "keep only the latest `n` files")
	set.BoolVar(&f.overwrite, "overwrite", false, "keep only the latest samples, in memory; write them on SIGUSR2 and at the end")
	set.BoolVar(&f.stamped, "timestamp-filename", false, "add the time to the name of the finished file")
}

// series says when a recording moves on to another file, and when it ends.
type series struct {
	maxSize    int64 // of all files; 0 for no limit
	onSignal   bool
	everySize  int64
	everyTime  time.Duration
	maxFiles   uint
	overwrite  bool
	stampsLast bool // the last file is named like the others
}

func (s series) switches() bool { return s.onSignal || s.everySize > 0 || s.everyTime > 0 }

func (p *plan) chooseSeries() error {
	f, s := p.long, &p.series
	*s = series{maxFiles: f.maxFiles, overwrite: f.overwrite, onSignal: f.overwrite, stampsLast: f.stamped || p.given("switch-output")}
	if p.given("max-size") {
		var ok bool
		if s.maxSize, ok = parseSize(f.maxSize); !ok {
			return cli.Usagef("--max-size %s: expected a size with B, K, M or G, such as 500M", f.maxSize)
		}
	}
	if p.given("switch-output") {
		if err := s.parseSwitch(f.switchOutput); err != nil {
			return err
		}
	}
	switch {
	case s.overwrite && s.everySize > 0:
		return cli.Usagef("with --overwrite no file grows, so --switch-output cannot wait for a size. Set the size of each file with -m")
	case p.given("switch-max-files") && !s.switches():
		return cli.Usagef("--switch-max-files needs --switch-output or --overwrite")
	}
	return nil
}

func (s *series) parseSwitch(text string) error {
	for when := range strings.SplitSeq(text, ",") {
		when = strings.TrimSpace(when)
		// As in perf, m is minutes and M is megabytes.
		if seconds, ok := scaled(word(when), map[string]int64{"s": 1, "m": 60, "h": 3600, "d": 86400}); ok && !strings.HasSuffix(when, "M") {
			s.everyTime = time.Duration(min(seconds, math.MaxInt32)) * time.Second
		} else if size, ok := parseSize(when); ok {
			s.everySize = size
		} else if word(when) == "signal" {
			s.onSignal = true
		} else {
			return cli.Usagef("--switch-output=%s: expected signal, a size with B, K, M or G, or a time with s, m, h or d", text)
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
