package report

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/internal/analysis/aggregate"
	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/command/reading"
	"github.com/sideband-perf/sideband/internal/replay/hardware"
	"github.com/sideband-perf/sideband/internal/replay/stage"
	"github.com/sideband-perf/sideband/internal/view/text"
)

// settings is what the flags and the configuration come to.
type settings struct {
	*options
	keys     []aggregate.Key
	subject  hardware.Subject
	recorded bool // show recorded groups side by side

	order       []aggregate.Field
	modes       bool
	callerFirst bool // unless -g says otherwise
	slices      stage.Slicing

	parentPattern, calleePattern *regexp.Regexp // either may be nil
}

func (o *options) settle(cmd *cobra.Command) (*settings, error) {
	s := &settings{options: o, recorded: true}
	s.table.CallGraph.Threshold = 0.5
	if err := s.configure(cmd); err != nil {
		return nil, err
	}
	if cmd.Flags().Changed("group") {
		s.recorded = o.group
	}
	if cmd.Flags().Changed("percent-limit") {
		s.table.CallGraph.Threshold = s.table.PercentLimit
	}
	if o.inverted {
		s.table.CallGraph.Order = text.Caller
	}
	err := errors.Join(s.check(), s.checkMode(cmd), s.chooseSubject(cmd), s.chooseColumns(cmd), s.chooseParents())
	for _, list := range o.callGraphs {
		err = errors.Join(err, s.table.CallGraph.Set(list))
	}
	if err != nil {
		return nil, cli.Usagef("%w", err)
	}
	return s, nil
}

func (o *options) check() error {
	o.percentage = strings.ToLower(o.percentage)
	switch {
	case o.json && !o.loss:
		return errors.New("--json goes with --loss")
	case o.percentage != "absolute" && o.percentage != "relative":
		return errors.New("--percentage takes absolute or relative")
	case !(o.table.PercentLimit >= 0 && o.table.PercentLimit <= 100):
		return errors.New("--percent-limit takes a number from 0 to 100")
	case o.table.Separator == ".":
		return errors.New("--field-separator cannot be a dot, which stands for the separator inside names")
	}
	return nil
}

// checkMode refuses the flags that would have no effect on what is printed in place of a profile.
func (o *options) checkMode(cmd *cobra.Command) error {
	var modes []string
	for flag, chosen := range map[string]bool{
		"--header-only": o.headerOnly, "--stats": o.stats, "--loss": o.loss,
		"--dump-raw-trace": o.dump, "--tasks": o.tasks && !o.mmaps, "--mmaps": o.mmaps,
	} {
		if chosen {
			modes = append(modes, flag)
		}
	}
	slices.Sort(modes)
	switch filter, filtered := reading.Filter(cmd); {
	case len(modes) > 0 && (o.spread || o.reading.Weight != ""):
		return fmt.Errorf("%s describes the whole recording: leave out --weight and --histogram", modes[0])
	case o.threads && (len(modes) > 0 || o.spread):
		return errors.New("--threads goes with a profile")
	case len(modes) > 1:
		return fmt.Errorf("%s cannot be used together", strings.Join(modes, " and "))
	case len(modes) == 1 && filtered:
		return fmt.Errorf("%s describes the whole recording: leave out --%s", modes[0], filter)
	}
	return nil
}

// configure applies perfconfig to whatever no flag has set.
func (s *settings) configure(cmd *cobra.Command) error {
	config := s.reading.Configure(cmd)
	var errs []error
	boolean := func(key, flag string, value *bool) {
		configured, err := config.Bool(key, *value)
		if !cmd.Flags().Changed(flag) {
			*value = configured
			errs = append(errs, err)
		}
	}
	apply := func(key, flag string, use func(string) error) {
		if !cmd.Flags().Changed(flag) {
			errs = append(errs, config.Apply(key, use))
		}
	}
	boolean("report.children", "children", &s.children)
	boolean("report.group", "group", &s.recorded)
	boolean("report.skip-empty", "skip-empty", &s.skipEmpty)
	apply("report.sort_order", "sort", func(value string) error {
		s.sort = value
		_, err := aggregate.ParseKeys(value)
		return err
	})
	apply("hist.percentage", "percentage", func(value string) error {
		s.percentage = value
		return s.check()
	})
	apply("report.percent-limit", "percent-limit", func(string) (err error) {
		s.table.PercentLimit, err = config.Percent("report.percent-limit", 0)
		s.table.CallGraph.Threshold = s.table.PercentLimit
		errs = append(errs, err)
		return nil
	})
	graph := &s.table.CallGraph
	for _, key := range []string{"print-type", "order", "sort-key", "threshold"} {
		errs = append(errs, config.Apply("call-graph."+key, graph.Set))
	}
	var err error
	graph.Limit, err = config.Int("call-graph.print-limit", 0)
	return errors.Join(append(errs, err)...)
}
