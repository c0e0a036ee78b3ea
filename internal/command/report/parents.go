package report

import (
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/spf13/pflag"

	"github.com/sideband-perf/sideband/internal/analysis/aggregate"
)

func (o *options) registerParents(f *pflag.FlagSet) {
	f.StringVarP(&o.parent, "parent", "p", "", "add a column with the function in each stack that matches this `regex`")
	f.BoolVarP(&o.excludeOther, "exclude-other", "x", false, "with -p: leave out the samples whose stacks have none")
	f.StringVar(&o.ignoredCallees, "ignore-callees", "", "give the functions that match this `regex` the samples of all that they called")
}

func (s *settings) chooseParents() (err error) {
	if s.excludeOther && !slices.Contains(s.keys, aggregate.Parent) {
		return errors.New("--exclude-other goes with --parent")
	}
	if s.parentPattern, err = compile("--parent", s.parent); err != nil {
		return err
	}
	s.calleePattern, err = compile("--ignore-callees", s.ignoredCallees)
	return err
}

func compile(flag, pattern string) (*regexp.Regexp, error) {
	if pattern == "" {
		return nil, nil
	}
	compiled, err := regexp.Compile(pattern)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	return compiled, nil
}

// withParents returns a filter that also refuses the contexts without a parent.
func withParents(keep func(*aggregate.Context) bool) func(*aggregate.Context) bool {
	return func(c *aggregate.Context) bool {
		parent, _ := c.Labels.Get(aggregate.Parent.String())
		return parent != aggregate.NoParent && keep(c)
	}
}
