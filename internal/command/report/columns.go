package report

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sideband-perf/sideband/internal/analysis/aggregate"
	"github.com/sideband-perf/sideband/internal/replay/hardware"
	"github.com/sideband-perf/sideband/internal/replay/stage"
)

func (o *options) registerColumns(f *pflag.FlagSet) {
	f.StringVarP(&o.fields, "fields", "F", "",
		"print these `columns`, or with + add them: overhead, overhead_children, overhead_sys,\noverhead_us, sample, period, or keys of --sort")
	f.BoolVarP(&o.table.Hierarchy, "hierarchy", "H", false, "group the rows by each key in turn")
	f.StringVarP(&o.widths, "column-widths", "w", "", "give the columns these `widths`, in turn; 0 fits the names")
	f.BoolVar(&o.table.Utilization, "show-cpu-utilization", false, "add the shares in the kernel and in user space")
	f.BoolVar(&o.table.Utilization, "showcpuutilization", false, "")
	f.Lookup("showcpuutilization").Hidden = true // perf's older spelling
	f.BoolVarP(&o.table.Verbose, "verbose", "v", false, "show each file's path, an address in each function, and whole names")
	f.StringVar(&o.quantum, "time-quantum", stage.DefaultSlice.String(), "for --sort time: the `length` of a slice, in s, ms, us or ns")
	f.BoolVar(&o.nanoseconds, "ns", false, "for --sort time: print times to the nanosecond")
}

// chooseColumns settles the keys, the columns and the order of the rows, by perf's rules.
func (s *settings) chooseColumns(cmd *cobra.Command) error {
	list, extends := strings.CutPrefix(strings.TrimSpace(s.fields), "+")
	fields := aggregate.ParseFields(list)
	only := len(fields) > 0 && !extends
	var sort []aggregate.Field
	if !only || cmd.Flags().Changed("sort") {
		list, extends := strings.CutPrefix(strings.TrimSpace(s.sort), "+")
		if extends {
			list = defaultSort + "," + list
		}
		sort = aggregate.ParseFields(list)
	}
	if cmd.Flags().Changed("parent") {
		sort = aggregate.AddFields(sort, aggregate.Parent)
	}
	if len(aggregate.KeysOf(slices.Concat(sort, fields))) == 0 {
		sort = aggregate.AddFields(sort, aggregate.ParseFields(defaultSort)...)
		if only {
			sort = aggregate.AddFields(slices.Clone(fields), sort...)
		}
	}
	all := aggregate.AddFields(slices.Clone(sort), fields...)
	s.keys = aggregate.KeysOf(all)
	s.table.OnlyFields = only
	s.table.Fields = fields
	if only {
		s.table.Fields = aggregate.AddFields(fields, sort...)
	}
	for _, field := range sort {
		if field.IsFigure() {
			s.table.Fields = aggregate.AddFields(s.table.Fields, field)
		}
	}
	// The weight ranks the rows, unless a list gives it another place.
	if only || slices.Index(sort, aggregate.Overhead) > 0 {
		s.order = all
	}
	s.modes = s.table.Utilization || slices.Contains(all, aggregate.InKernel) || slices.Contains(all, aggregate.InUser)
	return errors.Join(s.chooseChildren(cmd, slices.Contains(all, aggregate.Inclusive)), s.chooseWidths(), s.chooseSlices(cmd))
}

// chooseChildren leaves out the callers where no column would show what they add.
func (s *settings) chooseChildren(cmd *cobra.Command, shown bool) error {
	given := cmd.Flags().Changed("children")
	switch {
	case s.table.Hierarchy && (s.fields != "" || s.widths != ""):
		return errors.New("--hierarchy has its own columns: leave out --fields and --column-widths")
	case s.table.Hierarchy && (shown || given && s.children):
		return errors.New("--hierarchy adds rows up, and callers' rows overlap: leave out --children")
	case shown && (given && !s.children || s.subject != hardware.Samples && s.subject != hardware.Accesses):
		return errors.New("overhead_children needs --children")
	}
	s.callerFirst = s.children || shown
	s.children = shown || s.children && !s.table.Hierarchy && !s.table.OnlyFields
	return nil
}

func (s *settings) chooseWidths() error {
	const widest = 4096
	if s.widths == "" {
		return nil
	}
	for word := range strings.SplitSeq(s.widths, ",") {
		width, err := strconv.Atoi(strings.TrimSpace(word))
		if err != nil || width < 0 || width > widest {
			return fmt.Errorf("--column-widths takes numbers from 0 to %d, and %q is none", widest, word)
		}
		s.table.Widths = append(s.table.Widths, width)
	}
	return nil
}

func (s *settings) chooseSlices(cmd *cobra.Command) error {
	if (cmd.Flags().Changed("time-quantum") || s.nanoseconds) && !slices.Contains(s.keys, aggregate.Time) {
		return errors.New("--time-quantum and --ns go with --sort time")
	}
	text := strings.ToLower(strings.ReplaceAll(s.quantum, " ", ""))
	if !strings.HasSuffix(text, "s") {
		text += "ns"
	}
	length, err := time.ParseDuration(text)
	if err != nil || length <= 0 {
		return fmt.Errorf("--time-quantum takes a length such as 100ms, and %q is none", s.quantum)
	}
	s.slices = stage.Slicing{Length: length, Nanoseconds: s.nanoseconds}
	return nil
}
